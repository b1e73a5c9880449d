"""Gathers records and rejects into one batch per cluster."""

from hashlib import blake2b

from jobledger.connectors.slurm.record import (
    COMPLETION,
    ENDS,
    OF_A_RANGE,
    SCHEDULER,
    Record,
    array_facts,
    facts_of,
)
from jobledger.connectors.slurm.settings import Settings
from jobledger.connectors.slurm.values import is_job_id, task_ids, unreadable
from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.facts import Fact


def bad_record(origin: str, reason: object, text: str | bytes) -> Reject:
    """It has no excerpt: names, comments and command lines can hold secrets."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    key = f"{origin}:{blake2b(data, digest_size=8).hexdigest()}"
    return Reject(origin, str(reason), key=key)


def keyed_facts(record: Record) -> dict[str, list[Fact]]:
    """The record's facts by key: several where it stands for a range of array tasks."""
    if not is_job_id(record.id):
        raise unreadable(record.id, "a job id")
    if "[" not in record.id:
        return {record.id: facts_of(record)}
    # A range can still list a task that has left it.
    record.authority = OF_A_RANGE
    said = facts_of(record)
    keyed = {task: said.copy() for task in task_ids(record.id)}
    if record.submit:
        keyed[record.id.partition("_")[0]] = array_facts(record.submit)
    return keyed


class Collector:
    def __init__(self, origin: str) -> None:
        self.latest = 0  # the latest time that any record shows
        self.open: list[Record] = []  # of listings; the caller knows when they were seen
        self.size = 0  # since the last `take`
        self.understood = 0
        self.first_reject: Reject | None = None
        self._origin = origin
        self._batches: dict[str, Batch] = {}
        self.cluster = ""  # of the last record

    def add(self, item: Record | Reject) -> None:
        self.size += 1
        if isinstance(item, Reject):
            self.batch(self.cluster).records += 1
            self._reject(item)
            return
        self.cluster = item.cluster
        self.batch(item.cluster).records += 1
        if (at := item.end or item.seen_at or item.start or item.submit or 0) > self.latest:
            self.latest = at
        if item.end is None and item.authority != COMPLETION:
            self.open.append(item)
        else:
            self.put(item)

    def put(self, record: Record) -> dict[str, list[Fact]]:
        """Add the record's facts, and return them."""
        try:
            keyed = keyed_facts(record)
        except ValueError as error:
            self._reject(Reject(f"{self._origin}: job {record.id[:40]}", str(error)))
            return {}
        self.understood += 1
        batch = self.batch(record.cluster)
        for key, said in keyed.items():
            if (earlier := batch.facts.setdefault(key, said)) is not said:
                earlier += said
        if record.end is not None and record.state not in ENDS:
            batch.notes.append(f"Jobs in the state {record.state[:40]!r} count as 'unknown'.")
        if "..." in record.id:
            reason = "sacct cut this range of tasks short: run it with SLURM_BITSTR_LEN=0"
            self._reject(Reject(f"{self._origin}: job {record.id[:40]}", reason))
        return keyed

    def batch(self, cluster: str) -> Batch:
        if cluster not in self._batches:
            self._batches[cluster] = Batch(cluster, SCHEDULER)
        return self._batches[cluster]

    def take(self) -> list[Batch]:
        batches, self._batches, self.size = self._batches, {}, 0
        # What could not be read before the first record belongs to that record's cluster.
        if self.cluster and (nameless := batches.get("")) and not nameless.facts:
            named = batches.setdefault(self.cluster, Batch(self.cluster, SCHEDULER))
            named.rejects[:0] = batches.pop("").rejects
            named.records += nameless.records
        return list(batches.values())

    def take_for(self, settings: Settings) -> Batch:
        """All as one batch of a live source. A feed can carry other clusters' jobs too."""
        batches = self.take()
        named = sorted(batch.source for batch in batches if batch.source)
        if len(named) > 1 and not settings.cluster:
            raise LedgerError(f"it shows the clusters {' and '.join(named)}: set `cluster` to one")
        own = settings.cluster or next(iter(named), None)
        whole = Batch(settings.name, SCHEDULER, identity=own)
        for batch in batches:
            whole.rejects += batch.rejects
            if batch.source in ("", own):
                whole.facts |= batch.facts
                whole.coverage += batch.coverage
                whole.notes += batch.notes
                whole.records += batch.records
            else:
                whole.notes.append(f"Records of the cluster {batch.source[:40]!r} are left out.")
        return whole

    def _reject(self, it: Reject) -> None:
        self.first_reject = self.first_reject or it
        dated = Reject(it.origin, it.reason, at=self.latest or None, key=it.key)
        self.batch(self.cluster).rejects.append(dated)

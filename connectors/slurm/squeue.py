"""Samples the queue: what waits and why, and what runs."""

from collections.abc import Iterator
from datetime import UTC
from typing import Final

from jobledger.connectors.base import Position
from jobledger.connectors.slurm import commands
from jobledger.connectors.slurm.clock import Clock
from jobledger.connectors.slurm.collector import Collector, bad_record
from jobledger.connectors.slurm.listing import Listing
from jobledger.connectors.slurm.record import ENDS, NEVER, SQUEUE, Record, array_facts
from jobledger.connectors.slurm.settings import Settings
from jobledger.connectors.slurm.values import Tres, count, node_list, tres
from jobledger.schemas.batch import Batch
from jobledger.schemas.times import now_ms

FIELDS: Final = (
    "JobArrayID", "JobID", "Cluster", "UserName", "Account", "Partition", "State", "Reason",
    "SubmitTime", "EligibleTime", "StartTime", "EndTime", "RestartCnt", "NumCPUs", "tres-alloc",
    "NodeList", "Name",
)  # fmt: skip
# As squeue shows a state's flags in its place.
_STATES: Final = {
    "CONFIGURING": "RUNNING", "RESIZING": "RUNNING", "SIGNALING": "RUNNING", "STOPPED": "RUNNING",
    "STAGE_OUT": "COMPLETING", "REQUEUED": "PENDING", "REQUEUE_FED": "PENDING",
    "REQUEUE_HOLD": "PENDING", "RESV_DEL_HOLD": "PENDING", "SPECIAL_EXIT": "PENDING",
}  # fmt: skip
_CLOCK: Final = Clock(UTC)


class SqueueStream:
    name = "squeue"

    def __init__(self, settings: Settings) -> None:
        self.interval = settings.squeue_interval
        self._settings = settings
        self._listing = Listing(self.name, self.interval)
        self._ended: set[tuple[str, int]] = set()

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        delimiter = commands.delimiter()
        # Jobs that have ended stay in the list for MinJobAge, with their exact end.
        arguments = ["--all", "--array", "--noheader", "--states=all"]
        arguments.append(f"--Format={','.join(f'{name}:{delimiter}' for name in FIELDS)}")
        if self._settings.cluster and self._settings.sacct is not False:
            arguments.append(f"--clusters={self._settings.cluster}")
        at = now_ms() // 1000 * 1000  # before asking, and as coarse as Slurm's own times
        cells = commands.output_of(self._settings, "squeue", arguments).split(delimiter)[:-1]
        rows = [cells[first : first + len(FIELDS)] for first in range(0, len(cells), len(FIELDS))]
        yield from self.sample(rows, at, position)

    def sample(
        self, rows: list[list[str]], at: int, position: Position
    ) -> Iterator[tuple[Batch, Position]]:
        collector = Collector(self.name)
        ended, arrays, cluster = set(), {}, ""
        for row in rows:
            try:
                record = _record(row)
            except ValueError as error:
                collector.add(bad_record(self.name, error, row[0]))
                continue
            cluster = record.cluster
            if record.end is not None:
                ended.add((record.id, record.end))
                if (record.id, record.end) in self._ended:
                    continue
            collector.add(record)
            array, is_task, _ = record.id.partition("_")
            if is_task and array == row[1] and record.submit and record.start is None:
                arrays[array] = record.submit, record.id
        after = self._listing.compare(collector, cluster, at, position)
        said = collector.batch(cluster).facts
        for array, (submit, task) in arrays.items():
            if task in said:
                said[array] = array_facts(submit)
        yield collector.take_for(self._settings), after
        self._ended = ended


def _record(row: list[str]) -> Record:
    (
        job_id, _, cluster, user, account, queue, state, reason, submit, eligible, start, end,
        restarts, cores, resources, nodes, name,
    ) = row  # fmt: skip
    if state in _STATES and "HOLD" in state:
        reason = "held"
    state = _STATES.get(state, state)
    host = node_list(nodes)
    has_started = state != "PENDING" and host is not None
    size = tres(resources)._replace(cores=count(cores))
    return Record(
        job_id.rpartition("\n")[2], cluster, SQUEUE, state, _CLOCK.read(submit),
        _CLOCK.read(eligible) or NEVER, _CLOCK.read(start) if has_started else None,
        _CLOCK.read(end) if state in ENDS else None, user or None,
        None if account in ("", "(null)") else account, queue or None, name or None, host,
        size if has_started else Tres(), Tres() if has_started else size,
        is_requeued=restarts > "0", reason=reason,
    )  # fmt: skip

"""An HPC Pack job is a jobset. This is what is remembered of it."""

from typing import Final

from jobledger.connectors.hpc_pack.client import Row
from jobledger.connectors.hpc_pack.dates import DateFormat
from jobledger.connectors.hpc_pack.soa import slot_of
from jobledger.connectors.watching import OVERLAP, Watch
from jobledger.schemas import facts
from jobledger.schemas.facts import Fact
from jobledger.schemas.times import HOUR

_ENDS: Final = ("finished", "failed", "canceled")
_AT_REST: Final = ("configuring", "submitted", "validating", "externalvalidation", "queued")


class JobWatch(Watch, kw_only=True):
    name: str | None = None
    user: str | None = None
    account: str | None = None
    revision: int = 0  # of user and account, so that the latest wins
    counts_cores: bool = True  # its tasks ask for cores, not for sockets, nodes or GPUs
    is_soa: bool = False
    expanded: set[str] = set()  # the master tasks of which an instance has been listed
    state: str = ""
    changed: int = 0
    ended: int | None = None
    read_at: int = 0
    counted_at: int = 0
    counters: dict[str, int] = {}

    def update(self, job: Row, dates: DateFormat) -> None:
        """Raises ValueError or KeyError, before it changes anything."""
        state, ended = job["State"].lower(), dates.parse(job.get("EndTime", ""))
        self.changed = dates.parse(job.get("ChangeTime", "")) or ended or self.created
        owners = job.get("Owner"), job.get("Project")
        if owners != (self.user, self.account) and self.state:
            self.revision += 1
            self.since = None
        self.user, self.account = owners
        self.name = job.get("Name")
        self.counts_cores = job.get("UnitType", "Core").lower() == "core"
        self.is_soa = "ServiceName" in job
        if state != self.state:
            self.read_at = 0
            if state in _ENDS or self.state in _ENDS:
                self.since = None
        self.state = state
        self.ended = (ended or self.changed) if state in _ENDS else None

    def description(self) -> list[Fact]:
        return [
            facts.described(
                self.created, lap=self.revision, user=self.user, account=self.account,
                name=self.name, jobset_id=self.id,
            )
        ]  # fmt: skip

    @property
    def is_settled(self) -> bool:
        return self.ended is not None and self.read_at > self.changed + OVERLAP

    def is_due(self, now: int) -> bool:
        """A job that only waits is looked at hourly: nothing else would show that it is gone."""
        if self.state in _AT_REST:
            return self.read_at <= self.changed + OVERLAP or now >= self.read_at + HOUR
        return not self.is_settled

    def reading(self, counters: dict[str, int], now: int) -> list[Fact]:
        """The fact that keeps these counters, unless it would add nothing."""
        if self.ended is not None:
            # The broker writes its last counts a little after the job's end.
            now = min(now, self.ended + OVERLAP)
        slot = slot_of(now, self.created)
        if not counters or (counters == self.counters and slot <= self.counted_at):
            return []
        # Of two readings in one second, the later must win.
        self.counted_at, self.counters = max(now, self.counted_at + 1000), counters
        return [facts.gauges(self.counted_at, slot_of(self.counted_at, self.created), counters)]

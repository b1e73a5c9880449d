"""A Batch job is a jobset. This is what is remembered of it, and when its tasks are listed."""

from typing import Final

from jobledger.connectors.azure_batch import wire
from jobledger.connectors.azure_batch.settings import Settings
from jobledger.connectors.watching import OVERLAP, Watch
from jobledger.schemas import facts
from jobledger.schemas.facts import Fact
from jobledger.schemas.times import HOUR, to_ms

# Running tasks are listed this often, for their CPU time and to notice deletions.
SAMPLE_INTERVAL: Final = 60_000
# Statistics that have not come this long after a task's end are not waited for.
STATISTICS_PATIENCE: Final = 2 * HOUR


class JobWatch(Watch, kw_only=True):
    name: str | None = None
    user: str | None = None
    account: str | None = None
    pool_id: str | None = None
    revision: int = 0  # of user and account, so that the latest wins
    manager: str | None = None  # the id of a task that takes a whole node
    ended: int | None = None
    is_settled: bool = False  # it has ended, and no change can still turn up
    sampled_at: int = 0
    disputed_count: tuple[int, int] | None = None  # open tasks by the service's count, and ours
    statistics_since: int | None = None  # the earliest end of a task that lacks them
    statistics_due: int = 0

    def update(self, job: wire.Job, settings: Settings) -> None:
        execution = job.execution_info or wire.JobExecution()
        metadata = {item.name.lower(): item.value for item in job.metadata or ()}
        owners = tuple(
            (metadata.get(name.lower()) or None) if name else None
            for name in (settings.user_metadata, settings.account_metadata)
        )
        if owners != (self.user, self.account) and self.is_read:
            self.revision += 1
            self.list_again()
        self.user, self.account = owners
        self.name = job.display_name or None
        self.pool_id = execution.pool_id or (job.pool_info.pool_id if job.pool_info else None)
        manager = job.job_manager_task
        self.manager = manager.id.lower() if manager and manager.run_exclusive else None
        if self.ended is None and (execution.end_time or job.state.lower() == "completed"):
            self.ended = to_ms(execution.end_time or job.state_transition_time)
            self.list_again()

    def list_again(self) -> None:
        self.since, self.is_settled = None, False

    def description(self) -> list[Fact]:
        return [
            facts.described(
                self.created, lap=self.revision, user=self.user, account=self.account,
                queue=self.pool_id and self.pool_id.lower(), name=self.name, jobset_id=self.id,
            )
        ]  # fmt: skip

    def is_due(self, now: int) -> bool:
        return not self.is_settled or self.wants_statistics(now)

    def wants_sample(self, now: int) -> bool:
        return now >= self.sampled_at + SAMPLE_INTERVAL

    def wants_statistics(self, now: int) -> bool:
        return self.statistics_since is not None and now >= self.statistics_due

    def listing_start(self, now: int) -> int | None:
        """Late statistics change no task's time of transition, so the listing reaches back."""
        if self.since is None or self.statistics_since is None or now < self.statistics_due:
            return self.since
        return min(self.since, self.statistics_since)

    def await_statistics(self, since: int | None, now: int, were_asked_for: bool) -> None:
        """`since` is the earliest end without statistics in the listing that was just read."""
        if were_asked_for or self.statistics_since is None:
            self.statistics_since = since
            self.statistics_due = 0 if since is None else now + max(now - since, OVERLAP) // 2
        elif since is not None:
            self.statistics_since = min(self.statistics_since, since)

"""Turns a Batch task, as one listing shows it, into facts."""

from datetime import timedelta
from typing import Final

from jobledger.connectors.azure_batch import wire
from jobledger.connectors.azure_batch.attempts import SLACK, Sighting, earlier_runs, totals_of
from jobledger.connectors.azure_batch.jobs import STATISTICS_PATIENCE, JobWatch
from jobledger.connectors.azure_batch.sizes import Claim, Sizes
from jobledger.connectors.watching import Outbox
from jobledger.schemas import facts
from jobledger.schemas.facts import Fact
from jobledger.schemas.times import to_ms

_MILLISECOND: Final = timedelta(milliseconds=1)
_NOT_BEGUN: Final = wire.Execution()
_NO_NODE: Final = wire.Node()


class TaskReader:
    """Reads one listing of one job's tasks."""

    def __init__(self, watch: JobWatch, sizes: Sizes, outbox: Outbox, now: int) -> None:
        self._watch, self._sizes, self._outbox, self._now = watch, sizes, outbox, now
        self._jobset_key = watch.key
        self._key_prefix = watch.id.lower()
        self.open_keys: set[str] = set()
        self.newest: int | None = None
        self.lacks_statistics_since: int | None = None

    def read(self, task: wire.Task) -> None:
        watch, info = self._watch, task.execution_info or _NOT_BEGUN
        created, changed = to_ms(task.creation_time), to_ms(task.state_transition_time)
        key = f"{self._key_prefix}/{task.id.lower()}@{created}"
        if self.newest is None or changed > self.newest:
            self.newest = changed
        seen = _sighting(task, info, created, changed)
        new, cores = self._description(task, key, created, seen.start)

        is_restarted = seen.restarts or seen.has_earlier_time
        if key in watch.attempts or is_restarted or seen.end is None or seen.start is None:
            new += earlier_runs(watch, key, task, info, seen, self._now)
        state = "running" if seen.end is None else _end_state(task, info, seen)
        if seen.start is not None:
            new += self._latest_run(task, seen.start, seen, state, cores)

        if seen.end is not None:
            is_final = state == "completed"  # any other end can be reactivated
            new.append(facts.finished(seen.end, state, info.exit_code, final=is_final))
            if is_restarted:
                new.append(totals_of(watch.attempts.get(key, []), task, seen, seen.end))
            watch.open.pop(key, None)
            self._outbox.add(key, new)
            return
        if task.state == "active" and task.previous_state == "completed":
            new.append(facts.waiting(changed, "queued", lap=1))
        if watch.ended is not None and task.state != "running":
            # The service leaves these queued for good.
            new.append(facts.finished(max(watch.ended, changed), "removed", lap=1, final=False))
            watch.open.pop(key, None)
            self._outbox.add(key, new)
            return
        watch.open[key] = created
        self.open_keys.add(key)
        self._outbox.add_open(key, new, changed)

    def _description(
        self, task: wire.Task, key: str, created: int, start: int | None
    ) -> tuple[list[Fact], float | None]:
        watch = self._watch
        pool_id = ((task.node_info or _NO_NODE).pool_id or watch.pool_id or "").lower()
        if task.multi_instance_settings:
            nodes = task.multi_instance_settings.number_of_instances
        else:
            nodes = int(watch.manager is not None and task.id.lower() == watch.manager)
        claim = Claim(pool_id, start or self._now, task.required_slots, nodes, created)
        cores = self._sizes.cores(key, claim, has_run=start is not None)
        description = facts.described(
            created, lap=watch.revision, user=watch.user, account=watch.account,
            queue=pool_id or None, name=task.display_name or None, cores=cores,
            job_id=f"{watch.id}/{task.id}", jobset_id=watch.id, jobset_key=self._jobset_key,
        )  # fmt: skip
        return [facts.submitted(created), description], cores

    def _latest_run(
        self, task: wire.Task, start: int, seen: Sighting, state: str, cores: float | None
    ) -> list[Fact]:
        end, measured_at = seen.end, seen.measured_at
        is_measured = end is not None and measured_at is not None and measured_at >= end - SLACK
        if end is not None and not is_measured and end > self._now - STATISTICS_PATIENCE:
            self.lacks_statistics_since = min(self.lacks_statistics_since or end, end, seen.changed)
        # CPU time that includes earlier attempts goes into the totals instead.
        user, system = (None, None) if seen.has_earlier_time else (seen.cpu_user, seen.cpu_system)
        report = facts.run(
            start, ended_at=end, outcome=None if end is None else state, executing_at=start,
            host=(task.node_info or _NO_NODE).node_id, cores=cores,
            cpu_user=user if is_measured else None, cpu_system=system if is_measured else None,
        )  # fmt: skip
        if is_measured or measured_at is None or measured_at // 1000 * 1000 < start:
            return [report]
        return [report, facts.progress(measured_at // 1000 * 1000, start, user, system)]


def _sighting(task: wire.Task, info: wire.Execution, created: int, changed: int) -> Sighting:
    """The service's clocks differ a little, so a time can come before the task's creation."""
    seen = Sighting(changed, info.retry_count + info.requeue_count)
    if task.state == "completed":
        seen.end = max(created, to_ms(info.end_time) if info.end_time else changed)
    if task.state == "running":
        seen.start = max(created, to_ms(info.start_time) if info.start_time else changed)
    elif seen.end is not None and info.start_time:
        waited_since = task.previous_state == "active" and task.previous_state_transition_time
        # A start before the task's last wait is that of an attempt which was requeued.
        if not waited_since or not seen.restarts or info.start_time >= waited_since:
            seen.start = min(max(created, to_ms(info.start_time)), seen.end)
    if (stats := task.stats) is None:
        return seen
    seen.cpu_user, seen.cpu_system = _length(stats.user), _length(stats.kernel)
    seen.wall = _length(stats.wall_clock_time)
    seen.measured_at = to_ms(stats.last_update_time) if stats.last_update_time else seen.end
    if seen.start is None:
        seen.has_earlier_time = bool(seen.wall)
    elif seen.wall is not None and seen.measured_at is not None:
        own = (seen.end or seen.measured_at) - seen.start
        seen.has_earlier_time = bool(info.retry_count) or seen.wall > own + SLACK
    return seen


def _length(duration: timedelta | None) -> int | None:
    return None if duration is None or duration.days < 0 else duration // _MILLISECOND


def _end_state(task: wire.Task, info: wire.Execution, seen: Sighting) -> str:
    failure = info.failure_info or info.scheduling_error
    has_succeeded = info.result.lower() == "success" if info.result else info.exit_code == 0
    if has_succeeded and not failure:
        return "completed"
    if failure is None or failure.code != "TaskEnded":
        return "failed"
    limit = _length(task.constraints.max_wall_clock_time) if task.constraints else None
    if (
        limit
        and seen.start
        and seen.end
        and seen.end - seen.start >= limit - min(SLACK, limit // 10)
    ):
        return "timeout"
    return "removed"

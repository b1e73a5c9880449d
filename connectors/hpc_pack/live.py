"""Polls a head node: the jobs that changed or are running, then the changed tasks of each."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import Final

from jobledger.connectors import remote
from jobledger.connectors.base import Context, Stream
from jobledger.connectors.hpc_pack.client import Client, Row
from jobledger.connectors.hpc_pack.jobs import JobWatch
from jobledger.connectors.hpc_pack.settings import Settings
from jobledger.connectors.hpc_pack.soa import counters_of
from jobledger.connectors.hpc_pack.tasks import TaskReader
from jobledger.connectors.remote import GoneError, Page, RefusedError
from jobledger.connectors.watching import Memory, Outbox, Output, WatchingStream, advanced
from jobledger.schemas.batch import Reject
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.times import DAY

SCHEDULER: Final = "hpc-pack"


class ClusterMemory(Memory, kw_only=True):
    watches: dict[str, JobWatch] = {}  # by job id


def streams(settings: Settings, context: Context) -> list[Stream]:
    return [ClusterStream(settings)]


class ClusterStream(WatchingStream[ClusterMemory]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.name, SCHEDULER, settings.poll_seconds, ClusterMemory)
        self._settings = settings

    @cached_property
    def client(self) -> Client:
        return Client(self._settings)

    def read(self, memory: ClusterMemory, outbox: Outbox, workers: Executor) -> Output:
        return _Poll(self.client, workers, memory, outbox).run(self._settings)


class _Poll:
    def __init__(
        self, client: Client, workers: Executor, memory: ClusterMemory, outbox: Outbox
    ) -> None:
        self._client, self._workers, self._memory, self._outbox = client, workers, memory, outbox
        self._dates = client.dates
        # A job's own time of change need not move with its tasks and counters.
        running = list(remote.pages(workers, client.running_jobs))
        changed = list(remote.pages(workers, partial(client.changed_jobs, memory.since)))
        self._now = running[0].at
        self._jobs = {job.get("Id", ""): job for page in running + changed for job in page.items}

    def run(self, settings: Settings) -> Output:
        memory, outbox, now = self._memory, self._outbox, self._now
        outbox.begin(now, settings.retention_days * DAY)
        changes = []
        for job_id, job in self._jobs.items():
            try:
                changes.append(self._watch_job(job).changed)
            except (ValueError, KeyError) as error:
                self._reject(f"GET /jobs: {job_id[:40]}", error)
        memory.since = advanced(memory.since, max(changes, default=None), now)
        due = [watch for watch in memory.watches.values() if watch.is_due(now)]
        for watch, pages in remote.ahead((watch, self._list_tasks(watch)) for watch in due):
            try:
                try:
                    yield from self._read_job(watch, pages)
                except RefusedError:
                    self._client.check_exists(watch.id)
                    raise
            except GoneError:
                outbox.lose_jobset(watch, watch.open, now)
                del memory.watches[watch.id]
            except UnavailableError as error:
                if outbox.is_hopeless_after(error):
                    break
        memory.watches = {
            job_id: watch
            for job_id, watch in memory.watches.items()
            if job_id in self._jobs or not watch.is_settled
        }
        yield from outbox.finish(now)

    def _watch_job(self, job: Row) -> JobWatch:
        job_id, created = str(int(job["Id"])), self._dates.parse(job["CreateTime"])
        if created is None:
            raise KeyError("CreateTime")
        known = self._memory.watches.get(job_id)
        is_known = known is not None and known.created == created
        watch = known if known and is_known else JobWatch(id=job_id, created=created)
        before = watch.description() if is_known else None
        watch.update(job, self._dates)
        if known and not is_known:
            self._outbox.lose_jobset(known, known.open, self._now)
        self._memory.watches[job_id] = watch
        if watch.description() != before:
            self._outbox.jobsets.facts[watch.key] = watch.description()
        return watch

    def _list_tasks(self, watch: JobWatch) -> Iterator[Page[Row]]:
        return remote.pages(self._workers, partial(self._client.tasks, watch.id, watch.since))

    def _read_job(self, watch: JobWatch, pages: Iterator[Page[Row]]) -> Output:
        outbox, now = self._outbox, self._now
        reader = TaskReader(watch, self._dates, outbox, now)
        for page in pages:
            outbox.jobs.records += len(page.items)
            for task in page.items:
                try:
                    reader.read(task)
                except (ValueError, KeyError) as error:
                    self._reject(
                        f"GET /jobs/{watch.id}/tasks: {task.get('TaskId', '')[:40]}", error
                    )
            yield from outbox.flush_if_full()
        for task in reader.lone_masters():
            reader.read(task, is_lone=True)
        if watch.is_soa:
            counters = counters_of(self._client.custom_properties(watch.id))
            if reading := watch.reading(counters, now):
                outbox.jobsets.facts[watch.key] = watch.description() + reading

        watch.read_at = now
        if watch.since is None or watch.is_settled:
            still_open = set() if watch.is_settled else reader.open_keys
            for key in watch.open.keys() - still_open:
                outbox.add(key, watch.lose(key, now))
        watch.listed(reader.newest, now)

    def _reject(self, origin: str, error: Exception) -> None:
        reason = f"it has no {error.args[0]}" if isinstance(error, KeyError) else str(error)
        self._outbox.jobs.rejects.append(Reject(origin, reason, at=self._now))

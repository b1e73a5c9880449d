"""Polls a Batch account: one listing of jobs, then one of changed tasks for each active job."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import Final

import msgspec

from jobledger.connectors import remote
from jobledger.connectors.azure_batch import wire
from jobledger.connectors.azure_batch.client import Client, credential_of
from jobledger.connectors.azure_batch.jobs import JobWatch
from jobledger.connectors.azure_batch.settings import Settings
from jobledger.connectors.azure_batch.sizes import Known, Sizes
from jobledger.connectors.azure_batch.tasks import TaskReader
from jobledger.connectors.base import Context, Stream
from jobledger.connectors.remote import GoneError, Page
from jobledger.connectors.watching import OVERLAP, Memory, Outbox, Output, WatchingStream, advanced
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.times import DAY, to_ms

SCHEDULER: Final = "azure-batch"
RETENTION: Final = 7 * DAY  # of completed tasks


class AccountMemory(Memory, kw_only=True):
    watches: dict[str, JobWatch] = {}  # by lower-case job id
    sizes: Known = msgspec.field(default_factory=Known)
    # The settings with which history was read.
    owner_metadata: str = ""
    size_settings: str = ""


def streams(settings: Settings, context: Context) -> list[Stream]:
    return [AccountStream(settings)]


class AccountStream(WatchingStream[AccountMemory]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.name, SCHEDULER, settings.poll_seconds, AccountMemory)
        self._settings = settings

    @cached_property
    def client(self) -> Client:
        return Client(self._settings, credential_of(self._settings))

    def read(self, memory: AccountMemory, outbox: Outbox, workers: Executor) -> Output:
        _reread_if_reconfigured(memory, self._settings)
        return _Poll(self._settings, self.client, workers, memory, outbox).run()


def _reread_if_reconfigured(memory: AccountMemory, settings: Settings) -> None:
    owners = repr((settings.user_metadata, settings.account_metadata))
    sizes = repr((settings.vm_cores, settings.slot_cores))
    if owners != memory.owner_metadata or (
        sizes != memory.size_settings and memory.sizes.has_dropped
    ):
        memory.since, memory.sizes.has_dropped = None, False
        for watch in memory.watches.values():
            watch.list_again()
    memory.owner_metadata, memory.size_settings = owners, sizes


class _Poll:
    def __init__(
        self,
        settings: Settings,
        client: Client,
        workers: Executor,
        memory: AccountMemory,
        outbox: Outbox,
    ) -> None:
        self._settings, self._client, self._workers = settings, client, workers
        self._memory, self._outbox = memory, outbox
        self._job_pages = list(remote.pages(workers, partial(client.jobs, memory.since)))
        self._now = self._job_pages[0].at
        self._sizes = Sizes(settings, memory.sizes, client.pool, self._now)

    def run(self) -> Output:
        memory, outbox, now = self._memory, self._outbox, self._now
        outbox.begin(now, RETENTION)
        listed = self._watch_jobs()
        due = [watch for watch in memory.watches.values() if watch.is_due(now)]
        for watch, pages in remote.ahead((watch, self._list_tasks(watch)) for watch in due):
            try:
                yield from self._read_job(watch, pages)
            except GoneError:
                outbox.lose_jobset(watch, watch.open, now)
                del memory.watches[watch.id.lower()]
            except UnavailableError as error:
                if outbox.is_hopeless_after(error):
                    break
        memory.watches = {
            job_id: watch
            for job_id, watch in memory.watches.items()
            if job_id in listed or not watch.is_settled or watch.statistics_since is not None
        }
        for key, new in self._sizes.fill_in():
            outbox.add(key, new)
        self._sizes.prune((watch.pool_id or "").lower() for watch in memory.watches.values())
        outbox.jobs.notes += sorted(self._sizes.notes)
        yield from outbox.finish(now)

    def _watch_jobs(self) -> set[str]:
        """Returns the ids that the next listing will show again."""
        memory, outbox = self._memory, self._outbox
        jobs = [job for page in self._job_pages for job in page.items]
        outbox.jobs.rejects += [reject for page in self._job_pages for reject in page.rejects]
        for job in jobs:
            self._watch_job(job)
        changes = {job.id.lower(): to_ms(job.state_transition_time) for job in jobs}
        memory.since = advanced(memory.since, max(changes.values(), default=None), self._now)
        return {job_id for job_id, changed in changes.items() if changed >= (memory.since or 0)}

    def _watch_job(self, job: wire.Job) -> None:
        watches, created = self._memory.watches, to_ms(job.creation_time)
        watch = watches.get(job.id.lower())
        if watch and watch.created != created:
            # Tasks younger than the new job are its own, listed just as it took over the id.
            gone = [key for key, at in watch.open.items() if at < created]
            self._outbox.lose_jobset(watch, gone, min(created, self._now))
            watch = None
        is_deleting = job.state.lower() == "deleting"
        ended = job.execution_info and job.execution_info.end_time
        if not watch and is_deleting and ended and to_ms(ended) < (self._memory.since or 0):
            return  # it was read when it ended
        before = watch and watch.description()
        # A job stays listed while it is being deleted: its loss is not to be told at every poll.
        watch = watch or JobWatch(id=job.id, created=created, is_read=is_deleting)
        watches[job.id.lower()] = watch
        watch.update(job, self._settings)
        if watch.description() != before:
            self._outbox.jobsets.facts[watch.key] = watch.description()
        auto_pool = job.pool_info and job.pool_info.auto_pool_specification
        if auto_pool and auto_pool.pool and watch.pool_id:
            self._sizes.add_auto_pool(watch.pool_id, auto_pool.pool)

    def _list_tasks(self, watch: JobWatch) -> Iterator[Page[wire.Task]]:
        since, is_sample = watch.listing_start(self._now), watch.wants_sample(self._now)
        return remote.pages(self._workers, partial(self._client.tasks, watch.id, since, is_sample))

    def _read_job(self, watch: JobWatch, pages: Iterator[Page[wire.Task]]) -> Output:
        outbox, now = self._outbox, self._now
        since, is_sample = watch.since, watch.wants_sample(now)
        reader = TaskReader(watch, self._sizes, outbox, now)
        for page in pages:
            outbox.jobs.rejects += page.rejects
            outbox.jobs.records += len(page.items) + len(page.rejects)
            for task in page.items:
                reader.read(task)
            yield from outbox.flush_if_full()

        if since is not None and is_sample and self._may_have_missed(watch, reader, since):
            watch.list_again()
            yield from self._read_job(watch, self._list_tasks(watch))
            return
        if since is None:
            for key in watch.open.keys() - reader.open_keys:
                outbox.add(key, watch.lose(key, now))
        were_asked_for = since is None or watch.wants_statistics(now)
        watch.await_statistics(reader.lacks_statistics_since, now, were_asked_for)
        if is_sample or since is None:
            watch.sampled_at = now
        if watch.ended is not None and now > watch.ended + OVERLAP:
            watch.is_settled = True
            for key in list(watch.open):
                outbox.add(key, watch.lose(key, now))
        watch.listed(reader.newest, now)

    def _may_have_missed(self, watch: JobWatch, reader: TaskReader, since: int) -> bool:
        """A task that is deleted matches no filter: only a listing of all tasks shows it gone."""
        if any(watch.running(key) and key not in reader.open_keys for key in watch.attempts):
            return True
        is_quiet = reader.newest is None or reader.newest < since
        if not (watch.open and is_quiet):
            return False
        counted = self._client.open_tasks(watch.id)
        if counted is None or counted == len(watch.open):
            return False
        # Counts that stay wrong cost one listing, not one a minute.
        disputed, watch.disputed_count = watch.disputed_count, (counted, len(watch.open))
        return disputed != watch.disputed_count

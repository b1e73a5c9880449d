"""The schedulers of a campaign: each plays a seeded script, and knows what it must add up to."""

import math
import os
from collections import Counter

from benchmarks.traffic import htcondor, slurm
from tests.support import microsoft_workloads
from tests.support.azure_batch import AzureBatch
from tests.support.hpc_pack import HpcPack

KEPT_FILES = 3


class HtcondorSource:
    name = "ap1"
    is_repeatable = True  # its rows do not depend on when it is polled

    def __init__(self, folder, seed, jobs):
        self._folder, self._archive = folder / "condor", folder / "condor-archive"
        self._folder.mkdir()
        self._archive.mkdir()
        self._pool, self._jobs = htcondor.Pool(seed), jobs
        self._events = self._pool.events(jobs)
        self._log, self._now = None, htcondor.START
        self._sequence = self._offset = 0
        self.latest_job = None
        self.rotate()

    def section(self, *, whole=False):
        """`whole`: with the files that rotation has deleted."""
        log = (self._archive if whole else self._folder) / "EventLog"
        return (
            f'[[source]]\nname = "{self.name}"\nkind = "htcondor"\n'
            f'event_log = "{log}"\ntimezone = "UTC"\n'
        )

    def play(self, until):
        """Up to that share of the script. Writes end wherever the buffer does, in mid-event."""
        for event in self._events:
            self._log.write(htcondor.as_text(event))
            self._now = event.at
            if event.number == 0:
                self.latest_job = f"{event.cluster}.{event.proc}"
                if until < 1 and len(self._pool.truth) >= until * self._jobs:
                    break
        self._log.flush()

    def rotate(self):
        if self._log:
            self._offset += self._log.tell()
            self._log.close()
            for folder in (self._folder, self._archive):
                for number in range(len(os.listdir(folder)), 0, -1):
                    newer = f"EventLog.{number - 1}" if number > 1 else "EventLog"
                    (folder / newer).rename(folder / f"EventLog.{number}")
        self._sequence += 1
        self._log = (self._folder / "EventLog").open("w")
        self._log.write(htcondor.header(self._now, self._sequence, self._offset))
        self._log.flush()
        (self._archive / "EventLog").hardlink_to(self._folder / "EventLog")

    def delete_old_files(self):
        """Only those that have been read: the campaign catches up after every round."""
        for path in self._folder.glob("EventLog.*"):
            if int(path.suffix[1:]) > KEPT_FILES:
                path.unlink()

    def old_input(self, rng):
        older = sorted(self._archive.glob("EventLog.*"))
        return [rng.choice(older), "--source", self.name, "--timezone", "UTC"] if older else None

    def ended_jobs(self):
        return len(self._pool.truth)

    def judge(self, jobs):
        """Yields what is wrong with `jobs`, which are by id."""
        for job_id, truth in self._pool.truth.items():
            wanted = {
                "state": truth.state,
                "runs": truth.runs,
                "wall_seconds": truth.wall,
                "core_seconds": truth.wall * truth.cores,
                "executing_seconds": truth.executing,
                "cpu_seconds": truth.cpu,
            }
            if (job := jobs.get(job_id)) is None:
                yield "missing", job_id
            elif any((getattr(job, name) or 0) != value for name, value in wanted.items()):
                yield "wrong", f"{job} should have {wanted}"
        yield from (("doubled", job_id) for job_id in jobs.keys() - self._pool.truth.keys())

    def close(self):
        self._log.close()


class SlurmSource:
    """A completion log. Its truth is totals; the undisturbed run vouches for each row."""

    name = "slurm"
    is_repeatable = True

    def __init__(self, folder, seed, jobs):
        cluster = slurm.Cluster(seed, jobs, seconds=jobs * 315, suspends=False)
        self._text = "".join(map(slurm.filetxt_line, cluster.attempts())).encode()
        self._truth = cluster.totals()
        self._path = folder / "jobcomp.log"
        self._log = self._path.open("wb", buffering=0)

    def section(self, *, whole=False):
        return (
            f'[[source]]\nname = "{self.name}"\nkind = "slurm"\njobcomp_log = "{self._path}"\n'
            'timezone = "UTC"\nsacct = false\nsqueue = false\n'
        )

    def play(self, until):
        self._log.write(self._text[self._log.tell() : round(until * len(self._text))])

    def ended_jobs(self):
        return self._truth["jobs"]

    def judge(self, jobs):
        truth = self._truth
        yield from _judge_totals(jobs, truth["jobs"], truth, ("runs", "core_seconds"), 0)

    def close(self):
        self._log.close()


class PolledSource:
    """Azure Batch or HPC Pack. Their truth is totals, since polls can miss an attempt's times."""

    is_repeatable = False

    def __init__(self, name, folder, seed, jobs):
        workload, service = {
            "batch": (microsoft_workloads.batch_workload, AzureBatch),
            "hpc": (microsoft_workloads.hpc_workload, HpcPack),
        }[name]
        script, self._truth = workload(seed, jobs=6, tasks=jobs // 6)
        self.name = name
        self._service = service(script, page_size=max(20, jobs // 20), seed=seed).__enter__()
        self._service.failure_rate = 0.03
        self._section = self._service.source(folder, name).replace(
            "poll_seconds = 0.2", f"poll_seconds = {max(0.5, jobs / 400)}"
        )

    def section(self, *, whole=False):
        return self._section

    def play(self, until):
        self._service.now = microsoft_workloads.END if until == 1 else round(2500 * until)
        self._service.requests.clear()
        if until == 1:
            self._service.failure_rate = 0

    def ended_jobs(self):
        return self._truth.jobs - self._truth.states["waiting"]

    def judge(self, jobs):
        truth = self._truth
        if (states := Counter(job.state for job in jobs.values())) != truth.states:
            yield "wrong", f"{states} should be {truth.states}"
        measures = ("runs", "wall_seconds", "core_seconds", "cpu_seconds")
        rounding = 0.2 + truth.jobs / 1000  # of milliseconds that are spread over attempts
        yield from _judge_totals(jobs, truth.jobs, vars(truth), measures, rounding)

    def close(self):
        self._service.__exit__()


def _judge_totals(jobs, count, truth, measures, tolerance):
    if len(jobs) != count:
        yield "missing" if len(jobs) < count else "doubled", f"{len(jobs)} jobs of {count}"
    for name in measures:
        total = math.fsum(getattr(job, name) or 0 for job in jobs.values())
        if abs(total - truth[name]) > tolerance:
            yield "wrong", f"{name} is {total}, and should be {truth[name]}"


def sources_of(folder, seed, jobs):
    """Most of the jobs are HTCondor's. The stand-ins list theirs in full, and so have few."""
    polled = max(60, jobs // 500) // 6 * 6
    return [
        HtcondorSource(folder, seed, jobs - jobs // 10 - 2 * polled),
        SlurmSource(folder, seed, jobs // 10),
        PolledSource("batch", folder, seed, polled),
        PolledSource("hpc", folder, seed, polled),
    ]

"""A busy access point's global event log, with the totals that it should give.

`Pool(seed).events(jobs=...)` yields events in time order, and `Pool.truth` fills as it goes.
"""

import heapq
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

START = 1_767_225_600  # 2026-01-01 UTC
ACCESS_POINT = "ap1.example.org"
_SUBMIT_HOST = (
    f"<192.0.2.1:9618?addrs=192.0.2.1-9618&alias={ACCESS_POINT}&noUDP&sock=schedd_46_2172>"
)


class Event(NamedTuple):
    at: int  # Unix seconds
    order: int
    number: int
    cluster: int
    proc: int
    body: str
    ad: dict[str, Any]  # the job's attributes, as a 028 event would give them


@dataclass
class JobTruth:
    """In seconds."""

    user: str
    account: str
    cores: int
    gpus: int
    state: str = "waiting"
    runs: int = 0
    wall: int = 0
    executing: int = 0
    suspended: int = 0
    cpu: int = 0


@dataclass
class Pool:
    seed: int = 1
    start: int = START
    seconds_between_clusters: float = 8
    typical_run: float = 1200
    truth: dict[str, JobTruth] = field(default_factory=dict)

    def events(self, jobs: int) -> Iterator[Event]:
        """About 8 events a job. Every job ends."""
        rng = self._rng = random.Random(self.seed)
        self._order = 0
        due: list[Event] = []
        now, cluster = float(self.start), rng.randrange(1000, 900_000)
        while len(self.truth) < jobs:
            now += rng.expovariate(1 / self.seconds_between_clusters)
            while due and due[0].at < int(now):
                yield heapq.heappop(due)
            cluster += 1
            user = int(rng.paretovariate(0.7)) % 300
            cores, gpus = rng.choice((1, 1, 1, 1, 2, 4, 8, 16)), int(rng.random() < 0.06)
            memory = cores * rng.choice((512, 1024, 2048, 4000))
            size = min(rng.choice((1, 1, 1, 2, 5, 10, 50)), jobs - len(self.truth))
            transfers = rng.random() < 0.7
            for proc in range(size):
                job = JobTruth(f"user{user:03}", f"group{user % 23:02}", cores, gpus)
                self.truth[f"{cluster}.{proc}"] = job
                for event in self._life(job, cluster, proc, int(now), memory, transfers):
                    heapq.heappush(due, event)
        while due:
            yield heapq.heappop(due)

    def totals(self) -> dict[str, int]:
        """What `TOTALS_QUERY` should give."""
        jobs = self.truth.values()
        return {
            "jobs": len(jobs),
            "completed": sum(job.state == "completed" for job in jobs),
            "all_runs": sum(job.runs for job in jobs),
            "core": sum(job.wall * job.cores for job in jobs),
            "gpu": sum(job.wall * job.gpus for job in jobs),
            "executing": sum(job.executing for job in jobs),
            "suspended": sum(job.suspended for job in jobs),
            "cpu": sum(job.cpu for job in jobs),
        }

    def _life(
        self, job: JobTruth, cluster: int, proc: int, at: int, memory: int, transfers: bool
    ) -> list[Event]:
        rng, events = self._rng, []
        ad = {
            "AcctGroup": job.account,
            "GlobalJobId": f"{ACCESS_POINT}#{cluster}.{proc}#{at}",
            "JobStatus": 1,
            "JobUniverse": 5,
            "Owner": job.user,
            "QDate": at,
            "RequestCpus": job.cores,
            "RequestGpus": job.gpus,
            "RequestMemory": memory,
        }

        def log(number: int, body: str, after: float = 0) -> None:
            nonlocal at
            at += int(after)
            self._order += 1
            events.append(Event(at, self._order, number, cluster, proc, body, ad))

        def about(seconds: float) -> int:
            return 1 + int(rng.lognormvariate(0, 1) * seconds)

        node = f"\n    DAG Node: step{rng.randrange(10_000)}" if rng.random() < 0.1 else ""
        log(0, f"Job submitted from host: {_SUBMIT_HOST}{node}")
        while rng.random() > 0.02:
            host = rng.randrange(2000)
            address = (
                f"<198.51.100.{host % 250}:9618?addrs=198.51.100.{host % 250}-9618"
                f"&alias=node{host:04}.example.org&noUDP&sock=startd_{host * 7}_{host:04x}"
            )
            started = at = at + about(self.typical_run / 4)
            job.runs += 1
            ad = {**ad, "JobStatus": 2, "JobCurrentStartDate": at, "NumShadowStarts": job.runs}
            if transfers:
                target = f"\n\tTransferring to host: {address}_{rng.randrange(9999)}>"
                log(40, f"Started transferring input files{target}")
                log(40, "Finished transferring input files", rng.expovariate(1 / 4))
            log(
                1,
                f"Job executing on host: {address}>\n"
                f"\tSlotName: slot1_{rng.randrange(1, 65)}@node{host:04}.example.org\n"
                f'\tCondorScratchDir = "/var/lib/condor/execute/dir_{rng.randrange(10**6)}"\n'
                f"\tCpus = {job.cores}\n\tDisk = {rng.randrange(10**7)}\n"
                f"\tGPUs = {job.gpus}\n\tMemory = {memory}",
                transfers and rng.randrange(2),
            )
            began, suspended, used_mb = at, 0, 1
            for _ in range(rng.choice((1, 1, 2, 2, 3, 5))):
                used_mb += rng.randrange(memory // 5)
                log(
                    6,
                    f"Image size of job updated: {used_mb * 1100}\n"
                    f"\t{used_mb}  -  MemoryUsage of job (MB)\n"
                    f"\t{used_mb * 1000}  -  ResidentSetSize of job (KB)",
                    about(self.typical_run / 5),
                )
            if rng.random() < 0.03:
                suspended = about(self.typical_run / 10)
                log(10, "Job was suspended.\n\tNumber of processes actually suspended: 1", 1)
                log(11, "Job was unsuspended.", suspended)
            if rng.random() < 0.01:
                log(
                    22,
                    "Job disconnected, attempting to reconnect\n"
                    "    Socket between submit and execute hosts closed unexpectedly\n"
                    f"    Trying to reconnect to slot1@node{host:04}.example.org {address}>",
                    1,
                )
                log(
                    23,
                    f"Job reconnected to slot1@node{host:04}.example.org\n"
                    f"    startd address: {address}>\n    starter address: {address}>",
                    about(5),
                )
            at += about(self.typical_run / 3)
            executing = at - began - suspended
            user_cpu = int(executing * job.cores * rng.random())
            system_cpu = int(user_cpu * rng.random() / 20)
            fate = rng.random()
            if fate < 0.88 and transfers:
                log(40, "Started transferring output files")
                log(40, "Finished transferring output files", rng.expovariate(1 / 3))
            job.wall += at - started
            job.executing += executing
            job.suspended += suspended
            job.cpu += user_cpu + system_cpu
            cpu = f"\t\tUsr {_clock(user_cpu)}, Sys {_clock(system_cpu)}  -  "
            idle = "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  "
            sent = f"\t{rng.randrange(10**8)}  -  Run Bytes Sent By Job\n"
            sent += f"\t{rng.randrange(10**9)}  -  Run Bytes Received By Job\n"
            run_usage = f"{cpu}Run Remote Usage\n{idle}Run Local Usage\n"
            busy = user_cpu / executing
            table = (
                "\tPartitionable Resources :    Usage  Request Allocated \n"
                f"\t   Cpus                 : {busy:8.2f} {job.cores:8} {job.cores:9} \n"
                f"\t   Disk (KB)            : {rng.randrange(10**6):8}  1048576   1048576 \n"
                f"\t   GPUs                 :          {job.gpus or '':8} {job.gpus:9} \n"
                f"\t   Memory (MB)          : {used_mb:8} {memory:8} {memory:9} \n"
                f"\t   TimeExecute (s)      : {executing + suspended:8}                    \n"
                f"\t   TimeSlotBusy (s)     : {at - started:8}                    "
            )
            if fate < 0.88:
                code = 0 if fate < 0.8 else rng.randrange(1, 128)
                job.state = "failed" if code else "completed"
                log(
                    5,
                    f"Job terminated.\n\t(1) Normal termination (return value {code})\n{run_usage}"
                    f"{cpu}Total Remote Usage\n{idle}Total Local Usage\n"
                    f"{sent}{sent.replace('Run', 'Total')}{table}",
                )
                return events
            log(4, f"Job was evicted.\n\t(0) CPU times\n{run_usage}{sent}{table}")
            if fate > 0.98:
                break
            if fate > 0.95:
                log(
                    12, f"Job was held.\n\tvia condor_hold (by user {job.user})\n\tCode 1 Subcode 0"
                )
                log(13, f"Job was released.\n\tvia condor_release (by user {job.user})", about(60))
        job.state = "removed"
        log(9, f"Job was aborted.\n\tvia condor_rm (by user {job.user})", about(10))
        return events


TOTALS_QUERY = """
SELECT count() AS jobs, countIf(state = 'completed') AS completed, sum(runs) AS all_runs,
    sum(core_seconds) AS core, sum(gpu_seconds) AS gpu, sum(executing_seconds) AS executing,
    sum(suspended_seconds) AS suspended, sum(cpu_seconds) AS cpu
FROM jobs"""


def _clock(seconds: int) -> str:
    days, rest = divmod(seconds, 86400)
    return f"{days} {rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def header(created_at: int, sequence: int = 1, offset: int = 0, size: int = 0) -> str:
    """Of constant length, as rotation rewrites it in place to set `size`."""
    text = (
        f"Global JobLog: ctime={created_at} id=0.52.{created_at}.{sequence} sequence={sequence}"
        f" size={size} events=0 offset={offset} event_off=0 max_rotation=10 creator_name=<>"
    )
    return f"008 (-01.-01.-01) {_stamp(created_at)} {text:<220}\n...\n"


def as_text(event: Event, *, with_ad: bool = False) -> str:
    """In UTC, with ISO dates. `with_ad` adds the 028 event."""
    heading = f"({event.cluster:03}.{event.proc:03}.000) {_stamp(event.at)}"
    text = f"{event.number:03} {heading} {event.body}\n...\n"
    if not with_ad:
        return text
    ad = {
        **event.ad,
        "Cluster": event.cluster,
        "EventTime": _stamp(event.at).replace(" ", "T"),
        "EventTypeNumber": 28,
        "MyType": "JobAdInformationEvent",
        "Proc": event.proc,
        "RemoteSysCpu": 0.0,
        "RemoteUserCpu": 0.0,
        "Subproc": 0,
        "TriggerEventTypeNumber": event.number,
    }
    lines = "".join(
        f'{name} = "{value}"\n' if isinstance(value, str) else f"{name} = {value}\n"
        for name, value in sorted(ad.items())
    )
    return f"{text}028 {heading} Job ad information event triggered.\n{lines}...\n"


def _stamp(at: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def write_log(path: Path, pool: Pool, jobs: int, *, with_ads: bool = False) -> int:
    """Returns the number of events."""
    count = 0
    with path.open("w") as log:
        for count, event in enumerate(pool.events(jobs), 1):
            if count == 1:
                log.write(header(event.at))
            log.write(as_text(event, with_ad=with_ads))
    return count * (1 + with_ads)

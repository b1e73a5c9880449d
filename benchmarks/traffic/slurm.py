"""A seeded Slurm cluster that knows what it has used, as `sacct` text or as a completion log."""

import heapq
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

START = 1_735_689_600  # 2025-01-01
YEAR = 365 * 86400
TOTALS_QUERY = """
    SELECT count() AS jobs, sum(j.runs) AS runs, sum(j.core_seconds) AS core_seconds,
        sum(j.gpu_seconds) AS gpu_seconds, sum(j.wait_seconds) AS wait_seconds
    FROM jobs AS j"""
COLUMNS = (
    "JobID,JobIDRaw,Cluster,User,Group,Account,Partition,State,ExitCode,Submit,Eligible,Start,End,"
    "Elapsed,Suspended,Timelimit,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,TotalCPU,UserCPU,"
    "SystemCPU,MaxRSS,NodeList,JobName"
)
_ENDS = {"COMPLETED": 80, "FAILED": 9, "CANCELLED": 5, "TIMEOUT": 4, "OUT_OF_MEMORY": 2}
_PROGRAMS = ("relax", "train", "blast", "md run", "fit", "größe", "wrap", "nf-ALIGN_(sample)")


@dataclass(slots=True)
class Attempt:
    id: str
    raw_id: int
    user: str
    account: str
    partition: str
    name: str
    cores: int
    gpus: int
    memory_mb: int
    submit: int
    eligible: int | None
    start: int | None = None
    end: int = 0
    suspended: int = 0
    state: str = "CANCELLED"
    exit_code: str = "0:0"
    nodes: str = ""
    cpu_ms: int = 0


class Cluster:
    """`jobs` are submitted over `seconds`. A completion feed shows no suspension: for one that is
    read without `sacct`, turn `suspends` off."""

    def __init__(self, seed: int, jobs: int, *, seconds: int = YEAR, suspends: bool = True) -> None:
        self._random = random.Random(seed)
        self._jobs, self._seconds, self._suspends = jobs, seconds, suspends
        self._totals: Counter[str] = Counter()

    def totals(self) -> dict[str, int]:
        """The columns of TOTALS_QUERY, once `attempts` has been read to its end."""
        return dict(self._totals)

    def attempts(self) -> Iterator[Attempt]:
        """In the order in which they end."""
        rng, now, raw_id, left = self._random, float(START), 1_000_000, self._jobs
        ending: list[tuple[int, int, int, Attempt]] = []
        while left:
            user = int(rng.paretovariate(0.5)) % 400
            gpus = rng.choice((1, 1, 2, 4)) if user % 7 == 3 else 0
            cores = rng.choice((1, 1, 1, 2, 4, 8, 16, 32, 64, 128, rng.randint(1, 256)))
            kind = rng.random()
            size = min(left, rng.randint(2, 40) if kind < 0.02 else 2 if kind < 0.025 else 1)
            shared = Attempt(
                str(raw_id), raw_id, f"user{user}", f"project{user % 60}",
                "gpu" if gpus else rng.choice(("batch", "batch", "short", "long", "bigmem")),
                f"{rng.choice(_PROGRAMS)}-{rng.randrange(10**5)}", cores, gpus,
                cores * rng.choice((500, 1000, 2048, 4096)) + rng.choice((0, 0, 0, user)),
                int(now), int(now),
            )  # fmt: skip
            for index in range(size):
                mark = f"_{index}" if kind < 0.02 else f"+{index}" if size > 1 else ""
                job = replace(shared, id=f"{raw_id}{mark}", raw_id=raw_id + index)
                for attempt in self._life(job):
                    heapq.heappush(ending, (attempt.end, attempt.raw_id, attempt.submit, attempt))
            raw_id, left = raw_id + size, left - size
            now += rng.expovariate(self._jobs / self._seconds / size)
            while ending and (ending[0][0] < now or not left):
                yield heapq.heappop(ending)[3]

    def _life(self, job: Attempt) -> Iterator[Attempt]:
        rng, totals = self._random, self._totals
        totals["jobs"] += 1
        eligible = job.submit + (int(rng.expovariate(1 / 3000)) if rng.random() < 0.15 else 0)
        wait = int(rng.lognormvariate(4, 2.2)) % 400_000
        if rng.random() < 0.04:
            job.eligible, job.end = rng.choice((None, job.submit)), job.submit + wait
            yield job
            return
        totals["wait_seconds"] += wait
        while True:
            job.eligible, job.start = eligible, eligible + wait
            ran = 1 + int(rng.lognormvariate(6, 2)) % 600_000
            is_suspended = rng.random() < 0.01 and self._suspends
            job.suspended = rng.randint(1, 4000) if is_suspended else 0
            job.end = job.start + ran + job.suspended
            job.cpu_ms = int(ran * job.cores * 1000 * rng.random())
            first = rng.randrange(1, 900)
            job.nodes = f"n{first:03}" if job.cores <= 64 else f"n[{first:03}-{first + 1:03}]"
            totals["runs"] += 1
            totals["core_seconds"] += ran * job.cores
            totals["gpu_seconds"] += ran * job.gpus
            if rng.random() >= 0.03:
                break
            yield replace(job, state=rng.choice(("REQUEUED", "PREEMPTED", "NODE_FAIL")))
            job.submit = job.end + rng.randint(0, 1)
            eligible, wait = job.submit + 121, int(rng.expovariate(1 / 600))
        (job.state,) = rng.choices(list(_ENDS), list(_ENDS.values()))
        job.exit_code = f"{rng.randint(1, 3)}:0" if job.state == "FAILED" else "0:0"
        yield job


def write_sacct(
    path: Path, attempts: Iterable[Attempt], *, steps: bool = False, as_csv: bool = False
) -> int:
    """As `sacct -D -P` prints them, or as the CSV that slurm2sql reads. Returns the row count."""
    count = 0
    with path.open("w") as file:
        for row in _sacct_rows(attempts, steps):
            cells = (f'"{it}"' if "," in it else it for it in row) if as_csv else row
            file.write(("," if as_csv else "|").join(cells) + "\n")
            count += 1
    return count - 1


def filetxt_line(it: Attempt) -> str:
    """As jobcomp/filetxt writes it, in UTC."""
    parent, _, index = it.id.replace("+", "_").partition("_")
    member = f"ArrayJobId={parent} ArrayTaskId={index} " if "_" in it.id else ""
    member += f"HetJobId={parent} HetJobOffset={index} " if "+" in it.id else ""
    return (
        f"JobId={it.raw_id} UserId={it.user}(1000) GroupId=users(100) Name={it.name}"
        f" JobState={it.state.replace('REQUEUED', 'PENDING')} Partition={it.partition}"
        f" TimeLimit=10080 StartTime={_time(it.start or it.end)} EndTime={_time(it.end)}"
        f" NodeList={it.nodes or '(null)'} NodeCnt={_node_count(it) if it.start else 0}"
        f" ProcCnt={it.cores} WorkDir=/home/{it.user} ReservationName= Tres={_tres(it)}"
        f" Account={it.account} QOS=normal WcKey= Cluster=generated SubmitTime={_time(it.submit)}"
        f" EligibleTime={_time(it.eligible) if it.eligible else 'unknown'} {member}"
        f"DerivedExitCode=0:0 ExitCode={it.exit_code} \n"
    )


def _sacct_rows(attempts: Iterable[Attempt], steps: bool) -> Iterator[list[str]]:
    yield COLUMNS.split(",")
    for it in attempts:
        start = _time(it.start) if it.start else "None"
        elapsed = _duration(it.end - it.start - it.suspended if it.start else 0)
        system = it.cpu_ms // 20
        cpu = [_cpu(it.cpu_ms), _cpu(it.cpu_ms - system), _cpu(system)]
        size = [str(_node_count(it)), str(it.cores), str(it.cores)]
        yield [
            it.id, str(it.raw_id), "generated", it.user, "users", it.account, it.partition,
            "CANCELLED by 1000" if it.state == "CANCELLED" else it.state, it.exit_code,
            _time(it.submit), _time(it.eligible) if it.eligible else "Unknown", start,
            _time(it.end), elapsed, _duration(it.suspended), "7-00:00:00", *size,
            f"{it.memory_mb}M", _tres(it), _tres(it) if it.start else "", *cpu, "",
            it.nodes or "None assigned", it.name,
        ]  # fmt: skip
        if steps and it.start:
            yield [
                f"{it.id}.batch", f"{it.raw_id}.batch", "generated", "", "", it.account, "",
                it.state, it.exit_code, start, start, start, _time(it.end), elapsed,
                _duration(it.suspended), "", *size, "", "", _tres(it), *cpu,
                f"{it.cpu_ms % (it.memory_mb * 1024)}K", it.nodes, "batch",
            ]  # fmt: skip


def _node_count(it: Attempt) -> int:
    return 1 if it.cores <= 64 else 2


def _tres(it: Attempt) -> str:
    gpus = f"gres/gpu:a100={it.gpus},gres/gpu={it.gpus}," if it.gpus else ""
    billing = it.cores + 10 * it.gpus
    return f"billing={billing},cpu={it.cores},{gpus}mem={it.memory_mb}M,node={_node_count(it)}"


@lru_cache(64)
def _time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def _duration(seconds: int) -> str:
    days, rest = divmod(seconds, 86400)
    return f"{f'{days}-' if days else ''}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def _cpu(ms: int) -> str:
    if ms >= 3_600_000 or not ms % 1000:
        return _duration(ms // 1000)
    return f"{ms // 60_000:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"

"""A million open jobs: a worker's memory, and how soon it stores again after SIGKILL."""

import random
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.servers import servers
from jobledger.config import load_config
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch
from jobledger.session import Session
from tests.support.cli import Cli, wait_for

JOBS = 1_000_000
PAGE = 10_000
START = 1_767_225_600_000


def run(bench: Bench) -> None:
    jobs = bench.size(JOBS)
    with servers(bench) as running, Cli(bench.folder("open") / "data") as cli:
        cli.configure(running.sections())
        with Session(load_config(cli.config, cli.data)) as session:
            worker = cli.start("worker")
            for batch in _batches(bench.seed, jobs):
                session.send([batch])
            wait_for(session.settle, timeout=3600)
            bench.figure(f"{jobs:,} open jobs, the worker's peak memory", _peak(worker.pid))
            worker.kill()
            ended = {
                _id(n): [facts.finished(START + 10**9, "removed")] for n in range(0, jobs, 997)
            }
            session.send([Batch("ap1", "htcondor", ended)])
            started, worker = time.monotonic(), cli.start("worker")
            wait_for(lambda: not session.kafka.backlog()[0], timeout=3600)
            bench.figure("Storing again after SIGKILL", f"{time.monotonic() - started:.1f} s")
            bench.figure("Peak memory after the restart", _peak(worker.pid))
            ((open_jobs,),) = session.ledger.rows(
                "SELECT count() FROM jobs WHERE state = 'running'"
            )
            bench.check("open jobs", open_jobs, jobs - len(ended))


def _id(number: int) -> str:
    return f"{100_000 + number // 20}.{number % 20}"


def _batches(seed: int, jobs: int) -> Iterator[Batch]:
    """All are submitted, and then all start: the changelog has two records of each."""
    rng = random.Random(seed)

    def submit(at: int) -> list[facts.Fact]:
        user = rng.randrange(300)
        return [
            facts.submitted(at, facts.LOGGED),
            facts.described(at, user=f"user{user}", account=f"group{user % 23}", cores=4),
        ]

    def start(at: int) -> list[facts.Fact]:
        at += rng.randrange(10**8) + 2000
        return [
            facts.staging_in(at, facts.TRANSFER_STARTED),
            facts.staging_in(at + 1000, facts.TRANSFER_DONE),
            facts.executing(at + 2000, f"node{rng.randrange(2000):04}.example.org", 4, 0, 8192),
            facts.alive(at + 300_000, rng.randrange(8192)),
        ]

    for step in (submit, start):
        for first in range(0, jobs, PAGE):
            numbers = range(first, min(jobs, first + PAGE))
            yield Batch("ap1", "htcondor", {_id(n): step(START + n // 20 * 1000) for n in numbers})


def _peak(pid: int) -> str:
    status = Path(f"/proc/{pid}/status").read_text()
    return f"{int(status.partition('VmHWM:')[2].split()[0]) >> 10} MB"

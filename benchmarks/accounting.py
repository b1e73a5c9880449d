"""The feeds, the watchdog, bills and exports, on a year of jobs of which some still run."""

import random
import time
from collections.abc import Callable
from datetime import UTC

from benchmarks.harness import Bench
from jobledger.charging import statements
from jobledger.charging.months import Month
from jobledger.config import load_config
from jobledger.exports import apel
from jobledger.feeds.stored import StoreReader
from jobledger.feeds.usage import UsagePublisher
from jobledger.reports.question import answer, parse_question
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage
from jobledger.schemas.times import now_ms
from jobledger.session import Session
from jobledger.watchdog import raise_alerts

HOUR = 3_600_000
YEAR = 8760 * HOUR
CONFIG = """
[charges]
currency = "EUR"
[[rate]]
core_hour = 0.01
[apel]
site = "SITE"
outgoing = "outgoing"
[[watchdog.rule]]
kind = "cpu-overuse"
[[watchdog.rule]]
kind = "long-wait"
[[watchdog.rule]]
kind = "budget"
limit = 1e12
"""


def fill(session: Session, jobs: int, now: int, seed: int) -> float:
    """Returns the true core hours."""
    chance, core_time = random.Random(seed), 0
    for first in range(0, jobs, 20_000):
        told = {}
        for number in range(first, min(first + 20_000, jobs)):
            start = now - YEAR + YEAR * number // jobs
            length, cores = chance.randrange(1000, 4 * HOUR), chance.choice((1, 1, 4, 8))
            ending = {"ended_at": start + length, "outcome": "completed", "cpu": length}
            is_over = start + length < now
            told[str(number)] = [
                facts.submitted(start),
                facts.described(start, account=f"account{chance.randrange(20)}"),
                facts.run(start, executing_at=start, cores=cores, **ending if is_over else {}),
                *([facts.finished(start + length, "completed", 0)] if is_over else []),
            ]
            core_time += cores * min(length, now - start)
        session.send([Batch("hpc", "slurm", told)])
    session.send([Batch("hpc", "slurm", coverage=[Coverage("log", now - YEAR, now)])])
    return core_time / HOUR


def run(bench: Bench) -> None:
    def measure(label: str, call: Callable[[], object]) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        bench.figure(f"  {label}", f"{wall:.3f} s wall, {cpu:.3f} s CPU")

    folder, jobs, now = bench.folder("accounting"), bench.size(1_000_000), now_ms()
    (folder / "config.toml").write_text(CONFIG)
    config = load_config(folder / "config.toml", folder / "data")
    with Session(config) as session:
        ledger, truth = session.ledger, fill(session, jobs, now, bench.seed)
        ledger.engine.execute("OPTIMIZE TABLE ledger FINAL")  # no merge is left to add its CPU
        bench.figure("Jobs, in 20 accounts", f"{jobs:,}")
        publisher = UsagePublisher(ledger, 60)
        measure("usage feed, first round", publisher.publish)
        ((published,),) = ledger.rows(
            "SELECT sum(JSONExtractFloat(message, 'core_seconds')) / 3600 FROM usage_feed FINAL"
        )
        bench.check("core hours in the usage feed", published, truth)
        measure("usage feed, idle round just after the load", publisher.publish)
        session.send([Batch("hpc", "slurm", coverage=[Coverage("log", now - YEAR, now + 5000)])])
        measure("usage feed, round after a heartbeat", publisher.publish)
        measure("watchdog round", lambda: raise_alerts(ledger, config))
        measure("jobs feed, a page of 5,000", StoreReader(ledger, "jobs", None).read)
        for name, by in (("cost", "account"), ("efficiency", "account"), ("efficiency", "job")):
            question = parse_question(config, by=by, period="month", limit=1000)
            measure(f"report {name} by {by}", lambda n=name, q=question: answer(n, ledger, q))
        month = Month.holding(now - YEAR // 2, UTC).name
        measure("close a month", lambda: statements.close(ledger, config, month))
        closed = statements.statement_of(ledger, month)
        measure("list its corrections", lambda: statements.corrections(ledger, config, closed))
        question = parse_question(config, start=month, end=f"{month}-02")
        measure("its APEL job records", lambda: apel.export(ledger, question, ["jobs"]))

"""From a job's last line in the log until it shows in SQL and on the feed, in both modes."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.servers import event_log_source, servers
from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool, as_text, header
from jobledger.config import load_config
from jobledger.feeds.reader import open_feed
from jobledger.session import Session
from tests.support.cli import Cli, wait_for

RATE = 1000  # events a second
JOBS = 7000  # a minute's worth
ENDINGS = (5, 9)
ENDED = "SELECT job_id FROM jobs WHERE ended_at IS NOT NULL AND job_id IN {ids:Array(String)}"


def run(bench: Bench) -> None:
    _measure(bench, "embedded", "")
    with servers(bench) as running:
        _measure(bench, "Kafka", running.sections())


def _measure(bench: Bench, mode: str, sections: str) -> None:
    folder, pool = bench.folder("latency"), Pool(bench.seed, typical_run=120)
    log = folder / "EventLog"
    log.write_text(header(pool.start))
    with Cli(folder / "data") as cli:
        cli.configure(sections + event_log_source(log))
        cli.start("run")
        wait_for((cli.data / "positions").exists)
        if not sections:
            wait_for((cli.data / "ledger.sock").exists)  # `run`, not this process, has the store
        with (
            Session(load_config(cli.config, cli.data)) as session,
            open_feed(session, "jobs") as feed,
        ):
            written: dict[str, float] = {}
            seen: dict[str, dict[str, float]] = {"SQL": {}, "the feed": {}}

            def in_sql() -> list[str]:
                time.sleep(0.05)
                waiting = list(dict(written).keys() - seen["SQL"].keys())[:2000]
                return [row[0] for row in session.ledger.rows(ENDED, {"ids": waiting})]

            def on_feed() -> list[str]:
                return [job["job_id"] for it in feed.read(wait=1) for job in it.message["jobs"]]

            jobs = bench.size(JOBS)
            watchers = [
                threading.Thread(target=_watch, args=(look, times, jobs), daemon=True)
                for look, times in zip((in_sql, on_feed), seen.values(), strict=True)
            ]
            for watcher in watchers:
                watcher.start()
            _write(log, pool, jobs, written)
            wait_for(lambda: not any(watcher.is_alive() for watcher in watchers))
        (stored,) = cli.sql(TOTALS_QUERY)
    for name, truth in pool.totals().items():
        bench.check(name, stored[name], truth)
    for place, times in seen.items():
        delays = sorted(times[job_id] - at for job_id, at in written.items())
        median, p99 = delays[len(delays) // 2], delays[len(delays) * 99 // 100]
        figures = f"median {median:.2f} s, p99 {p99:.2f} s, worst {delays[-1]:.2f} s"
        bench.figure(f"{mode}, {RATE:,} events a second, until in {place}", figures)


def _write(log: Path, pool: Pool, jobs: int, written: dict[str, float]) -> None:
    events = [(event, as_text(event).encode()) for event in pool.events(jobs)]
    started = time.monotonic()
    with log.open("ab", buffering=0) as file:
        for count, (event, text) in enumerate(events):
            if (early := started + count / RATE - time.monotonic()) > 0.005:
                time.sleep(early)
            if event.number in ENDINGS:
                written[f"{event.cluster}.{event.proc}"] = time.monotonic()
            file.write(text)


def _watch(look: Callable[[], list[str]], seen: dict[str, float], jobs: int) -> None:
    while len(seen) < jobs:
        for job_id in look():
            seen.setdefault(job_id, time.monotonic())

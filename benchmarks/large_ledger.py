"""Ten million jobs over a year: a month's reports, exports and page, and `ingest` into it."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path

import requests

from benchmarks.harness import Bench
from benchmarks.traffic.copies import FIRST_CLUSTER, YEAR, fill_year
from benchmarks.traffic.htcondor import ACCESS_POINT, START, TOTALS_QUERY, Pool, write_log
from jobledger.config import load_config
from jobledger.config.web import WebSettings
from jobledger.reports import REPORTS
from jobledger.session import Session
from jobledger.web.server import listening
from tests.support.browser import chromium, sign_in

JOBS = 10_000_000
NEW_JOBS = 111_000
MONTH = ("--from", "2026-06-01", "--to", "2026-07-01")
CONFIG = """
data = "large"
[charges]
currency = "EUR"
[[rate]]
core_hour = 0.02
gpu_hour = 0.5
[[benchmark]]
score = 12.5
[apel]
site = "EXAMPLE"
vo = "example"
outgoing = "outgoing"
"""


def run(bench: Bench) -> None:
    config, data = bench.scratch / "jobledger.toml", bench.scratch / "large"
    config.write_text(CONFIG)
    truth = fill_year(bench, data, bench.size(JOBS))
    bench.check_totals(data, TOTALS_QUERY, truth)
    bench.figure("Jobs stored", f"{truth['jobs']:,}")
    _time_commands(bench, config)
    _time_page(bench, config)
    _time_ingest(bench, data, truth)


def _time_commands(bench: Bench, config: Path) -> None:
    commands = [
        *(("report", name, "--format", "csv", *MONTH) for name in REPORTS),
        ("report", "usage", "--by", "account,user", "--period", "day", "--format", "csv", *MONTH),
        ("report", "efficiency", "--by", "job", "--limit", "100", *MONTH),
        ("export", "apel", "--messages", "summaries,normalised,sync", *MONTH),
        ("export", "apel", "--messages", "jobs", *MONTH),
        ("export", "focus", *MONTH),
        ("job", f"{FIRST_CLUSTER}.0"),
    ]
    for words in commands:
        timing = bench.time(bench.jobledger(*words, "--config", config))
        bench.figure(f"{' '.join(word for word in words if word not in MONTH):<62}", timing)


def _time_page(bench: Bench, config: Path) -> None:
    """The whole page in Chromium, with no answer to reuse; then each of its requests alone."""
    loads, asked = [], {}
    with Session(load_config(config)) as session, chromium() as browser:
        session.ledger.rows("SELECT 1")  # a server has its store open already
        for _ in range(bench.repeats):
            with listening(session, WebSettings("127.0.0.1:0")) as url, browser.new_page() as page:
                token = (session.config.data / "web.token").read_text().strip()
                page.set_default_timeout(0)
                page.on("request", lambda it: asked.setdefault(it.url.partition("/api/")[2]))
                sign_in(page, f"{url}?from={MONTH[1]}&to={MONTH[3]}", token)
                started = time.perf_counter()
                page.locator("#usage tbody").wait_for()
                first_chart = time.perf_counter() - started
                page.get_by_text("Up to date").wait_for()
                loads.append((time.perf_counter() - started, first_chart))
        whole, first_chart = sorted(loads)[len(loads) // 2]
        bench.figure("The page", f"usage drawn after {first_chart:.2f} s, all after {whole:.2f} s")
        paths = [path for path in asked if path.startswith(("report", "sources"))]
        paths += [f"job?id={FIRST_CLUSTER}.0&source={ACCESS_POINT}", "changes"]
        with listening(session, WebSettings("127.0.0.1:0")) as url:
            for path in paths:
                seconds = bench.time_call(_getter(f"{url}api/{path}", token))
                bench.figure(f"  {seconds:6.3f} s", path)


def _getter(url: str, token: str) -> Callable[[], None]:
    headers = {"Authorization": f"Bearer {token}"}
    return lambda: requests.get(url, headers=headers, timeout=600).raise_for_status()


def _time_ingest(bench: Bench, data: Path, truth: dict[str, int]) -> None:
    """Each run brings jobs that the ledger has not seen."""
    log, numbers = bench.scratch / "EventLog", itertools.count(1)
    jobs = bench.size(NEW_JOBS)

    def write_next_log() -> None:
        number = next(numbers)
        pool = Pool(bench.seed + number, start=START + YEAR + number * 7 * 86400)
        write_log(log, pool, jobs)
        for name, total in pool.totals().items():
            truth[name] += total

    ingest = bench.jobledger("ingest", log, "--data", data)
    large = bench.time(ingest, before=write_next_log)
    bench.check_totals(data, TOTALS_QUERY, truth)
    # Its tables are made beforehand, as the large one's are.
    empty = bench.time(
        bench.jobledger("ingest", log, "--data", bench.scratch / "empty"),
        before=lambda: bench.sql(bench.folder("empty"), "SELECT 1"),
    )
    bench.compare(f"Ingesting {jobs:,} more jobs", large, "the same into an empty ledger", empty)

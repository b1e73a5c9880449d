"""CPU while `run` follows a live log in which nothing happens, in both modes."""

import time

import psutil

from benchmarks.harness import Bench
from benchmarks.servers import event_log_source, servers
from benchmarks.traffic.htcondor import Pool, write_log
from tests.support.cli import Cli, wait_for

SECONDS = 60


def run(bench: Bench) -> None:
    _measure(bench, "embedded", "")
    with servers(bench) as running:
        _measure(bench, "Kafka mode, without its servers", running.sections())


def _measure(bench: Bench, mode: str, sections: str) -> None:
    folder = bench.folder("idle")
    # Recent, so that the source counts as live and sends heartbeats.
    pool = Pool(bench.seed, start=int(time.time()) - 7200, typical_run=10)
    write_log(folder / "EventLog", pool, 100)
    with Cli(folder / "data") as cli:
        cli.configure(sections + event_log_source(folder / "EventLog"))
        process = psutil.Process(cli.start("run").pid)
        wait_for((cli.data / "positions").exists)
        wait_for(lambda: cli.sql("SELECT count() AS jobs FROM jobs") == [{"jobs": 100}])
        time.sleep(3)
        before, seconds = sum(process.cpu_times()[:2]), max(10, bench.size(SECONDS))
        time.sleep(seconds)
        share = (sum(process.cpu_times()[:2]) - before) / seconds
        memory = process.memory_info().rss >> 20
    bench.figure(f"Idle, {mode}", f"{share:.1%} of a core, {memory} MB")

"""A worker draining a backlog on real Kafka, beside Quix Streams with a message per event."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

import orjson
import psutil
from aiokafka.admin import NewTopic

from benchmarks.harness import ROOT, Bench, Command, Timing
from benchmarks.servers import Servers, event_log_source, servers
from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool, write_log
from jobledger.config import load_config
from jobledger.session import Session
from jobledger.streams.kafka.messages import batch_of
from tests.support.cli import Cli
from tests.support.workers import admin

JOBS = 115_000  # a million events
PEER = ("quixstreams==3.28.2", "clickhouse-connect", "msgspec", "prometheus-client", "tzlocal")


def run(bench: Bench) -> None:
    python = bench.pip_peer("quixstreams", *PEER) / "python"
    with servers(bench) as running:
        for jobs in bench.sizes(JOBS):
            folder, pool = bench.folder("worker"), Pool(bench.seed)
            events = write_log(folder / "EventLog", pool, jobs)
            ours, theirs = Cli(folder / "ours"), Cli(folder / "theirs")
            ours.configure(running.sections() + event_log_source(folder / "EventLog"))
            theirs.configure(running.sections())
            ours("connect", "--once")
            peer = [python, ROOT / "benchmarks/peers/quix_worker.py", *_copy_backlog(ours, theirs)]
            timings = [
                _drain(bench, running, pool, cli, command)
                for cli, command in ((ours, ours.command_line("worker", "--once")), (theirs, peer))
            ]
            bench.compare(f"{events:,} events", timings[0][0], "Quix Streams", timings[1][0])
            whole = [timing.cpu + server for timing, server in timings]
            bench.figure("  with ClickHouse's CPU", f"{whole[1] / whole[0]:.2f} x")


def _drain(
    bench: Bench, running: Servers, pool: Pool, cli: Cli, command: Command
) -> tuple[Timing, float]:
    """Also the CPU seconds of ClickHouse."""
    cli.sql("SELECT 1 FROM jobs")  # creates the tables
    server = psutil.Process(running.clickhouse.process.pid)
    before = sum(server.cpu_times()[:2])
    timing = bench.time(command, repeats=1, env={"PYTHONPATH": str(ROOT)})
    server_cpu = sum(server.cpu_times()[:2]) - before
    (stored,) = cli.sql(TOTALS_QUERY)
    for name, truth in pool.totals().items():
        bench.check(name, stored[name], truth)
    return timing, server_cpu


def _copy_backlog(ours: Cli, theirs: Cli) -> list[str | Path]:
    """Returns the peer's arguments. A job's events of one second share a message, in its favour."""
    config, count = load_config(theirs.config, theirs.data), 0
    with Session(load_config(ours.config, ours.data)) as source, Session(config) as target:
        shards = config.kafka.partitions
        admin(
            target,
            lambda it: it.create_topics([NewTopic(f"{config.kafka.prefix}.events", shards, 1)]),
        )
        for shard, extent in enumerate(source.kafka.extents("facts")):
            while records := source.kafka.fetch("facts", {shard: extent} if extent else {}, 100):
                extent = range(records[-1].offset + 1, extent.stop)
                events = sorted(
                    (at, key_id.encode(), orjson.dumps(list(facts)))
                    for record in records
                    for key_id, of_key in batch_of(record.value, shard, shards).facts.items()
                    for at, facts in groupby(of_key, itemgetter(0))
                )
                count += len(events)
                if events:
                    target.kafka.write("events", {shard: [event[1:] for event in events]})
    store = config.clickhouse
    return [
        config.kafka.bootstrap,
        config.kafka.prefix,
        store.url,
        store.database,
        str(count),
        theirs.data,
    ]

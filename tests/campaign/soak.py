"""`python -m tests.campaign.soak`: both modes follow one busy log, and their size is watched."""

import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import psutil

from benchmarks.traffic import htcondor
from jobledger.local_kafka import LocalKafka
from tests.campaign.site import Service
from tests.support.cli import wait_for
from tests.support.clickhouse import ClickHouseFront, Database
from tests.support.kafka import Topics

EVENTS_PER_JOB = 8.7
STORE = """
    SELECT (SELECT count() FROM ledger FINAL) AS jobs, sum(bytes_on_disk) AS bytes, count() AS parts
    FROM system.parts WHERE active AND database = currentDatabase()"""


class Sample(NamedTuple):
    minute: float
    memory_mb: float
    jobs: int
    bytes_per_job: float
    parts: int


def write(path, pool, rate, seconds):
    started = time.monotonic()
    with path.open("w") as log:
        log.write(htcondor.header(pool.start))
        for count, event in enumerate(pool.events(round(rate * seconds / EVENTS_PER_JOB))):
            log.write(htcondor.as_text(event))
            if count % 20 == 0:
                log.flush()
                time.sleep(max(0, started + count / rate - time.monotonic()))
    print(f"Wrote {count + 1:,} events in {time.monotonic() - started:.0f} s", flush=True)


def sample(service, started):
    service.check()
    (store,) = service.cli.sql(STORE)
    memory = psutil.Process(service.process.pid).memory_info().rss / 2**20
    size = store["bytes"] / max(1, store["jobs"])
    minute = (time.monotonic() - started) / 60
    return Sample(round(minute, 1), round(memory), store["jobs"], round(size), store["parts"])


def growth(samples):
    """What is larger in the last third than in the middle one. The first is warming up."""
    third = len(samples) // 3
    for name in ("memory_mb", "bytes_per_job", "parts"):
        middle = median(getattr(it, name) for it in samples[third : 2 * third])
        last = median(getattr(it, name) for it in samples[2 * third :])
        print(f"  {name}: {middle:g}, then {last:g}")
        if last > middle * (2 if name == "parts" else 1.2):
            yield name


@click.command(context_settings={"show_default": True})
@click.option("--minutes", default=30.0)
@click.option("--rate", default=2000, help="Events a second.")
def main(minutes, rate):
    """Exits 1 if memory, disk per job or parts grow, or if the totals are wrong."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobledger-soak-")))
        broker = stack.enter_context(LocalKafka(folder / "broker"))
        front = stack.enter_context(ClickHouseFront(folder / "clickhouse"))
        log, pool = folder / "EventLog", htcondor.Pool()
        source = f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{log}"\n'
        source += 'timezone = "UTC"\n'
        servers = Topics(broker, 12, 15).section() + Database(front.url).section()
        services = {
            "embedded": Service(folder, "embedded", "run", source),
            "kafka": Service(folder, "kafka", "run", servers + source),
        }
        writer = threading.Thread(target=write, args=(log, pool, rate, minutes * 60), daemon=True)
        writer.start()
        for service in services.values():
            service.start()
            stack.callback(service.kill)
        started, samples, failures = time.monotonic(), {mode: [] for mode in services}, []
        while writer.join(minutes * 2) or writer.is_alive():
            for mode, service in services.items():
                samples[mode].append(sample(service, started))
                print(f"{mode:8}", samples[mode][-1], f"of {len(pool.truth)} jobs", flush=True)
        for mode, service in services.items():
            wait_for(
                lambda it=service: it.cli.sql(htcondor.TOTALS_QUERY) == [pool.totals()], 600, 2
            )
            print(f"{mode}: the totals of {len(pool.truth):,} jobs are exact")
            failures += [f"{mode}: {name} grows" for name in growth(samples[mode])]
            print(service.log.read_text())
    sys.exit("\n".join(failures) or 0)


main()

"""HTCondor JSON logs, parsed and stored, beside HTCondor's own reader, which stores nothing."""

import sys

from benchmarks.event_log import JOB_EVENT_LOG, JOBS_IN_A_MILLION_EVENTS, NO_POOL
from benchmarks.harness import Bench
from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool
from benchmarks.traffic.htcondor_formats import write_json_log


def run(bench: Bench) -> None:
    log = bench.scratch / "EventLog"
    for with_ads in (False, True):
        for jobs in bench.sizes(JOBS_IN_A_MILLION_EVENTS // (1 + with_ads)):
            pool = Pool(bench.seed)
            events = write_json_log(log, pool, jobs, with_ads=with_ads)
            ours, data = bench.time_ingest(log)
            (stored,) = bench.sql(data, TOTALS_QUERY)
            for name, truth in pool.totals().items():
                bench.check(name, stored[name], truth)
            reader = bench.time([sys.executable, "-c", JOB_EVENT_LOG, log], env=NO_POOL)
            label = f"{events:,} JSON events{' with 028' * with_ads}, {log.stat().st_size >> 20} MB"
            bench.compare(label, ours, "JobEventLog with dict()", reader)

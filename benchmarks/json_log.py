"""HTCondor JSON logs, parsed and stored, beside HTCondor's own reader, which stores nothing."""

from benchmarks.event_log import JOBS_IN_A_MILLION_EVENTS, job_event_log
from benchmarks.harness import Bench
from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool
from benchmarks.traffic.htcondor_formats import write_json_log


def run(bench: Bench) -> None:
    log = bench.scratch / "EventLog"
    for with_ads in (False, True):
        for jobs in bench.sizes(JOBS_IN_A_MILLION_EVENTS // (1 + with_ads)):
            pool = Pool(bench.seed)
            events = write_json_log(log, pool, jobs, with_ads=with_ads)
            label = f"{events:,} JSON events{' with 028' * with_ads}, {log.stat().st_size >> 20} MB"
            data = bench.compare_ingest(label, log, job_event_log(log))
            bench.check_totals(data, TOTALS_QUERY, pool.totals())

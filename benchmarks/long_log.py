"""A text log of ten million events, for what grows with the input: memory, and merges."""

from benchmarks.event_log import JOBS_IN_A_MILLION_EVENTS, condor_userlog
from benchmarks.harness import Bench
from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool, write_log


def run(bench: Bench) -> None:
    log, pool = bench.scratch / "EventLog", Pool(bench.seed)
    events = write_log(log, pool, bench.size(10 * JOBS_IN_A_MILLION_EVENTS))
    label = f"{events:,} events, {log.stat().st_size >> 20} MB"
    data = bench.compare_ingest(label, log, condor_userlog(bench, log))
    bench.check_totals(data, TOTALS_QUERY, pool.totals())

"""HTCondor history, parsed and stored, beside `condor_history` printing five attributes."""

from benchmarks.event_log import NO_POOL
from benchmarks.harness import Bench, Peer
from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool
from benchmarks.traffic.htcondor_formats import write_history

FIVE_ATTRIBUTES = ("ClusterId", "ProcId", "Owner", "RemoteWallClockTime", "RequestCpus")
# History cannot tell earlier runs' staging from their execution, so that sum is not checked.
CHECKED = ("jobs", "completed", "all_runs", "core", "gpu", "cpu")


def run(bench: Bench) -> None:
    history = bench.scratch / "history"
    for jobs in bench.sizes(500_000):
        pool = Pool(bench.seed)
        write_history(history, pool, jobs)
        command = [bench.condor_tools() / "condor_history", "-file", history, "-af"]
        peer = Peer("condor_history -file", [*command, *FIVE_ATTRIBUTES], NO_POOL)
        label = f"{jobs:,} ads, {history.stat().st_size >> 20} MB"
        data, truth = bench.compare_ingest(label, history, peer), pool.totals()
        bench.check_totals(data, TOTALS_QUERY, {name: truth[name] for name in CHECKED})

"""What a user waits for when there is little to do."""

from benchmarks.harness import ROOT, Bench


def run(bench: Bench) -> None:
    log = ROOT / "examples/htcondor/EventLog"
    bench.figure("--help                       ", bench.time(bench.jobledger("--help")))
    first, data = bench.time_ingest(log)
    bench.figure("ingest, creating the ledger  ", first)
    again = bench.jobledger("ingest", ROOT / "examples/slurm", "--data", data)
    bench.figure("ingest into that ledger      ", bench.time(again, repeats=1))
    report = bench.jobledger("report", "usage", "--data", data)
    bench.figure("report usage                 ", bench.time(report))

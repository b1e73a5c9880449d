"""`sacct` output, parsed and stored, beside slurm2sql loading the same rows into SQLite."""

from pathlib import Path

from benchmarks.harness import Bench, Command, Peer
from benchmarks.traffic.slurm import TOTALS_QUERY, Cluster, write_sacct

JOBS = 500_000


def run(bench: Bench) -> None:
    for steps in (False, True):
        for jobs in bench.sizes(JOBS):
            dump, table, rows, truth = write_inputs(bench, jobs, steps=steps)
            command = slurm2sql(bench, table, bench.scratch / "peer" / "slurm.sqlite")
            peer = Peer("slurm2sql", command, before=lambda: bench.folder("peer"))
            label = f"{jobs:,} jobs in {rows:,} rows, {dump.stat().st_size >> 20} MB"
            data = bench.compare_ingest(label + " with steps" * steps, dump, peer)
            bench.check_totals(data, TOTALS_QUERY, truth)


def write_inputs(bench: Bench, jobs: int, *, steps: bool) -> tuple[Path, Path, int, dict[str, int]]:
    """The same rows as `sacct -P` and as CSV, their number, and their totals."""
    dump, table = bench.scratch / "sacct.txt", bench.scratch / "sacct.csv"
    cluster = Cluster(bench.seed, jobs)
    rows = write_sacct(dump, cluster.attempts(), steps=steps)
    write_sacct(table, Cluster(bench.seed, jobs).attempts(), steps=steps, as_csv=True)
    return dump, table, rows, cluster.totals()


def slurm2sql(bench: Bench, table: Path, database: Path) -> Command:
    """Without --update it stops at the first requeued job; with it, it keeps the last attempt."""
    program = bench.pip_peer("slurm2sql", "slurm2sql==0.9.9") / "slurm2sql"
    return [program, database, "--update", "--quiet", "--csv-input", table]

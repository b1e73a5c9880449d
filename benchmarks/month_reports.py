"""One month's usage, wait and queue reports out of a year of jobs, beside the same questions in
SQL on slurm2sql's database. Both are timed with the database open."""

import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.sacct import slurm2sql, write_inputs
from benchmarks.traffic.copies import await_merges
from benchmarks.traffic.slurm import TOTALS_QUERY, Cluster
from jobledger.config import Config
from jobledger.reports.question import answer, parse_question
from jobledger.session import Session

JOBS = 2_000_000
JUNE = {"start": 1_748_736_000, "end": 1_751_328_000}
PEER_QUERIES = {
    "usage": """
        SELECT Account, count(*), sum(held * NCPUS) / 3600, sum(held * NGpus) / 3600,
            sum(held * (UserCPU + SystemCPU) / (End - Start)) / 3600
        FROM (SELECT *, 1.0 * min(End, :end) - max(Start, :start) AS held FROM allocations
            WHERE Start < :end AND End > :start)
        GROUP BY Account""",
    # It keeps no eligible time, so this is only the wait from submission.
    "wait": """
        SELECT Partition, count(*), avg(wait), min(wait) FILTER (WHERE share >= 0.5),
            min(wait) FILTER (WHERE share >= 0.9), min(wait) FILTER (WHERE share >= 0.99), max(wait)
        FROM (
            SELECT Partition, Start - Submit AS wait,
                cume_dist() OVER (PARTITION BY Partition ORDER BY Start - Submit) AS share
            FROM allocations WHERE Start >= :start AND Start < :end)
        GROUP BY Partition""",
    "queue": """
        WITH month AS MATERIALIZED (
            SELECT Partition, Submit, Start, End FROM allocations
            WHERE Submit < :end AND End > :start),
        spans AS (
            SELECT Partition, 'waiting' AS phase, max(Submit, :start) AS since,
                min(coalesce(Start, End), :end) AS until FROM month
            UNION ALL SELECT Partition, 'running', max(Start, :start), min(End, :end) FROM month),
        moves AS (
            SELECT Partition, phase, since AS at, 1 AS move FROM spans WHERE until > since
            UNION ALL SELECT Partition, phase, until, -1 FROM spans WHERE until > since)
        SELECT Partition, phase, -1.0 * sum(move * at) / (:end - :start), max(depth)
        FROM (SELECT *, sum(move) OVER (PARTITION BY Partition, phase ORDER BY at) AS depth
            FROM moves)
        GROUP BY Partition, phase""",
}


def run(bench: Bench) -> None:
    for jobs in bench.sizes(JOBS):
        dump, table, _, truth = write_inputs(bench, jobs, steps=False)
        data, database = bench.folder("ledger"), bench.folder("peer") / "slurm.sqlite"
        ingest = bench.jobledger("ingest", dump, "--timezone", "UTC", "--data", data)
        for command in (ingest, slurm2sql(bench, table, database)):
            subprocess.run(command, check=True, capture_output=True, env={"TZ": "UTC"})
        bench.check_totals(data, TOTALS_QUERY, truth)
        compare(bench, jobs, data, database)


def compare(bench: Bench, jobs: int, data: Path, database: Path) -> None:
    config = Config(data=data)
    question = parse_question(config, start="2025-06", end="2025-07")
    with Session(config) as session, closing(sqlite3.connect(database)) as peer:
        await_merges(session.ledger)  # else they would take half of the machine
        answers = {name: answer(name, session.ledger, question).dicts() for name in PEER_QUERIES}
        check_june(bench, jobs, answers)
        for name, query in PEER_QUERIES.items():
            assert peer.execute(query, JUNE).fetchall()
            ours = bench.time_call(partial(answer, name, session.ledger, question))
            theirs = bench.time_call(lambda query=query: peer.execute(query, JUNE).fetchall())
            bench.figure(
                f"{name}, a month of {jobs:,} jobs",
                f"{ours:.3f} s, slurm2sql {theirs:.3f} s, {theirs / ours:.1f} x",
            )


def check_june(bench: Bench, jobs: int, answers: dict[str, list[dict]]) -> None:
    start, end = JUNE.values()
    running = core_seconds = 0.0
    first_starts: dict[str, int] = {}
    for it in Cluster(bench.seed, jobs).attempts():
        if it.start:
            first_starts.setdefault(it.id, it.start)
            inside = max(0, min(it.end, end) - max(it.start, start))
            running += inside
            core_seconds += inside * it.cores * (1 - it.suspended / (it.end - it.start))
    core_hours = sum(row["core_hours"] for row in answers["usage"])
    bench.check("core hours", core_hours, core_seconds / 3600)
    started = sum(row["jobs"] for row in answers["wait"] if row["wait"] == "from_submit")
    bench.check("jobs started", started, sum(start <= at < end for at in first_starts.values()))
    mean_running = sum(row["running"] for row in answers["queue"])
    bench.check("mean running", mean_running, running / (end - start))

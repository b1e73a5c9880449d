"""A year of jobs, made quickly: one log is really ingested, and its rows are then copied in SQL.

Each copy has later times, in its facts too, and the next cluster numbers.
"""

import subprocess
import time
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.traffic.htcondor import Pool, write_log
from jobledger.config import Config
from jobledger.schemas.records import Job, Run, Span
from jobledger.session import Session
from jobledger.store.ledger import Ledger
from jobledger.streams.entries import entry_of

YEAR = 365 * 86400
ORIGINALS = 20_000
COPIES_PER_INSERT = 5
JOBS_PER_CLUSTER = 10  # the generator's mean
FIRST_CLUSTER = 1_000_000  # above the generator's own, so that later logs bring new jobs
_TIME = r"\\d{13}"


def fill_year(bench: Bench, data: Path, jobs: int) -> dict[str, int]:
    """Returns the true totals."""
    originals = min(ORIGINALS, max(jobs // 12, 1))
    copies = jobs // originals
    step = YEAR // copies
    pool = Pool(bench.seed, seconds_between_clusters=step * JOBS_PER_CLUSTER / originals)
    log = bench.folder("originals") / "EventLog"
    write_log(log, pool, originals, with_ads=True)
    ingest = bench.jobledger("ingest", log, "--data", data, "--timezone", "UTC")
    subprocess.run(ingest, check=True, capture_output=True)
    clusters = [int(job_id.partition(".")[0]) for job_id in pool.truth]
    with Session(Config(data=data)) as session:
        execute = session.ledger.engine.execute
        execute(f"""
            CREATE TABLE originals ENGINE = MergeTree ORDER BY id AS
            SELECT * EXCEPT facts, splitByRegexp('{_TIME}', facts) AS between_times,
                CAST(extractAll(facts, '{_TIME}'), 'Array(Int64)') AS times
            FROM ledger FINAL""")
        execute("TRUNCATE TABLE ledger")
        execute("TRUNCATE TABLE heartbeats")
        for first in range(0, copies, COPIES_PER_INSERT):
            count = min(COPIES_PER_INSERT, copies - first)
            execute(_copying(first, count, step * 1000, range(min(clusters), max(clusters) + 1)))
        execute("DROP TABLE originals SYNC")
        _check_against_facts(session.ledger)
        await_merges(session.ledger)
    return {name: total * copies for name, total in pool.totals().items()}


def _copying(first: int, count: int, step: int, clusters: range) -> str:
    def renumbered(job_id: str) -> str:
        cluster = f"toInt64(splitByChar('.', {job_id})[1]) + renumbering"
        return rf"concat(toString({cluster}), extract({job_id}, '\\..*'))"

    def moved(column: str, record: type[Job | Run | Span]) -> str:
        fields = [
            renumbered(f"it.{name}")
            if name in ("job_id", "jobset_id")
            else f"it.{name}" + " + shift" * name.endswith("_at")
            for name in record.__struct_fields__
        ]
        return f"arrayMap(it -> ({', '.join(fields)}), {column})"

    return f"""
        INSERT INTO ledger (source, kind, id, scheduler, version, sequence, first_at, last_at,
            facts, job_list, run_list, span_list)
        WITH toInt64(number) * {step} AS shift,
            {FIRST_CLUSTER - clusters.start} + toInt64(number) * {len(clusters)} AS renumbering
        SELECT source, kind, {renumbered("id")}, scheduler, version,
            sequence + (number - {YEAR * 1000 // step}) * 1000000000,
            first_at + shift, last_at + shift,
            arrayStringConcat(arrayMap((text, at) -> concat(text, toString(at + shift)),
                arrayPopBack(between_times), times)) || between_times[-1],
            {moved("job_list", Job)}, {moved("run_list", Run)}, {moved("span_list", Span)}
        FROM originals CROSS JOIN numbers({first}, {count}) AS copies"""


def _check_against_facts(ledger: Ledger) -> None:
    """The last copies must be what ingesting their facts would have stored."""
    where = "sequence > (SELECT max(sequence) FROM ledger) - 100"
    derived = [
        [key.id, entry.first_at, job.job_id, job.ended_at, job.wall]
        for key in ledger.keys(where, order="id")
        for entry in [entry_of(*key[:5], key.facts)]
        for job in entry.jobs
    ]
    stored = ledger.rows(f"""
        SELECT id, first_at, job.job_id, job.ended_at, job.wall
        FROM ledger FINAL ARRAY JOIN job_list AS job WHERE {where} ORDER BY id""")
    if not stored or derived != stored:
        raise AssertionError("the copied rows do not follow from their facts")


def await_merges(ledger: Ledger) -> None:
    """Those that ClickHouse chooses: a ledger forced into one part would flatter the queries."""
    idle_seconds = 0
    while idle_seconds < 3:
        time.sleep(1)
        idle_seconds = 0 if ledger.rows("SELECT 1 FROM system.merges") else idle_seconds + 1

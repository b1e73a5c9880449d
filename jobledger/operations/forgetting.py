"""`forget`: what it would remove, and making the source ready to be read again."""

import os
from typing import Any, NamedTuple

from jobledger import maintenance
from jobledger.config import Config
from jobledger.naming import SourceNames
from jobledger.schemas.errors import UsageError
from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import HOUR, iso
from jobledger.session import Session
from jobledger.statefiles import position_files
from jobledger.store.ledger import Ledger, Table
from jobledger.store.sharing import try_lock
from jobledger.streams.timeline import derive
from jobledger.streams.timeline.lives import facts_by_job


class Doomed(NamedTuple):
    jobs: Table  # by account
    gaps: int
    rejects: int
    undated_rejects_kept: int

    @property
    def job_count(self) -> int:
        return sum(row[1] for row in self.jobs.rows)


def schedulers_of(ledger: Ledger, source: str) -> list[str]:
    """Raises UsageError for a name that nothing is stored under."""
    rows = ledger.rows("""
        SELECT DISTINCT source, scheduler FROM ledger
        UNION DISTINCT SELECT source, '' FROM reject_rows
        UNION DISTINCT SELECT source, '' FROM gap_rows
        UNION DISTINCT SELECT source, '' FROM heartbeats""")
    if source not in (names := sorted({name for name, _ in rows})):
        raise UsageError(
            f"there is no source {source!r}; the ledger has {', '.join(names) or 'none'}"
        )
    return [scheduler for name, scheduler in rows if name == source and scheduler]


def preview(ledger: Ledger, source: str, start: int, end: int) -> Doomed:
    parameters = {"source": source, "start": start, "end": end}
    keys = "source = {source:String} AND first_at < {end:Int64} AND last_at >= {start:Int64}"
    is_inside = (
        "first_at >= {start:Int64} AND last_at < {end:Int64}" if start or end < FOREVER else "1"
    )
    rows = ledger.rows(
        f"""SELECT account, count(), sum(core_time), min(first_at), max(observed_at) FROM raw_jobs
        WHERE {keys} AND {is_inside} GROUP BY account""",
        parameters,
    )
    # Where a key reaches over an edge of the range, only its facts tell which jobs go.
    for page in ledger.pages(f"kind = 'job' AND {keys} AND NOT ({is_inside})", parameters):
        for key in page:
            for facts in facts_by_job(key.facts):
                if any(start <= fact[0] < end for fact in facts):
                    for job in derive(key.id, facts)[0]:
                        rows.append([job.account, 1, job.core_time, facts[0][0], job.observed_at])
    ((gaps, rejects, undated),) = ledger.rows(
        """SELECT (SELECT count() FROM gap_rows FINAL WHERE source = {source:String}
                AND start >= {start:Int64} AND end < {end:Int64}),
            countIf(ifNull(at, 0) >= {start:Int64} AND ifNull(at, 0) < {end:Int64}),
            countIf(at IS NULL AND {start:Int64} > 0)
        FROM reject_rows FINAL WHERE source = {source:String}""",
        parameters,
    )
    return Doomed(_by_account(rows), gaps, rejects, undated)


def _by_account(rows: list[list[Any]]) -> Table:
    accounts: dict[str | None, list[list[Any]]] = {}
    for row in rows:
        accounts.setdefault(row[0], []).append(row)
    summed = []
    for account in sorted(accounts, key=lambda name: (name is None, str(name))):
        _, jobs, core_times, firsts, lasts = zip(*accounts[account], strict=True)
        core_hours = sum(filter(None, core_times)) / HOUR
        summed.append([account, sum(jobs), core_hours, iso(min(firsts)), iso(max(lasts))])
    return Table(["account", "jobs", "core_hours", "first", "last"], summed)


def forget(session: Session, source: str, start: int, end: int) -> None:
    schedulers = schedulers_of(session.ledger, source)
    maintenance.forget(session, source, start, end)
    if (start, end) == (0, FOREVER):
        for scheduler in schedulers:
            SourceNames(session).drop(scheduler, source)


def rewind(config: Config, source: str) -> bool:
    """Have the source read from its beginning. False while a process is following it."""
    lock = try_lock(config.sources_lock)
    if lock is None:
        return False
    for path in position_files(config.data, source):
        path.unlink()
    os.close(lock)
    return True

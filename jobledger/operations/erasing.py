"""`erase`: takes one user's name out of the ledger, and leaves the usage."""

import secrets
from contextlib import ExitStack, suppress
from typing import Final, NamedTuple

import orjson

from jobledger.maintenance import batch_for
from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.schemas.times import now_ms
from jobledger.session import Session
from jobledger.store.engine import QueryError
from jobledger.store.ledger import Ledger, literal
from jobledger.store.parts import LONGEST_LIFETIME, sweep
from jobledger.streams.erasure import Eraser, Erasure, digest_of, read_erasures

_SWEEP_PATIENCE: Final = 20
_WAIT_FOR_IT: Final = "SETTINGS mutations_sync = 2"


class Erased(NamedTuple):
    jobs: int
    rejects: int
    later_jobs: int  # submitted meanwhile, and so not erased
    other_uses: int  # jobs that have the same word as their account, queue or name
    files_are_gone: bool


def erase(session: Session, user: str, pseudonym: str, source: str = "") -> Erased:
    """Every step can be repeated, so after a failure the command is simply run again."""
    if not user or not pseudonym or user in pseudonym:
        raise UsageError("give a user's name, and a pseudonym that does not contain it")
    ledger, salt = session.ledger, secrets.token_hex(16)
    erasure = Erasure(salt, digest_of(user, salt), len(user), source, now_ms(), pseudonym)
    _settle(session)
    ledger.engine.insert("erasures", orjson.dumps(tuple(erasure)))
    _settle(session)  # a cycle that began before the insert knows nothing of it
    of_source = f"source = {literal(source)}" if source else "true"
    jobs = _count_jobs(ledger, f"{of_source} AND user = {literal(user)}")

    quoted = literal(orjson.dumps(user).decode())
    for page in ledger.pages(f"{of_source} AND position(facts, {quoted}) > 0"):
        session.send([batch_for(page, {key.id: [] for key in page})])
    rejects = _clean_rejects(session, user, of_source)
    tables = ["ledger", "reject_rows", *_rename_in_other_tables(ledger, erasure, of_source)]
    files_are_gone = _drop_old_rows(ledger, tables)
    later_jobs = _count_jobs(ledger, f"{of_source} AND user = {literal(user)}")
    other_uses = _count_jobs(ledger, f"{of_source} AND {literal(user)} IN (account, queue, name)")
    return Erased(jobs - later_jobs, rejects, later_jobs, other_uses, files_are_gone)


def _settle(session: Session) -> None:
    session.send([])  # in process, this waits for the cycle under way
    if not session.settle():
        raise LedgerError("no worker is running: start one, then erase again")


def _count_jobs(ledger: Ledger, where: str) -> int:
    return int(ledger.rows(f"SELECT count() FROM jobs WHERE {where}")[0][0])


def _clean_rejects(session: Session, user: str, of_source: str) -> int:
    ledger = session.ledger
    erasures = read_erasures(ledger)
    cleaned: dict[str, Batch] = {}
    replaced: list[str] = []  # rows whose very key names the user
    for source, row_hash, *fields in ledger.rows(f"""
        SELECT source, cityHash64(source, key), origin, reason, excerpt, at, key
        FROM reject_rows FINAL
        WHERE {of_source}
            AND position(concat(key, origin, reason, excerpt), {literal(user)}) > 0"""):
        old = Reject(*fields)
        new = Eraser(erasures, source).reject(old)
        if new != old:
            cleaned.setdefault(source, Batch(source, "")).rejects.append(new)
        if new.key != old.key:
            replaced.append(str(row_hash))
    session.send(list(cleaned.values()))
    _settle(session)
    if replaced:
        rows = f"cityHash64(source, key) IN ({', '.join(replaced)})"
        ledger.engine.execute(f"ALTER TABLE reject_rows DELETE WHERE {rows} {_WAIT_FOR_IT}")
    return sum(len(batch.rejects) for batch in cleaned.values())


def _rename_in_other_tables(ledger: Ledger, erasure: Erasure, of_source: str) -> list[str]:
    """Alerts and statements. ClickHouse keeps a mutation's text, so that names only the digest."""
    is_user = f"lower(hex(SHA256(concat('{erasure.salt}', user)))) = '{erasure.digest}'"
    tables = ledger.rows("""
        SELECT table, countIf(name = 'source') FROM system.columns
        WHERE database = currentDatabase() AND table IN (
            SELECT name FROM system.tables
            WHERE database = currentDatabase() AND engine LIKE '%MergeTree')
        GROUP BY table HAVING countIf(name = 'user') > 0""")
    for table, has_source in tables:
        ledger.engine.execute(
            f"ALTER TABLE {table} UPDATE user = {literal(erasure.pseudonym)}"
            f" WHERE {is_user} AND {of_source if has_source else 'true'} {_WAIT_FOR_IT}"
        )
    return [table for table, _ in tables]


def _drop_old_rows(ledger: Ledger, tables: list[str]) -> bool:
    """Replaced rows last until a merge, and the parts that it replaces until a cleanup."""
    for table in tables:
        ledger.engine.execute(f"OPTIMIZE TABLE {table} FINAL SETTINGS alter_sync = 2")
    lifetimes = ledger.rows(
        r"""SELECT name, extract(engine_full, 'old_parts_lifetime = (\d+)') FROM system.tables
        WHERE database = currentDatabase() AND has({tables:Array(String)}, name)""",
        {"tables": tables},
    )
    # A server's user may lack the right to hurry the cleanup.
    with suppress(QueryError), ExitStack() as undo:
        for table, lifetime in lifetimes:
            setting = f"ALTER TABLE {table} MODIFY SETTING old_parts_lifetime"
            ledger.engine.execute(f"{setting} = 0")
            undo.callback(ledger.engine.execute, f"{setting} = {lifetime or LONGEST_LIFETIME}")
        return sweep(ledger.engine, older_than=0, patience=_SWEEP_PATIENCE, tables=tables)
    return False

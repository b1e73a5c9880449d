"""Backups: a zip file of every table's rows and the sources' positions, for any kind of store."""

import secrets
import zlib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import BinaryIO, Final
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from jobledger import statefiles
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.times import iso, now_ms
from jobledger.session import Session
from jobledger.store.ledger import Ledger, literal
from jobledger.store.migrations import read_state, write_state

FORMAT: Final = 1
MAX_MEMBER_BYTES: Final = 1 << 32
PAGE_KEYS = 20_000
UNFINISHED_RESTORE: Final = "restoring"  # in the store's state

# Rows that vouch for others are copied first, so that a backup of a running ledger claims nothing
# that it does not hold.
_FIRST: Final = ("store_state", "heartbeats", "statement_rows")
# A store's own affairs. Workers replay the facts topic into a store that has no "kafka" rows.
_NOT_COPIED: Final = f"match(name, '^(migration |kafka |views$|{UNFINISHED_RESTORE}$)')"
_IN_PAGES: Final = {
    "ledger": (("source", "kind"), "id"),
    "statement_lines": (("closing", "source"), "job_id"),
}


class Manifest(msgspec.Struct):
    format: int
    id: str
    release: str
    made_at: str
    migrations: list[str]
    pieces: list[tuple[str, str]]  # table and member
    state_files: dict[str, dict[str, object]]  # by path in the data folder


def back_up(session: Session, target: BinaryIO) -> Manifest:
    ledger, data = session.ledger, session.config.data
    # Positions come first: what they have passed is stored, or in Kafka, by then.
    files = [*data.glob("*.json"), *data.glob("positions/*.json")]
    manifest = Manifest(
        format=FORMAT,
        id=secrets.token_hex(8),
        release=version("jobledger"),
        made_at=iso(now_ms()),
        migrations=_migrations(ledger),
        pieces=[],
        state_files={str(it.relative_to(data)): statefiles.read_state(it) for it in files},
    )
    if not session.settle():
        raise LedgerError("Kafka holds facts that no worker is storing: start one, then back up")
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for table, rows in _tables(ledger).items():
            for where in _pages(ledger, table):
                if piece := ledger.engine.query(
                    f"SELECT * FROM {rows} WHERE {where}", fmt="Native"
                ):
                    member = f"{table}/{len(manifest.pieces)}.native"
                    archive.writestr(member, piece)
                    manifest.pieces.append((table, member))
        archive.writestr("manifest.json", msgspec.json.encode(manifest))
    return manifest


def restore(session: Session, source: BinaryIO) -> Manifest:
    """Into an empty ledger. One that was interrupted can be run again."""
    ledger = session.ledger
    try:
        with ZipFile(source) as archive:
            manifest = _checked(archive, ledger)
            tables = _make_room(ledger, manifest)
            for table, member in manifest.pieces:
                if table not in tables:
                    raise LedgerError(f"the backup has a table that this release lacks: {table}")
                ledger.engine.insert(table, archive.read(member), "Native")
    except (BadZipFile, KeyError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise LedgerError(f"this is not a whole jobledger backup: {error}") from None
    for name, state in manifest.state_files.items():
        statefiles.write_state(session.config.data / name, state)
    write_state(ledger.engine, {UNFINISHED_RESTORE: ""})
    return manifest


def _migrations(ledger: Ledger) -> list[str]:
    return sorted(name for name in read_state(ledger.engine) if name.startswith("migration "))


def _tables(ledger: Ledger) -> dict[str, str]:
    """Each table's name, and what to select from for its current rows."""
    engines = dict(
        ledger.rows("""SELECT name, engine FROM system.tables
            WHERE database = currentDatabase() AND engine LIKE '%MergeTree'""")
    )
    names = [*_FIRST, *sorted(engines.keys() - _FIRST)]
    return {name: f"{name} FINAL" if "Replacing" in engines[name] else name for name in names}


def _pages(ledger: Ledger, table: str) -> Iterator[str]:
    """Conditions that divide a table, so that memory does not grow with the number of jobs."""
    if table not in _IN_PAGES:
        yield f"NOT {_NOT_COPIED}" if table == "store_state" else "true"
        return
    leading, column = _IN_PAGES[table]
    for values in ledger.rows(f"SELECT DISTINCT {', '.join(leading)} FROM {table} ORDER BY ALL"):
        pairs = zip(leading, values, strict=True)
        rest = group = " AND ".join(f"{name} = {literal(str(value))}" for name, value in pairs)
        while edge := ledger.rows(
            f"SELECT {column} FROM {table} WHERE {rest} ORDER BY {', '.join(leading)}, {column}"
            f" LIMIT 1 OFFSET {PAGE_KEYS - 1}"
        ):
            yield f"{rest} AND {column} <= {literal(edge[0][0])}"
            rest = f"{group} AND {column} > {literal(edge[0][0])}"
        yield rest


def _checked(archive: ZipFile, ledger: Ledger) -> Manifest:
    """All that can be known to be wrong before anything is written."""
    if any(member.file_size > MAX_MEMBER_BYTES for member in archive.infolist()):
        raise BadZipFile(f"a piece is larger than {MAX_MEMBER_BYTES >> 30} GiB")
    text = archive.read("manifest.json")
    newer = LedgerError("this backup was made by a newer jobledger: upgrade to restore it")
    if msgspec.json.decode(text, type=_Stamp).format > FORMAT:
        raise newer
    manifest = msgspec.json.decode(text, type=Manifest)
    if not set(manifest.migrations) <= set(_migrations(ledger)):
        raise newer
    for name in map(PurePosixPath, manifest.state_files):
        if name.suffix != ".json" or str(name.parent) not in (".", "positions"):
            raise BadZipFile(f"{name} is no file of a data folder")
    for _, member in manifest.pieces:
        archive.getinfo(member)
    if damaged := archive.testzip():
        raise BadZipFile(f"{damaged} is damaged")
    return manifest


class _Stamp(msgspec.Struct):
    format: int


def _make_room(ledger: Ledger, manifest: Manifest) -> list[str]:
    tables = list(_tables(ledger))
    filled = [table for table in tables if table not in ("store_state", "erasures")]
    if read_state(ledger.engine).get(UNFINISHED_RESTORE) == manifest.id:
        for table in filled:
            ledger.engine.execute(f"TRUNCATE TABLE {table}")
    elif any(ledger.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in filled):
        raise LedgerError("this ledger is not empty: restore into a new data folder or database")
    write_state(ledger.engine, {UNFINISHED_RESTORE: manifest.id})
    # The rules' revision and the feeds' positions must be the backup's, though those are older.
    ledger.engine.execute(
        f"ALTER TABLE store_state DELETE WHERE NOT {_NOT_COPIED} SETTINGS mutations_sync = 2"
    )
    return tables

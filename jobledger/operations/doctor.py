"""`doctor`: tries every connection and setting that the config depends on."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Final

from msgspec import Struct

from jobledger import compiled
from jobledger.connectors.base import Context, SourceSettings, sibling_module
from jobledger.operations.backups import UNFINISHED_RESTORE
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.findings import Finding, failed, ok, warning
from jobledger.session import Session
from jobledger.store.migrations import read_state

type Check = Callable[[], Iterator[Finding]]

_SECRET_FILES: Final = ("password_file", "key_file", "token_file", "webhook_file")
_LOW_SPACE: Final = 1 << 30


def examine(session: Session) -> Iterator[tuple[str, Finding]]:
    """Each finding with its subject. A check that fails stops no other."""
    config = session.config
    checks: list[tuple[str, Check]] = [("data folder", partial(_data_folder, config.data))]
    for name, section in (
        ("clickhouse", config.clickhouse),
        ("kafka", config.kafka),
        ("web", config.web),
        ("watchdog", config.watchdog),
    ):
        if section:
            checks.append((name, partial(_secret_files, section)))
    if config.kafka:
        checks.append(("kafka", partial(_kafka, session)))
    if config.has_ledger:
        checks.append(("ledger", partial(_ledger, session)))
    for source in config.sources:
        checks.append((source.name, partial(_secret_files, source)))
        checks.append((source.name, partial(_source, source, Context(True, config.zone))))
    if not (config.sources or config.kafka):
        yield (
            "config",
            warning(
                "it has no [[source]]", "Add one, or have `jobledger init` write a new config."
            ),
        )
    if not compiled.is_in_use():
        remedy = (
            "Unset JOBLEDGER_UNCOMPILED."
            if os.environ.get("JOBLEDGER_UNCOMPILED")
            else "Install it again, with a C compiler and Python's headers at hand."
        )
        yield "installation", warning("it is not compiled, and so slower", remedy)
    for subject, check in checks:
        try:
            for finding in check():
                yield subject, finding
        except (LedgerError, OSError) as error:
            yield subject, failed(str(error))


def _data_folder(folder: Path) -> Iterator[Finding]:
    free = shutil.disk_usage(folder).free
    text = f"{folder} has {free / 2**30:,.1f} GiB free"
    yield ok(text) if free >= _LOW_SPACE else warning(text, "On a full disk, all work waits.")
    status = folder.stat()
    if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield warning("others can open the folder", f"chmod 700 {folder}")
    for path in (*folder.glob("*"), *folder.glob("*/*")):
        if path.lstat().st_uid != status.st_uid:
            yield failed(f"{path} has another owner", f"chown -R --reference={folder} {folder}")
            break


def _secret_files(section: Struct) -> Iterator[Finding]:
    for key in section.__struct_fields__:
        value = getattr(section, key)
        if isinstance(value, Struct):
            yield from _secret_files(value)
        elif key in _SECRET_FILES and value and _is_public(value):
            yield warning(f"every user can read `{key}`", f"chmod o= {value}")


def _is_public(path: Path) -> bool:
    return path.exists() and bool(path.stat().st_mode & stat.S_IROTH)


def _kafka(session: Session) -> Iterator[Finding]:
    session.kafka.check()
    yield ok("connected, and the topics are in order")
    waiting, workers = session.kafka.backlog()
    text = f"{workers} workers are running, and {waiting:,} messages wait for them"
    yield ok(text) if workers else warning(text, "Start `jobledger worker` or `jobledger run`.")


def _ledger(session: Session) -> Iterator[Finding]:
    ledger = session.ledger
    ((version, jobs),) = ledger.rows("SELECT version(), (SELECT count() FROM jobs)")
    place = session.config.clickhouse.url if session.config.clickhouse else "embedded"
    yield ok(f"ClickHouse {version} ({place}) holds {jobs:,} jobs")
    if read_state(ledger.engine).get(UNFINISHED_RESTORE):
        yield failed("a restore was cut short", "Run the same `jobledger restore` again.")
    for view in ("gaps", "rejects"):
        for source, count in ledger.rows(f"SELECT source, count() FROM {view} GROUP BY source"):
            yield warning(f"{source} has {count:,} {view}", f'jobledger sql "SELECT * FROM {view}"')


def _source(settings: SourceSettings, context: Context) -> Iterator[Finding]:
    if find_spec(f"{type(settings).__module__.rpartition('.')[0]}.checks"):
        yield from sibling_module(settings, "checks").check(settings, context)
    else:
        yield warning("its connector has no checks", "Try it with `jobledger run --once`.")

"""Finds the files to ingest, and the connector that reads each."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from jobledger.config import Config
from jobledger.connectors.base import InputFile, ReadOptions, SourceSettings, connector_modules
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.times import zone_named


@dataclass
class Reading:
    """Files that one connector reads together."""

    connector: str
    source: str | None  # the name from `--source` or the config
    options: ReadOptions
    files: list[InputFile] = field(default_factory=list)


@dataclass
class Plan:
    readings: list[Reading] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # found in a folder, and not for us
    failures: list[str] = field(default_factory=list)


def plan(
    config: Config, paths: list[Path], source: str | None, options: ReadOptions, scratch: Path
) -> Plan:
    connectors = connector_modules("files")
    found = Plan()
    readings: dict[tuple[str, str | None], Reading] = {}
    for file, is_named in _files(paths, scratch):
        try:
            head = file.head()
        except (OSError, LedgerError) as error:
            found.failures.append(str(error))
            continue
        connector = next((n for n, it in connectors.items() if it.recognises(head, options)), None)
        if connector is None:
            if is_named:
                found.failures.append(_not_understood(file, head))
            else:
                found.skipped.append(file.name)
            continue
        settings = _configured(config, file, source)
        name = source or (settings.name if settings else None)
        if (connector, name) not in readings:
            zone_name = getattr(settings, "timezone", None)
            zone = options.zone or (zone_named(zone_name) if zone_name else None)
            own = replace(options, zone=zone, usual_zone=config.zone, source_is_named=bool(name))
            readings[connector, name] = Reading(connector, name, own)
        readings[connector, name].files.append(file)
    found.readings = list(readings.values())
    if not found.readings and not found.failures:
        found.failures.append(f"no scheduler output found in {', '.join(map(str, paths))}")
    return found


def _not_understood(file: InputFile, head: bytes) -> str:
    if not head.strip():
        return f"{file.name} is empty"
    if b"\0" in head[:200]:
        return f"{file.name} is not UTF-8 text: if it is UTF-16, save it as UTF-8"
    return (
        f"nothing in {file.name} is understood: it is not an HTCondor log or history, nor Slurm"
        " accounting output (a table without a header needs --columns)"
    )


def _files(paths: list[Path], scratch: Path) -> Iterator[tuple[InputFile, bool]]:
    for path in paths:
        if str(path) == "-":
            yield _spooled(sys.stdin.buffer.fileno(), "standard input", scratch), True
        elif path.is_dir():
            for inner in sorted(path.rglob("*")):
                if inner.is_file():
                    yield InputFile(inner, str(inner.absolute())), False
        elif path.is_file():
            yield InputFile(path, str(path.absolute())), True
        elif path.exists():
            yield _spooled(path, str(path), scratch), True
        else:
            raise LedgerError(f"{path} does not exist")


def _spooled(pipe: int | Path, name: str, scratch: Path) -> InputFile:
    """Readers look ahead, which a pipe does not allow."""
    copy = scratch / str(len(list(scratch.iterdir())))
    with open(pipe, "rb", closefd=isinstance(pipe, Path)) as stream, copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return InputFile(copy, name)


def _configured(config: Config, file: InputFile, source: str | None) -> SourceSettings | None:
    """The source of that name; or the one whose files, rotated ones too, include this one."""
    path = file.path.resolve()
    for settings in config.sources:
        if source is not None:
            if settings.name == source:
                return settings
            continue
        for own in (own.resolve() for own in settings.paths()):
            is_rotated = path.parent == own.parent and path.name.startswith(f"{own.name}.")
            if is_rotated or path.is_relative_to(own) or path.match(str(own)):
                return settings
    return None

"""Ads as rows: `condor_history -af:h`, with any of its separators, or saved by a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, BinaryIO, Final, NamedTuple

from jobledger.connectors.following import after_last_line, whole_records
from jobledger.connectors.htcondor.history.ads import NAMES, TEXTS, Ad, ad_of, expression
from jobledger.connectors.htcondor.history.long_form import value_of

_SEPARATORS: Final = "\t;|, "
_MAX_TITLE_LINES: Final = 20
_ALSO_SLURM: Final = frozenset(("owner", "exitcode"))
_MAY_HAVE_SPACES: Final = re.compile(r"arg(ument)?s|cmd|iwd|jobbatchname|\w*reason|x509\w*subject")
_MISSING: Final = frozenset(("", "undefined", "error", "none", "null", "nan", "n/a", "-", "[?]"))
_WORD: Final = re.compile(r'"(?:[^"\\]|\\.)*"(?!\S)|\S+')
# Not 1,234, which could be either.
_DECIMAL_COMMA: Final = re.compile(r"\d+,(?!\d{3}$)\d+")


class Layout(NamedTuple):
    columns: list[str]  # in lower case
    separator: str
    first_row: int

    @property
    def has_ids(self) -> bool:
        names = set(self.columns)
        return bool({"clusterid", "procid"} <= names or {"globaljobid", "id"} & names)


def layout_of(head: bytes, columns: tuple[str, ...] | None) -> Layout | None:
    lines = head.decode("utf-8-sig", errors="replace").splitlines()[:_MAX_TITLE_LINES]
    for number, line in enumerate(lines, 1):
        for separator in filter(line.__contains__, _SEPARATORS):
            cells = _cells(line, separator)
            names = [_name(cell) for cell in cells]
            # A config file can list attributes too, after `=` or in quotes.
            is_setting = "=" in line or any(cell.count('"') % 2 for cell in cells)
            if not is_setting and _are_attributes(names):
                return Layout(names, separator, number + 1)
    names = [_name(column) for column in columns or ()]
    if not _are_attributes(names):
        return None
    row = next((line for line in lines if line.strip()), "")
    fitting = (it for it in _SEPARATORS if len(_cells(row, it)) >= len(names))
    return Layout(names, next(fitting, " "), 1)


def _name(cell: str) -> str:
    return re.sub(r"[\s_\0]", "", cell.strip('"')).lower() if not cell.endswith("_RAW") else cell


def _are_attributes(names: list[str]) -> bool:
    return len(NAMES.keys() & set(names) - _ALSO_SLURM) >= 2


def ads(file: BinaryIO, layout: Layout) -> Iterator[tuple[int, Ad | str]]:
    """Each row with its line number, or why it cannot be used."""
    columns, number = layout.columns, 0
    repeats: Counter[bytes] = Counter()
    for _, data in whole_records(file, after_last_line):
        for line in io.StringIO(data.decode("utf-8-sig", errors="replace"), newline=None):
            number += 1
            if number < layout.first_row or not line.strip(f"{_SEPARATORS}\n\x1a"):
                continue
            try:
                cells = _fitted(_cells(line, layout.separator), layout)
                if _name(cells[0]) == columns[0] and list(map(_name, cells)) == columns:
                    continue
                ad = _ad(dict(zip(columns, cells, strict=True)))
            except ValueError as error:
                yield number, str(error)
                continue
            if not layout.has_ids:
                # The row is its own name, so that reading it again changes nothing.
                digest = sha256("\n".join(cells).encode()).digest()[:7]
                ad.cluster, ad.proc = int.from_bytes(digest), repeats[digest]
                repeats[digest] += 1
            yield number, ad


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return _WORD.findall(line)
    try:
        cells = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _fitted(cells: list[str], layout: Layout) -> list[str]:
    """A value with the separator in it, or an empty one, is told apart if only one can be that."""
    wanted = len(layout.columns)
    if not any(cells[wanted:]):
        cells = cells[:wanted]
    if len(cells) == wanted:
        return cells
    loose = [index for index, name in enumerate(layout.columns) if _MAY_HAVE_SPACES.fullmatch(name)]
    if len(loose) != 1 or len(cells) < wanted - (layout.separator == " "):
        raise ValueError(
            f"the row has {len(cells)} values for {wanted} columns: print the table with -af:ht"
        )
    start, end = loose[0], loose[0] + len(cells) - wanted + 1
    return [*cells[:start], layout.separator.join(cells[start:end]), *cells[end:]]


def _ad(row: dict[str, str]) -> Ad:
    attributes = {name: _value(name, cell) for name, cell in row.items()}
    if "id" in row and "clusterid" not in row:
        attributes["clusterid"], _, attributes["procid"] = row["id"].partition(".")
    if attributes.get("requestgpus", 0) is None:
        attributes["requestgpus"] = 0
    return ad_of(attributes)


def _value(name: str, cell: str) -> Any:
    if name in TEXTS:
        is_missing = cell in ("", "undefined", "None")
        return None if is_missing else value_of(cell) if cell.startswith('"') else cell
    if cell.lower() in _MISSING:
        return None
    if _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(",", ".")
    value = value_of(cell.strip('"'))
    is_number_misspelt = isinstance(value, str) and not re.search("[A-Za-z]{3}", cell)
    return cell if is_number_misspelt and value == expression(cell) else value

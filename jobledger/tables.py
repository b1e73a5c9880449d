"""Rows as text. Whatever users wrote stays text: in a terminal, and in a spreadsheet."""

import csv
import re
from decimal import Decimal
from typing import Any, Final, TextIO

import orjson

from jobledger.store.ledger import Table

_CONTROLS: Final = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_FORMULA: Final = re.compile(r"\s*[=+\-@]")
_NEVER_TEXT: Final = frozenset((int, float, type(None)))
# Beyond this many rows, drawing a table takes longer than the query.
_MAX_DRAWN_ROWS: Final = 500


def harmless(text: str) -> str:
    """Control characters spelled out, so that they cannot move a cursor or begin a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def write_json(table: Table, out: TextIO) -> None:
    rows = ",\n".join(orjson.dumps(row, default=_exact).decode() for row in table.dicts())
    # JSON leaves these as they are, and some terminals obey them.
    rows = re.sub(r"[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", rows)
    out.write(f"[{rows}]\n")


def _exact(money: Decimal) -> orjson.Fragment:
    return orjson.Fragment(f"{money:f}")


def write_csv(table: Table, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_csv_cell, table.columns))
    writer.writerows(
        [it if type(it) in _NEVER_TEXT else _csv_cell(it) for it in row] for row in table.rows
    )


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = orjson.dumps(value).decode()
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value) else "") + harmless(value)


def write_table(table: Table, out: TextIO) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as RichTable
    from rich.text import Text

    lines = [[_cell(value) for value in row] for row in (table.columns, *table.rows)]
    is_text = [
        any(isinstance(row[index], str) for row in table.rows) for index in range(len(lines[0]))
    ]
    if len(table.rows) > _MAX_DRAWN_ROWS:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        layout = "  ".join(
            f"{{:{'<' if text else '>'}{width}}}"
            for text, width in zip(is_text, widths, strict=True)
        )
        out.writelines(layout.format(*line).rstrip() + "\n" for line in lines)
        return
    columns = [
        Column(Text(name), justify="left" if text else "right", no_wrap=True)
        for name, text in zip(lines[0], is_text, strict=True)
    ]
    drawn = RichTable(*columns, box=None, pad_edge=False)
    for line in lines[1:]:
        drawn.add_row(*map(Text, line))
    # As wide as it needs: a figure must never be cut to fit.
    width = sum(max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True))
    Console(file=out, width=width + 2, height=25).print(drawn)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return "<0.0001" if 0 < value < 1e-4 else f"{value:.4f}".rstrip("0").rstrip(".")
    return harmless(str(value))


def write_parquet(table: Table, out: TextIO) -> None:
    from jobledger.exports import parquet

    parquet.write_parquet(table, out)


WRITERS: Final = {
    "table": write_table,
    "csv": write_csv,
    "json": write_json,
    "parquet": write_parquet,
}

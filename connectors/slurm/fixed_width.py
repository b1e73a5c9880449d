"""Cuts the default output of `sacct` into rows, by the dashes under its header."""

import re
from collections.abc import Iterable, Iterator

from jobledger.connectors.slurm.columns import Layout
from jobledger.connectors.slurm.delimited import Row, Unreadable
from jobledger.connectors.slurm.record import state_named

is_rule = re.compile(r"-+(?: -+)+ *").fullmatch


def rows(lines: Iterable[tuple[int, str]], rule: str) -> Iterator[Row]:
    """Columns are padded to a number of bytes, and a line end in a name is one of them."""
    columns = [slice(*match.span()) for match in re.finditer("-+", rule)]
    gaps = [column.stop for column in columns]
    begun: tuple[int, str] | None = None

    def is_aligned(data: bytes) -> bool:
        return len(data) <= gaps[-1] + 1 and not any(data[at : at + 1].strip() for at in gaps)

    def is_whole(data: bytes) -> bool:
        return len(data) > columns[-2].start and is_aligned(data)

    for number, line in lines:
        if is_rule(line):
            continue
        if begun:
            (first, start), begun = begun, None
            joined = _as_printed(f"{start}\n{line}")
            if len(joined) >= gaps[-1] and is_aligned(joined):
                yield first, [joined[it].decode(errors="replace").strip(" ") for it in columns]
                continue
            yield first, Unreadable("it does not fit the columns", start)
        data = _as_printed(line)
        if is_whole(data):
            yield number, [data[it].decode(errors="replace").strip(" ") for it in columns]
        elif line.strip():
            begun = number, line
    if begun:
        yield begun[0], Unreadable("it does not fit the columns", begun[1])


def cut_column(table: Iterable[Row], layout: Layout) -> str | None:
    """The first column that is read and has a value cut short. Names and steps do no harm."""
    checked = {place: field for field, place in layout.places.items() if field != "name"}
    for _, cells in table:
        if isinstance(cells, Unreadable) or "." in cells[layout.places["id"]]:
            continue
        for place, field in checked.items():
            value = state_named(cells[place]) if field == "state" else cells[place]
            if value.endswith("+"):
                return layout.names[place]
    return None


def _as_printed(text: str) -> bytes:
    return text.replace("\ufffd", "?").encode()

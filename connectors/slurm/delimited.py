"""Cuts `sacct -P` into rows. It escapes nothing, so a name can hold delimiters and line ends.

Such a row is fitted to the columns by what each can hold. If there are two ways to do that which
differ in more than the name, it is rejected.
"""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Final, NamedTuple

from jobledger.connectors.slurm.columns import Layout, Shape, column_name

MAX_RECORD_LINES: Final = 64
MAX_EXTRA_DELIMITERS: Final = 1024
UNDECIDABLE: Final = "a job's name or comment imitates other fields, so its values are uncertain"
OVERLONG: Final = "\0overlong"  # in place of a line that is past the limit
_SPREADSHEETS: Final = (",", ";", "\t")


class Unreadable(NamedTuple):
    reason: str
    text: str


# A line number, and the cells.
type Row = tuple[int, list[str] | Unreadable]


def rows(lines: Iterable[tuple[int, str]], layout: Layout) -> Iterator[Row]:
    delimiter, width = layout.delimiter, len(layout.names)
    splitter = _Splitter(layout)
    for number, line in lines:
        cells = line.split(delimiter)
        if len(cells) == width and splitter.begun is None and '"' not in line:
            if splitter.last:
                yield splitter.last
            splitter.last = number, cells
        else:
            yield from splitter.add(number, line)
    yield from splitter.finish()


def is_filler(cells: list[str], layout: Layout) -> bool:
    """An empty row, or the header again, as where files were joined."""
    return not "".join(cells).strip() or tuple(map(column_name, cells)) == layout.names


class _Splitter:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._compared = [place for field, place in layout.places.items() if field != "name"]
        self.last: Row | None = None  # held back, as the next line may be part of it
        self.begun: tuple[int, str] | None = None  # a row that still lacks columns

    def add(self, number: int, line: str) -> Iterator[Row]:
        if line == OVERLONG:
            yield from self._hold(number, Unreadable("the line is longer than 4 MB", ""))
            return
        if self._is_in_quotes(text := f"{self.begun[1]}\n{line}" if self.begun else line):
            self.begun = self.begun[0] if self.begun else number, text
            return
        cells = self._split(line)
        is_wide = len(cells) >= len(self._layout.names)
        if self.begun is None and (is_wide or len(cells) == 1) and is_filler(cells, self._layout):
            return
        if self.begun is not None:
            (first, start), self.begun = self.begun, None
            alone = self._fit(line)
            if not (alone and self._is_cut_off(start)) and (joined := self._fit(text)):
                yield from self._hold(first, self._agreed(joined, alone, text))
                return
            if not is_wide and self._can_begin(text):
                self.begun = first, text
                return
            yield from self._give_up(first, start)
        if whole := cells if len(cells) == len(self._layout.names) else self._fit(line):
            yield from self._hold(number, whole)
        elif self._can_begin(line):
            self.begun = number, line
        else:
            yield from self._give_up(number, line)

    def finish(self) -> Iterator[Row]:
        if self.begun:
            yield from self._give_up(*self.begun)
        if self.last:
            yield self.last

    def _hold(self, number: int, cells: list[str] | Unreadable) -> Iterator[Row]:
        if self.last:
            yield self.last
        self.last = number, cells

    def _give_up(self, number: int, text: str) -> Iterator[Row]:
        """The text is no row, but can be the rest of the last one."""
        if self.last and isinstance(cells := self.last[1], list) and self._is_users(cells):
            longer = f"{self._layout.delimiter.join(cells)}\n{text}"
            if longer.count("\n") < MAX_RECORD_LINES and (joined := self._fit(longer)):
                agreed = self._agreed(joined, cells, longer)
                if isinstance(agreed, Unreadable) or not self._looks_like_row(text):
                    self.last = self.last[0], agreed
                    return
        yield from self._hold(number, self._misfit(text))

    def _is_users(self, cells: list[str]) -> bool:
        """Slurm itself names these steps."""
        return not cells[self._layout.places["id"]].endswith((".batch", ".extern"))

    def _looks_like_row(self, text: str) -> bool:
        cells, shapes = self._split(text), self._layout.shapes
        begins_with_id = self._layout.places["id"] == 0 and shapes[0] and shapes[0](cells[0])
        return len(cells) > (1 if begins_with_id else max(3, len(shapes) // 2))

    def _is_cut_off(self, text: str) -> bool:
        """Whether it is a row that goes well past its first free text, and then just stops."""
        cells, shapes = self._split(text)[:-1], self._layout.shapes
        return None in shapes[: max(0, len(cells) - 1)] and all(
            shape is None or shape(cell) for shape, cell in zip(shapes, cells, strict=False)
        )

    def _agreed(
        self, cells: list[str] | Unreadable, other: list[str] | Unreadable | None, text: str
    ) -> list[str] | Unreadable:
        if other is None or isinstance(cells, Unreadable):
            return cells
        if isinstance(other, Unreadable) or any(cells[at] != other[at] for at in self._compared):
            return Unreadable(UNDECIDABLE, text)
        return cells

    def _misfit(self, text: str) -> Unreadable:
        found, width = len(self._split(text)), len(self._layout.names)
        return Unreadable(f"its {found} fields do not fit the {width} columns", text)

    def _split(self, text: str) -> list[str]:
        delimiter = self._layout.delimiter
        # sacct quotes nothing, but a spreadsheet that has saved its output does.
        if len(delimiter) == 1 and (text.startswith('"') or f'{delimiter}"' in text):
            is_csv = delimiter in _SPREADSHEETS
            with suppress(csv.Error, ValueError):  # csv refuses some delimiters
                cells = next(csv.reader([text], delimiter=delimiter, strict=not is_csv))
                if is_csv or len(cells) == len(self._layout.names):
                    return cells
        return text.split(delimiter)

    def _is_in_quotes(self, text: str) -> bool:
        delimiter = self._layout.delimiter
        if delimiter not in _SPREADSHEETS or text.count('"') % 2 == 0:
            return False
        has_opened = f'{delimiter}"' in delimiter + text
        return has_opened and text.count("\n") < MAX_RECORD_LINES

    def _can_begin(self, text: str) -> bool:
        """Whether a line end in a free text can have cut a row here."""
        cells = self._split(text)
        if len(cells) > MAX_EXTRA_DELIMITERS or text.count("\n") >= MAX_RECORD_LINES:
            return False
        for place, shape in enumerate(self._layout.shapes):
            if place == len(cells) or shape is None:
                return place < len(cells)
            if not shape(cells[place]):
                break
        return False

    def _fit(self, text: str) -> list[str] | Unreadable | None:
        """The row's cells; None if it cannot be a row."""
        cells, shapes = self._split(text), self._layout.shapes
        extra = len(cells) - len(shapes)
        if not 0 <= extra <= MAX_EXTRA_DELIMITERS:
            return None
        # Before and after each column: how many of the extra cells can have been used up.
        forward = self._shifts(cells, list(enumerate(shapes)), 0, extra)
        backward = self._shifts(cells, list(enumerate(shapes))[::-1], extra, 0)
        shifts = [ahead & behind for ahead, behind in zip(forward, backward[::-1], strict=True)]
        if not shifts[0]:
            return None
        join = self._layout.delimiter.join
        for place in self._compared:
            before, after = shifts[place : place + 2]
            is_list = shapes[place] is None and len(before) + len(after) > 2
            if is_list or len({cells[place + shift] for shift in before}) > 1:
                return Unreadable(UNDECIDABLE, text)
        # Where free texts could share the extra cells, the name gets them.
        return [
            join(cells[place + min(shifts[place]) : place + max(shifts[place + 1]) + 1])
            if shape is None and place in self._layout.places.values()
            else cells[place + min(shifts[place])]
            for place, shape in enumerate(shapes)
        ]

    @staticmethod
    def _shifts(
        cells: list[str], columns: list[tuple[int, Shape | None]], first: int, last: int
    ) -> list[set[int]]:
        def past(shifts: set[int], column: tuple[int, Shape | None]) -> set[int]:
            place, shape = column
            if shape is not None:
                return {shift for shift in shifts if shape(cells[place + shift])}
            if not shifts:
                return shifts
            return set(range(min(shifts), last + 1) if first < last else range(max(shifts) + 1))

        return list(accumulate(columns, past, initial={first}))

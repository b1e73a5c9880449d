"""Picks the figures out of the text that follows an event's time."""

import re
from functools import lru_cache
from typing import Any, Final

from jobledger.connectors.htcondor.events import Usage

_ADDRESS: Final = re.compile(rb"<(?:[^>]*?[?&]alias=([^&>]+)|\[([^\]]+)\]|([^:>?]+))")
_SLOT_HOST: Final = re.compile(rb"SlotName: .*@(\S+)")
_ALLOCATED: Final = re.compile(rb"\n[\t ]++((?:Cpus|GPUs|Gpus|Memory) = \d+)")
_EXIT: Final = re.compile(
    rb".*\n\s*\(\d\) (?:Normal termination \(return value (-?\d{1,10})|Abnormal termination)"
)
_RUN_CPU: Final = re.compile(
    rb"Usr (\d{1,6} \d\d):(\d\d:\d\d), Sys (\d{1,6} \d\d):(\d\d:\d\d) +- +Run Remote"
)
_TABLE_ROW: Final = re.compile(rb"\n[\t ]+(Cpus|GPUs|Gpus|Memory)(?: \(\w+\))? *:(.*)")
# The usual table, in which no cell that matters is blank. `++` never gives back, which is quicker.
_FULL_TABLE: Final = re.compile(
    rb"Partitionable Resources : ++Usage ++Request ++Allocated *+\n"
    rb"\t ++Cpus ++: ++[\d.]++ ++(\d{1,9} ++\d{1,9}) *+\n\t ++Disk .*+\n"
    rb"(?:\t ++GPUs ++: ++(?:[\d.]++ ++)*(\d{1,9}) *+\n)?"
    rb"\t ++Memory \(MB\) ++: ++(\d{1,9}) ++(\d{1,9} ++\d{1,9}) *+(?:\n|$)"
)
_MEMORY_USED: Final = re.compile(rb".*\n\s*(\d{1,12}) +- +MemoryUsage")
_CELL: Final = re.compile(rb"\S+")
_ATTRIBUTE: Final = re.compile(r'(\w+) = ("(?:[^"\\]|\\.)*"|[^;\]]*)')
MINUTES_AND_SECONDS: Final = {
    b"%02d:%02d" % (minute, second): (minute * 60 + second) * 1000
    for minute in range(60)
    for second in range(61)
}
_NO_CELLS: Final = (None, None, None)


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def line(body: bytes, number: int) -> str:
    """Counting the title as 0."""
    lines = body.split(b"\n", number + 1)
    return text(lines[number].strip()) if number < len(lines) else ""


def host_in(body: bytes) -> str | None:
    """The name, or else the address, in a daemon's `<address:port?alias=name&sock=...>`."""
    return _host(body.partition(b"sock=")[0])


@lru_cache(maxsize=65536)
def _host(address: bytes) -> str | None:
    match = _ADDRESS.search(address)
    return text(match[match.lastindex or 0]) if match else None


def allocation(body: bytes) -> tuple[str | None, int | None, int | None, int | None]:
    """Host, cores, GPUs and memory of an execute event."""
    details = body.find(b"\n")
    slot = _SLOT_HOST.search(body, details)
    cores, gpus, memory_mb = _amounts(*_ALLOCATED.findall(body, details))
    return _name(slot[1]) if slot else host_in(body), cores, gpus, memory_mb


_name = lru_cache(maxsize=65536)(text)


@lru_cache(maxsize=65536)
def _amounts(*lines: bytes) -> tuple[int | None, int | None, int | None]:
    amounts = {it[:3].lower(): int(it.rpartition(b" ")[2][:12]) for it in lines}
    cores = amounts.get(b"cpu")
    return cores, amounts.get(b"gpu", None if cores is None else 0), amounts.get(b"mem")


def memory_used(body: bytes) -> int | None:
    match = _MEMORY_USED.match(body)
    return int(match[1]) if match else None


def exit_code(body: bytes) -> int | None:
    match = _EXIT.match(body)
    if match is None:
        raise ValueError("it does not say how the job ended")
    return None if match[1] is None else int(match[1])


def usage(body: bytes) -> Usage:
    user = system = None
    if cpu := _RUN_CPU.search(body):
        hours, rest, system_hours, system_rest = cpu.groups()
        user = _days_and_hours(hours) + MINUTES_AND_SECONDS[rest]
        system = _days_and_hours(system_hours) + MINUTES_AND_SECONDS[system_rest]
    table = body.rfind(b"Partitionable Resources")
    if table < 0:
        return user, system, None, None, None, None, None, None
    if full := _FULL_TABLE.match(body, table):
        asked, cores, gpus, asked_mb, memory_mb = _numbers(*full.group(1, 2, 4))
        return user, system, int(full[3]), cores, gpus, memory_mb, asked, asked_mb
    heading = body[body.find(b":", table) + 1 : body.find(b"\n", table)]
    rows = {name.lower(): _cells(heading, row) for name, row in _TABLE_ROW.findall(body, table)}
    cpus, memory = rows.get(b"cpus", _NO_CELLS), rows.get(b"memory", _NO_CELLS)
    gpus = rows.get(b"gpus", _NO_CELLS)[2] or 0
    return user, system, memory[0], cpus[2], gpus, memory[2], cpus[1], memory[1]


@lru_cache(maxsize=4096)
def _days_and_hours(printed: bytes) -> int:
    days, hours = printed.split()
    return (int(days) * 24 + int(hours)) * 3_600_000


@lru_cache(maxsize=4096)
def _numbers(*cells: bytes | None) -> list[int]:
    return [int(number) for cell in cells for number in (cell or b"0").split()]


@lru_cache(maxsize=65536)
def _cells(heading: bytes, row: bytes) -> tuple[Any, Any, Any]:
    """Usage, request and allocation. Cells can be blank, and end where their headings end."""
    ends = [word.end() for word in _CELL.finditer(heading) if word[0] != b"Assigned"][:3]
    cells = [cell for cell in _CELL.finditer(row) if re.fullmatch(rb"\d{1,12}(\.\d+)?", cell[0])]
    values: list[Any] = [None, None, None]
    for index, cell in enumerate(cells[: len(ends)]):
        if len(cells) < len(ends) or cells[len(ends) - 1].start() >= ends[-1]:
            if cell.start() >= ends[-1]:
                break
            index = min(range(len(ends)), key=lambda column: abs(ends[column] - cell.end()))
        values[index] = float(cell[0]) if b"." in cell[0] else int(cell[0])
    return values[0], values[1], values[2]


def submit_notes(body: bytes) -> dict[str, Any]:
    """Attributes from the lines below a submit event."""
    ad: dict[str, Any] = {}
    for note in map(str.strip, text(body).split("\n")[1:]):
        if note.startswith("DAG Node: "):
            ad["dagnodename"] = note.removeprefix("DAG Node: ")
        elif note.startswith("[") and note.endswith("]"):
            ad.update((name.lower(), literal(it.strip())) for name, it in _ATTRIBUTE.findall(note))
    return ad


def literal(value: str) -> Any:
    """A ClassAd string or number. Anything else is None."""
    if len(value) > 1 and value[0] == value[-1] == '"':
        return re.sub(r'\\(["\\])', r"\1", value[1:-1])
    try:
        return int(value) if value.isdigit() else float(value)
    except ValueError:
        return None

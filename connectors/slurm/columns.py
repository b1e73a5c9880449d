"""The columns of `sacct` text: which are read, what each can hold, and how a file lays them out."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

from jobledger.connectors.slurm.values import JOB_ID

type Shape = Callable[[str], object]

FORMAT: Final = (
    "JobID,Cluster,User,Account,Partition,State,ExitCode,Submit,Eligible,Start,End,ElapsedRaw,"
    "AllocCPUS,ReqCPUS,ReqTRES,AllocTRES,TotalCPU,UserCPU,SystemCPU,TRESUsageInTot,NodeList,JobName"
)
COMMAND: Final = f"SLURM_TIME_FORMAT=%s sacct -a -D -P -S START -E END -o {FORMAT}"

_TIME: Final = r"\d[\d:./T +Z-]{8,}|unknown|none|n/a|0|"
_DURATION: Final = r"[\d:.-]*|invalid"
_AMOUNT: Final = r"(?:[\d.]+[KMGTP]?[cn?]?)?"
_TRES: Final = r"(?:[\w/:.-]+=[\w:.-]+,?)*"
_ID: Final = JOB_ID + r"(?:\.[\w+.-]+)?"
_WORD: Final = r".*"

# What is read, in the order of a row: the columns that can give it, best first, and their shape.
FIELDS: Final = {
    "id": (("jobid", "jobidraw"), _ID),
    "cluster": (("cluster",), _WORD),
    "user": (("user", "uid"), _WORD),
    "account": (("account",), _WORD),
    "queue": (("partition",), _WORD),
    "name": (("jobname",), _WORD),
    "state": (("state",), r"[a-z_]+\+?(?: by \d+)?"),
    "exit": (("exitcode",), r"(?:\d+:\d+)?"),
    "submit": (("submit",), _TIME),
    "eligible": (("eligible",), _TIME),
    "start": (("start",), _TIME),
    "end": (("end",), _TIME),
    "elapsed": (("elapsedraw", "elapsed"), _DURATION),
    "suspended": (("suspended",), _DURATION),
    "nodes": (("nodelist",), _WORD),
    "node_count": (("nnodes", "allocnodes"), _AMOUNT),
    "cores": (("alloccpus", "ncpus"), _AMOUNT),
    "core_time": (("cputimeraw", "cputime"), _DURATION),
    "allocated": (("alloctres",), _TRES),
    "gres": (("allocgres",), r"[\w:,.()/=-]*"),
    "requested_cores": (("reqcpus",), _AMOUNT),
    "requested_memory": (("reqmem",), _AMOUNT),
    "requested": (("reqtres",), _TRES),
    "restarts": (("restarts",), r"\d*"),
    "cpu": (("totalcpu",), _DURATION),
    "cpu_user": (("usercpu",), _DURATION),
    "cpu_system": (("systemcpu",), _DURATION),
    "usage": (("tresusageintot",), _TRES),
    "max_rss": (("maxrss",), _AMOUNT),
}
_SHAPES: Final = {name: shape for names, shape in FIELDS.values() for name in names}
# Users choose what these hold, so they can hold the delimiter and line ends.
_FREE_TEXT: Final = frozenset(
    (
        "jobname", "comment", "admincomment", "systemcomment", "workdir", "submitline", "extra",
        "constraints", "container", "wckey", "stdin", "stdout", "stderr",
    )
)  # fmt: skip
_LISTS: Final = re.compile(r".*[tg]res.*|nodelist|partition|flags|licenses")
_DELIMITERS: Final = ("\x1f", ";|;", "|", "\t", ";", ",")


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]  # in lower case; "" after the last delimiter of `sacct -p`
    delimiter: str

    @cached_property
    def places(self) -> dict[str, int]:
        """The column of each field that the layout has."""
        found = {
            field: [self.names.index(name) for name in names if name in self.names]
            for field, (names, _) in FIELDS.items()
        }
        return {field: places[0] for field, places in found.items() if places}

    @cached_property
    def shapes(self) -> list[Shape | None]:
        """For each column, a test of its value; None where that can hold the delimiter."""
        return [
            None
            if name in _FREE_TEXT or (self.delimiter == "," and _LISTS.fullmatch(name))
            else re.compile(_SHAPES.get(name, _WORD if name else ""), re.IGNORECASE).fullmatch
            for name in self.names
        ]

    def lacks(self) -> str | None:
        has = self.places.keys()
        if "id" not in has:
            return "no JobID column"
        if len(has & {"start", "end", "elapsed"}) < 2:
            return "fewer than two of the columns Start, End and Elapsed"
        return None


def column_name(text: str) -> str:
    return text.strip(" \"'").partition("%")[0].lower()


def layout_of_header(line: str) -> Layout | None:
    """The layout, if the line is a header of `sacct`. Fixed-width output has the delimiter " "."""
    match = re.match(r"\W*\w+\"?(\W+?|_+)\"?[A-Za-z]", line)
    if not match or "_TIME" in line:  # that is squeue's
        return None
    delimiter = match[1].strip(" ") or " "
    names = tuple(map(column_name, line.split(None if delimiter == " " else delimiter)))
    layout = Layout(names, delimiter)
    is_header = "id" in layout.places and len(layout.places) > 1
    return layout if is_header and not any(map(str.isdigit, names)) else None


def layout_of_rows(columns: Sequence[str], lines: Sequence[str]) -> Layout | None:
    """The layout of rows that have no header, if some delimiter gives them these columns."""
    names = tuple(map(column_name, columns))
    others = Counter(re.findall(r"[^\w\s]+", "\n".join(lines))).most_common(5)
    for delimiter in (*_DELIMITERS, *(text for text, _ in others)):
        rows = [line.split(delimiter) for line in lines]
        exact = sum(len(cells) == len(names) for cells in rows)
        closed = sum(len(cells) == len(names) + 1 and not cells[-1] for cells in rows)
        if len(names) > 1 and (exact or closed):
            return Layout((*names, "") if closed > exact else names, delimiter)
    return None

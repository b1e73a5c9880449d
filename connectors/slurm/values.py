"""Slurm's spellings of ids, amounts and durations. What cannot be read raises ValueError."""

import re
from functools import lru_cache
from typing import Final, NamedTuple

from jobledger.schemas.facts import Amount

NO_VALUE: Final = 4294967294  # Slurm's "not set", in any 32-bit field
MAX_RANGE_TASKS: Final = 1_000_000
_LARGEST: Final = 10**15
_NO_NODES: Final = frozenset(("", "None assigned", "(null)", "None", "n/a"))
_NO_DURATION: Final = frozenset(("", "INVALID", "UNLIMITED", "Partition_Limit", "Unknown"))
_MEGABYTES: Final[dict[str, Amount]] = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}

# Looking the usual spellings up is several times quicker than parsing them.
WITHIN_HOUR: Final = {f":{n // 60:02}:{n % 60:02}": n * 1000 for n in range(3600)}
_HOURS: Final = {f"{n // 24}-{n % 24:02}".removeprefix("0-"): n * 3_600_000 for n in range(2400)}
_MILLISECONDS: Final = {f".{n:03}": n for n in range(1000)}

JOB_ID: Final = r"\d{1,10}(?:_\d{1,10}|\+\d{1,4}|_\[[\d,:%.-]+\]?)?"
is_job_id = re.compile(JOB_ID, re.ASCII).fullmatch
_duration = re.compile(r"(?:(?:(\d{1,6})-)?(\d{1,9}):)?(\d\d?):(\d\d(?:\.\d{1,6})?)").fullmatch
_task_range = re.compile(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?").fullmatch
_used_memory = re.compile(r"(?:^|,)mem=([^,]+)").search


class Tres(NamedTuple):
    """A list of trackable resources."""

    cores: Amount | None = None
    gpus: Amount | None = None
    memory_mb: Amount | None = None
    billing: Amount | None = None


def unreadable(text: object, what: str) -> ValueError:
    return ValueError(f"{str(text)[:40]!r} is not {what}")


def bounded(value: Amount) -> Amount:
    if not 0 <= value < _LARGEST:
        raise unreadable(value, "a possible amount")
    return value


def _number(text: str) -> Amount:
    """A whole number is an int, which is quicker to store."""
    try:
        value = bounded(float(text))
    except ValueError:
        raise unreadable(text, "a number") from None
    return int(value) if value % 1 == 0 else value


@lru_cache(4096)
def count(text: str) -> Amount | None:
    if not text:
        return None
    return round(_number(text[:-1]) * 1024) if text[-1] == "K" else _number(text)


def duration(text: str) -> int | None:
    """Milliseconds, from `[[D-]HH:]MM:SS[.mmm]` or seconds."""
    try:
        if len(text) == len("00:00.000"):
            return WITHIN_HOUR[":" + text[:5]] + _MILLISECONDS[text[5:]]
        return _HOURS[text[:-6]] + WITHIN_HOUR[text[-6:]] if text else None
    except KeyError:
        pass
    if match := _duration(text):
        days, hours, minutes, seconds = match.groups("0")
        whole_minutes = (int(days) * 24 + int(hours)) * 60 + int(minutes)
        return whole_minutes * 60_000 + round(float(seconds) * 1000)
    if text in _NO_DURATION:
        return None
    try:
        return round(_number(text) * 1000)
    except ValueError:
        raise unreadable(text, "a duration such as 1-02:03:04") from None


def megabytes(text: str, bare_unit: Amount = 1) -> Amount:
    unit = _MEGABYTES.get(text[-1:])
    return _number(text[:-1]) * unit if unit else _number(text) * bare_unit


def used_megabytes(usage: str, max_rss: str) -> Amount | None:
    """Of a step: the sum over its tasks in TRESUsageInTot, or else its largest task's."""
    text = match[1] if usage and (match := _used_memory(usage)) else max_rss
    return megabytes(text, 2**-20) if text and text[-1] != "?" else None


def requested_megabytes(text: str, cores: Amount | None, nodes: str) -> Amount | None:
    """ReqMem, which before 21.08 ends in `c` for each core or `n` for each node."""
    if not text or text[-1] == "?":
        return None
    if text[-1] not in "cn":
        return megabytes(text)
    each = megabytes(text[:-1])
    # Some releases print the top bit, which stands for "each core".
    times = cores if text[-1] == "c" or each >= 2**31 else count(nodes)
    return each % 2**31 * times if times else None


@lru_cache(16384)
def tres(text: str) -> Tres:
    if not text or text == "(null)":
        return Tres()
    amounts = dict(part.partition("=")[::2] for part in text.split(","))
    if "gres/gpu" in amounts:
        gpus = count(amounts["gres/gpu"])
    else:
        gpus = sum(count(it) or 0 for name, it in amounts.items() if name.startswith("gres/gpu:"))
    memory = amounts.get("mem")
    return Tres(
        count(amounts.get("cpu", "")),
        gpus,
        megabytes(memory) if memory else None,
        count(amounts.get("billing", "")),
    )


def gres_gpus(text: str) -> Amount:
    """From AllocGRES, which releases before 20.11 have. It can show `gpu` as its plugin id."""
    return sum(_number(it) for it in re.findall(r"(?:^|,)(?:gpu|7696487):(?:[^:,]+:)?(\d+)", text))


@lru_cache(1024)
def exit_status(text: str) -> int | None:
    """From `status:signal`. A job that a signal killed has none."""
    if not text:
        return None
    status, _, signal = text.partition(":")
    return None if _number(signal or "0") else int(_number(status))


def node_list(text: str | None) -> str | None:
    return None if text is None or text in _NO_NODES else text


def spelled_id(
    raw: object, array: int | None, task: int | None, het_job: int | None, offset: int | None
) -> str:
    """The id as users spell it."""
    if array and task is not None and task < NO_VALUE:
        return f"{array}_{task}"
    return f"{het_job}+{offset or 0}" if het_job else str(raw)


def task_ids(job_id: str) -> list[str]:
    """The tasks of a range such as `12_[1,5-9:2%4]`; of one cut with `...`, those it shows."""
    array, _, tasks = job_id.partition("_[")
    parts = tasks.rstrip("]").partition("%")[0].split(",")
    ranges = []
    for part in parts[:-1] if "..." in parts[-1] else parts:
        if not (match := _task_range(part)):
            raise unreadable(job_id, "a range of array tasks")
        first, last, step = match.groups()
        ranges.append(range(int(first), int(last or first) + 1, int(step or 1)))
    if sum((it.stop - it.start) // it.step for it in ranges if it) > MAX_RANGE_TASKS:
        raise ValueError(f"the range has more than {MAX_RANGE_TASKS:,} tasks")
    return [f"{array}_{task}" for tasks_of_part in ranges for task in tasks_of_part]


def text_of(value: object) -> str | None:
    """A string from JSON, where an escape can spell what is no character."""
    if value is None or value == "":
        return None
    if not isinstance(value, str):
        raise unreadable(type(value).__name__, "text")
    return value if value.isascii() else value.encode(errors="replace").decode()

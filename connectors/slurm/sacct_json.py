"""Reads `sacct --json`, in each shape that it has had since 21.08."""

import re
from collections.abc import Iterator
from typing import Any, Final

from jobledger.connectors.base import InputFile
from jobledger.connectors.slurm import json_values
from jobledger.connectors.slurm.clock import epoch
from jobledger.connectors.slurm.collector import bad_record
from jobledger.connectors.slurm.record import ENDS, NEVER, SACCT, Record, state_named
from jobledger.connectors.slurm.sacct import add_step_memory, settle_times
from jobledger.connectors.slurm.values import Tres, bounded, node_list, spelled_id, text_of, tres
from jobledger.schemas.batch import Reject

_JOBS: Final = re.compile(r'"jobs"\s*:\s*\[')


def recognises(head: str) -> bool:
    match = _JOBS.search(head)
    # squeue's list has the same name, and no association.
    return bool(match and re.search(r'^\s*\]|"association"\s*:', head[match.end() :]))


def read(file: InputFile) -> Iterator[Record | Reject]:
    for number, job in json_values.values(file, _JOBS):
        origin = f"{file.name}: record {number}"
        try:
            yield _record(job)
        except ValueError as error:
            yield bad_record(origin, error, "")
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            field = f": it has no {error}" if isinstance(error, KeyError) else ""
            yield bad_record(origin, f"it is not a job of `sacct --json`{field}", "")


def _record(job: dict[str, Any]) -> Record:
    times, steps = job["time"], job.get("steps") or []
    nodes = node_list(text_of(job.get("nodes")))
    lists = job.get("tres") or {}
    requested = _tres(lists.get("requested"))
    record = Record(
        _id(job),
        text_of(job.get("cluster")) or "",
        SACCT,
        _state(job["state"]["current"]),
        epoch(_number(times.get("submission"))),
        epoch(_number(times.get("eligible"))) or NEVER,
        epoch(_number(times["start"])) if nodes else None,
        epoch(_number(times["end"])),
        text_of(job.get("user")),
        text_of(job.get("account")),
        text_of(job.get("partition")),
        text_of(job.get("name")),
        nodes,
        _tres(lists.get("allocated")),
        requested._replace(cores=_number(job.get("required", {}).get("CPUs")) or requested.cores),
        _number(job.get("exit_code", {}).get("return_code")),
        bool(_number(job.get("restart_cnt"))),
    )
    # Before 24.11 only the steps have CPU time.
    parts = [times] if _cpu([times], "total") else [step["time"] for step in steps]
    if total := _cpu(parts, "total"):
        record.cpu = total
        record.cpu_user, record.cpu_system = _cpu(parts, "user"), _cpu(parts, "system")
    for step in steps:
        # What a step has used is filed under "requested".
        for usage in step.get("tres", {}).get("requested", {}).get("total") or ():
            if usage["type"] == "mem":
                add_step_memory(record, (_number(usage["count"]) or 0) / 2**20)
    elapsed, suspended = _number(times.get("elapsed")), _number(times.get("suspended"))
    return settle_times(record, elapsed and elapsed * 1000, suspended and suspended * 1000)


def _number(value: Any) -> int | None:
    """A plain number, or from 23.02 one in an object. Negative ones stand for none."""
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") else None
    return None if value is None or value < 0 or value >= 2**62 else int(bounded(value))


def _id(job: dict[str, Any]) -> str:
    array, het = job.get("array") or {}, job.get("het") or {}
    array_id = _number(array.get("job_id"))
    if array_id and (tasks := text_of(array.get("task"))):
        if tasks.startswith("0x"):
            bits = f"{int(tasks, 16):b}"[::-1]
            tasks = ",".join(str(task) for task, bit in enumerate(bits) if bit == "1")
        return f"{array_id}_[{tasks}]"
    return spelled_id(
        job["job_id"],
        array_id,
        _number(array.get("task_id")),
        _number(het.get("job_id")),
        _number(het.get("job_offset")),
    )


def _state(current: str | list[str]) -> str:
    """From 23.11 a list, in which flags such as REQUEUED follow the base state."""
    states = [state_named(it) for it in ([current] if isinstance(current, str) else current)]
    return next((state for state in reversed(states) if state in ENDS), states[0])


def _tres(entries: list[dict[str, Any]] | None) -> Tres:
    return tres(
        ",".join(
            f"{it['type']}{'/' + it['name'] if it.get('name') else ''}={amount}"
            for it in entries or ()
            if (amount := _number(it["count"])) is not None
        )
    )


def _cpu(parts: list[dict[str, Any]], kind: str) -> int:
    """`microseconds` can exceed a million."""
    amounts = [part.get(kind) or {} for part in parts]
    return sum(
        (_number(it.get("seconds")) or 0) * 10**6 + (_number(it.get("microseconds")) or 0)
        for it in amounts
    ) // 1000  # fmt: skip

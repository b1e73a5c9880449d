"""What the completion plugins report: a script's environment, and the JSON of `jobcomp/kafka` and
`jobcomp/elasticsearch`. Only the fields named here are kept, so scripts go no further."""

import json
from collections.abc import Mapping
from datetime import UTC
from typing import Any, Final

from jobledger.connectors.slurm.clock import Clock
from jobledger.connectors.slurm.collector import bad_record
from jobledger.connectors.slurm.record import COMPLETION, NEVER, Record, state_named
from jobledger.connectors.slurm.values import (
    Tres,
    count,
    exit_status,
    node_list,
    spelled_id,
    text_of,
    tres,
    unreadable,
)
from jobledger.schemas.batch import Reject

VARIABLES: Final = (
    "JOBID", "ARRAYJOBID", "ARRAYTASKID", "HETJOBID", "HETJOBOFFSET", "CLUSTER", "USERNAME",
    "ACCOUNT", "PARTITION", "JOBNAME", "JOBSTATE", "EXITCODE", "SUBMIT", "ELIGIBLE", "START", "END",
    "PROCS", "NODES",
)  # fmt: skip
_JSON_NAMES: Final = dict(
    zip(
        VARIABLES,
        (
            "jobid", "array_job_id", "array_task_id", "het_job_id", "het_job_offset", "cluster",
            "username", "account", "partition", "job_name", "state", "exit_code", "@submit",
            "@eligible", "@start", "@end", "total_cpus", "nodes",
        ),
        strict=True,
    )
) | {"TRES": "tres_alloc", "REQUESTED": "tres_req"}  # fmt: skip
# Where recorders of these feeds put the record.
_WRAPPERS: Final = ("env", "payload", "body", "_source")
_UTC: Final = Clock(UTC)


def completion(fields: Mapping[str, str], clock: Clock = _UTC) -> Record:
    """From VARIABLES, and the TRES and REQUESTED lists where the feed has them."""
    get = fields.get
    if missing := [name for name in ("JOBID", "SUBMIT") if not get(name)]:
        raise ValueError(f"it has no {missing[0]}")
    raw, array, task, het_job, offset = (_whole(get(name)) for name in VARIABLES[:5])
    # A job that is requeued is pending again by now. A start event has no state.
    state = state_named(get("JOBSTATE", "")).replace("PENDING", "REQUEUED") or "RUNNING"
    start, end = clock.read(get("START", "")), clock.read(get("END", ""))
    nodes = node_list(get("NODES"))
    if state == "RUNNING":
        end = None
    elif end is None:
        raise ValueError("it has no end time")
    # A job that never started has START = END, and so has the first part of a resized one.
    if nodes is None or (state == "RESIZING" and start == end):
        start = None
    listed, cores = tres(get("TRES", "")), count(get("PROCS", "")) or None
    requested = tres(get("REQUESTED", ""))
    if requested.cores is None and nodes is None:
        requested = listed if listed.cores else Tres(cores)
    queue = get("PARTITION") or None
    eligible = get("ELIGIBLE")
    return Record(
        spelled_id(raw or 0, array, task, het_job, offset),
        get("CLUSTER", ""),
        COMPLETION,
        state,
        clock.read(fields["SUBMIT"]),
        (clock.read(eligible) or NEVER) if eligible else None,
        start,
        end,
        get("USERNAME") or None,
        get("ACCOUNT") or None,
        # Before 25.05 it lists all that the job asked for, the one used first.
        queue.partition(",")[0] if queue and nodes else queue,
        get("JOBNAME") or None,
        nodes,
        listed._replace(cores=cores or listed.cores),
        requested,
        exit_status(get("EXITCODE", "")),
    )


def from_json_text(data: bytes, origin: str) -> Record | Reject:
    try:
        return from_json(_loads(data.decode("utf-8-sig", "replace")), origin)
    except ValueError as error:
        return bad_record(origin, error, data)


def from_json(value: Any, origin: str) -> Record | Reject:
    try:
        return completion(_fields(value))
    except ValueError as error:
        return bad_record(origin, error, "")


def _loads(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError, RecursionError:
        raise ValueError("it is not valid JSON") from None


def _fields(value: Any) -> dict[str, str]:
    if isinstance(value, dict):
        value = next((value[name] for name in _WRAPPERS if name in value), value)
    if isinstance(value, str):
        value = _loads(value)
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    if "JOBID" in value:
        return {name: _as_text(value.get(name)) for name in VARIABLES}
    fields = {name: _as_text(value.get(key)) for name, key in _JSON_NAMES.items()}
    fields["ELIGIBLE"] = fields["ELIGIBLE"] or "0"  # it is left out if the job never was
    return fields


def _as_text(value: Any) -> str:
    return str(value) if isinstance(value, int) else text_of(value) or ""


def _whole(text: str | None) -> int | None:
    if text and not (text.isdecimal() and len(text) <= 10):
        raise unreadable(text, "an id")
    return int(text) if text else None

"""Plain words for a job and its runs."""

from datetime import datetime, tzinfo
from typing import Any, Final

from jobledger.explain.causes import CAUSES

type Row = dict[str, Any]

_ENDINGS: Final = {
    "completed": "It completed.",
    "failed": "It failed.",
    "timeout": "It ran into its time limit.",
    "removed": "It was removed.",
    "evicted": "It was evicted.",
    "requeued": "It was put back in the queue.",
    "preempted": "It was pre-empted.",
    "node_failure": "Its node failed.",
    "held": "It was put on hold.",
    "resized": "The job was resized, and went on as the next run.",
    "running": "It is still running.",
    "lost": "Nothing records how it ended.",
}
_EVIDENCE: Final = {
    "events": "the scheduler's events",
    "report": "the scheduler's record of the run",
    "events+report": "the scheduler's events and its record of the run",
}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [f"{count:,} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count]
    return " ".join([*parts, f"{rest} s"] if rest or not parts else parts)


def moment(time: str, zone: tzinfo) -> str:
    return datetime.fromisoformat(time).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")


def _count(number: float, thing: str) -> str:
    return f"{number:,g} {thing}{'s' * (number != 1)}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def run_sentences(run: Row, spans: list[Row], zone: tzinfo) -> list[str]:
    name, wall = f"Run {run['run']}", duration(run["wall_seconds"])
    if run["evidence"] == "totals":
        window = f"{moment(run['started_at'], zone)} and {moment(run['ended_at'], zone)}"
        return [
            f"{name} is known only from the scheduler's total, which proves its time but not when"
            f" it ran: its part, {wall}, is spread between {window}."
        ]
    size = "a slot of unknown size" if run["cores"] is None else _count(run["cores"], "core")
    size += f" and {_count(run['gpus'], 'GPU')}" if run["gpus"] else ""
    host = f" on {run['host']}" if run["host"] else ""
    said = [f"{name} got {size}{host} at {moment(run['started_at'], zone)}."]
    said.append(_activity(run, [span for span in spans if span["run"] == run["run"]]))
    if run["reconnects"]:
        said.append(f"The scheduler reconnected to it {_count(run['reconnects'], 'time')}.")
    said.append(_ENDINGS.get(run["outcome"], "How it ended is not known."))
    if run["lost_seconds"]:
        is_all = run["lost_seconds"] >= run["wall_seconds"]
        part = "Its work" if is_all else f"{duration(run['lost_seconds'])} of its work"
        said.append(f"{part} was thrown away, and is still charged.")
    proven = f"{wall} is proven by {_EVIDENCE[run['evidence']]}"
    if run["unproven_seconds"]:
        more = duration(run["unproven_seconds"])
        proven += f"; after its last sign of life, up to {more} more is unproven and not charged"
    return [*said, f"{proven}."]


def _activity(run: Row, spans: list[Row]) -> str:
    def spent(phase: str) -> float:
        return float(sum(span["seconds"] for span in spans if span["phase"] == phase))

    executed = f"executed for {duration(run['executing_seconds'])}"
    if not any(span["phase"] in ("executing", "suspended") for span in spans):
        executed = "is not known to have executed" if run["unproven_seconds"] else "did not execute"
    elif run["unproven_seconds"]:
        executed = executed.replace("for", "for at least") if spent("executing") else "executed"
    if run["cpu_seconds"] and run["executing_seconds"]:
        executed += f" (CPU time {duration(run['cpu_seconds'])})"
    parts = [
        spent("staging_in") and f"staged in for {duration(spent('staging_in'))}",
        executed,
        run["suspended_seconds"] and f"was suspended for {duration(run['suspended_seconds'])}",
        spent("staging_out") and f"staged out for {duration(spent('staging_out'))}",
    ]
    return f"It {_listed([part for part in parts if part])}."


def job_sentences(job: Row, runs: list[Row], zone: tzinfo) -> list[str]:
    said = [_beginning(job, zone), _ending(job, zone)]
    if job["charged_to"]:
        said.append(f"It only mirrors {job['charged_to']}, which is charged instead.")
    elif runs:
        charge = f"It is charged {duration(job['wall_seconds'])} of proven wall time"
        charge += f" over {_count(job['runs'], 'run')}"
        if job["core_seconds"] is None:
            said.append(f"{charge}; its size is unknown, so it has no core time.")
        else:
            said.append(f"{charge}, which is {duration(job['core_seconds'])} of core time.")
    if job["runs"] > len(runs):
        said.append(f"The scheduler counts {_count(job['runs'] - len(runs), 'more run')}.")
    if job["unproven_seconds"]:
        said.append(f"Up to {duration(job['unproven_seconds'])} more is unproven and not charged.")
    if job["cpu_utilization"] is not None:
        said.append(
            f"While executing, it used {job['cpu_utilization']:.0%} of the CPU it asked for."
        )
    if job["scheduler_wall_seconds"] is not None:
        own = f"The scheduler's own figure is {duration(job['scheduler_wall_seconds'])}"
        said.append(f"{own}: {CAUSES[job['cause']]}." if job["cause"] else f"{own}, which agrees.")
    return said


def _beginning(job: Row, zone: tzinfo) -> str:
    if job["submitted_at"] is None:
        return "When it was submitted is not known, nor how long it waited."
    submitted = f"It was submitted at {moment(job['submitted_at'], zone)}"
    if job["wait_seconds"] is None:
        return f"{submitted}."
    return f"{submitted}, and waited {duration(job['wait_seconds'])} for its first run."


def _ending(job: Row, zone: tzinfo) -> str:
    if job["ended_at"] is None:
        state = "in an unknown state" if job["state"] == "unknown" else job["state"]
        return f"It was {state} when last observed, at {moment(job['observed_until'], zone)}."
    at = moment(job["ended_at"], zone)
    if job["state"] == "unknown":
        return f"It had left the queue by {at}; nothing records how."
    code = f", with exit code {job['exit_code']}" if job["exit_code"] else ""
    return f"{_ENDINGS[job['state']].removesuffix('.')} at {at}{code}."

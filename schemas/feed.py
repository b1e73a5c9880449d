"""The message that the jobs feed carries for a key that has ever ended.

The published JSON Schema of each feed is in `json/`. A change that a consumer could trip over
needs a new FEED_FORMAT; a new field does not.
"""

from pathlib import Path
from typing import Any, Final

from jobledger.schemas.records import Entry, Job
from jobledger.schemas.times import iso

FEED_FORMAT: Final = 1
USAGE_MEASURES: Final = (
    "core_seconds", "gpu_seconds", "cpu_seconds", "lost_core_seconds", "unproven_core_seconds",
)  # fmt: skip


def json_schema(feed: str) -> str:
    return (Path(__file__).parent / "json" / f"{feed}.v{FEED_FORMAT}.schema.json").read_text()


def feed_key(entry: Entry) -> str:
    return f"{entry.source}/{entry.id}"


def feed_message(entry: Entry) -> dict[str, Any]:
    """For each `key`, the message with the highest `version` replaces all others."""
    return {
        "format": FEED_FORMAT,
        "key": feed_key(entry),
        "version": entry.version,
        "source": entry.source,
        "scheduler": entry.scheduler,
        "jobs": [_job(job) for job in entry.jobs],
    }


def _job(job: Job) -> dict[str, Any]:
    capacity = job.cpu_capacity
    return {
        "job_id": job.job_id,
        "jobset_id": job.jobset_id,
        "name": job.name,
        "user": job.user,
        "account": job.account,
        "queue": job.queue,
        "state": job.state,
        "exit_code": job.exit_code,
        "submitted_at": _time(job.submitted_at),
        "eligible_at": _time(job.eligible_at),
        "started_at": _time(job.started_at),
        "ended_at": _time(job.ended_at),
        "runs": job.runs,
        "cores": job.cores,
        "gpus": job.gpus,
        "wait_seconds": _seconds(job.wait),
        "wall_seconds": job.wall / 1000,
        "executing_seconds": job.executing / 1000,
        "suspended_seconds": job.suspended / 1000,
        "unproven_seconds": job.unproven / 1000,
        "core_seconds": _seconds(job.core_time),
        "gpu_seconds": _seconds(job.gpu_time),
        "lost_core_seconds": _seconds(job.lost_core_time),
        "unproven_core_seconds": _seconds(job.unproven_core_time),
        "cpu_seconds": _seconds(job.cpu),
        "cpu_user_seconds": _seconds(job.cpu_user),
        "cpu_system_seconds": _seconds(job.cpu_system),
        "cpu_utilization": (job.cpu_counted or 0) / capacity if capacity else None,
        "memory_requested_mb": job.memory_requested_mb,
        "memory_used_mb": job.memory_used_mb,
        "category": job.category,
        "charged_to": job.charged_to,
    }


def _time(at: int | None) -> str | None:
    return None if at is None else iso(at)


def _seconds(duration: float | None) -> float | None:
    return None if duration is None else duration / 1000

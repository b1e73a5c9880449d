"""Sorts the reasons that `squeue` gives into phases."""

import re
from typing import Final

from jobledger.connectors.slurm.record import Record

_HELD: Final = re.compile(r"held|HoldMaxRequeue", re.IGNORECASE)
_NOT_YET: Final = {
    "BeginTime": "deferred",
    "Dependency": "dependency",
    "DependencyNeverSatisfied": "dependency",
    "JobArrayTaskLimit": "ineligible",
}
# Only the head of the line shows Resources; those behind it show Priority.
_RESOURCES: Final = re.compile(r"Resources$|Priority$|Licenses$|ReqNodeNotAvail|Nodes required")
_LIMITS: Final = re.compile(r"(QOS|Assoc|Association)(Max|Grp|Job|Resource|Time|Usage)|Max\w+Per")


def phase_of(record: Record, at: int) -> str:
    """Of an open job. Reasons lag, so the eligible time decides whether it is eligible."""
    if record.start is not None:
        return "suspended" if record.state == "SUSPENDED" else "executing"
    reason = record.reason
    if _HELD.search(reason):
        return "held"
    if record.eligible is not None and record.eligible > at:
        return _NOT_YET.get(reason, "ineligible")
    if reason in _NOT_YET and reason != "BeginTime":
        return _NOT_YET[reason]
    if _RESOURCES.match(reason):
        return "resources"
    return "throttled" if _LIMITS.match(reason) else "queued"

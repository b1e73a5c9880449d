"""One attempt of one job, as any of Slurm's feeds tells it, and the facts that it gives."""

from functools import lru_cache
from typing import Final

from msgspec import Struct

from jobledger.connectors.slurm.values import Tres
from jobledger.schemas import facts
from jobledger.schemas.facts import (
    DESCRIBED,
    ELIGIBLE,
    FINISHED,
    INTERRUPTIONS,
    PER_ATTEMPT,
    REQUEUED,
    RUN,
    SUBMITTED,
    Fact,
)

SCHEDULER: Final = "slurm"
NEVER: Final = 2**53  # as an eligible time

# Authorities. What is said of a job later in its life replaces what was said before.
WHILE_PENDING: Final = 0
WHILE_RUNNING: Final = 1
OF_A_RANGE: Final = 2
SQUEUE: Final = 3
COMPLETION: Final = 4
SACCT: Final = 5

# Slurm's state: the run's outcome, and the job's end unless another attempt is certain.
ENDS: Final[dict[str, tuple[str, str | None]]] = {
    "COMPLETED": ("completed", "completed"),
    "FAILED": ("failed", "failed"),
    "OUT_OF_MEMORY": ("failed", "failed"),
    "LAUNCH_FAILED": ("failed", "failed"),
    "TIMEOUT": ("timeout", "timeout"),
    "DEADLINE": ("timeout", "timeout"),
    "CANCELLED": ("removed", "removed"),
    "REVOKED": ("removed", "removed"),
    "PREEMPTED": ("preempted", "removed"),
    "NODE_FAIL": ("node_failure", "failed"),
    "BOOT_FAIL": ("node_failure", "failed"),
    "REQUEUED": ("requeued", None),
    "REQUEUE_HOLD": ("requeued", None),
    "REQUEUE_FED": ("requeued", None),
    "SPECIAL_EXIT": ("requeued", None),
    "RESIZING": ("resized", None),
    "UNKNOWN": ("unknown", "unknown"),
}
OPEN_STATES: Final = frozenset(("PENDING", "RUNNING", "SUSPENDED"))


class Record(Struct, gc=False):
    """Times are Unix milliseconds, and durations milliseconds."""

    id: str
    cluster: str
    authority: int
    state: str
    submit: int | None
    eligible: int | None  # None where the feed does not say
    start: int | None  # None if it held no nodes
    end: int | None  # None while it is open
    user: str | None
    account: str | None
    queue: str | None
    name: str | None
    nodes: str | None
    allocated: Tres
    requested: Tres
    exit_status: int | None = None
    is_requeued: bool = False
    suspended: int | None = None  # only sacct knows this, and what follows
    cpu: int | None = None
    cpu_user: int | None = None
    cpu_system: int | None = None
    memory_used_mb: float | None = None
    seen_at: int | None = None  # while it is open: when that was last true
    reason: str = ""  # why it waits
    cut_at: int | None = None  # the end that `sacct -T` gives a job that is still open
    # Times in the hour that clocks repeat, each with how much later it could be instead.
    doubtful: dict[int, int] | None = None


@lru_cache(1024)
def state_named(text: str) -> str:
    """From such as `CANCELLED by 1001`, or `OUT_OF_ME+` in a narrow column."""
    word = text.strip().upper().partition(" ")[0]
    if word.endswith("+"):
        fitting = [state for state in (*ENDS, *OPEN_STATES) if state.startswith(word.rstrip("+"))]
        if len(fitting) == 1:
            return fitting[0]
    return word


def facts_of(record: Record) -> list[Fact]:
    """A requeue gets its new submit time in the second of the last attempt's end. So whatever
    begins an attempt has lap 1, and an end has lap 0 unless the attempt began in that second."""
    submit, start, end, authority = record.submit, record.start, record.end, record.authority
    if end is None:
        authority = WHILE_PENDING if start is None else WHILE_RUNNING
    cores, gpus, memory_mb, _ = record.requested
    since = submit or start or end
    if since is None:
        raise ValueError("it has no submit, start or end time")
    # With no submit time, only its run shows that an id is in use again: the description follows.
    said: list[Fact] = [
        (
            since, 1 if submit else 2, DESCRIBED, authority, record.user, record.account,
            record.queue, record.name, cores, gpus, memory_mb, None, None, None, None, None, None,
        )
    ]  # fmt: skip
    if submit:
        said.append((submit, 1, SUBMITTED, REQUEUED if record.is_requeued else PER_ATTEMPT))
        eligible = record.eligible
        if eligible and eligible > submit:
            has_come = eligible <= (start or end or record.seen_at or 0)
            if has_come:
                said.append((eligible, 1, ELIGIBLE, True))
            if has_come or start is None:
                said.append((submit, 1, ELIGIBLE, False))
    outcome, state = (None, None) if end is None else ENDS.get(record.state) or ENDS["UNKNOWN"]
    # A run that was cut short at once still comes before the next attempt.
    lap = 0 if end == start != submit and outcome in INTERRUPTIONS else 1
    if start is not None:
        if end is not None and end < start:
            raise ValueError("it ends before it starts")
        cores, gpus, memory_mb, billing = record.allocated
        suspended = record.suspended
        said.append(
            (
                start, lap, RUN, authority, end, outcome, start, record.cut_at, record.nodes,
                cores, gpus, memory_mb, billing, record.cpu, record.cpu_user, record.cpu_system,
                record.memory_used_mb, suspended, record.authority == SACCT or None, None, None,
            )
        )  # fmt: skip
    if end is not None and state is not None:
        if end < since:
            raise ValueError("it ends before it was submitted")
        # Slurm shows 0:0 for jobs that never exited.
        status = record.exit_status or (0 if state == "completed" else None)
        # A controller that is killed can bring back a job that it has reported as cancelled.
        is_final = outcome not in INTERRUPTIONS and (start is not None or authority == SACCT)
        lap = lap if end in (start, submit) else 0
        said.append((end, lap, FINISHED, state, status, is_final, False))
    if doubtful := record.doubtful:
        return [facts.either(it, doubtful[it[0]]) if it[0] in doubtful else it for it in said]
    return said


def sighting(record: Record) -> Fact:
    """That an open job was still as the record shows it at `seen_at`."""
    assert record.seen_at is not None
    if record.start is None:
        return facts.watched(record.seen_at)
    return facts.progress(record.seen_at, record.start)


def array_facts(submit: int) -> list[Fact]:
    """For an array's own id. Completion feeds report its unstarted tasks as one job of that id."""
    return [facts.submitted(submit, PER_ATTEMPT, lap=1), facts.placeholder(submit, lap=1)]

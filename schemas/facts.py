"""Facts: what a scheduler said about a job, in scheduler-neutral form.

A fact is the plain tuple `(at, lap, kind, *fields)`, stored as a JSON array. The functions here
are the definition of each kind's fields; a hot loop may write the same tuple as a literal.

- Times are Unix milliseconds and durations are milliseconds. What is unknown is None.
- No fact is dated later than the moment at which the scheduler was observed.
- Facts sort by `at`, `lap`, `kind`. Kinds are numbered in life-cycle order, which settles most
  ties. `lap` settles the rest: it is 1 higher for what came after a step back in that order
  within one instant, such as a start in the second of the previous run's end.

A log tells a run as *events* (STAGING_IN to RUN_ENDED). A listing or an accounting record tells
it whole, as a RUN *report*. The timeline matches the two.
"""

from typing import Any, Final

type Fact = tuple[Any, ...]
# Compiled code would turn a whole number into a `float`, which is slower to store.
type Amount = int | float

# The numbers are a stored format.
FORGET: Final = 1
EITHER: Final = 2
SUBMITTED: Final = 10
DESCRIBED: Final = 12
PLACEHOLDER: Final = 13
RELEASED: Final = 14
ELIGIBLE: Final = 16
RUN: Final = 20
STAGING_IN: Final = 22
EXECUTING: Final = 24
ALIVE: Final = 26
SUSPENDED: Final = 28
RESUMED: Final = 30
STAGING_OUT: Final = 32
BROKEN: Final = 34
DISCONNECTED: Final = 36
RECONNECTED: Final = 38
RUN_ENDED: Final = 40
USED: Final = 42
WAITING: Final = 44
FINISHED: Final = 50
TOTALS: Final = 52
# From here on, kinds are samples: `(at, 0, kind, since, ...)`. Of those with equal kind and
# `since`, only the latest is kept. `at` is a whole second.
FIRST_SAMPLE: Final = 60
PROGRESS: Final = 60
WATCHED: Final = 62
GAUGES: Final = 64

# Bases of a submit time.
LOGGED: Final = 0  # the job entered the queue at this moment
STATED: Final = 1  # a record's claim, which can be earlier than LOGGED for the same job
PER_ATTEMPT: Final = 2  # stamped anew on a requeue: same job if it follows the last attempt closely
REQUEUED: Final = 3  # known to be a later attempt of the previous job

# Steps of a transfer.
TRANSFER_QUEUED: Final = 1
TRANSFER_STARTED: Final = 2
TRANSFER_DONE: Final = 4

# How well RUN_ENDED's time is known.
EXACT: Final = 0
IF_EXECUTING: Final = 1  # exact for a run that was executing, else only a bound
NO_LATER: Final = 2

ERASURE: Final = 100  # an authority above that of any scheduler

ELIGIBLE_PHASES: Final = ("queued", "resources", "throttled")
WAITING_PHASES: Final = ("held", "dependency", "deferred", "ineligible", *ELIGIBLE_PHASES)
END_STATES: Final = ("completed", "failed", "timeout", "removed", "unknown")
# A run's outcome is one of END_STATES, one of these, "resized", or "running" while it is open.
LOST_OUTCOMES: Final = frozenset(
    ("evicted", "requeued", "preempted", "node_failure", "held", "removed", "lost")
)
# Outcomes of a run after which its job can go on.
INTERRUPTIONS: Final = frozenset(("requeued", "resized", "preempted", "node_failure"))


def submitted(at: int, basis: int = STATED, *, lap: int = 0) -> Fact:
    """The job was submitted. This is what separates reuses of an id."""
    return (at, lap, SUBMITTED, basis)


def described(
    at: int,
    authority: int = 0,
    *,
    lap: int = 0,
    user: str | None = None,
    account: str | None = None,
    queue: str | None = None,
    name: str | None = None,
    cores: Amount | None = None,
    gpus: Amount | None = None,
    memory_mb: Amount | None = None,
    category: str | None = None,
    job_id: str | None = None,
    jobset_id: str | None = None,
    jobset_key: str | None = None,
    nodes: int | None = None,
    charged_to: str | None = None,
) -> Fact:
    """Whose job it is, and what it requests. Date it at submission, so that repeats are equal.

    Each field is taken from the highest `authority` that knows it, then from the latest fact.
    `job_id` defaults to the key, and `jobset_id` to the key up to its first `.`, `_`, `+` or
    `/`. `jobset_key` tells reuses of a jobset id apart. `nodes` multiplies the size of each
    run. A job that is `charged_to` another one only mirrors it, and has no runs.
    """
    return (
        at, lap, DESCRIBED, authority, user, account, queue, name, cores, gpus, memory_mb,
        category, job_id, jobset_id, jobset_key, nodes, charged_to,
    )  # fmt: skip


def placeholder(at: int, *, lap: int = 0) -> Fact:
    """What was submitted under this id only stands for jobs that have keys of their own."""
    return (at, lap, PLACEHOLDER)


def eligible(at: int, is_eligible: bool = True, *, lap: int = 0) -> Fact:
    """The scheduler's own eligible time; or, dated at submission, that it was not eligible yet."""
    return (at, lap, ELIGIBLE, is_eligible)


def waiting(at: int, phase: str, *, lap: int = 0) -> Fact:
    """From now on the job waits in `phase`. It does not end a run, and is ignored during one."""
    return (at, lap, WAITING, phase)


def released(at: int, *, lap: int = 0) -> Fact:
    """A hold ended. If none had begun, the job was held since it last began to wait."""
    return (at, lap, RELEASED)


def run(
    at: int,
    authority: int = 0,
    *,
    lap: int = 0,
    ended_at: int | None = None,
    outcome: str | None = None,
    executing_at: int | None = None,
    alive_at: int | None = None,
    host: str | None = None,
    cores: Amount | None = None,
    gpus: Amount | None = None,
    memory_mb: Amount | None = None,
    billing: Amount | None = None,
    cpu: int | None = None,
    cpu_user: int | None = None,
    cpu_system: int | None = None,
    memory_used_mb: Amount | None = None,
    suspended: int | None = None,
    suspension_is_free: bool | None = None,
    output_at: int | None = None,
    over_by: int | None = None,
) -> Fact:
    """A report of the run that began at `at`. Reports with equal `at` and `lap` are one run.

    Each field is taken from a report with an end before one without, then by `authority`. With
    no `executing_at` the run only staged in; give `at` where the scheduler knows no staging.
    `output_at` is when the last output transfer began, and `over_by` bounds an unrecorded end.
    `suspended` has no timestamps, and is not charged if `suspension_is_free`. That also marks the
    scheduler's own accounts, which can give a run in slices. Leave `alive_at` and running totals
    out of what is polled again and again: coverage and `progress` do that.
    """
    return (
        at, lap, RUN, authority, ended_at, outcome, executing_at, alive_at, host, cores, gpus,
        memory_mb, billing, cpu, cpu_user, cpu_system, memory_used_mb, suspended,
        suspension_is_free, output_at, over_by,
    )  # fmt: skip


def staging_in(at: int, step: int, host: str | None = None, *, lap: int = 0) -> Fact:
    """A step of the input transfer. A step that the open run has passed begins a new run."""
    return (at, lap, STAGING_IN, step, host)


def executing(
    at: int,
    host: str | None = None,
    cores: Amount | None = None,
    gpus: Amount | None = None,
    memory_mb: Amount | None = None,
    *,
    lap: int = 0,
) -> Fact:
    """The job began to execute, with this allocation. A second one begins a new run."""
    return (at, lap, EXECUTING, host, cores, gpus, memory_mb)


def alive(at: int, memory_used_mb: Amount | None = None, *, lap: int = 0) -> Fact:
    """A sign of life from the open run."""
    return (at, lap, ALIVE, memory_used_mb)


def suspended(at: int, is_free: bool = False, *, lap: int = 0) -> Fact:
    """The open run was suspended. It is charged meanwhile, unless that `is_free`."""
    return (at, lap, SUSPENDED, is_free)


def resumed(at: int, *, lap: int = 0) -> Fact:
    return (at, lap, RESUMED)


def staging_out(at: int, step: int, *, lap: int = 0) -> Fact:
    """A step of an output transfer. If the run goes on afterwards, that was a checkpoint."""
    return (at, lap, STAGING_OUT, step)


def broken(at: int, never_executed: bool, *, lap: int = 0) -> Fact:
    """The open run does no more work, but still holds its resources."""
    return (at, lap, BROKEN, never_executed)


def disconnected(at: int, was_alive: bool, *, lap: int = 0) -> Fact:
    """Contact with the open run is lost. `was_alive` if it lasted until this moment."""
    return (at, lap, DISCONNECTED, was_alive)


def reconnected(at: int, *, lap: int = 0) -> Fact:
    return (at, lap, RECONNECTED)


def run_ended(at: int, outcome: str, certainty: int = EXACT, *, lap: int = 0) -> Fact:
    """The open run, if there is one, ended."""
    return (at, lap, RUN_ENDED, outcome, certainty)


def used(
    at: int,
    cpu_user: int | None = None,
    cpu_system: int | None = None,
    memory_used_mb: Amount | None = None,
    cores: Amount | None = None,
    gpus: Amount | None = None,
    memory_mb: Amount | None = None,
    requested_cores: Amount | None = None,
    requested_memory_mb: Amount | None = None,
    *,
    lap: int = 0,
) -> Fact:
    """Final figures of the latest run. Where several facts give one, the largest counts."""
    return (
        at, lap, USED, cpu_user, cpu_system, memory_used_mb, cores, gpus, memory_mb,
        requested_cores, requested_memory_mb,
    )  # fmt: skip


def finished(
    at: int,
    state: str,
    exit_code: int | None = None,
    *,
    lap: int = 0,
    final: bool = True,
    ends_run: bool = False,
) -> Fact:
    """The job left the queue in one of END_STATES.

    A run still open ends exactly here if `ends_run`, else no later than here. What starts after
    a `final` end is another job; otherwise it reopens this one. "unknown" means that the job was
    absent from a complete listing, and gives way to any other end.
    """
    return (at, lap, FINISHED, state, exit_code, final, ends_run)


def totals(
    at: int,
    *,
    lap: int = 0,
    runs: int | None = None,
    first_started_at: int | None = None,
    wall: int | None = None,
    core_time: Amount | None = None,
    suspended: int | None = None,
    cpu_user: int | None = None,
    cpu_system: int | None = None,
) -> Fact:
    """The scheduler's own figures over all the job's runs, dated at the job's end.

    They stand in for runs of which nothing else is known, and `reconcile` compares with them.
    """
    return (
        at, lap, TOTALS, runs, first_started_at, wall, core_time, suspended, cpu_user, cpu_system,
    )  # fmt: skip


def progress(
    at: int,
    run_started_at: int,
    cpu_user: int | None = None,
    cpu_system: int | None = None,
    memory_used_mb: Amount | None = None,
) -> Fact:
    """What a run had used when it was last seen alive."""
    return (at, 0, PROGRESS, run_started_at, cpu_user, cpu_system, memory_used_mb)


def watched(at: int) -> Fact:
    """Nothing else had happened to the job by now. For input that shows only some of a source's
    jobs; input that shows them all sends one `Coverage` instead."""
    return (at, 0, WATCHED, 0)


def gauges(at: int, slot_started_at: int, values: dict[str, int]) -> Fact:
    """Named counters of a jobset. One reading is kept per slot of time."""
    return (
        at, 0, GAUGES, slot_started_at, *(part for pair in sorted(values.items()) for part in pair),
    )  # fmt: skip


def either(fact: Fact, shift: int) -> Fact:
    """An event in the hour that clocks repeat: it happened at its time, or `shift` later."""
    return (fact[0], fact[1], EITHER, shift, *fact[2:])


def forget(start: int, end: int) -> Fact:
    """Drop the key's jobs that have a fact in [start, end). A command: applied, never stored."""
    return (start, 0, FORGET, end)


def erased(at: int, pseudonym: str) -> Fact:
    """The job submitted at `at` shows `pseudonym` as its user and no name, whatever comes later."""
    return described(at, ERASURE, user=pseudonym)

"""Records: what the timeline derives from a key's facts.

Field order is that of the `ledger` table's tuples. Times are Unix milliseconds and durations are
milliseconds. Open jobs are measured up to `observed_at`; the views add what coverage proves.
"""

from msgspec import Struct

from jobledger.schemas.facts import Amount, Fact


class Job(Struct, array_like=True, gc=False):
    job_id: str
    jobset_id: str
    jobset_key: str | None
    name: str | None
    user: str | None
    account: str | None
    queue: str | None
    category: str | None
    charged_to: str | None
    state: str
    exit_code: int | None
    submitted_at: int | None
    eligible_at: int | None
    started_at: int | None
    ended_at: int | None
    observed_at: int
    open_phase: str  # of the span that is still growing; empty once the job has ended
    open_share: Amount  # the part of that growth that is charged
    runs: int
    cores: Amount | None
    gpus: Amount | None
    memory_requested_mb: Amount | None
    memory_used_mb: Amount | None
    wait: int | None
    wall: int
    executing: int
    suspended: int
    unproven: int
    core_time: Amount | None
    gpu_time: Amount | None
    lost_core_time: Amount | None
    unproven_core_time: Amount | None
    cpu: int | None
    cpu_user: int | None
    cpu_system: int | None
    cpu_capacity: Amount | None  # requested cores x executing time, over runs whose CPU is known
    cpu_counted: int | None  # CPU of those runs
    reported_wall: int | None  # the scheduler's own totals
    reported_core_time: Amount | None


class Run(Struct, array_like=True, gc=False):
    job: int  # position in the entry's jobs, from 1
    run: int
    host: str | None
    outcome: str
    started_at: int
    ended_at: int | None  # of the proven part
    cores: Amount | None
    gpus: Amount | None
    memory_mb: Amount | None
    memory_used_mb: Amount | None
    billing: Amount | None
    wall: int
    executing: int
    suspended: int
    unproven: int
    lost: int
    cpu: int | None
    cpu_user: int | None
    cpu_system: int | None
    cpu_capacity: Amount | None
    evidence: str  # "events", "report", "events+report" or "totals"
    reconnects: int


class Span(Struct, array_like=True, gc=False):
    job: int
    run: int | None  # None while waiting
    phase: str
    started_at: int
    ended_at: int
    is_open: bool
    cores: Amount | None
    gpus: Amount | None
    # The part of the span that counts. Below 1 where a total without timestamps is spread over it.
    share: Amount = 1
    cpu: Amount | None = None
    is_lost: bool = False
    memory_mb: Amount | None = None
    billing: Amount | None = None


class Entry(Struct, array_like=True, gc=False):
    """One row of the `ledger` table: a key, its facts, and every job that used its id."""

    source: str
    kind: str
    id: str
    scheduler: str
    version: int
    sequence: int  # position in the embedded feed; 0 if the key has never ended
    first_at: int
    last_at: int  # FOREVER while a job is open
    facts: list[Fact]
    jobs: list[Job]
    runs: list[Run]
    spans: list[Span]


FOREVER = 2**53

"""The timeline's working state: a job's life, and its attempts to run."""

from typing import Final

from msgspec import Struct

from jobledger.schemas.facts import Fact

# Two witnesses of one moment differ by up to this much.
SLACK: Final = 2000


class Attempt(Struct, gc=False):
    start: int
    alive: int  # the last sign of life
    marks: list[tuple[int, str]]  # when each run phase began
    evidence: str = "events"
    end: int | None = None  # of the proven part; None while open
    latest_end: int = 0  # after `end` where nothing recorded it
    outcome: str = "running"
    executed_at: int | None = None
    input_steps: int = 0
    output_done_at: int | None = None
    start_is_unknown: bool = False  # the input begins, or resumes, in the middle of the run
    is_disconnected: bool = False
    reconnects: int = 0
    host: str | None = None
    cores: float | None = None
    gpus: float | None = None
    memory_mb: float | None = None
    billing: float | None = None
    requested_cores: float | None = None
    requested_memory_mb: float | None = None
    memory_used_mb: float | None = None
    cpu: int | None = None
    cpu_user: int | None = None
    cpu_system: int | None = None
    cpu_at: int | None = None  # set where the CPU figures are a sample from before the end
    untimed_suspension: int = 0
    suspension_is_free: bool = False
    share: float = 1  # below 1 for runs known only as part of a total

    def close(self, at: int, outcome: str) -> None:
        self.end = self.latest_end = self.alive = at
        self.outcome = outcome

    def lose(self, latest_end: int, outcome: str = "lost") -> None:
        """End the run at its last sign of life."""
        self.end = self.alive
        self.latest_end = max(latest_end, self.alive)
        self.outcome = outcome

    def note_memory(self, used_mb: float | None) -> None:
        if used_mb is not None and (self.memory_used_mb is None or used_mb > self.memory_used_mb):
            self.memory_used_mb = used_mb

    def note_cpu(self, user: int | None, system: int | None) -> None:
        """Witnesses sample at different moments, so the largest figure is the latest."""
        if user is None and system is None:
            return
        total = (user or 0) + (system or 0)
        if self.cpu is None or total >= self.cpu:
            self.cpu, self.cpu_user, self.cpu_system = total, user, system


class Life(Struct, gc=False):
    """One job: the facts between one use of an id and the next."""

    first_at: int
    observed: int
    attempts: list[Attempt]
    # Changes of waiting phase, as (time, phase or one of the markers below).
    changes: list[tuple[int, str]]
    descriptions: list[Fact]
    reports: list[Fact]
    submitted: int | None = None
    last_submit: Fact | None = None
    finish: Fact | None = None
    totals: Fact | None = None
    progress: tuple[Fact, ...] = ()
    superseded_at: int | None = None  # when the id was used again
    # Sums over the reports that are the scheduler's own accounts: they say what is not charged.
    reported_wall: int | None = None
    reported_core_time: float | None = None
    unlisted_runs: int = 0
    is_placeholder: bool = False

    def close_lost_runs(self) -> None:
        """Nothing ended these runs, but what came next shows that they are over."""
        attempts = self.attempts
        if not attempts:
            return
        for index in range(1, len(attempts)):
            attempt, next_start = attempts[index - 1], attempts[index].start
            if attempt.end is None:
                attempt.lose(next_start)
            # One job never holds two runs at once.
            if attempt.latest_end > next_start:
                attempt.latest_end = next_start
                attempt.end = min(attempt.end or next_start, next_start)
        last = attempts[-1]
        if last.end is not None:
            return
        if self.finish is not None:
            at, _, _, state, _, _, ends_run = self.finish
            if ends_run:
                last.close(max(at, last.alive), state)
            else:
                last.lose(at)
        elif self.superseded_at is not None:
            last.lose(self.superseded_at)


BECAME_ELIGIBLE: Final = "+eligible"
NOT_YET_ELIGIBLE: Final = "-eligible"
HOLD_ENDED: Final = "+released"

"""The timeline's working state: a job's life, and its attempts to run."""

from typing import Final

from jobledger.schemas.facts import Amount, Fact

# Two witnesses of one moment differ by up to this much.
SLACK: Final = 2000


# Not Structs: compiled code reaches the fields of a plain class directly.
class Attempt:
    def __init__(self, start: int, phase: str, evidence: str = "events") -> None:
        self.start = start
        self.alive = start  # the last sign of life
        self.marks = [(start, phase)]  # when each run phase began
        self.evidence = evidence
        self.end: int | None = None  # of the proven part; None while open
        self.latest_end = 0  # after `end` where nothing recorded it
        self.outcome = "running"
        self.executed_at: int | None = None
        self.input_steps = 0
        self.output_done_at: int | None = None
        self.start_is_unknown = False  # the input begins, or resumes, in the middle of the run
        self.is_disconnected = False
        self.reconnects = 0
        self.host: str | None = None
        self.cores: Amount | None = None
        self.gpus: Amount | None = None
        self.memory_mb: Amount | None = None
        self.billing: Amount | None = None
        self.requested_cores: Amount | None = None
        self.requested_memory_mb: Amount | None = None
        self.memory_used_mb: Amount | None = None
        self.cpu: int | None = None
        self.cpu_user: int | None = None
        self.cpu_system: int | None = None
        self.cpu_at: int | None = None  # set where the CPU figures are a sample from before the end
        self.untimed_suspension = 0
        self.suspension_is_free = False
        self.share: Amount = 1  # below 1 for runs known only as part of a total

    def close(self, at: int, outcome: str) -> None:
        self.end = self.latest_end = self.alive = at
        self.outcome = outcome

    def lose(self, latest_end: int, outcome: str = "lost") -> None:
        """End the run at its last sign of life."""
        self.end = self.alive
        self.latest_end = max(latest_end, self.alive)
        self.outcome = outcome

    def note_memory(self, used_mb: Amount | None) -> None:
        if used_mb is not None and (self.memory_used_mb is None or used_mb > self.memory_used_mb):
            self.memory_used_mb = used_mb

    def note_cpu(self, user: int | None, system: int | None) -> None:
        """Witnesses sample at different moments, so the largest figure is the latest."""
        if user is None and system is None:
            return
        total = (user or 0) + (system or 0)
        if self.cpu is None or total >= self.cpu:
            self.cpu, self.cpu_user, self.cpu_system = total, user, system


class Life:
    """One job: the facts between one use of an id and the next."""

    def __init__(self, first_at: int) -> None:
        self.first_at = first_at
        self.observed = first_at
        self.attempts: list[Attempt] = []
        # Changes of waiting phase, as (time, phase or one of the markers below).
        self.changes: list[tuple[int, str]] = []
        self.descriptions: list[Fact] = []
        self.reports: list[Fact] = []
        self.submitted: int | None = None
        self.last_submit: Fact | None = None
        self.finish: Fact | None = None
        self.totals: Fact | None = None
        self.progress: tuple[Fact, ...] = ()
        self.superseded_at: int | None = None  # when the id was used again
        # Sums over the reports that are the scheduler's own accounts: they say what is not charged.
        self.reported_wall: int | None = None
        self.reported_core_time: Amount | None = None
        self.unlisted_runs = 0
        self.is_placeholder = False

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

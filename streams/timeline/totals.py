"""Uses the scheduler's own totals for what no run accounts for."""

from typing import Final

from jobledger.schemas.facts import Fact
from jobledger.streams.timeline.model import SLACK, Attempt, Life

MAX_SPREAD_RUNS: Final = 100


def apply_totals(life: Life, totals: Fact) -> None:
    _, _, _, runs, first_started_at, wall, _, _, _, _ = totals
    attempts = life.attempts
    if wall is None or not attempts:
        return
    spare = wall - sum((attempt.end or attempt.alive) - attempt.start for attempt in attempts)
    if spare <= SLACK * sum(attempt.evidence != "report" for attempt in attempts):
        return
    missing = (runs or 0) - len(attempts) - sum(attempt.reconnects for attempt in attempts)
    window_start = life.submitted if first_started_at is None else first_started_at
    if missing > 0 and window_start is not None and window_start < attempts[0].start:
        _spread_earlier_runs(life, missing, window_start, spare)
        return
    for attempt in attempts:
        if attempt.end is not None and not attempt.is_disconnected:
            proven = min(spare, attempt.latest_end - attempt.end)
            attempt.end += proven
            spare -= proven


def _spread_earlier_runs(life: Life, count: int, start: int, wall: int) -> None:
    """Runs known only by their summed time share the window in which they must have been."""
    window = life.attempts[0].start - start
    listed = min(count, MAX_SPREAD_RUNS)
    life.unlisted_runs = count - listed
    edges = [start + window * index // listed for index in range(listed + 1)]
    earlier = []
    for begin, end in zip(edges, edges[1:], strict=False):
        attempt = Attempt(begin, begin, [(begin, "executing")], "totals", executed_at=begin)
        attempt.close(end, "requeued")
        attempt.share = min(1, wall / window)
        earlier.append(attempt)
    life.attempts[:0] = earlier

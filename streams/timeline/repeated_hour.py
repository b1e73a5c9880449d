"""Settles events whose local time occurs twice, when clocks go back."""

from jobledger.schemas.facts import EITHER, INTERRUPTIONS, RUN, SUBMITTED, Fact
from jobledger.streams.factset import in_order
from jobledger.streams.timeline.model import SLACK

_TIMES_OF_A_REPORT = (0, 4, 6, 7, 19, 20)


def settle_repeated_hour(facts: list[Fact]) -> list[Fact]:
    """Take the earlier reading, until another witness shows the same event at the later one."""
    settled = {fact for fact in facts if fact[2] != EITHER}
    witnessed = {(fact[0] // 1000, fact[2]) for fact in settled}
    nearby = range(-SLACK // 1000, SLACK // 1000 + 1)

    def has_twin(at: int, kind: int) -> bool:
        return any((at // 1000 + offset, kind) in witnessed for offset in nearby)

    interruptions = [it[4] for it in settled if it[2] == RUN and it[4] and it[5] in INTERRUPTIONS]
    has_gone_back = False
    for at, lap, kind, *rest in facts:
        if kind != EITHER:
            continue
        shift, real_kind, *fields = rest
        is_requeue = real_kind == SUBMITTED and any(at < it <= at + shift for it in interruptions)
        is_later = not has_twin(at, real_kind) and (
            has_gone_back or is_requeue or has_twin(at + shift, real_kind)
        )
        has_gone_back = has_gone_back or is_later
        fact = (at, lap, real_kind, *fields)
        settled.add(_moved(fact, shift) if is_later else fact)
    return in_order(settled)


def _moved(fact: Fact, shift: int) -> Fact:
    """A run's end that lies beyond the first pass of the hour stays where it is."""
    times = _TIMES_OF_A_REPORT if fact[2] == RUN else (0,)
    return tuple(
        it + shift if place in times and it and it < fact[0] + shift else it
        for place, it in enumerate(fact)
    )

"""A key's set of facts. Merging is commutative and idempotent, and every change adds weight."""

from collections.abc import Iterable
from typing import Any, Final

from jobledger.schemas.facts import FIRST_SAMPLE, Fact

_WEIGHT_BITS: Final = 36
_REVISION_BITS: Final = 8
REVISIONS: Final = 1 << _REVISION_BITS
# More than the samples of one second that a later sample can replace.
_WEIGHT_OF_A_SECOND: Final = 16


def in_order(facts: Iterable[Fact]) -> list[Fact]:
    try:
        return sorted(facts)
    except TypeError:  # two facts of one kind and instant, of which one leaves a field unknown
        return sorted(facts, key=_unknown_first)


def _unknown_first(fact: Fact) -> list[tuple[int, Any]]:
    return [(0, 0) if part is None else (2 if isinstance(part, str) else 1, part) for part in fact]


def merge(known: list[Fact], new: list[Fact]) -> tuple[list[Fact], int]:
    """The union in order, with only the latest second of each slot of samples; and its weight."""
    facts = in_order(dict.fromkeys(known + new))  # unlike a set, it stays nearly sorted
    for fact in facts:
        if fact[2] >= FIRST_SAMPLE:
            break
    else:
        return facts, len(facts)
    latest = {fact[2:4]: fact[0] // 1000 for fact in facts if fact[2] >= FIRST_SAMPLE}
    facts = [it for it in facts if it[2] < FIRST_SAMPLE or it[0] // 1000 == latest[it[2:4]]]
    seconds = sum(max(0, second - since // 1000) for (_, since), second in latest.items())
    return facts, len(facts) + seconds * _WEIGHT_OF_A_SECOND


def version_of(generation: int, weight: int, revision: int) -> int:
    """One number that orders a key's rows by generation, then weight, then revision."""
    weight = min(weight, (1 << _WEIGHT_BITS) - 1)
    return (((generation << _WEIGHT_BITS) | weight) << _REVISION_BITS) | revision


def generation_of(version: int) -> int:
    return version >> (_WEIGHT_BITS + _REVISION_BITS)

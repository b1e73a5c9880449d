"""A key's set of facts. Merging is commutative and idempotent, and every change adds weight."""

from collections.abc import Iterable
from typing import Any, Final

from jobledger.schemas.facts import FIRST_SAMPLE, Fact

_WEIGHT_BITS: Final = 36
_REVISION_BITS: Final = 8


def in_order(facts: Iterable[Fact]) -> list[Fact]:
    try:
        return sorted(facts)
    except TypeError:  # two facts of one kind and instant, of which one leaves a field unknown
        return sorted(facts, key=_unknown_first)


def _unknown_first(fact: Fact) -> list[tuple[int, Any]]:
    return [(0, 0) if part is None else (2 if isinstance(part, str) else 1, part) for part in fact]


def merge(known: list[Fact], new: list[Fact]) -> tuple[list[Fact], int]:
    """The union in order, with only the latest sample of each slot; and its weight."""
    facts = in_order(dict.fromkeys(known + new))  # unlike a set, it stays nearly sorted
    for fact in facts:
        if fact[2] >= FIRST_SAMPLE:
            break
    else:
        return facts, len(facts)
    samples = [fact for fact in facts if fact[2] >= FIRST_SAMPLE]
    latest = {fact[2:4]: fact for fact in samples}
    if len(latest) < len(samples):
        facts = [fact for fact in facts if fact[2] < FIRST_SAMPLE or latest[fact[2:4]] is fact]
    return facts, len(facts) + sum(max(0, fact[0] - fact[3]) // 1000 for fact in latest.values())


def version_of(generation: int, weight: int, revision: int) -> int:
    """One number that orders a key's rows by generation, then weight, then revision."""
    weight = min(weight, (1 << _WEIGHT_BITS) - 1)
    return (((generation << _WEIGHT_BITS) | weight) << _REVISION_BITS) | revision


def generation_of(version: int) -> int:
    return version >> (_WEIGHT_BITS + _REVISION_BITS)


def revision_of(version: int) -> int:
    return version & ((1 << _REVISION_BITS) - 1)

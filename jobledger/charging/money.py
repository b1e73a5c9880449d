"""Exact amounts, rounded so that lines add up to their totals."""

from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cache
from typing import Final, NamedTuple

from jobledger.schemas.times import HOUR

_PRICE_PLACES: Final = 12


class Charge(NamedTuple):
    period: Hashable
    group: tuple[str | None, ...]
    is_unproven: bool
    resource: str
    price: str  # per unit-hour; empty if there is none
    quantity: int  # unit-milliseconds

    @property
    def hours(self) -> float:
        return self.quantity / HOUR

    @property
    def unit_price(self) -> Decimal | None:
        return Decimal(self.price) if self.price else None


def costs(charges: Sequence[Charge], decimals: int) -> list[Decimal]:
    """Each charge's cost. A period's total is rounded once, half away from zero, and shared out
    to groups and then to lines: it is the same whatever the grouping, and every figure is less
    than one cent from the exact one."""
    cent = HOUR * 10 ** (_PRICE_PLACES - decimals)
    exact = [charge.quantity * _scaled(charge.price) for charge in charges]
    bills: dict[Hashable, dict[Hashable, list[int]]] = {}
    for index, charge in enumerate(charges):
        groups = bills.setdefault((charge.period, charge.is_unproven), {})
        groups.setdefault(charge.group, []).append(index)
    cents = [0] * len(charges)
    for groups in bills.values():
        sums = [sum(exact[index] for index in lines) for lines in groups.values()]
        total = (2 * abs(sum(sums)) + cent) // (2 * cent) * (-1 if sum(sums) < 0 else 1)
        for lines, share in zip(groups.values(), _share_out(total, sums, cent), strict=True):
            parts = _share_out(share, [exact[index] for index in lines], cent)
            for index, part in zip(lines, parts, strict=True):
                cents[index] = part
    return [Decimal(amount).scaleb(-decimals) for amount in cents]


def _share_out(total: int, exact: list[int], cent: int) -> list[int]:
    """Rounds down, and gives the cents left over to the largest remainders."""
    parts = [amount // cent for amount in exact]
    by_remainder = sorted(range(len(exact)), key=lambda index: -(exact[index] % cent))
    for index in by_remainder[: total - sum(parts)]:
        parts[index] += 1
    return parts


@cache
def _scaled(price: str) -> int:
    return int(Decimal(price or 0).scaleb(_PRICE_PLACES))

"""`[charges]`, `[[rate]]`, `[[benchmark]]` and `[[project]]`."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Annotated, Final, Literal

from msgspec import Meta, Struct, field

Name = Annotated[str, Meta(min_length=1)]

# What can be priced, and the key of its price.
PRICE_KEYS: Final = {
    "cores": "core_hour",
    "gpus": "gpu_hour",
    "memory": "memory_gb_hour",
    "billing": "billing_hour",
    "benchmark": "benchmark_hour",
}


class ChargeSettings(Struct, forbid_unknown_fields=True):
    currency: str
    decimals: Annotated[int, Meta(ge=0, le=6)] = 2
    provider: Name = "jobledger"  # who issues the bill, in FOCUS rows

    def __post_init__(self) -> None:
        if not self.currency.isalpha():
            raise ValueError('`currency` must be letters, such as "EUR"')


class Scoped(Struct, forbid_unknown_fields=True, kw_only=True):
    """Holds for one source or queue, or for all, from midnight of a day in the config's zone."""

    source: Name | None = None
    queue: Name | None = None
    start: date = field(name="from", default=date(1970, 1, 1))


class Rate(Scoped, kw_only=True):
    core_hour: Decimal | None = None
    gpu_hour: Decimal | None = None
    memory_gb_hour: Decimal | None = None
    billing_hour: Decimal | None = None
    benchmark_hour: Decimal | None = None

    def __post_init__(self) -> None:
        if not self.prices:
            raise ValueError(f"a rate needs one of {', '.join(PRICE_KEYS.values())}")
        for resource, price in self.prices.items():
            if not (price.is_finite() and 0 <= price < 10**9 and price == round(price, 12)):
                raise ValueError(
                    f"`{PRICE_KEYS[resource]}` must be from 0 to 999999999,"
                    " with at most 12 decimal places"
                )

    @property
    def prices(self) -> dict[str, Decimal]:
        given = {resource: getattr(self, key) for resource, key in PRICE_KEYS.items()}
        return {resource: price for resource, price in given.items() if price is not None}


class Benchmark(Scoped, kw_only=True):
    score: Annotated[float, Meta(gt=0, lt=1e6)]  # per core
    name: Literal["HEPscore23", "HEPSPEC", "si2k"] = "HEPscore23"


class Member(Struct, forbid_unknown_fields=True):
    """The jobs that match every pattern given. `*` stands for any text."""

    source: Name | None = None
    account: Name | None = None
    user: Name | None = None
    queue: Name | None = None

    @property
    def patterns(self) -> dict[str, str]:
        given = {column: getattr(self, column) for column in Member.__struct_fields__}
        return {column: pattern for column, pattern in given.items() if pattern}


class Project(Struct, forbid_unknown_fields=True):
    name: Name
    members: Annotated[list[Member], Meta(min_length=1)]
    vo: Name | None = None


def check_unique(entries: Sequence[Scoped], table: str) -> None:
    scopes = [(entry.source, entry.queue, entry.start) for entry in entries]
    for number, scope in enumerate(scopes, 1):
        if (first := scopes.index(scope) + 1) < number:
            raise ValueError(
                f"[[{table}]] tables {first} and {number} have the same source, queue and from:"
                " make them one"
            )

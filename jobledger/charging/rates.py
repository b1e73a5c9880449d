"""The rate card, applied to spans."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, time
from typing import Final

from jobledger.charging.projects import first_of, project_of
from jobledger.config import Config
from jobledger.config.charging import ChargeSettings, Scoped
from jobledger.reports.periods import Periods
from jobledger.reports.usage import HELD, JOB, UNPROVEN
from jobledger.schemas.errors import UsageError
from jobledger.schemas.times import to_ms
from jobledger.store.ledger import literal

# How many units of each resource a span holds.
_UNITS: Final = {
    "cores": "cores",
    "gpus": "gpus",
    "memory": "memory_mb / 1024",
    "billing": "billing",
    "benchmark": "cores * score",
}
CHARGE: Final = "is_unproven, resource, price, quantity"


def charge_settings(config: Config) -> ChargeSettings:
    if config.charges is None or not config.rates:
        raise UsageError(
            "there is no rate card: give a --config that has these lines\n"
            '  [charges]\n  currency = "EUR"\n  [[rate]]\n  core_hour = 0.01'
        )
    return config.charges


def in_force(config: Config, entries: Sequence[Scoped], at: str) -> str:
    """SQL for the number, from 1, of the entry that holds for a row at a time; else 0.
    The narrowest scope wins, then the latest start."""
    ranked = sorted(
        enumerate(entries, 1),
        key=lambda pair: (bool(pair[1].queue), bool(pair[1].source), pair[1].start),
        reverse=True,
    )
    cases = []
    for number, entry in ranked:
        scope = {"source": entry.source, "queue": entry.queue}
        tests = [f"{column} = {literal(name)}" for column, name in scope.items() if name]
        cases.append((" AND ".join([f"{at} >= {_start(config, entry)}", *tests]), str(number)))
    return f"ifNull({first_of(cases, 'UInt32')}, 0)"


def charges(config: Config, periods: Periods, groups: list[str]) -> str:
    """SQL for `period_number`, the groups, the columns of CHARGE, and `unknown`: how many jobs
    hold an unknown amount of the resource. `quantity` is a whole number of unit-milliseconds.
    Time that no rate covers is given as cores with an empty price."""
    items = [("cores", "")]
    items_of_rate = [[1]]
    for rate in config.rates:
        priced = [(resource, f"{price.normalize():f}") for resource, price in rate.prices.items()]
        items += [item for item in priced if item not in items]
        items_of_rate.append([items.index(item) + 1 for item in priced])
    units = first_of([(f"item = {n}", _UNITS[it[0]]) for n, it in enumerate(items, 1)], "Float64")
    scores = ", ".join(["NULL", *(str(it.score) for it in config.benchmarks), "0.0"])

    changes = {_start(config, entry) for entry in (*config.rates, *config.benchmarks)}
    inside = {at for at in changes if periods.edges[0] < at < periods.edges[-1]}
    pieces = replace(periods, edges=sorted({*periods.edges, *inside})).pieces("run IS NOT NULL")
    columns = "".join(f"{name}, " for name in groups)
    return f"""
        SELECT number AS period_number, {columns} is_unproven,
            {[resource for resource, _ in items]}[item] AS resource,
            {[price for _, price in items]}[item] AS price,
            sum(toInt128(round(charged * ifNull(units, 0)))) AS quantity,
            uniqExactIf({JOB}, units IS NULL) AS unknown
        FROM (
            SELECT * EXCEPT ('^(project|period_number)$'), {project_of(config.projects)} AS project,
                {periods.number_of("piece_start")} AS number,
                phase = 'unproven' AS is_unproven, {HELD} + {UNPROVEN} AS charged,
                [{scores}][1 + {in_force(config, config.benchmarks, "piece_start")}] AS score,
                arrayJoin({items_of_rate}[1 + {in_force(config, config.rates, "piece_start")}])
                    AS item,
                {units} AS units
            FROM {pieces} WHERE charged > 0)
        GROUP BY number, {columns} is_unproven, item HAVING quantity > 0 OR unknown > 0"""


def _start(config: Config, entry: Scoped) -> int:
    return to_ms(datetime.combine(entry.start, time(), config.zone or UTC))

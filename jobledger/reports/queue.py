"""How many jobs were waiting and running: at one instant, or as mean and peak per period."""

from dataclasses import replace
from typing import Final

from jobledger.reports.completeness import missing_input
from jobledger.reports.periods import covered_by_source, data_range, periods_of, reach_by_source
from jobledger.reports.question import Question
from jobledger.schemas.errors import UsageError
from jobledger.schemas.facts import ELIGIBLE_PHASES
from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import iso
from jobledger.store.ledger import Ledger, Table

# For a span. Waiting jobs include the eligible ones.
DEPTHS: Final = {
    "waiting": "run IS NULL",
    "eligible": f"phase IN {ELIGIBLE_PHASES}",
    "running": "run IS NOT NULL AND phase != 'unproven'",
}
_COUNTS: Final = [f"countIf({test}) AS {name}" for name, test in DEPTHS.items()]
# A job last seen this long before its source's latest news is not known to be there still.
STALE_AFTER: Final = 600_000


def report(ledger: Ledger, question: Question) -> Table:
    groups = question.groups(default=("queue",))
    has_range = (question.period, question.start, question.end) != (None, None, None)
    if has_range and question.at is not None:
        raise UsageError("give either --at, or any of --from, --to and --period")
    if has_range:
        return _over_time(ledger, question, groups)
    if question.at is None:
        return _latest(ledger, question, groups)
    return _at(ledger, question, groups, question.at)


def _at(ledger: Ledger, question: Question, groups: list[str], at: int) -> Table:
    table = _depth(
        ledger,
        question,
        groups,
        f"""first_at <= {at} AND last_at > {at}
            AND started_at <= {at} AND ended_at + is_open > {at}""",
    )
    return table._replace(notes=missing_input(ledger, replace(question, start=at, end=at + 1)))


def _latest(ledger: Ledger, question: Question, groups: list[str]) -> Table:
    covered = covered_by_source(ledger)
    latest = [
        (source, max(last, covered.get(source, 0)))
        for source, (_, last) in sorted(reach_by_source(ledger).items())
    ]
    if not latest:
        return Table([*groups, *DEPTHS], [])
    sources, times = zip(*latest, strict=True)
    table = _depth(
        ledger,
        question,
        groups,
        f"""last_at = {FOREVER} AND is_open AND ended_at + {STALE_AFTER}
            >= {list(times)}[indexOf({{sources:Array(String)}}, toString(source))]""",
        sources=list(sources),
    )
    since = replace(question, start=min(times))
    as_of = ", ".join(f"{source} at {iso(at)}" for source, at in latest)
    note = f"As last observed: {as_of}. For other times, give --at, --period or --from."
    return table._replace(notes=(note, *missing_input(ledger, since)))


def _depth(
    ledger: Ledger, question: Question, groups: list[str], where: str, **parameters: object
) -> Table:
    keys = ", ".join(groups)
    return ledger.table(
        f"""SELECT {", ".join(groups + _COUNTS)} FROM raw_spans
        WHERE {where} AND {question.where} AND phase != 'unproven'
        {keys and f"GROUP BY {keys} ORDER BY {keys}"} {question.limit_clause}""",
        parameters,
    )


def _over_time(ledger: Ledger, question: Question, groups: list[str]) -> Table:
    periods = periods_of(ledger, question)
    # A mean is taken over the part of its period that the ledger reaches.
    first, last = _reached(ledger, periods.edges[0], periods.edges[-1])
    edges = [min(max(edge, first), last) for edge in periods.edges]
    length = f"arrayDifference(CAST({edges}, 'Array(Int64)'))[period_number + 1]"
    means = [f"sumIf(piece, {test}) / {length} AS {name}" for name, test in DEPTHS.items()]
    peaks = [f"{_peak(test)} AS peak_{name}" for name, test in DEPTHS.items()]
    keys = ", ".join(["period_number", *groups])
    table = ledger.table(f"""
        SELECT {keys}, {", ".join(means + peaks)}
        FROM {periods.pieces("phase != 'unproven'")} WHERE piece > 0
        GROUP BY {keys} ORDER BY {keys} {question.limit_clause}""")
    return periods.labelled(table._replace(notes=missing_input(ledger, question)))


def _reached(ledger: Ledger, start: int, end: int) -> tuple[int, int]:
    """A job on each side of the range saves looking at all of them."""
    sides = (f"last_at > 0 AND first_at <= {start}", f"last_at >= {end} AND last_at < {FOREVER}")
    if all(ledger.rows(f"SELECT 1 FROM ledger FINAL WHERE {side} LIMIT 1") for side in sides):
        return start, end
    return data_range(ledger) or (0, 0)


def _peak(test: str) -> str:
    """Each arrival and departure is a time and a last bit, so that departures sort first."""
    moves = f"groupArrayArrayIf([piece_start * 2 + 1, piece_end * 2], {test})"
    return f"arrayMax(arrayCumSum(arrayMap(move -> bitAnd(move, 1) * 2 - 1, arraySort({moves}))))"

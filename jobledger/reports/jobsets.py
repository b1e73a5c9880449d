"""Progress and timing of each jobset, or their sums by `--by` and `--period`."""

from typing import Final

from jobledger.reports.completeness import missing_input, unknown_size
from jobledger.reports.periods import periods_of
from jobledger.reports.question import Question
from jobledger.store.ledger import Ledger, Table, literal

_GROUPS: Final = ("source", "scheduler", "project", "account", "user", "queue", "jobset_id")
_SUMMED: Final = (
    "jobs", "waiting", "held", "running", "suspended", "completed", "failed", "timeout", "removed",
    "unknown", "span_seconds", "busy_seconds", "overhead_seconds", "wall_seconds", "cpu_seconds",
    "core_seconds",
)  # fmt: skip
_REQUESTS: Final = (
    "requests_incoming", "requests_calculating", "requests_calculated", "requests_faulted",
    "requests_purged",
)  # fmt: skip
_FIRST_SEEN: Final = "toUnixTimestamp64Milli(first_seen_at)"
_IS_UNFINISHED: Final = "ended_at IS NULL AND s.jobs > 0"
# With more sets than this, the stretch of the table to read is found per source, not per set.
_FEW_SETS: Final = 200


def report(ledger: Ledger, question: Question) -> Table:
    start, end = question.bounds
    lists_sets = question.by is None and question.period is None
    candidates, settings = _narrowed(ledger, question, lists_sets)
    chosen = f"""FROM jobsets AS s WHERE ({question.where}) AND {candidates}
        AND {_FIRST_SEEN} < {end} AND toUnixTimestamp64Milli(last_seen_at) >= {start}"""
    ending = f"{question.limit_clause} {settings}"
    if lists_sets:
        table = ledger.table(f"""
            SELECT source, jobset_id, name, user, account, started_at, ended_at,
                {", ".join(_SUMMED)}, parallelism, {", ".join(_REQUESTS)}, requests_per_second,
                unsized
            {chosen}
            ORDER BY {_IS_UNFINISHED} DESC, last_seen_at DESC, source, jobset_id {ending}""")
    else:
        table = _sums(ledger, question, f"{chosen} AND {_FIRST_SEEN} >= {start}", ending)
    notes = missing_input(ledger, question) + unknown_size(sum(row.pop() for row in table.rows))
    return Table(table.columns[:-1], table.rows, notes)


def _sums(ledger: Ledger, question: Question, chosen: str, ending: str) -> Table:
    """A set counts whole, in the period in which it was submitted, so that ranges add up."""
    periods = periods_of(ledger, question)
    groups = question.groups(default=(), allowed=_GROUPS)
    keys = ", ".join(["period_number", *groups])

    def sums(columns: tuple[str, ...]) -> str:
        return ", ".join(f"sum(s.{column}) AS {column}" for column in columns)

    table = ledger.table(f"""
        SELECT {", ".join([f"{periods.number_of(_FIRST_SEEN)} AS period_number", *groups])},
            count() AS jobsets, {sums(_SUMMED)},
            sum(s.wall_seconds) / nullIf(sum(s.busy_seconds), 0) AS parallelism,
            {sums(_REQUESTS)}, sum(unsized)
        {chosen} GROUP BY {keys} ORDER BY {keys} {ending}""")
    return periods.labelled(table)


def _narrowed(ledger: Ledger, question: Question, lists_sets: bool) -> tuple[str, str]:
    """A condition for the sets that can be in the answer, and a SETTINGS clause under which the
    view reads little else. A set's jobs can lie outside the range, so time alone cannot do that.
    """
    is_limited = lists_sets and question.limit is not None
    if question.start is None and question.end is None and not is_limited:
        return "true", ""
    start, end = question.bounds
    in_range = f"first_at < {end} AND last_at >= {start} AND ({question.where})"
    jobs = (
        "raw_jobs" if question.only else "ledger FINAL ARRAY JOIN job_list.jobset_id AS jobset_id"
    )
    # An open job's key lasts for ever, so its set comes first.
    order = f"ORDER BY max(last_at) DESC, source, jobset_id {question.limit_clause}"
    sets = f"""
        SELECT source, jobset_id FROM (
            SELECT source, jobset_id, last_at FROM {jobs} WHERE {in_range}
            UNION ALL
            SELECT source, jobset_id, first_at FROM raw_jobset_keys WHERE {in_range})
        GROUP BY source, jobset_id {order if is_limited else ""}"""
    is_few = is_limited and (question.limit or 0) <= _FEW_SETS
    skipping = ""
    if is_few:
        # Named, so that both queries below mean the same sets while jobs are arriving.
        if not (found := ledger.rows(sets)):
            return "false", ""
        sets = ", ".join(f"({literal(source)}, {literal(name)})" for source, name in found)
        names = ", ".join(literal(name) for _, name in found)
        skipping = f"PREWHERE hasAny(job_list.jobset_id, [{names}])"
    candidates = f"(source, jobset_id) IN ({sets})"
    stretches = ledger.rows(f"""
        SELECT source, min(id), max(id) FROM ledger ARRAY JOIN job_list.jobset_id AS jobset_id
        {skipping} WHERE {candidates} GROUP BY source {", jobset_id" if is_few else ""}""")
    tests = ["kind = 'jobset'"] + [
        f"source = {literal(source)} AND kind = 'job'"
        f" AND id BETWEEN {literal(first)} AND {literal(last)}"
        for source, first, last in stretches
    ]
    only_these = literal(" OR ".join(tests))
    return candidates, f"SETTINGS additional_table_filters = {{'ledger': {only_these}}}"

"""Says what a total may be missing."""

from jobledger.reports.question import Question
from jobledger.schemas.times import iso
from jobledger.store.ledger import Ledger, literal
from jobledger.tables import counted

_MAX_NAMED_GAPS = 5


def missing_input(ledger: Ledger, question: Question) -> tuple[str, ...]:
    """The gaps and rejects in the question's range."""
    start, end = question.bounds
    source = dict(question.only).get("source")
    of_source = "true" if source is None else f"source = {literal(source)}"
    gaps = ledger.rows(f"""
        SELECT start, end, source, reason FROM gap_rows FINAL
        WHERE {of_source} AND start < {end} AND end >= {start}""")
    notes = [
        f"Incomplete: {source} has a gap from {iso(since)} to {iso(until)}: {reason}."
        for since, until, source, reason in sorted(gaps)[:_MAX_NAMED_GAPS]
    ]
    if len(gaps) > _MAX_NAMED_GAPS:
        notes.append(f"Incomplete: {len(gaps) - _MAX_NAMED_GAPS} more gaps are in the gaps view.")
    rejects = ledger.rows(f"""
        SELECT source, count() FROM reject_rows FINAL
        WHERE {of_source} AND (at IS NULL OR (at >= {start} AND at < {end}))
        GROUP BY source""")
    notes += [
        f"Incomplete: the rejects view has {counted(count, 'record')} of {source}."
        for source, count in sorted(rejects)
    ]
    return tuple(notes)


def unknown_size(jobs: int) -> tuple[str, ...]:
    if not jobs:
        return ()
    return (f"Incomplete: the core hours leave out {counted(jobs, 'job')} of unknown size.",)

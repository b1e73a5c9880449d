"""Writes APEL messages into the queue folder from which SSM sends."""

from collections.abc import Iterable, Sequence
from datetime import UTC
from pathlib import Path
from typing import Any, Final

import orjson
from dirq.QueueSimple import QueueSimple

from jobledger.charging.months import Month, months_touching
from jobledger.config import Config
from jobledger.config.apel import ApelSettings
from jobledger.exports.apel_records import MonthRecords, zeroed
from jobledger.exports.apel_text import HEADERS, job_messages, messages_of
from jobledger.reports.completeness import missing_input
from jobledger.reports.periods import data_range
from jobledger.reports.question import Question
from jobledger.schemas.errors import UsageError
from jobledger.schemas.times import now_ms
from jobledger.store.expiry import expired_before
from jobledger.store.ledger import Ledger, Table
from jobledger.store.migrations import read_state, write_state

_NOTES: Final = {
    "unknown_cpu": "{:,} jobs of unknown CPU time were sent with CpuDuration 0.",
    "unknown_size": "{:,} jobs of unknown size were sent with 1 processor.",
    "no_benchmark": "{:,} jobs were sent with a benchmark score of 0: add a [[benchmark]].",
    "no_vo": "{:,} jobs were sent without a VO: set `vo` in [apel] or in their [[project]].",
}


def apel_settings(config: Config) -> ApelSettings:
    if config.apel is None:
        raise UsageError(
            "APEL needs the site's name: give a --config that has these lines\n"
            '  [apel]\n  site = "MY-SITE"\n  vo = "atlas"\n  outgoing = "/var/spool/apel/outgoing"'
        )
    return config.apel


def export(
    ledger: Ledger, question: Question, kinds: Sequence[str] = (), outgoing: Path | None = None
) -> Table:
    """Sends each month that the question's range touches, whole. Returns a row per month."""
    config, settings = question.config, apel_settings(question.config)
    kinds = list(dict.fromkeys(kinds or settings.messages or ("summaries", "sync")))
    if unknown := [kind for kind in kinds if kind not in HEADERS]:
        raise UsageError(f"unknown message {unknown[0]!r}: --messages takes {', '.join(HEADERS)}")
    if (folder := outgoing or settings.outgoing) is None:
        raise UsageError("name SSM's folder: give --out DIR, or `outgoing` in [apel]")
    folder.mkdir(parents=True, exist_ok=True)
    # Whoever may enter the folder may send: SSM usually runs as another user.
    queue = QueueSimple(str(folder), umask=~folder.stat().st_mode & 0o777)
    state = read_state(ledger.engine)
    rows: list[dict[str, Any]] = []
    asked, kept_from = _months(ledger, question, state), expired_before(ledger)
    months = [month for month in asked if month.start >= kept_from]
    notes: tuple[str, ...] = ()
    if months != asked:
        notes = (f"Not sent: {len(asked) - len(months)} months of which keep_days deleted jobs.",)
    by_month = {month: MonthRecords(ledger, config, settings, month) for month in months}
    if "normalised" in kinds and any(it.counts()["no_benchmark"] for it in by_month.values()):
        raise UsageError(
            "normalised summaries need a score for every job: add a [[benchmark]] without source,"
            " queue and from, such as score = 12.5"
        )
    for month, records in by_month.items():
        messages = 0
        for kind in kinds:
            if kind == "jobs":
                messages += sum(_enqueue(queue, job_messages(page)) for page in records.jobs())
                continue
            # The server keeps a summary until one with its key replaces it.
            current = getattr(records, kind)()
            name = f"apel {month.name} {kind} {settings.site} {folder.resolve()}"
            keys = [zeroed(record) for record in current]
            gone = [key for key in orjson.loads(state.get(name, "[]")) if key not in keys]
            if keys or gone:
                write_state(ledger.engine, {name: orjson.dumps(gone + keys).decode()})
            messages += _enqueue(queue, messages_of(kind, gone + current))
        if messages:
            rows.append({"month": month.name, "messages": messages, **records.counts()})
    columns = ["month", "messages", "jobs", *_NOTES]
    if not rows:
        return Table(
            columns, [], notes or ("No job ended then: try without --month, --from or --to.",)
        )
    totals = {column: sum(row[column] for row in rows) for column in _NOTES}
    notes += tuple(_NOTES[column].format(jobs) for column, jobs in totals.items() if jobs)
    notes += missing_input(ledger, Question(config, start=months[0].start, end=months[-1].end))
    return Table(columns, [[row[column] for column in columns] for row in rows], notes)


def _months(ledger: Ledger, question: Question, state: dict[str, str]) -> list[Month]:
    """Those that have data, or had when they were sent. The server refuses future ones."""
    start, end = question.bounds
    first, last = data_range(ledger) or (0, -1)
    months = set(months_touching(first, min(last + 1, now_ms()), UTC))
    months |= {Month.named(name.split()[1], UTC) for name in state if name.startswith("apel ")}
    return sorted(month for month in months if month.start < end and month.end > start)


def _enqueue(queue: QueueSimple, texts: Iterable[str]) -> int:
    return len([queue.add(text) for text in texts])

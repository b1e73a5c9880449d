"""What a report is asked, from the command line or the API."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from importlib import import_module
from typing import Final

from jobledger.charging.projects import with_projects
from jobledger.config import Config
from jobledger.reports import REPORTS
from jobledger.schemas.errors import UsageError
from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import to_ms, zone_named
from jobledger.store.ledger import Ledger, Table, literal

PERIODS: Final = ("hour", "day", "week", "month")
DIMENSIONS: Final = (
    "source", "scheduler", "project", "account", "user", "queue", "category", "jobset_id", "job_id",
)  # fmt: skip
FILTERS: Final = ("source", "account", "user", "queue")
_IDS: Final = frozenset(("job_id", "jobset_id"))
_ALIASES: Final = {"job": "job_id", "jobset": "jobset_id", "partition": "queue", "group": "account"}


@dataclass(frozen=True)
class Question:
    config: Config
    zone: tzinfo = UTC
    by: tuple[str, ...] | None = None  # None: the report's own default
    period: str | None = None
    start: int | None = None
    end: int | None = None
    at: int | None = None
    only: tuple[tuple[str, str], ...] = ()  # (one of FILTERS, value); "-" stands for none
    limit: int | None = None

    @property
    def where(self) -> str:
        """SQL for the filters, on raw_jobs, raw_runs or raw_spans."""
        tests = [f"ifNull({name}, '-') = {literal(value)}" for name, value in self.only]
        return " AND ".join(tests) or "true"

    @property
    def limit_clause(self) -> str:
        """For reports that can be very long. One more row than asked shows that there are more."""
        return "" if self.limit is None else f"LIMIT {self.limit + 1:d}"

    @property
    def bounds(self) -> tuple[int, int]:
        return self.start or 0, FOREVER if self.end is None else self.end

    def groups(self, default: tuple[str, ...], allowed: Collection[str] = DIMENSIONS) -> list[str]:
        """The columns to group by: checked, and so safe to put into SQL."""
        for name in self.by or ():
            if name not in allowed:
                raise UsageError(f"cannot group by {name!r}: --by takes {', '.join(allowed)}")
        return list(default if self.by is None else self.by)


def parse_question(
    config: Config,
    *,
    by: str | None = None,
    period: str | None = None,
    start: str | None = None,
    end: str | None = None,
    at: str | None = None,
    timezone: str | None = None,
    limit: int | None = None,
    **only: str | None,
) -> Question:
    zone = zone_named(timezone) if timezone else config.zone or UTC
    if period and period not in PERIODS:
        raise UsageError(f"unknown period {period!r}: --period takes {', '.join(PERIODS)}")
    names = [name.strip().lower() for name in (by or "").split(",") if name.strip()]
    question = Question(
        config,
        zone,
        None if by is None else tuple(dict.fromkeys(_ALIASES.get(name, name) for name in names)),
        period or None,
        parse_time(start, zone, "--from"),
        parse_time(end, zone, "--to"),
        parse_time(at, zone, "--at"),
        tuple((name, value) for name in FILTERS if (value := only.get(name))),
        limit,
    )
    if question.bounds[0] >= question.bounds[1]:
        raise UsageError(
            f"the range is empty: --to is exclusive, so give one later than {start or 1970}"
        )
    return question


def parse_time(text: str | None, zone: tzinfo, option: str) -> int | None:
    """ISO 8601 in `zone` unless it has an offset; a month or year alone; or Unix seconds."""
    if not text:
        return None
    text = text.strip()
    if re.fullmatch(r"@?\d{9,10}(\.\d+)?", text):
        return round(float(text.lstrip("@")) * 1000)
    completed = text + {4: "-01-01", 7: "-01"}.get(len(text), "")
    try:
        moment = datetime.fromisoformat(completed)
        if not 1970 <= moment.year < 2300:
            raise ValueError
    except ValueError:
        raise UsageError(
            f"{option} {text!r} is not a time: type it like 2027-01-31 or 2027-01-31T08:00"
        ) from None
    return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))


def keeping_sources_apart(ledger: Ledger, question: Question) -> Question:
    """Two sources can have the same job or jobset id, and those must not share a row."""
    by = question.by or ()
    if "source" in by or "source" in dict(question.only) or _IDS.isdisjoint(by):
        return question
    has_several = len(ledger.rows("SELECT DISTINCT source FROM ledger LIMIT 2")) > 1
    return replace(question, by=("source", *by)) if has_several else question


def answer(name: str, ledger: Ledger, question: Question) -> Table:
    if name not in REPORTS:
        raise UsageError(f"unknown report {name!r}: choose from {', '.join(REPORTS)}")
    if question.at is not None and name != "queue":
        raise UsageError("--at is for the queue report: give this one --from and --to")
    question = keeping_sources_apart(ledger, question)
    if "project" in (question.by or ()):
        if not question.config.projects:
            raise UsageError(
                '--by project needs a [[project]] in the config, such as name = "atlas"'
                ' with members = [{ account = "atlas*" }]'
            )
        ledger = with_projects(ledger, question.config.projects)
    table: Table = import_module(f"jobledger.reports.{name}").report(ledger, question)
    if question.limit is not None and len(table.rows) > question.limit:
        note = f"Only the first {question.limit:,} rows are shown."
        return Table(table.columns, table.rows[: question.limit], (*table.notes, note))
    if table.rows:
        return table
    return table._replace(notes=(*table.notes, _why_empty(ledger, question)))


def _why_empty(ledger: Ledger, question: Question) -> str:
    from jobledger.reports.periods import data_range, label

    if (stored := data_range(ledger)) is None:
        return "The ledger is empty: fill it with `jobledger ingest` or `jobledger run`."
    if question.only:
        filters = " and ".join(f"{name} {value!r}" for name, value in question.only)
        return f"No rows match {filters} in this range: check the spelling, or leave it out."
    first, last = (label(at, "day", question.zone) for at in stored)
    advice = f"--from {first} without --to" if question.at is None else "an --at between them"
    return f"No rows. The ledger has data from {first} to {last}: try {advice}."

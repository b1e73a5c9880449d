"""Puts users and accounts of different sources under one project."""

import re
from typing import Final

from jobledger.config.charging import Member, Project
from jobledger.store.engine import JSON_LINES, Engine, Parameters
from jobledger.store.ledger import Ledger, literal

_VIEWS: Final = ("raw_jobs", "raw_runs", "raw_spans", "jobsets")


def with_projects(ledger: Ledger, projects: list[Project]) -> Ledger:
    """The ledger with a `project` column in the views that reports read. The mapping is never
    stored, so a changed one applies to the past at once."""
    if isinstance(ledger.engine, _Projected):
        return ledger
    return Ledger(_Projected(ledger.engine, projects))


def project_of(projects: list[Project]) -> str:
    """SQL for the first project that has the row's job as a member."""
    return first_of([(any_of(it.members), literal(it.name)) for it in projects], "String")


def first_of(cases: list[tuple[str, str]], sql_type: str) -> str:
    """SQL for the value of the first (condition, value) that holds, or NULL."""
    branches = "".join(f"{condition}, {value}, " for condition, value in cases)
    return f"CAST({f'multiIf({branches}NULL)' if cases else 'NULL'}, 'Nullable({sql_type})')"


def any_of(members: list[Member]) -> str:
    """SQL for whether the row's job is one of these."""
    conditions = [
        " AND ".join(_matches(*pattern) for pattern in member.patterns.items()) or "1"
        for member in members
    ]
    return f"ifNull({' OR '.join(conditions)}, 0)"


def _matches(column: str, pattern: str) -> str:
    if "*" not in pattern:
        return f"{column} = {literal(pattern)}"
    escaped = re.sub(r"[\\%_]", r"\\\g<0>", pattern)
    return f"{column} LIKE {literal(escaped.replace('*', '%'))}"


class _Projected:
    """An `Engine` whose queries see the raw views through common table expressions."""

    def __init__(self, engine: Engine, projects: list[Project]) -> None:
        self._engine = engine
        self._project = project_of(projects)

    def query(self, sql: str, parameters: Parameters = None, fmt: str = "JSONCompact") -> bytes:
        shadows = [
            f"{view} AS (SELECT *, {self._project} AS project FROM {view})"
            for view in _VIEWS
            if re.search(rf"(FROM|JOIN)\s+{view}\b", sql)
        ]
        if shadows:
            sql = f"WITH {', '.join(shadows)} SELECT * FROM ({sql})"
        return self._engine.query(sql, parameters, fmt)

    def execute(self, sql: str, parameters: Parameters = None) -> None:
        self._engine.execute(sql, parameters)

    def insert(self, table: str, rows: bytes, fmt: str = JSON_LINES) -> None:
        self._engine.insert(table, rows, fmt)

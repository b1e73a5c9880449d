"""One job's runs and spans, and what they mean in plain words. For the terminal and the web."""

from datetime import UTC, tzinfo
from typing import Any

from msgspec import Struct

from jobledger.explain.causes import LEDGER_CORE_TIME, jobs_with_cause
from jobledger.explain.wording import job_sentences, run_sentences
from jobledger.schemas.errors import LedgerError
from jobledger.store.ledger import Ledger

_KEY = "source = {source:String} AND id = {id:String}"
_MEASURES = """
    (wall + held_growth) / 1000 AS wall_seconds,
    (executing + if(open_phase = 'executing', growth, 0)) / 1000 AS executing_seconds,
    (suspended + if(open_phase = 'suspended', growth, 0)) / 1000 AS suspended_seconds,
    (unproven + if(open_phase = 'unproven', growth, 0)) / 1000 AS unproven_seconds,
    cpu / 1000 AS cpu_seconds"""


def _time(column: str) -> str:
    return f"fromUnixTimestamp64Milli(it.{column}, 'UTC') AS {column}"


class Story(Struct):
    """The columns are named as in the views `jobs`, `runs` and `spans`. Times are ISO 8601."""

    job: dict[str, Any]
    runs: list[dict[str, Any]]  # each with its own `sentences`
    spans: list[dict[str, Any]]
    sentences: list[str]  # of the job as a whole


def stories(
    ledger: Ledger, job_id: str, source: str | None = None, zone: tzinfo = UTC
) -> list[Story]:
    """Every job with this id, oldest first. Sentences give their times in `zone`."""
    job_id = job_id.strip()
    for spelling in dict.fromkeys((job_id, f"{job_id}.0", job_id.lower())):
        found = [
            story
            for key in _keys(ledger, spelling, source)
            for story in _stories_of(ledger, key, spelling, zone)
        ]
        if found:
            return sorted(found, key=lambda story: story.spans[0]["started_at"])
    raise LedgerError(f"there is no job {job_id}" + (f" in {source}" if source else ""))


def _keys(ledger: Ledger, job_id: str, source: str | None) -> list[dict[str, str]]:
    """Most keys are their job's id. Only the sources in which it is none are searched."""
    select = "SELECT DISTINCT source, id FROM ledger WHERE kind = 'job'"
    select += " AND source = {source:String}" if source else ""
    asked: dict[str, Any] = {"source": source or "", "job": job_id}
    rows = ledger.rows(f"{select} AND id = {{job:String}}", asked)
    rows += ledger.rows(
        f"""{select} AND source NOT IN {{known:Array(String)}}
        AND has(job_list.job_id, {{job:String}})""",
        {**asked, "known": [row[0] for row in rows]},
    )
    return [{"source": source, "id": key_id} for source, key_id in rows]


def _stories_of(ledger: Ledger, key: dict[str, str], job_id: str, zone: tzinfo) -> list[Story]:
    jobs = ledger.table(
        f"""SELECT job, source, scheduler, job_id, jobset_id, name, user, account, queue, category,
            state, exit_code, {_time("submitted_at")}, {_time("started_at")}, {_time("ended_at")},
            fromUnixTimestamp64Milli(toInt64(observed_at + growth), 'UTC') AS observed_until,
            runs, cores, gpus, wait / 1000 AS wait_seconds, {_MEASURES},
            ({LEDGER_CORE_TIME}) / 1000 AS core_seconds, lost_core_time / 1000 AS lost_core_seconds,
            cpu_counted / cpu_capacity AS cpu_utilization, charged_to,
            reported_wall / 1000 AS scheduler_wall_seconds, nullIf(it.cause, '') AS cause
        FROM {jobs_with_cause(_KEY)} AS it ORDER BY job""",
        key,
    ).dicts()
    runs = ledger.table(
        f"""SELECT job, run, host, outcome, {_time("started_at")}, {_time("ended_at")}, cores, gpus,
            {_MEASURES}, lost / 1000 AS lost_seconds, reconnects, evidence
        FROM raw_runs AS it WHERE {_KEY} ORDER BY job, run""",
        key,
    ).dicts()
    spans = ledger.table(
        f"""SELECT job, run, phase, {_time("started_at")}, {_time("ended_at")},
            (it.ended_at - it.started_at) / 1000 AS seconds, share, is_lost, is_open
        FROM raw_spans AS it WHERE {_KEY} ORDER BY job, started_at, ended_at, run""",
        key,
    ).dicts()
    found = []
    for job in jobs:
        if job_id in (job["job_id"], key["id"]):
            number = job.pop("job")
            own_runs, own_spans = _own(runs, number), _own(spans, number)
            for run in own_runs:
                run["sentences"] = run_sentences(run, own_spans, zone)
            found.append(Story(job, own_runs, own_spans, job_sentences(job, own_runs, zone)))
    return found


def _own(rows: list[dict[str, Any]], job: int) -> list[dict[str, Any]]:
    return [
        {name: value for name, value in row.items() if name != "job"}
        for row in rows
        if row["job"] == job
    ]

"""The rules that look at single jobs."""

from typing import Final, NamedTuple

from jobledger.charging.projects import any_of, project_of
from jobledger.config import Config
from jobledger.config import watchdog as rules
from jobledger.feeds.stored import Draft
from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import HOUR
from jobledger.store.ledger import Ledger, literal
from jobledger.watchdog.alert import alert

_JOB: Final = "source, job_id, user, account, queue"
_CPU: Final = "cpu_counted / nullIf(cpu_capacity, 0)"
_MEMORY: Final = "memory_used_mb / nullIf(memory_requested_mb, 0)"
# A running job's CPU is judged over the time up to its last sample, not up to now.
_SAMPLED: Final = "if(open_phase = '', executing, cpu_capacity / cores)"
_EXECUTED: Final = "executing + if(open_phase = 'executing', growth, 0)"


class Test(NamedTuple):
    jobs: str  # SQL for the columns of _JOB, and `since`, `seen_at` and `value`
    comparison: str
    threshold: float
    finding: str


def job_alerts(
    ledger: Ledger, config: Config, rule: rules.JobRule, since: int, now: int
) -> list[Draft]:
    test = _test_of(rule, since)
    # Ids are reused and submit times get corrected, so a job is known by neither alone:
    # it has had its alert if one was raised on its id at some time in its life.
    found = ledger.table(f"""
        SELECT {_JOB}, {project_of(config.projects)} AS project, value, seen_at, subject
        FROM (
            SELECT *, concat({literal(rule.name)}, '/', source, '/', job_id) AS subject
            FROM ({test.jobs})
            WHERE value {test.comparison} {test.threshold}
                AND {any_of(rule.only) if rule.only else "1"}
        ) AS met
        LEFT JOIN (
            SELECT subject, max(observed_at) AS alerted_at FROM alerts_feed
            WHERE startsWith(key, {literal(rule.name + "/")}) GROUP BY subject
        ) AS raised USING subject
        WHERE alerted_at < greatest(since, 1) ORDER BY seen_at, subject""")
    return [
        alert(
            rule,
            f"{job['subject']}/{job['seen_at']}",
            f"Job {job['job_id']} on {job['source']} {test.finding.format(job['value'])}.",
            job["value"],
            test.threshold,
            now,
            job,
        )
        for job in found.dicts()
    ]


def _test_of(rule: rules.JobRule, since: int) -> Test:
    def jobs(value: str, duration: str = "0", minutes: float = 0) -> str:
        return f"""
            SELECT {_JOB}, coalesce(submitted_at, started_at, 0) AS since, observed_at AS seen_at,
                {value} AS value
            FROM raw_jobs
            WHERE last_at >= {since} AND observed_at + growth >= {since}
                AND {duration} >= {minutes * 60_000}"""

    of_cpu = "used {:.0%} of the CPU that it requested"
    of_memory = "used {:.0%} of the memory that it requested"
    match rule:
        case rules.CpuUnderuse():
            return Test(jobs(_CPU, _SAMPLED, rule.after_minutes), "<", rule.below, of_cpu)
        case rules.CpuOveruse():
            return Test(jobs(_CPU, _SAMPLED, rule.after_minutes), ">", rule.above, of_cpu)
        case rules.MemoryUnderuse():
            return Test(jobs(_MEMORY, _EXECUTED, rule.after_minutes), "<", rule.below, of_memory)
        case rules.MemoryOveruse():
            return Test(jobs(_MEMORY, _EXECUTED, rule.after_minutes), ">", rule.above, of_memory)
        case rules.Restarts():
            return Test(jobs("runs"), ">=", rule.runs, "has been started {} times")
    assert isinstance(rule, rules.LongWait)
    waiting = f"""
        SELECT {_JOB}, job_since AS since, max(observed_at) AS seen_at,
            sum(ended_at - started_at) / {HOUR} AS value
        FROM raw_spans WHERE last_at = {FOREVER} AND run IS NULL AND phase IN {rule.phases}
        GROUP BY {_JOB}, job_since HAVING max(is_open) AND max(ended_at) >= {since}"""
    return Test(waiting, ">=", rule.hours, "has waited {:.1f} hours")

"""Jobs whose figures are plain to see, and ways to ask about them."""

from datetime import UTC, datetime

from jobledger.config import load_config
from jobledger.reports.question import answer, parse_question
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage

HOUR = 3_600_000


def at(text):
    moment = datetime.fromisoformat(text)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


T0 = at("2025-03-10")


def job(start=T0, hours=1, *, cores=1, gpus=0, cpu_hours=None, system_hours=0, **more):
    """One run, begun at submission. With `hours=None` it is still running."""
    sizes = {"cores": cores, "gpus": gpus, "memory_mb": more.pop("memory_mb", None)}
    measured = {name: more.pop(name, None) for name in ("memory_used_mb", "billing")}
    outcome = more.pop("outcome", "completed")
    told = [facts.submitted(start), facts.described(start, **sizes, **more)]
    if hours is None:
        return [*told, facts.run(start, executing_at=start, **sizes, **measured)]
    if cpu_hours is not None:
        measured["cpu"] = round(cpu_hours * HOUR)
        measured["cpu_system"] = round(system_hours * HOUR)
        measured["cpu_user"] = measured["cpu"] - measured["cpu_system"]
    end = start + round(hours * HOUR)
    return [
        *told,
        facts.run(start, executing_at=start, ended_at=end, outcome=outcome, **sizes, **measured),
        facts.finished(end, outcome, 0),
    ]


def unproven_job(start=T0, **about):
    """Two cores, last seen alive after 1 hour, and known to be gone after 3."""
    return [
        facts.submitted(start),
        facts.described(start, cores=2, gpus=0, **about),
        facts.executing(start, "node", 2, 0),
        facts.alive(start + HOUR),
        facts.finished(start + 3 * HOUR, "unknown"),
    ]


def send(session, jobs=None, source="hpc", covered=None):
    coverage = [Coverage("log", *covered)] if covered else []
    session.send([Batch(source, "slurm", jobs or {}, coverage=coverage)])


def configure(session, text):
    path = session.config.data.with_name("jobledger.toml")
    path.write_text(text)
    session.config = load_config(path, session.config.data)
    return session.config


def report(session, name, **asked):
    return answer(name, session.ledger, parse_question(session.config, **asked))


def columns(table, *names):
    return [tuple(row[name] for name in names) for row in table.dicts()]

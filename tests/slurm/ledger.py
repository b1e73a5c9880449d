"""Short ways from Slurm input to jobs and reports."""

import json
from datetime import UTC
from pathlib import Path

from jobledger.connectors.base import InputFile, ReadOptions
from jobledger.connectors.slurm import files
from jobledger.reports.question import answer, parse_question
from jobledger.streams.factset import merge
from jobledger.streams.timeline import derive

T0 = 1_700_000_000


def read(*paths, zone=UTC, columns=None):
    options = ReadOptions(zone, columns=columns and tuple(columns.split(",")))
    inputs = [InputFile(Path(path), str(path)) for path in paths]
    assert all(files.recognises(it.head(), options) for it in inputs)
    return list(files.read(inputs, options))


def written(folder, content, **options):
    path = folder / f"input-{len(list(folder.iterdir()))}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(path, **options)


def derived(batches):
    """By key: its jobs, runs and spans. No store is needed for this."""
    facts = {}
    for batch in batches:
        for key, said in batch.facts.items():
            facts.setdefault(key, []).extend(said)
    return {key: derive(key, merge([], said)[0]) for key, said in facts.items()}


def jobs(batches):
    """By id, where no id is used twice."""
    found = [job for of_key, _, _ in derived(batches).values() for job in of_key]
    assert len({job.job_id for job in found}) == len(found)
    return {job.job_id: job for job in found}


def reasons(batches):
    return [reject.reason for batch in batches for reject in batch.rejects]


def core_seconds(batches):
    totals = {}
    for job in jobs(batches).values():
        if job.core_time:
            totals[job.account, job.user] = totals.get((job.account, job.user), 0) + job.core_time
    return {key: total / 1000 for key, total in totals.items()}


def report(session, name, **asked):
    question = parse_question(session.config, **{key: str(it) for key, it in asked.items()})
    return answer(name, session.ledger, question).dicts()


def sacct(*rows, header="JobID|User|State|Submit|Eligible|Start|End|AllocCPUS"):
    """Numbers that follow an @ are seconds after T0."""
    lines = [
        "|".join(str(T0 + int(cell[1:])) if cell[:1] == "@" else cell for cell in row.split("|"))
        for row in rows
    ]
    return "\n".join([header, *lines, ""])


def hook_line(job_id, state, submit, start, end, **more):
    times = {"SUBMIT": submit, "START": start, "END": end}
    fields = {"JOBID": job_id, "JOBSTATE": state, "USERNAME": "ann", "PROCS": 1, "NODES": "n1"}
    fields |= {name: T0 + at for name, at in times.items()} | more
    return json.dumps({name: str(value) for name, value in fields.items()}) + "\n"

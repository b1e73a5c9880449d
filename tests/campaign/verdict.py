"""Compares a ledger with the truth, with an undisturbed run, and with its own feed."""

import math
import subprocess
from collections import Counter, defaultdict, namedtuple

import orjson

from tests.support.cli import environment

MEASURES = ("runs", "wall_seconds", "core_seconds", "executing_seconds", "cpu_seconds")
Job = namedtuple("Job", ("source", "job_id", "state", *MEASURES, "digest"))
_OPEN = ("waiting", "held", "running", "suspended")


class Verdict:
    def __init__(self):
        self.counts = Counter(missing=0, doubled=0, wrong=0)
        self.examples = []
        self.jobs = self.messages = 0

    def add(self, place, kind, detail):
        self.counts[kind] += 1
        if len(self.examples) < 20:
            self.examples.append(f"{place}: {kind}: {detail}")


def judge(cli, undisturbed_cli, sources):
    verdict = Verdict()
    ledger, undisturbed = _jobs(cli, verdict), _jobs(undisturbed_cli, verdict)
    verdict.jobs = sum(map(len, ledger.values()))
    for source in sources:
        for problem in source.judge(ledger[source.name]):
            verdict.add(f"ledger of {source.name}", *problem)
        if source.is_repeatable:
            _compare("undisturbed run", ledger[source.name], undisturbed[source.name], verdict)
    feed = _feed(cli, verdict)
    for source, jobs in ledger.items():
        ended = {job_id: job for job_id, job in jobs.items() if job.state not in _OPEN}
        _compare("feed", feed[source], ended, verdict)
    for view in ("gaps", "rejects"):
        for row in cli.sql(f"SELECT * FROM {view} LIMIT 100"):
            verdict.add(view, "wrong", row)
    return verdict


def _compare(place, found, wanted, verdict):
    for job_id, job in wanted.items():
        if job_id not in found:
            verdict.add(place, "missing", job)
        elif not _agree(found[job_id], job):
            verdict.add(place, "wrong", f"{found[job_id]} should be {job}")
    for job_id in found.keys() - wanted.keys():
        verdict.add(place, "doubled", found[job_id])


def _agree(job, other):
    if job.digest:
        return job == other
    pairs = ((getattr(job, name) or 0, getattr(other, name) or 0) for name in MEASURES)
    return job.state == other.state and all(math.isclose(a, b, abs_tol=1e-6) for a, b in pairs)


def _jobs(cli, verdict):
    """By source and id. The digest is of every other column."""
    query = f"""SELECT {", ".join(Job._fields[:-1])},
        hex(cityHash64(toString(tuple(* EXCEPT version)))) AS digest FROM jobs"""
    by_source = defaultdict(dict)
    for row in orjson.loads(cli("sql", query, "--format", "json").stdout):
        job = Job(**row)
        if by_source[job.source].setdefault(job.job_id, job) is not job:
            verdict.add("ledger", "doubled", job)
    return by_source


def _feed(cli, verdict):
    """Reduced by its rule: for each key, the highest version replaces all others."""
    latest = {}
    command = cli.command_line("feed", "jobs")
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as feed:
        for line in feed.stdout:
            message = orjson.loads(line)
            verdict.messages += 1
            if message["version"] > latest.get(message["key"], (0,))[0]:
                latest[message["key"]] = message["version"], [
                    Job(message["source"], *(job[name] for name in Job._fields[1:-1]), None)
                    for job in message["jobs"]
                ]  # fmt: skip
    assert feed.returncode == 0
    by_source = defaultdict(dict)
    for _, jobs in latest.values():
        for job in jobs:
            if by_source[job.source].setdefault(job.job_id, job) is not job:
                verdict.add("feed", "doubled", job)
    return by_source

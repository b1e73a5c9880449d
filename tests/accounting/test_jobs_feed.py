import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from jobledger.config import Config
from jobledger.feeds import stored
from jobledger.feeds.reader import open_feed
from jobledger.maintenance import forget
from jobledger.schemas import facts
from jobledger.schemas.errors import UsageError
from jobledger.schemas.feed import json_schema
from jobledger.session import Session
from tests.accounting.feeds import read
from tests.accounting.jobs import HOUR, T0, job, send

EXAMPLE = Path(__file__).parents[2] / "examples" / "exact_total.py"


def test_a_job_appears_when_it_ends_and_again_when_corrected(session):
    send(session, {"1": job(hours=2, cores=4), "2": job(hours=None)})
    (first,), cursor = read(session, "jobs")
    assert (first["key"], first["jobs"][0]["core_seconds"]) == ("hpc/1", 8 * 3600)
    described = json.loads(json_schema("jobs"))["properties"]["jobs"]["items"]["properties"]
    assert set(first["jobs"][0]) == set(described)

    send(session, {"1": job(hours=2, cores=4)})
    assert read(session, "jobs", cursor) == ([], cursor)

    send(session, {"1": [facts.described(T0, 1, account="late")]})
    (corrected,), cursor = read(session, "jobs", cursor)
    assert corrected["jobs"][0]["account"] == "late"

    forget(session, "hpc", T0, T0 + 1)
    withdrawn = {it["key"]: it for it in read(session, "jobs", cursor)[0]}["hpc/1"]
    assert withdrawn["jobs"] == []
    assert first["version"] < corrected["version"] < withdrawn["version"]


def test_every_cursor_resumes_with_no_gap_and_no_repeat(session, monkeypatch):
    monkeypatch.setattr(stored, "PAGE", 3)
    for ids in ("9 1 5 7", "3 8", "2"):
        send(session, {job_id: job() for job_id in ids.split()})
    with open_feed(session, "jobs") as reader:
        records = [record for page in iter(reader.read, []) for record in page]
    assert [it.message["key"][4:] for it in records] == list("9157382")
    for index, record in enumerate(records, 1):
        assert read(session, "jobs", record.cursor)[0] == [it.message for it in records[index:]]


def test_now_skips_the_past(session):
    send(session, {"1": job()})
    with open_feed(session, "jobs", "now") as reader:
        send(session, {"2": job()})
        assert [it.message["key"] for it in reader.read(wait=60)] == ["hpc/2"]


def test_a_cursor_from_elsewhere_is_refused(tmp_path):
    with Session(Config(data=tmp_path / "one")) as session:
        foreign = read(session, "jobs")[1]
    with Session(Config(data=tmp_path / "other")) as session:
        for cursor in (foreign, read(session, "usage")[1], "17", "1 OR 1"):
            with pytest.raises(UsageError, match="leave it out to read from the beginning"):
                read(session, "jobs", cursor)


def test_the_example_consumer_resumes_and_keeps_an_exact_total(session, tmp_path):
    def consume():
        command = [sys.executable, EXAMPLE, tmp_path / "totals.db", "--data", session.config.data]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    send(session, {"1": job(hours=2, cores=4, account="a"), "2": job(account="a")})
    send(session, {"3": job(T0 + 48 * HOUR, account="c")})
    assert consume() == {"a": 9, "c": 1}
    reuse = job(T0 + 24 * HOUR, 3, account="a")
    send(session, {"1": [facts.described(T0, 1, account="b")], "2": reuse})
    forget(session, "hpc", T0 + 48 * HOUR, T0 + 50 * HOUR)
    assert consume() == {"a": 4, "b": 8}


def test_the_example_consumer_ignores_repeats_and_old_versions():
    example = runpy.run_path(str(EXAMPLE))
    db = example["open_database"](":memory:")
    for version, seconds in ((2, 7200), (2, 7200), (1, 3600)):
        jobs = [{"account": "a", "core_seconds": seconds}]
        example["apply"](db, {"key": "k", "version": version, "jobs": jobs, "cursor": "c"})
    assert example["core_hours"](db) == {"a": 2}

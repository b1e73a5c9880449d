from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from jobledger.reports.question import answer, parse_question
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Gap, Reject
from jobledger.schemas.errors import UsageError


def berlin(text):
    return (
        int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp())
        * 1000
    )


def ran(start, end, account=None, **report):
    start, end = berlin(start), berlin(end)
    return [
        facts.submitted(start),
        facts.described(start, account=account),
        facts.run(start, ended_at=end, executing_at=start, outcome="completed", **report),
        facts.finished(end, "completed", 0),
    ]


def usage(session, **asked):
    return answer("usage", session.ledger, parse_question(session.config, **asked))


def test_usage_is_split_at_local_midnights_across_a_clock_change(session):
    job = ran("2026-10-24 22:00", "2026-10-26 03:00", "a", cores=2, gpus=1, cpu=15 * 3_600_000)
    session.send([Batch("s", "any", {"1": job})])

    days = usage(session, period="day", timezone="Europe/Berlin").dicts()
    assert [(it["period"], it["jobs"], it["core_hours"], it["cpu_hours"]) for it in days] == [
        ("2026-10-24", 1, 4, 1),
        ("2026-10-25", 1, 50, 12.5),
        ("2026-10-26", 1, 6, 1.5),
    ]
    weeks = usage(session, period="week", timezone="Europe/Berlin").dicts()
    assert [(it["period"], it["gpu_hours"]) for it in weeks] == [
        ("2026-10-19", 27),
        ("2026-10-26", 3),
    ]
    hours = usage(session, period="hour", timezone="Europe/Berlin").dicts()
    assert [it["core_hours"] for it in hours] == [2] * 30
    (part,) = usage(session, start="2026-10-25T23:30", end="2026-10-26T01:00Z").dicts()
    assert part["core_hours"] == 3


def test_a_total_says_what_it_lacks(session):
    day = berlin("2026-03-01 12:00")
    jobs = {
        "1": ran("2026-03-01 10:00", "2026-03-01 11:00", "known", cores=1),
        "2": ran("2026-03-01 10:00", "2026-03-01 12:00"),
        "3": [facts.submitted(day), facts.finished(day + 5000, "removed")],
    }
    gaps, rejects = [Gap("log", day, day + 1, "it was rotated")], [Reject("log:9", "torn", at=day)]
    session.send([Batch("s", "any", jobs, gaps=gaps, rejects=rejects)])

    table = usage(session)
    assert [
        (it["account"], it["jobs"], it["core_hours"], it["cpu_hours"]) for it in table.dicts()
    ] == [
        ("known", 1, 1, None),
        (None, 2, None, None),
    ]
    gap, rejected, unsized = table.notes
    assert "it was rotated" in gap
    assert "1 record " in rejected
    assert "1 job " in unsized
    (hint,) = usage(session, start="2026-04").notes
    assert "--from 2026-03-01" in hint


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        ({"start": "01/02/2026"}, "2027-01-31"),
        ({"start": "2026-02", "end": "2026-02"}, "exclusive"),
        ({"by": "acount"}, "account, user"),
        ({"by": "user; DROP TABLE ledger"}, "--by takes"),
        ({"timezone": "Berlin"}, "Europe/Berlin"),
        ({"period": "hour", "start": "1990", "end": "2200"}, "longer --period"),
    ],
)
def test_a_wrong_question_is_told_what_to_type(session, asked, advice):
    session.send([Batch("s", "any", {"1": ran("1990-01-01", "2020-01-01")})])

    with pytest.raises(UsageError, match=advice):
        usage(session, **asked)


@pytest.mark.parametrize("by", ["job_id", "jobset_id"])
def test_equal_ids_of_two_sources_get_a_row_each(session, by):
    def job(cores):
        return {"1": ran("2026-10-01 10:00", "2026-10-01 11:00", cores=cores)}

    session.send([Batch("alpha", "any", job(2))])
    assert usage(session, by=by).columns[:2] == ["period", by]

    session.send([Batch("beta", "any", job(3))])
    rows = usage(session, by=by).dicts()
    assert [(it["source"], it[by], it["core_hours"]) for it in rows] == [
        ("alpha", "1", 2),
        ("beta", "1", 3),
    ]

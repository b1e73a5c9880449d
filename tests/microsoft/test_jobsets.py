"""The jobsets view and report, on facts of no particular scheduler."""

import random

import pytest

from jobledger.reports.question import answer, parse_question
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage
from jobledger.schemas.errors import UsageError

DAY = 86_400
START = 1_767_225_600  # 2026-01-01


def ms(seconds):
    return (START + seconds) * 1000


def job(start, end, submitted=0, **description):
    run = facts.run(ms(start), ended_at=end and ms(end), executing_at=ms(start), cores=2)
    ending = [facts.finished(ms(end), "completed", 0)] if end else []
    described = facts.described(ms(submitted), **description)
    return [facts.submitted(ms(submitted)), described, run, *ending]


def store(session, jobs, source="a", **rest):
    session.send([Batch(source, "any", jobs, **rest)])


def sets(session, columns):
    return session.ledger.rows(f"SELECT {columns} FROM jobsets ORDER BY source, first_seen_at")


def report(session, **asked):
    return answer("jobsets", session.ledger, parse_question(session.config, **asked))


def test_busy_time_equals_a_count_of_the_seconds_in_which_something_ran(session):
    rng = random.Random(1)
    jobs, expected = {}, []
    for number in range(100):
        starts = [number + rng.randrange(300) for _ in range(rng.randrange(1, 9))]
        runs = [(start, start + rng.randrange(1, 60)) for start in starts]
        jobs |= {f"{number}.{n}": job(*run, submitted=number) for n, run in enumerate(runs)}
        seconds = [second for run in runs for second in range(*run)]
        span, busy = max(seconds) + 1 - min(seconds), len(set(seconds))
        expected.append([span, busy, span - busy, len(seconds)])
    store(session, jobs)
    assert sets(session, "span_seconds, busy_seconds, overhead_seconds, wall_seconds") == expected


def test_uses_of_one_id_stay_apart_also_where_the_later_set_is_larger(session):
    later = {"submitted": DAY}
    store(
        session,
        {
            "7.0": job(0, 10) + job(DAY, DAY + 20, **later),
            "7.1": job(0, 10),
            "7.2": job(DAY + 30, DAY + 40, **later),
        },
    )
    store(session, {"7.0": job(0, 5)}, source="b")
    assert sets(session, "source, jobset_id, jobs, span_seconds") == [
        ["a", "7", 2, 10],
        ["a", "7", 2, 40],
        ["b", "7", 1, 5],
    ]


def test_a_plain_job_is_no_part_of_a_later_array_of_its_id(session):
    store(session, {"7": job(0, 10), "7_1": job(DAY, DAY + 20, submitted=DAY)})
    assert sets(session, "jobset_id, span_seconds") == [["7", 10], ["7", 20]]


def test_a_running_set_grows_with_coverage_only(session):
    store(session, {"1.0": job(10, None), "1.1": job(0, 5), "1.2": [facts.submitted(ms(0))]})
    columns = "running, waiting, span_seconds, busy_seconds, core_seconds, ended_at"
    assert sets(session, columns) == [[1, 1, 10, 5, 10, None]]
    store(session, {}, coverage=[Coverage("log", ms(0), ms(100))])
    assert sets(session, columns) == [[1, 1, 100, 95, 190, None]]


def test_time_that_is_not_charged_is_not_busy(session):
    free = facts.run(
        ms(0), ended_at=ms(100), executing_at=ms(0), suspended=30_000, suspension_is_free=True
    )
    lost = [facts.executing(ms(1)), facts.alive(ms(21)), facts.finished(ms(500), "unknown")]
    store(session, {"1": [free, facts.finished(ms(100), "completed", 0)], "2": lost})
    assert sets(session, "span_seconds, busy_seconds, wall_seconds, cpu_seconds") == [
        [100, 70, 70, None],
        [20, 20, 20, None],
    ]


def test_a_set_that_has_not_started_has_no_span(session):
    store(session, {"1.0": [facts.submitted(ms(0))]})
    assert sets(session, "span_seconds, overhead_seconds, parallelism, wall_seconds") == [
        [None, None, None, 0]
    ]


@pytest.fixture
def three_sets(session):
    store(
        session,
        {
            "1.0": job(0, 100, account="x"),
            "2.0": job(50, None, account="y"),
            "3.0": job(DAY, DAY + 40, submitted=DAY, account="x"),
            "3.1": job(DAY, DAY + 40, submitted=DAY, account="x"),
        },
    )
    return session


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, ["2", "3", "1"]),
        ({"limit": 2}, ["2", "3"]),
        ({"account": "x"}, ["3", "1"]),
        ({"start": "2026-01-02"}, ["3"]),
        ({"start": "2026-01-01T00:01", "end": "2026-01-02"}, ["1"]),
    ],
)
def test_the_report_lists_unfinished_sets_first_then_the_latest(three_sets, asked, expected):
    assert [row["jobset_id"] for row in report(three_sets, **asked).dicts()] == expected


@pytest.mark.parametrize("limit", [None, 5])
def test_a_set_is_shown_whole_whatever_its_id_and_the_range(session, limit):
    odd = {"jobset_id": "it's \\ {x:Int8}"}
    store(session, {"a'1": job(0, 10, **odd), "z\\": job(DAY, DAY + 5, submitted=DAY, **odd)})
    (row,) = report(session, start="2026-01-02", limit=limit).dicts()
    assert (row["jobset_id"], row["jobs"], row["wall_seconds"]) == (odd["jobset_id"], 2, 15)


def test_sums_of_adjacent_ranges_count_a_set_once(session):
    store(session, {"1.0": job(0, DAY + 10), "2.0": job(DAY, DAY + 5, submitted=DAY)})
    ranges = {"end": "2026-01-02"}, {"start": "2026-01-02"}
    found = [report(session, period="day", **asked).dicts() for asked in ranges]
    assert [[row["wall_seconds"] for row in rows] for rows in found] == [[DAY + 10], [5]]


def test_the_report_sums_by_group_and_period(three_sets):
    rows = report(three_sets, by="account", period="day").dicts()
    columns = ("period", "account", "jobsets", "jobs", "wall_seconds", "parallelism")
    assert [[row[name] for name in columns] for row in rows] == [
        ["2026-01-01", "x", 1, 1, 100, 1],
        ["2026-01-01", "y", 1, 1, 0, None],
        ["2026-01-02", "x", 1, 2, 80, 2],
    ]
    with pytest.raises(UsageError, match="cannot group by 'job_id'"):
        report(three_sets, by="job")

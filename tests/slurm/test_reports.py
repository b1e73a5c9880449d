"""The wait and queue reports."""

import statistics

import pytest

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage
from jobledger.schemas.errors import UsageError
from tests.slurm.ledger import report

DAY = 1_735_689_600_000  # 2025-01-01
HOUR = 3_600_000


def job(submit, start=None, end=None, *more, queue="a", user="ann"):
    """Times are hours into DAY."""
    said = [facts.submitted(at(submit)), facts.described(at(submit), queue=queue, user=user), *more]
    if start is not None:
        ended_at = end and at(end)
        said.append(facts.run(at(start), ended_at=ended_at, executing_at=at(start)))
    return said if end is None else [*said, facts.finished(at(end), "completed")]


def at(hours):
    return DAY + round(hours * HOUR)


def send(session, *jobs, source="s", covered=()):
    coverage = [Coverage("test", *map(at, covered))] if covered else []
    keyed = {str(number): said for number, said in enumerate(jobs)}
    session.send([Batch(source, "any", keyed, coverage=coverage)])


def test_wait_figures_and_causes(session):
    waits = [1, 2, 3, 5, 8, 13, 21]
    phases = [(0, "held"), (1, "dependency"), (3, "resources"), (6, "throttled"), (10, "queued")]
    changes = [facts.waiting(at(hour), phase) for hour, phase in phases]
    send(
        session,
        *(job(0, wait, 22) for wait in waits),
        job(0, None, 9),
        job(0),
        job(0, 15, 16, *changes, queue="b", user="bob"),
        job(23, 25, 26, queue="c"),
    )
    rows = {(row["queue"], row["wait"]): row for row in report(session, "wait", period="day")}
    cuts = statistics.quantiles(waits, n=100, method="inclusive")
    hours = [statistics.mean(waits), statistics.median(waits), cuts[89], cuts[98], max(waits)]
    assert list(rows["a", "from_submit"].values())[3:] == pytest.approx(
        [7, *(it * 3600 for it in hours)]
    )
    assert {key[1]: row["mean_seconds"] / 3600 for key, row in rows.items() if key[0] == "b"} == {
        "from_submit": 15, "from_eligible": 12, "held": 1, "dependency": 2, "resources": 3,
        "throttled": 4, "unattributed": 5,
    }  # fmt: skip
    assert rows["c", "from_eligible"]["period"] == "2025-01-02"
    assert {row["queue"] for row in report(session, "wait", start="2025-01-02")} == {"c"}
    assert {row["queue"] for row in report(session, "wait", user="bob")} == {"b"}


def test_depth_at_an_instant_and_over_periods(session):
    held = facts.waiting(at(1), "held")
    send(session, job(0, 6, 12), job(1, 12, 30, held), job(3, None, 9), job(0, 0, 48, queue="b"))

    def depth(hour):
        return [list(row.values()) for row in report(session, "queue", at=at(hour) // 1000)]

    assert depth(4) == [["a", 3, 2, 0], ["b", 0, 0, 1]]
    assert depth(12) == [["a", 0, 0, 1], ["b", 0, 0, 1]]
    assert depth(48) == []
    rows = [list(row.values()) for row in report(session, "queue", period="day", queue="a")]
    # One run ends as the next begins, so the peak is one.
    assert rows == [
        ["2025-01-01", "a", 23 / 24, 12 / 24, 18 / 24, 3, 2, 1],
        ["2025-01-02", "a", 0, 0, 6 / 24, 0, 0, 1],
    ]
    (year,) = report(session, "queue", by="", start="2025", end="2026")
    assert (year["running"], year["peak_running"]) == (72 / 48, 2)
    (inner,) = report(session, "queue", by="", start="2025-01-01T02:00", end="2025-01-01T04:00")
    assert inner["waiting"] == 2.5
    with pytest.raises(UsageError, match="either --at"):
        report(session, "queue", at="2025", period="day")


def test_latest_depth_leaves_out_jobs_that_were_last_seen_long_before(session):
    send(session, job(0, 1), job(50), job(50, 51), covered=(49, 60))
    send(session, job(0, queue="old"), source="other")
    assert [list(row.values()) for row in report(session, "queue")] == [
        ["a", 1, 1, 1],
        ["old", 1, 1, 0],
    ]
    assert report(session, "queue", at=at(60) // 1000)[0]["running"] == 1

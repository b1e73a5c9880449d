import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobledger.schemas.batch import Batch, Coverage, Reject
from jobledger.schemas.errors import UnavailableError
from jobledger.web import api, changes
from jobledger.web.changes import Changes
from tests.web.conftest import Site
from tests.web.jobs import HOUR, MARCH, SMALL, job

AS_A_PAGE = {"Cache-Control": "max-stale"}


@pytest.fixture
def clock(monkeypatch):
    """Seconds, which pass only when the test says so."""
    now = [0.0]
    monkeypatch.setattr(changes, "monotonic", lambda: now[0])
    return now


@pytest.fixture
def look(session, clock):
    watched = Changes(session.ledger)

    def look(seconds_later=60):
        clock[0] += seconds_later
        return runner.run(watched.after(None, 0))

    with asyncio.Runner() as runner:
        look.ask = lambda work: runner.run(watched.shared("question", work))
        yield look


def heartbeat(hours):
    return Batch("ap1", "htcondor", coverage=[Coverage("log", MARCH, MARCH + hours * HOUR)])


def test_the_version_changes_with_the_ledger_and_with_nothing_else(session, look):
    session.send(SMALL[:2])
    session.send(SMALL[2:])
    before = look()
    session.send(SMALL)
    session.ledger.engine.execute("OPTIMIZE TABLE ledger FINAL")
    assert look() == before
    versions = [before["version"]]
    for batch in (
        job("3.0", 1, 1),
        Batch("ap1", "htcondor", rejects=[Reject("log:1", "torn", at=5)]),
        Batch("ap1", "htcondor", forget=(0, 10)),
    ):
        session.send([batch])
        versions.append(look()["version"])
    assert len(set(versions)) == 4


def test_a_heartbeat_changes_the_reports_only_while_a_job_is_open(session, look):
    session.send(SMALL)
    idle = look()
    session.send([heartbeat(100)])
    heard = look()
    assert heard["covered"] == {"ap1": "2026-03-05T04:00:00.000Z"}
    assert heard["cursor"] != idle["cursor"]
    assert heard["version"] == idle["version"]
    session.send([job("3.0", 101, None), heartbeat(102)])
    running = look()
    session.send([heartbeat(103)])
    assert look(1) == running
    assert look()["version"] != running["version"]


def test_slow_answers_are_renewed_less_often(session, look, clock):
    def takes_two_seconds():
        clock[0] += 2

    before = look()
    look.ask(takes_two_seconds)
    session.send(SMALL)
    assert look(7) == before
    assert look(1.5) != before


def test_a_failure_is_not_remembered(look):
    def down():
        raise UnavailableError("down")

    with pytest.raises(UnavailableError):
        look.ask(down)
    assert look.ask(lambda: "up") == "up"


def test_twenty_pages_cost_one_report_and_other_callers_get_a_fresh_one(session, site, monkeypatch):
    asked, answer = [], api.answer
    monkeypatch.setattr(api, "answer", lambda *given: asked.append(given) or answer(*given))

    def core_hours(headers):
        reply = Site(site.url, site.token).get("api/report/usage?by=", headers=headers)
        return reply.json()["rows"][0]["core_hours"]

    session.send(SMALL)
    cursor = site.get("api/changes").json()["cursor"]
    with ThreadPoolExecutor(20) as pages:
        assert list(pages.map(core_hours, [AS_A_PAGE] * 20)) == [16] * 20
    assert len(asked) == 1
    session.send([job("3.0", 1, 5)])
    assert core_hours({}) == 21
    while site.get("api/changes", params={"cursor": cursor}).json()["cursor"] == cursor:
        pass
    assert core_hours(AS_A_PAGE) == 21

import json
from itertools import islice

from jobledger.schemas.errors import UnavailableError
from jobledger.web.server import MAX_QUERIES
from tests.support.cli import wait_for
from tests.web.conftest import start_run
from tests.web.jobs import EXECUTE, SMALL, SUBMIT, TERMINATE, job


def events(reply):
    """As the HTML standard reads a stream: (last event id, type, data), for each with data."""
    assert reply.headers["Content-Type"] == "text/event-stream"
    fields = {}
    for line in reply.iter_lines(chunk_size=None):
        name, _, value = line.decode().partition(": ")
        if line:
            fields[name] = value
        elif "data" in fields:
            yield fields["id"], fields.pop("event", "message"), json.loads(fields.pop("data"))


def first(count, site, path="api/feed", **options):
    with site.get(path, stream=True, **options) as reply:
        return list(islice(events(reply), count))


def test_a_reader_resumes_with_no_gap_and_no_repeat(session, site):
    session.send(SMALL)
    whole = first(4, site)
    assert {data["key"] for *_, data in whole} == {"ap1/1.0", "ap1/1.1", "ap1/2.0", "ap2/1.0"}
    assert first(3, site, params={"cursor": whole[0][0]}) == whole[1:]
    reconnected = {"params": {"cursor": whole[0][0]}, "headers": {"Last-Event-ID": whole[1][0]}}
    assert first(2, site, "api/feed/jobs", **reconnected) == whole[2:]


def test_a_job_that_ends_reaches_an_open_stream_and_its_name_cannot_forge_an_event(session, site):
    session.send(SMALL)
    name = "x\n\ndata: {}\r\n"
    with site.get("api/feed?cursor=now", stream=True) as reply:
        session.send([job("9.0", 5, 2, cores=3, name=name)])
        (ended,) = next(events(reply))[2]["jobs"]
    assert (ended["job_id"], ended["name"], ended["core_seconds"]) == ("9.0", name, 21600)


def test_a_reader_that_has_had_no_message_yet_still_has_a_cursor(session, site):
    session.send(SMALL)
    with site.get("api/feed?cursor=now", stream=True) as reply:
        cursor = next(reply.iter_lines(chunk_size=None)).decode().removeprefix("id: ")
    session.send([job("9.0", 5, 2)])
    assert first(1, site, headers={"Last-Event-ID": cursor})[0][2]["key"] == "ap1/9.0"


def test_a_bad_cursor_or_feed_is_refused_before_the_stream_begins(site):
    for path, advice in (("api/feed?cursor=17", "leave it out"), ("api/feed/job", "jobs, usage")):
        reply = site.get(path)
        assert reply.status_code == 400
        assert advice in reply.json()["error"]


def test_an_outage_ends_the_stream_with_its_reason(session, site, monkeypatch):
    def down(*_):
        raise UnavailableError("ClickHouse did not answer")

    with site.get("api/feed", stream=True) as reply:
        monkeypatch.setattr(session.ledger.engine, "query", down)
        told = [event[1:] for event in events(reply)]
    assert told == [("error", {"error": "ClickHouse did not answer"})]


def test_open_feeds_are_limited_leave_room_for_reports_and_free_their_places(request, monkeypatch):
    monkeypatch.setattr("jobledger.web.feed.MAX_READERS", MAX_QUERIES + 1)
    site = request.getfixturevalue("site")
    streams = [site.get("api/feed", stream=True) for _ in range(MAX_QUERIES + 1)]
    assert {stream.status_code for stream in streams} == {200}
    assert site.get("api/feed").status_code == 429
    assert site.get("api/report/usage").ok
    streams.pop().close()
    while (reply := site.get("api/feed", stream=True)).status_code == 429:
        reply.close()
    assert reply.status_code == 200


def test_the_feed_and_the_pages_updates_work_on_kafka_and_a_server(cli, kafka, clickhouse):
    _, site, log = start_run(cli, kafka.section() + clickhouse.section())
    before = site.get("api/changes").json()
    log.write_text(SUBMIT + EXECUTE + TERMINATE)
    ((cursor, _, message),) = first(1, site)
    assert [ended["core_seconds"] for ended in message["jobs"]] == [12 * 3600]
    wait_for(lambda: site.get("api/changes").json()["version"] != before["version"])
    with log.open("a") as events:
        events.write((SUBMIT + EXECUTE + TERMINATE).replace("(007", "(008").replace("3-01", "3-02"))
    assert first(1, site, headers={"Last-Event-ID": cursor})[0][2]["key"] == "ap1/8.0"

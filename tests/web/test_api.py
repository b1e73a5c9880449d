import csv
import io
import json

from prometheus_client.parser import text_string_to_metric_families

from jobledger.config import load_config
from jobledger.reports import REPORTS
from jobledger.schemas.batch import Batch, Coverage, Gap, Reject
from jobledger.schemas.errors import UnavailableError
from tests.support.cli import Cli
from tests.web.jobs import HOUR, MARCH, SMALL, job


def hours(site, query):
    rows = site.get(f"api/report/usage?{query}").json()["rows"]
    return {(row["period"], row["account"]): row["core_hours"] for row in rows}


def test_usage_is_split_in_the_zone_and_range_that_are_asked_for(session, site):
    session.send(SMALL)
    assert hours(site, "period=day&to=2026-03-03") == {
        ("2026-03-01", "biology"): 2,
        ("2026-03-01", "physics"): 8,
        ("2026-03-02", "biology"): 2,
        ("2026-03-02", "physics"): 3,
    }
    assert hours(site, "from=2026-03-02&to=2026-03-03&timezone=Asia/Tokyo") == {
        ("2026-03-02", "biology"): 4,
        ("2026-03-02", "physics"): 3,
    }


def test_filters_narrow_a_report_and_are_only_ever_values(session, site):
    odd = "x' OR 1 -- \\ {a:String} %s"
    session.send([*SMALL, job("3.0", 1, 7, user=odd)])
    for only, expected in (
        ({"user": "ada"}, 9),
        ({"user": "ada", "source": "ap2"}, 1),
        ({"queue": "short"}, 12),
        ({"account": "-"}, 8),
        ({"user": odd}, 7),
        ({"user": "' OR ''='"}, 0),
    ):
        rows = site.get("api/report/usage", params=only).json()["rows"]
        assert (only, sum(row["core_hours"] for row in rows)) == (only, expected)


def test_the_api_and_the_command_line_agree_on_every_report(session, site, tmp_path):
    config = tmp_path / "rates.toml"
    config.write_text('[charges]\ncurrency = "EUR"\n[[rate]]\ncore_hour = 0.125\n')
    priced = load_config(config)
    session.config.charges, session.config.rates = priced.charges, priced.rates
    session.send(SMALL)
    asked = {"period": "day", "from": "2026-03-01", "timezone": "Europe/Berlin", "user": "cy"}
    options = [f"--{key}={value}" for key, value in asked.items()]
    for name in REPORTS:
        printed = Cli(session.config.data, config).rows("report", name, *options)
        assert printed
        assert site.get(f"api/report/{name}", params=asked).json()["rows"] == printed


def test_csv_is_harmless_in_a_spreadsheet_and_says_what_is_missing(session, site):
    gap = Gap("log", MARCH, MARCH + HOUR, "rotated away")
    session.send([job("1.0", 1, 2, account="=1+1\n\x1b[2J"), Batch("ap1", "htcondor", gaps=[gap])])
    reply = site.get("api/report/usage?format=csv")
    (row,) = csv.DictReader(io.StringIO(reply.text))
    assert (row["account"], float(row["core_hours"])) == ("'=1+1\\n\\x1b[2J", 2)
    assert reply.headers["Content-Disposition"] == 'attachment; filename="usage.csv"'
    assert "rotated away" in json.loads(reply.headers["Jobledger-Notes"])[0]


def test_a_wrong_request_is_told_what_to_type(session, site):
    session.send(SMALL)
    for path, status, advice in (
        ("report/usage?from=yesterday", 400, "`from` 'yesterday' is not a time: type it like"),
        ("report/usage?from=2026-03-02&to=2026-03-02", 400, "`to` is exclusive"),
        ("report/usage?by=facts", 400, "`by` takes source"),
        ("report/usage?by=user,(SELECT 1)", 400, "`by` takes source"),
        ("report/usage?period=year", 400, "hour, day, week, month"),
        ("report/usage?timezone=../Berlin", 400, "such as Europe/Berlin"),
        ("report/usage?acount=physics", 400, "this takes by, period"),
        ("report/usage?user=ada&user=bob", 400, "give `user` only once"),
        ("report/usage?limit=-1", 400, "whole number"),
        ("report/usage?format=xlsx", 400, "json or csv"),
        ("report/question", 400, "choose from usage"),
        ("report/cost", 400, "[[rate]]"),
        ("job", 400, "id=123.0"),
        ("job?id=77.0", 404, "77.0"),
        ("sql?query=SELECT 1", 404, "Not Found"),
    ):
        reply = site.get(f"api/{path}")
        assert (path, reply.status_code) == (path, status)
        assert advice in reply.json()["error"]
    (note,) = site.get("api/report/usage?from=2026-04").json()["notes"]
    assert "try `from` 2026-03-01" in note


def test_an_outage_is_a_503(session, site, monkeypatch):
    def down(*_):
        raise UnavailableError("ClickHouse did not answer")

    monkeypatch.setattr(session.ledger.engine, "query", down)
    assert {site.get(path).status_code for path in ("api/report/usage", "api/changes")} == {503}
    assert site.get("metrics").ok


def test_sources_and_metrics_tell_how_far_the_data_reaches(session, site):
    coverage = [Coverage("log", MARCH, MARCH + 48 * HOUR)]
    notices = Batch("ap1", "htcondor", coverage=coverage, rejects=[Reject("log:1", "torn")])
    session.send([*SMALL, job("2.0", 90, None, source="ap2"), notices])
    assert [list(row.values()) for row in site.get("api/sources").json()["rows"]] == [
        ["ap1", "2026-03-01T09:30:00.000Z", "2026-03-02T13:00:00.000Z",
         "2026-03-03T00:00:00.000Z", 0, 1, False],
        ["ap2", "2026-03-04T09:30:00.000Z", "2026-03-04T18:00:00.000Z",
         None, 0, 0, False],
    ]  # fmt: skip
    families = {it.name: it for it in text_string_to_metric_families(site.get("metrics").text)}
    open_jobs = {it.labels["source"]: it.value for it in families["jobledger_open_jobs"].samples}
    assert open_jobs == {"ap1": 0, "ap2": 1}
    assert "process_resident_memory_bytes" in families

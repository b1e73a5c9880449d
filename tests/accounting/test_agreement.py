"""The same hours by every route, and names that do no harm on any."""

import csv
import io
import json
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from jobledger.schemas.errors import UsageError
from jobledger.tables import WRITERS
from tests.accounting.feeds import core_hours, read
from tests.accounting.jobs import HOUR, at, columns, configure, job, report, send
from tests.support.cli import DATA

CARD = '[charges]\ncurrency = "EUR"\n[[rate]]\ncore_hour = 0.1\n'
# Clocks that change at 2:00, at midnight, and by half an hour; and an offset of 5:45.
ZONES = "UTC Europe/Berlin America/Santiago America/Havana Australia/Lord_Howe Asia/Kathmandu"


def test_hours_days_weeks_and_months_add_up_alike_in_any_zone(session):
    start = at("2025-02-20T07:13")
    send(session, {"year": job(start, 6600, cores=2), "brief": job(at("2025-10-26T00:30"), 1)})
    for zone in ZONES.split():
        for period in ["day", "week", "month"] + (["hour"] if "Howe" in zone else []):
            rows = report(session, "usage", period=period, timezone=zone).dicts()
            assert sum(row["core_hours"] for row in rows) == pytest.approx(13201, abs=1e-6)
            assert len({row["period"] for row in rows}) == len(rows)


def test_a_day_on_which_clocks_change_has_its_true_length(session):
    send(session, {"1": job(at("2025-01-01"), 8760)})
    for zone, lengths in {
        "Europe/Berlin": {"2025-03-30": 23, "2025-10-26": 25},
        "America/Santiago": {"2025-04-05": 25, "2025-09-07": 23},
        "Australia/Lord_Howe": {"2025-04-06": 24.5, "2025-10-05": 23.5},
    }.items():
        days = columns(
            report(session, "usage", period="day", timezone=zone), "period", "core_hours"
        )
        assert {day: hours for day, hours in days[1:-1] if hours != 24} == lengths


def test_command_line_feeds_and_sql_agree_on_a_real_log(cli):
    cli("ingest", DATA / "htcondor/text-cpu/EventLog", "--timezone", "UTC")
    (sql,) = cli.sql("SELECT sum(core_seconds) AS cores, sum(cpu_seconds) AS cpu FROM jobs")
    assert min(sql.values()) > 0
    usage = [json.loads(line) for line in cli("feed", "usage").stdout.splitlines()]
    jobs = [it for line in cli("feed").stdout.splitlines() for it in json.loads(line)["jobs"]]
    for rows, unit, factor in (
        (usage, "seconds", 1),
        (jobs, "seconds", 1),
        (cli.rows("report", "usage", "--period", "hour"), "hours", 3600),
        (cli.rows("report", "efficiency", "--by", "job"), "hours", 3600),
    ):
        totals = [sum(row[f"{it}_{unit}"] or 0 for row in rows) * factor for it in ("core", "cpu")]
        assert totals == pytest.approx(list(sql.values()))


def test_they_agree_on_running_jobs_too(session):
    configure(session, CARD)
    start = at("2025-03-30")
    send(session, {"1": job(start, None, cores=3)}, covered=(start, start + 5 * HOUR))
    assert [
        session.ledger.rows("SELECT sum(core_seconds) / 3600 FROM jobs")[0][0],
        sum(core_hours(read(session, "usage")[0]).values()),
        report(session, "usage").dicts()[0]["core_hours"],
        report(session, "efficiency").dicts()[0]["core_hours"],
        report(session, "cost").dicts()[0]["hours"],
    ] == [15] * 5


def test_names_stay_text_in_csv_and_the_terminal(session, cli):
    cli.configure(CARD)
    name = "=HYPERLINK(1)\n\x1b[2J\x9b[red]"
    send(session, {"1": job(account=name, name=name)})
    printed = [cli("report", "cost", "--format", it).stdout for it in ("csv", "table")]
    printed += [cli("export", "focus").stdout, cli("feed").stdout]
    assert [text.count("\n") for text in printed] == [3, 3, 2, 1]
    assert all(text.replace("\n", "").isprintable() for text in printed)
    for text in (printed[0], printed[2]):
        assert not any(
            cell.startswith("=") for row in csv.reader(io.StringIO(text)) for cell in row
        )
    assert json.loads(printed[3])["jobs"][0]["name"] == name


def test_parquet_keeps_money_exact_and_types_steady(session, tmp_path):
    configure(session, CARD)
    send(session, {"1": job(hours=3)})
    for name in ("cost", "usage"):
        with (tmp_path / name).open("w") as out:
            WRITERS["parquet"](report(session, name), out)
    assert pq.read_table(tmp_path / "cost")["cost"].to_pylist() == [Decimal("0.3")] * 2
    types = {field.name: str(field.type) for field in pq.read_schema(tmp_path / "usage")}
    assert [types[it] for it in ("account", "core_hours", "cpu_hours")] == [
        "string", "double", "double",
    ]  # fmt: skip


def test_mistakes_get_a_message_that_says_what_to_type(session):
    configure(session, CARD)
    send(session, {"1": job()})
    for name in ("usage", "efficiency", "cost"):
        for asked, message in [
            ({"start": "03/10/2025"}, "type it like 2027-01-31"),
            ({"by": "acount"}, "--by takes source, scheduler, project, account"),
            ({"by": "project"}, r"needs a \[\[project\]\]"),
            ({"start": "2025-03-10", "end": "2025-03-10"}, "--to is exclusive"),
        ]:
            with pytest.raises(UsageError, match=message):
                report(session, name, **asked)
        for period in (None, "day"):
            empty = report(session, name, start="2026", period=period)
            assert empty.rows == []
            assert "try --from 2025-03-10" in empty.notes[-1]

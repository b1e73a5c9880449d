"""The same commands give the same ledger and feed, with and without servers."""

import json

import pytest

from benchmarks.traffic.htcondor import Pool, write_log
from tests.support.cli import DATA, Cli, wait_for
from tests.support.workers import latest_jobs

POOL = DATA / "htcondor" / "text-utc-attrs"
OTHER_POOL = DATA / "htcondor" / "text-cpu"
VIEWS = {"jobs": "*", "runs": "*", "spans": "*", "rejects": "source, reason"}


def play(cli, servers, folder):
    """A backfill; a live log that grows and is damaged; a correction; another backfill."""
    log = folder / "EventLog"
    write_log(log, Pool(), jobs=300)
    text = log.read_bytes()
    cli.configure(
        f'{servers}[[source]]\nname = "ap"\nkind = "htcondor"\nevent_log = "{log}"\n'
        'timezone = "UTC"\n'
    )
    cli("ingest", OTHER_POOL / "EventLog", "--source", "other", "--timezone", "UTC")
    log.write_bytes(text[: len(text) // 2])
    running = cli.start("run")
    wait_for(lambda: cli.sql("SELECT 1 FROM jobs WHERE source = 'ap' LIMIT 1"))
    assert "already reading sources" in cli("run", status=1).stderr
    with log.open("ab") as file:
        file.write(text[len(text) // 2 :] + b"not an event\n...\n")
    wait_for(lambda: cli.sql("SELECT 1 FROM rejects"))
    cli("forget", "--source", "other", "--yes")
    cli("ingest", POOL / "EventLog", "--source", "real", "--timezone", "UTC")
    running.terminate()
    assert running.wait() == 0
    assert "Traceback" not in running.log.read_text()
    feed = latest_jobs(map(json.loads, cli("feed").stdout.splitlines()))
    whole = " UNION ALL ".join(
        f"SELECT '{view}' AS view, toString(tuple({columns})) AS row FROM {view}"
        for view, columns in VIEWS.items()
    )
    return {
        "rows": sorted((it["view"], it["row"]) for it in cli.sql(whole)),
        "usage": cli.rows("report", "usage", "--by", "source,user"),
        "feed": sorted(feed, key=lambda job: (job["source"], job["job_id"])),
    }


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    with Cli(folder / "data") as cli:
        return play(cli, "", folder)


def test_kafka_mode_equals_embedded_mode(embedded, cli, kafka, tmp_path):
    assert {view for view, _ in embedded["rows"]} == set(VIEWS)
    assert {job["source"] for job in embedded["feed"]} == {"ap", "real"}
    assert play(cli, kafka.section(), tmp_path) == embedded


def test_a_clickhouse_server_changes_nothing(embedded, cli, kafka, clickhouse, tmp_path):
    assert play(cli, kafka.section() + clickhouse.section(), tmp_path) == embedded

"""`ingest`, `run` and `sql` as a user meets them."""

import gzip
import json
import shutil
import stat
import subprocess

import pytest

from jobledger.connectors import compressed
from jobledger.connectors.base import InputFile
from jobledger.schemas.errors import LedgerError
from tests.support.cli import DATA, environment, wait_for

POOL = DATA / "htcondor/text-default"
JOBS = len(json.loads((POOL / "scenarios.json").read_text())["jobs"])
BY_SOURCE = "SELECT source, count() AS jobs, sum(core_seconds) AS used FROM jobs GROUP BY source"


def source_config(log):
    return f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{log}"'


def test_a_backfill_and_then_run_count_once_under_the_configured_name(cli):
    cli("ingest", POOL / "EventLog")
    (ingested,) = cli.sql(BY_SOURCE)
    cli.configure(source_config(POOL / "EventLog"))
    cli("run", "--once")

    assert (ingested["source"], ingested["jobs"]) == ("ap1.example.org", JOBS)
    assert cli.sql(BY_SOURCE) == [{**ingested, "source": "ap1"}]


def test_run_and_then_a_backfill_count_once(cli, tmp_path):
    cli.configure(source_config(POOL / "EventLog"))
    cli("run", "--once")
    followed = cli.sql(BY_SOURCE)
    cli.config = None
    copy = tmp_path / "saved.gz"
    copy.write_bytes(gzip.compress((POOL / "EventLog").read_bytes()))
    cli("ingest", copy, POOL / "userlogs", "-", stdin=(POOL / "EventLog").read_text())

    assert cli.sql(BY_SOURCE) == followed
    assert followed[0]["jobs"] == JOBS


def test_equal_ids_on_two_sources_stay_apart(cli):
    for name in ("one", "two"):
        cli("ingest", POOL / "EventLog", "--source", name)

    assert [row["jobs"] for row in cli.sql(BY_SOURCE)] == [JOBS, JOBS]
    assert "--source" in cli("ingest", POOL / "EventLog", status=2).stderr


def test_one_unusable_file_is_an_error_and_the_others_are_stored(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("nothing to see\n")
    result = cli("ingest", tmp_path / "notes.txt", POOL / "EventLog", status=1)

    assert "notes.txt" in result.stderr
    assert result.stdout == ""
    assert cli.sql(BY_SOURCE)[0]["jobs"] == JOBS


def test_a_cut_off_archive_is_an_error(cli, tmp_path):
    packed = gzip.compress((POOL / "EventLog").read_bytes())
    (tmp_path / "EventLog.gz").write_bytes(packed[:-200])

    assert "EventLog.gz" in cli("ingest", tmp_path / "EventLog.gz", status=1).stderr


def test_an_archive_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    bomb = tmp_path / "bomb.gz"
    bomb.write_bytes(gzip.compress(bytes(100 << 20)))

    with pytest.raises(LedgerError, match="500 times"), InputFile(bomb, "bomb").open() as file:
        file.read()


def test_commands_share_the_folder_with_run_and_with_each_other(cli, tmp_path):
    cli.data = tmp_path / ("a-path-too-long-for-a-socket-" * 4)
    shutil.copy(DATA / "htcondor/text-cpu/EventLog", tmp_path)
    cli.configure(source_config(tmp_path / "EventLog"))
    runner = cli.start("run")
    wait_for((cli.data / "ledger.sock").exists)

    assert stat.S_IMODE((cli.data / "ledger.sock").stat().st_mode) == 0o600
    cli("ingest", POOL / "EventLog", "--source", "other")
    wait_for(lambda: len(cli.sql(BY_SOURCE)) == 2)
    runner.kill()
    query = cli.command_line("sql", "SELECT count() FROM jobs WHERE source = 'other'")
    together = [
        subprocess.Popen(query, stdout=subprocess.PIPE, env=environment()) for _ in range(3)
    ]
    assert [int(it.communicate()[0].split()[-1]) for it in together] == [JOBS] * 3


def test_sql_cannot_write(cli):
    assert "readonly" in cli("sql", "DROP TABLE ledger", status=1).stderr.lower()
    assert cli.sql("SELECT count() AS jobs, 2::UInt64 AS two FROM jobs;") == [{"jobs": 0, "two": 2}]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("dta = 'x'", "dta"),
        (source_config("log") + "\nzone = 'UTC'", "zone"),
        ("[[source]]\nname = 'x'\nkind = 'pbs'", "htcondor"),
        ("[clickhouse]\nurl = 'http://ch.example.org'", "https"),
        ("data = ", "line 1"),
    ],
)
def test_a_wrong_config_is_named(cli, config, named):
    cli.configure(config + "\n")

    assert named in cli("sql", "SELECT 1", status=2).stderr

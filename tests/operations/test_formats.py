import json
import tarfile

import pytest

from jobledger.config import Config
from jobledger.operations.backups import restore
from jobledger.schemas.errors import LedgerError
from jobledger.session import Session
from jobledger.statefiles import read_state
from jobledger.store.migrations import write_state
from jobledger.streams.timeline import REVISION
from tests.operations.saved_release import CONFIG, EVENTS, FIRST_HALF, JOBS, RELEASES
from tests.support.cli import DATA

SAVED = sorted(RELEASES.glob("*.tar.xz"))
ENDED = """SELECT job_id, user, state, runs, wall_seconds, cpu_seconds FROM jobs
    WHERE ended_at IS NOT NULL ORDER BY ALL"""


def test_a_release_is_saved():
    assert SAVED


@pytest.mark.parametrize("release", SAVED, ids=lambda path: path.name)
def test_a_saved_store_opens_and_goes_on_from_its_position(release, cli, tmp_path):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "jobs.json").read_text())
    assert len(expected) > 20
    assert cli.sql(JOBS) == expected
    (tmp_path / "EventLog").write_bytes(EVENTS)
    cli.configure(CONFIG)

    unread = EVENTS[len(FIRST_HALF) :].count(b"\n...\n")
    assert f" {unread} records, 0 rejected, 0 gaps" in cli("run", "--once").stderr

    continued = cli.sql(ENDED)
    assert {job["user"] for job in continued} == {"alice", "bob", "erased"}
    # The saved backup, with the whole log read into it, gives the same.
    cli.data, cli.config = tmp_path / "restored", None
    with Session(Config(data=cli.data)) as session, (tmp_path / "backup.zip").open("rb") as backup:
        restore(session, backup)
        assert session.ledger.table(JOBS).dicts() == expected
    cli("ingest", tmp_path / "EventLog", "--source", "ap1")
    assert cli.sql(ENDED) == continued


@pytest.mark.parametrize(
    ("mark", "command"),
    [
        ({"migration 9999_later": "applied"}, ("sql", "SELECT 1")),
        ({"revision": str(REVISION + 1)}, ("ingest", DATA / "htcondor/text-utc-attrs/EventLog")),
    ],
)
def test_a_newer_store_is_refused(mark, command, cli):
    with Session(Config(data=cli.data)) as session:
        write_state(session.ledger.engine, mark)
    assert "written by a newer jobledger" in cli(*command, status=1).stderr


def test_a_newer_position_is_refused(tmp_path):
    (tmp_path / "position.json").write_text('{"format": 2, "shape": "unknown"}')
    with pytest.raises(LedgerError, match="written by a newer jobledger"):
        read_state(tmp_path / "position.json")

import io
import json
import zipfile

import pytest

from jobledger.config import Config
from jobledger.operations import backups
from jobledger.schemas.batch import Coverage, Gap, Reject
from jobledger.schemas.errors import LedgerError, UnavailableError
from jobledger.session import Session
from jobledger.statefiles import read_state, write_state
from jobledger.store import migrations
from tests.operations.sample import HOUR, T0, batch, everything, job
from tests.support.cli import DATA, Cli, wait_for


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A backup in several pages, and what its ledger showed."""
    config, file = Config(data=tmp_path_factory.mktemp("original")), io.BytesIO()
    with Session(config) as session, pytest.MonkeyPatch.context() as patch:
        patch.setattr(backups, "PAGE_KEYS", 7)
        session.send([batch({f"{n}.0": job("ann", hours=None) for n in range(21)})])
        session.send([
            batch({f"{n}.0": job("ann", name="it's \\ 名") for n in range(20)}),
            batch({"1.0": job("bob")}, "ap2", gaps=[Gap("log", 1, 2, "rotated away")]),
            batch({}, coverage=[Coverage("log", T0, T0 + 3 * HOUR)]),
            batch({}, rejects=[Reject("f:1", "torn")]),
        ])  # fmt: skip
        migrations.write_state(session.ledger.engine, {"kafka topics": "seen"})
        write_state(config.data / "positions" / "ap1+log.json", {"offset": 42})
        backups.back_up(session, file)
        identity = migrations.read_state(session.ledger.engine)["identity"]
        return file.getvalue(), everything(session.ledger), identity


@pytest.mark.parametrize("target", ["embedded", "server"])
def test_a_restored_ledger_equals_the_original_and_takes_new_facts(
    saved, target, tmp_path, request
):
    content, expected, identity = saved
    server = request.getfixturevalue("clickhouse").settings if target == "server" else None
    with Session(Config(data=tmp_path, clickhouse=server)) as session:
        backups.restore(session, io.BytesIO(content))

        assert len(expected["jobs"]) == 22
        assert everything(session.ledger) == expected
        assert read_state(tmp_path / "positions" / "ap1+log.json") == {"offset": 42}
        state = migrations.read_state(session.ledger.engine)
        assert state["identity"] == identity  # feed cursors stay good
        assert "kafka topics" not in state  # workers replay what the backup lacks
        session.send([batch({"20.0": job("ann", hours=4)[-1:]})])
        ended = "SELECT user, core_seconds FROM jobs WHERE job_id = '20.0'"
        assert session.ledger.rows(ended) == [["ann", 28800]]


def test_an_interrupted_restore_can_be_run_again_but_a_finished_one_not(
    saved, session, monkeypatch
):
    content, expected, _ = saved
    insert = session.ledger.engine.insert

    def failing(table, *arguments):
        if table == "reject_rows":
            raise UnavailableError("the disk is full")
        insert(table, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(session.ledger.engine, "insert", failing)
        with pytest.raises(UnavailableError):
            backups.restore(session, io.BytesIO(content))
    backups.restore(session, io.BytesIO(content))
    assert everything(session.ledger) == expected
    with pytest.raises(LedgerError, match="not empty"):
        backups.restore(session, io.BytesIO(content))


def with_manifest(content, **changes):
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(
                name, json.dumps(json.loads(data) | changes) if "manifest" in name else data
            )
    return changed.getvalue()


def test_a_bad_backup_is_refused_before_anything_is_written(saved, session):
    content = saved[0]
    middle = zipfile.ZipFile(io.BytesIO(content)).infolist()[3].header_offset + 100
    for bad, message in [
        (b"", "not a whole"),
        (content[:-30], "not a whole"),
        (content[:middle] + b"\xff" * 8 + content[middle + 8 :], "not a whole"),
        (with_manifest(content, format=2, pieces=None), "newer jobledger"),
        (with_manifest(content, migrations=["migration 9999_later"]), "newer jobledger"),
        (with_manifest(content, state_files={"../outside.json": {}}), "no file of a data folder"),
    ]:
        with pytest.raises(LedgerError, match=message):
            backups.restore(session, io.BytesIO(bad))
    assert session.ledger.rows("SELECT count() FROM ledger") == [[0]]


def test_a_running_ledger_moves_to_a_server_and_goes_on_where_it_was(cli, clickhouse, tmp_path):
    events = (DATA / "htcondor/text-utc-attrs/EventLog").read_bytes()
    half = events.index(b"\n...\n", len(events) // 2) + 5
    log = tmp_path / "EventLog"
    log.write_bytes(events[:half])
    source = f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{log}"\n'
    totals = """SELECT job_id, user, state, runs, wall_seconds, cpu_seconds FROM jobs
        WHERE ended_at IS NOT NULL ORDER BY ALL"""
    cli.configure(source)
    running = cli.start("run")
    wait_for(lambda: any(cli.data.glob("positions/*.json")))
    cli("backup", tmp_path / "ledger.zip")
    running.terminate()
    assert running.wait() == 0
    assert (tmp_path / "ledger.zip").stat().st_mode & 0o077 == 0

    moved = Cli(tmp_path / "moved")
    moved.configure(clickhouse.section() + source)
    moved("restore", tmp_path / "ledger.zip")
    with log.open("ab") as file:
        file.write(events[half:])
    # Each reads only the second half, and says so.
    summaries = [it("run", "--once").stderr.split("INFO")[-1] for it in (moved, cli)]
    assert summaries[0] == summaries[1]
    assert len(expected := cli.sql(totals)) > 40
    assert moved.sql(totals) == expected

import re
import socket
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from jobledger import metrics, schemas
from jobledger.config import Config
from jobledger.config.clickhouse import ClickHouseSettings
from jobledger.schemas.errors import UnavailableError
from jobledger.session import Session
from jobledger.store import engine
from jobledger.store.engine import QueryError
from jobledger.store.parts import sweep
from tests.operations.sample import batch, job
from tests.support.certificates import self_signed
from tests.support.clickhouse import ClickHouseFront

USERS = {"writer": ("pass:wörd", False), "reader": ("r3ad", True)}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    certificate = self_signed(folder)
    (folder / "password").write_text("pass:wörd\r\n", "utf-8")
    with ClickHouseFront(folder / "store", certificate, USERS) as front:
        settings = ClickHouseSettings(
            front.url, user="writer", password_file=folder / "password", ca_file=certificate[0]
        )
        with Session(Config(data=folder / "data", clickhouse=settings)) as session:
            session.send([batch({"1.0": job("ann")})])
        yield settings


def test_a_read_only_user_runs_sql_and_reports_over_tls_and_cannot_write(secured, cli, monkeypatch):
    monkeypatch.setenv("READER", "r3ad")
    cli.configure(
        f'[clickhouse]\nurl = "{secured.url}"\nca_file = "{secured.ca_file}"\n'
        'user = "reader"\npassword_env = "READER"\n'
    )
    assert cli.sql("SELECT user FROM jobs") == [{"user": "ann"}]
    assert cli.rows("report", "usage")[0]["core_hours"] == 2
    reader = engine.server(
        replace(secured, user="reader", password_file=None, password_env="READER")
    )
    with pytest.raises(QueryError, match="READONLY"):
        reader.execute("TRUNCATE TABLE ledger")


def test_a_wrong_password_is_not_retried_or_shown(secured, monkeypatch):
    monkeypatch.setenv("WRONG", "hunter2")
    with pytest.raises(QueryError, match="refused the login") as refusal:
        engine.server(replace(secured, password_file=None, password_env="WRONG")).query("SELECT 1")
    assert "hunter2" not in str(refusal.value)


def test_a_certificate_from_an_unknown_authority_is_refused(secured):
    with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        engine.server(replace(secured, ca_file=None)).query("SELECT 1")


def test_a_silent_server_times_out_and_shows_in_health(secured):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = ClickHouseSettings(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=1)
        with pytest.raises(UnavailableError, match="timed out"):
            engine.server(settings).query("SELECT 1")
    assert "clickhouse does not answer" in metrics.problems()
    engine.server(secured).query("SELECT 1")
    assert "clickhouse does not answer" not in metrics.problems()


def test_errors_that_waiting_can_clear_are_told_from_the_rest(session):
    store = session.ledger.engine
    store.execute(
        "CREATE TABLE few (n UInt8) ENGINE = MergeTree ORDER BY n"
        " SETTINGS parts_to_throw_insert = 1"
    )
    store.insert("few", b"[1]")
    with pytest.raises(UnavailableError, match="TOO_MANY_PARTS"):
        store.insert("few", b"[2]")
    store.execute(
        "CREATE TABLE roomy (n UInt8) ENGINE = MergeTree ORDER BY n"
        f" SETTINGS min_free_disk_bytes_to_perform_insert = {2**60}"
    )
    with pytest.raises(UnavailableError, match="NOT_ENOUGH_SPACE"):
        store.insert("roomy", b"[1]")
    with pytest.raises(UnavailableError, match="TIMEOUT_EXCEEDED"):
        store.query("SELECT sum(number) FROM system.numbers SETTINGS max_execution_time = 0.01")
    with pytest.raises(QueryError, match="INCORRECT_DATA"):
        store.insert("gap_rows", b"[oops")
    with pytest.raises(QueryError, match="UNKNOWN_TABLE"):
        store.query(f"SELECT '{'x' * 5000}' FROM absent")


def test_a_stray_config_in_the_working_folder_is_not_loaded(tmp_path, monkeypatch):
    (tmp_path / "config.xml").write_text("<another program's")
    monkeypatch.chdir(tmp_path)
    with closing(engine.embedded(tmp_path / "store")) as store:
        assert store.query("SELECT 1", fmt="TSV") == b"1\n"


def test_a_short_command_frees_replaced_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "LONGEST_LIFETIME", 0)
    monkeypatch.setattr(engine, "sweep", lambda *a, **k: sweep(*a, **k | {"patience": 60}))
    store = engine.embedded(tmp_path)
    store.execute(
        "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS old_parts_lifetime = 0"
    )
    store.insert("t", b"[1]")
    store.insert("t", b"[2]")
    store.execute("OPTIMIZE TABLE t FINAL")
    store.close()
    assert len(list(tmp_path.glob("store/*/*/all_*"))) == 1


def test_a_replicated_database_gets_every_table_replicated_and_quorum_reads(
    clickhouse, session, tmp_path, monkeypatch
):
    """No Keeper runs in the tests: the statements are parsed, and run without replication."""
    sent, replicated = [], engine.replicated
    monkeypatch.setattr(engine.Server, "_database_engine", lambda *_: "Replicated")
    monkeypatch.setattr(engine, "replicated", lambda sql: sent.append(replicated(sql)) or sql)
    engine.server(replace(clickhouse.settings, database="default")).execute(
        f"CREATE DATABASE {clickhouse.settings.database}"
    )
    with Session(Config(data=tmp_path / "other", clickhouse=clickhouse.settings)) as other:
        assert other.ledger.rows("""SELECT getSetting('select_sequential_consistency'),
            getSetting('insert_quorum'), getSetting('insert_quorum_parallel')""") == [
            [True, "auto", False]
        ]
    tables = [sql for sql in sent if "CREATE TABLE" in sql]
    migrations = Path(schemas.__file__).parent.glob("migrations/*.sql")
    assert len(tables) == 1 + sum(path.read_text().count("CREATE TABLE") for path in migrations)
    for sql in tables:
        ((parsed,),) = session.ledger.rows("SELECT formatQuery({sql:String})", {"sql": sql})
        assert re.search(r"ENGINE = Replicated\w*MergeTree", parsed)
        assert "replicated_deduplication_window = 0" in parsed

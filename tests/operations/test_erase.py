import orjson
import pytest

from jobledger.feeds.reader import open_feed
from jobledger.maintenance import forget
from jobledger.operations.erasing import erase
from jobledger.schemas import facts
from jobledger.schemas.batch import Reject
from jobledger.schemas.errors import UsageError
from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import now_ms
from tests.operations.sample import HOUR, T0, batch, job

USER = "wilhelmina"
# A log gives a DAG node's name apart from its owner.
NODE_NAME = facts.described(T0, 1, name="secret-node")


def history():
    return batch(
        {
            "1.0": [*job(USER, name="secret-thesis"), NODE_NAME],
            "2.0": job("bob", name="render"),
            "3.0": job(USER) + job("carol", T0 + 5 * HOUR, name="reuse"),
            "4.0": job(f"{USER}2"),
        },
        rejects=[
            Reject(f"/home/{USER}/job.log:70", "torn", f'Owner = "{USER}"; secret-thesis'),
            Reject("EventLog:9", "torn", "bob"),
        ],
    )


def shown(session):
    return session.ledger.rows(
        "SELECT job_id, user, name, core_seconds FROM jobs ORDER BY job_id, submitted_at"
    )


AFTER = [
    ["1.0", "p-17", None, 7200],
    ["2.0", "bob", "render", 7200],
    ["3.0", "p-17", None, 7200],
    ["3.0", "carol", "reuse", 7200],
    ["4.0", f"{USER}2", None, 7200],
]


def all_stored_text(session):
    """Replaced rows too, which the views hide."""
    tables = session.ledger.rows(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"
    )
    text = "".join(str(session.ledger.rows(f"SELECT * FROM {name}")) for (name,) in tables)
    return text.replace(f"{USER}2", "")


def test_the_name_leaves_every_table_and_file_and_the_usage_stays(session):
    session.send([history()])
    engine = session.ledger.engine
    engine.insert("alerts_feed (key, sequence, user)", orjson.dumps(["a", 1, USER]))
    engine.insert("statement_lines (closing, source, user)", orjson.dumps([1, "ap1", USER]))
    assert USER in all_stored_text(session)
    parts = "SELECT path FROM system.parts WHERE active AND table != 'store_state'"
    old_parts = session.ledger.rows(parts)

    done = erase(session, USER, "p-17")

    assert (done.jobs, done.rejects, done.files_are_gone) == (2, 1, True)
    assert shown(session) == AFTER
    assert USER not in all_stored_text(session)
    assert "secret" not in all_stored_text(session)
    assert session.ledger.rows("SELECT user FROM statement_lines") == [["p-17"]]
    assert session.ledger.rows("SELECT origin, excerpt FROM rejects ORDER BY origin") == [
        ["/home/p-17/job.log:70", None],
        ["EventLog:9", "bob"],
    ]
    folders = {f"{path}/" for path in session.config.data.rglob("*")}
    assert {path for (path,) in session.ledger.rows(parts)} <= folders
    assert not {path for (path,) in old_parts} & folders
    assert not any(USER in it.read_text() for it in session.config.data.rglob("mutation_*.txt"))


def test_the_name_stays_gone_when_input_is_read_again_forgotten_or_backfilled(session):
    session.send([history()])
    erase(session, USER, "p-17")
    versions = session.ledger.rows("SELECT version FROM jobs ORDER BY job_id")

    session.send([history()])
    assert session.ledger.rows("SELECT version FROM jobs ORDER BY job_id") == versions
    forget(session, "ap1", 0, FOREVER)
    session.send([batch({"1.0": [NODE_NAME]})])
    session.send([history(), batch({"0.0": job(USER, T0 - 9 * HOUR, name="secret")})])

    assert shown(session) == [["0.0", "p-17", None, 7200], *AFTER]
    assert USER not in all_stored_text(session)


def test_a_later_holder_of_the_login_and_other_sources_keep_the_name(session):
    session.send([batch({"1.0": job(USER)}), batch({"1.0": job(USER)}, "ap2")])
    erase(session, USER, "erased", "ap1")
    session.send([batch({"9.0": job(USER, now_ms() + 1000)})])
    assert session.ledger.rows("SELECT source, job_id, user FROM jobs ORDER BY ALL") == [
        ["ap1", "1.0", "erased"],
        ["ap1", "9.0", USER],
        ["ap2", "1.0", USER],
    ]


def test_the_feed_replaces_the_messages_that_had_the_name(session):
    name = 'CORP\\o\'neil "x"'
    session.send([batch({"1.0": job(name)})])
    with open_feed(session, "jobs") as feed:
        (before,) = feed.read()
        erase(session, name, "erased")
        (after,) = feed.read()
    assert after.message["version"] > before.message["version"]
    assert after.message["jobs"][0]["user"] == "erased"


def test_a_pseudonym_that_holds_the_name_is_refused(session):
    with pytest.raises(UsageError, match="does not contain it"):
        erase(session, "bob", "ex-bob")


def test_the_command_asks_first(cli):
    assert "Aborted" in cli("erase", "bob", stdin="n\n", status=1).stderr


def test_a_pseudonym_can_be_erased_in_its_turn(session):
    session.send([history()])
    erase(session, USER, "p-17")
    assert erase(session, "p-17", "erased").jobs == 2
    session.send([history()])
    assert "p-17" not in str(session.ledger.rows("SELECT facts FROM ledger"))
    assert shown(session)[0] == ["1.0", "erased", None, 7200]

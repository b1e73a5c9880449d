import io

from jobledger.config import load_config
from jobledger.operations.backups import back_up, restore
from jobledger.operations.doctor import examine
from jobledger.operations.erasing import erase
from jobledger.session import Session
from tests.operations.sample import batch, job
from tests.support.cli import wait_for

USERS = "SELECT job_id, user, core_seconds FROM jobs ORDER BY job_id"


def test_workers_erase_and_after_a_restore_replay_what_the_backup_lacks(cli, kafka, clickhouse):
    cli.configure(kafka.section() + clickhouse.section())
    config, backup = load_config(cli.config, cli.data), io.BytesIO()
    worker = cli.start("worker")
    with Session(config) as session:
        session.send([batch({"1.0": job("ann"), "2.0": job("ann", hours=None)})])
        wait_for(session.settle)
        assert {finding.level for it, finding in examine(session) if it == "kafka"} == {"ok"}
        assert erase(session, "ann", "erased").jobs == 2
        back_up(session, backup)
        session.send([batch({"2.0": job("ann", hours=2), "3.0": job("bob")})])
        wait_for(session.settle)
        expected = [["1.0", "erased", 7200], ["2.0", "erased", 14400], ["3.0", "bob", 7200]]
        assert session.ledger.rows(USERS) == expected
        worker.terminate()
        assert worker.wait() == 0
        session.ledger.engine.execute(f"DROP DATABASE {clickhouse.settings.database}")

    with Session(config) as session:
        restore(session, backup)
        assert session.ledger.rows("SELECT count() FROM jobs") == [[2]]
        cli.start("worker")
        wait_for(lambda: session.ledger.rows(USERS) == expected)
        assert "ann" not in str(session.ledger.rows("SELECT facts FROM ledger"))

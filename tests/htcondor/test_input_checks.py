"""Which source input belongs to, and the stop when its clocks disagree."""

from datetime import UTC

import pytest

from jobledger.ingest.checks import InputChecks
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import UsageError
from tests.htcondor.test_history_pools import NINE, read
from tests.support.condor_ads import POOLS, T0, captured, completed, history, text_of
from tests.support.loading import batches_of

CHICAGO = POOLS / "json-rotn"  # its user logs are in local time, and have no header
TOTALS = (
    "SELECT source, count() AS jobs, sum(wall_seconds) AS wall FROM jobs GROUP BY ALL ORDER BY 1"
)


def ingest(session, batches, source=None):
    checks = InputChecks(session)
    for batch in batches:
        identity, batch.source = batch.source, source or batch.source
        checks.examine(batch, identity, is_named=bool(source))
    session.send(batches)


def test_one_access_point_counts_once_and_two_stay_apart(cli, tmp_path):
    pool = POOLS / "text-cpu"
    for name in ("EventLog", "history"):
        text = text_of(captured(pool, name)).replace("ap1.example.org", "ap2.example.org")
        (tmp_path / name).write_text(text)

    cli("ingest", pool / "EventLog", tmp_path / "history")
    cli("ingest", pool / "history.gz", tmp_path / "EventLog")

    first, second = cli.sql(TOTALS)
    assert (first["source"], first["jobs"]) == ("ap1.example.org", 9)
    assert second == first | {"source": "ap2.example.org"}


def test_clocks_that_disagree_in_one_command_stop_it_before_harm_is_done(cli):
    paths = (CHICAGO / "userlogs", CHICAGO / "history.gz")

    stopped = cli("ingest", *paths, status=2)
    cli("ingest", *paths, "--timezone", "America/Chicago")

    assert "6:00:00 apart" in stopped.stderr
    assert "--timezone" in stopped.stderr
    assert cli.sql(TOTALS)[0]["jobs"] == 6


def test_clocks_that_disagree_in_two_commands(session):
    def logs():
        return batches_of(*sorted((CHICAGO / "userlogs").iterdir()), zone=UTC)

    ingest(session, logs(), "log first")
    ingest(session, batches_of(CHICAGO / "history.gz"), "history first")

    with pytest.raises(UsageError, match=r"--timezone.*forget --source log first"):
        ingest(session, batches_of(CHICAGO / "history.gz"), "log first")
    with pytest.raises(UsageError, match="--timezone"):
        ingest(session, logs(), "history first")


def test_right_input_is_never_stopped(session):
    checks = InputChecks(session)
    for kinds in (["history"], ["log", "epoch_history"]):
        batches = []
        for pool in NINE:
            for batch in read(pool, *kinds):
                batch.source = pool
                checks.examine(batch, pool, is_named=False)
                batches.append(batch)
        session.send(batches)

    assert len(session.ledger.rows(TOTALS)) == 9


def test_a_job_that_recurs_by_the_clock_is_no_clock_error(session):
    def day(number):
        at = (T0 + number * 86400) * 1000
        ids = ("1", f"{number}1", f"{number}2")
        said = [facts.submitted(at, facts.PER_ATTEMPT), facts.finished(at + 60_000, "completed")]
        return [Batch("cluster", "slurm", dict.fromkeys(ids, said))]

    ingest(session, day(1))
    ingest(session, day(2))

    assert session.ledger.rows(TOTALS)[0][1] == 6


def test_files_that_cannot_settle_the_source_ask_for_it(session, tmp_path):
    def ads(name, start=T0 + 10):
        (tmp_path / "history").write_text(
            history(completed(start=start, GlobalJobId=f"{name}#1.0#1"))
        )
        return batches_of(tmp_path / "history")

    ingest(session, ads("ce.example.org"))

    with pytest.raises(UsageError, match=r"two different jobs at once.*--source"):
        ingest(session, ads("ce.example.org", start=T0 + 50))
    for name in ("ce", "second@ce.example.org", "192.0.2.1"):
        with pytest.raises(UsageError, match=r"--source ce\.example\.org if they are one"):
            ingest(session, ads(name))
    ingest(session, ads("second@ce.example.org", start=T0 + 50))
    ingest(session, ads("ce"), "ce.example.org")
    assert [row[1] for row in session.ledger.rows(TOTALS)] == [1, 1]

"""Which source input belongs to, and the stop when its clocks disagree."""

from datetime import UTC

import pytest

from jobledger.connectors.base import ReadOptions
from jobledger.connectors.htcondor import files
from jobledger.ingest.checks import InputChecks
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import UsageError
from tests.htcondor.test_history_pools import NINE, read
from tests.slurm.ledger import sacct, written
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


FIRST_ATTEMPT = "7|ann|COMPLETED|@0|@0|@0|@3600|1"


@pytest.mark.parametrize(
    "later",
    [
        "7|bob|COMPLETED|@7200|@7200|@7200|@10800|1",
        "7|ann|FAILED|@7200|@7200|@7200|@10800|1",
        "7|ann|COMPLETED|@7200|@7200|@7200|@7260|1",
        "7|ann|COMPLETED|@86400|@86400|@86400|@90000|1",
        "7|ann|COMPLETED|@31536000|@31536000|@31536000|@31539600|1",
    ],
)
def test_an_id_used_again_whole_hours_later_is_no_clock_error(session, tmp_path, later):
    for row in (FIRST_ATTEMPT, later):
        ingest(session, written(tmp_path, sacct(row)), "cluster")

    assert session.ledger.rows(TOTALS)[0][1] == 2


def test_ads_whole_hours_apart_are_two_jobs(session, tmp_path):
    for start in (T0 + 10, T0 + 7210):
        (tmp_path / "history").write_text(history(completed(start=start)))
        ingest(session, batches_of(tmp_path / "history"), "ap")

    assert session.ledger.rows(TOTALS)[0][1] == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("7|ann|COMPLETED|@7200|@7200|@7200|@10800|1", "2:00:00 apart.*--timezone"),
        ("7|bob|COMPLETED|@100|@100|@100|@200|1", "two different jobs at once.*--source"),
    ],
)
def test_slurm_files_in_another_zone_or_of_another_cluster_stop(session, tmp_path, other, message):
    ingest(session, written(tmp_path, sacct(FIRST_ATTEMPT)))

    with pytest.raises(UsageError, match=message):
        ingest(session, written(tmp_path, sacct(other)))


def test_a_table_without_ids_does_not_stop_the_other_files(tmp_path):
    table = tmp_path / "table"
    table.write_text(f"Owner JobStartDate CompletionDate\nann {T0} {T0 + 5}\n")

    batches = batches_of(table, POOLS / "text-cpu" / "history.gz")

    assert sum(len(batch.facts) for batch in batches) == 9
    assert "--source of its own" in batches[-1].failures[0]
    with pytest.raises(UsageError, match="--source of its own"):
        batches_of(table)


def test_a_config_file_that_lists_attributes_is_no_table():
    head = b'JOB_TRANSFORM_Notes @=end\n  SET Attrs "Owner,AcctGroup,RequestCpus,GlobalJobId"\n'
    assert not files.recognises(head, ReadOptions(None))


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

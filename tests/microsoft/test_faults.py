"""Totals against the stand-ins' own truth, with failing requests and killed pollers."""

import base64
import random
from contextlib import suppress

import pytest

from jobledger.schemas.errors import UnavailableError
from tests.microsoft.rig import TOTALS, KilledError, assert_totals
from tests.support import azure_batch, hpc_pack
from tests.support.cli import wait_for
from tests.support.microsoft_workloads import END, batch_workload, hpc_workload

WORKLOADS = {"batch": batch_workload, "hpc": hpc_workload}


@pytest.mark.parametrize("kind", WORKLOADS)
@pytest.mark.parametrize(("seed", "longest_pause"), [(1, 150), (2, 400), (3, 2000)])
def test_totals_are_true_with_failures_and_kills(request, monkeypatch, kind, seed, longest_pause):
    monkeypatch.setattr("jobledger.connectors.watching._RECORDS_PER_BATCH", 40)
    rig, rng = request.getfixturevalue(kind), random.Random(seed)
    rig.service.jobs, truth = WORKLOADS[kind](seed)
    rig.service.page_size, rig.service.failure_rate = 12, 0.2
    now = 0
    while now < 3000:
        now += rng.randrange(1, longest_pause)
        with suppress(KilledError, UnavailableError):
            rig.poll(now, is_killed=lambda: rng.random() < 0.06)
    rig.service.failure_rate = 0
    rig.poll(END)
    rig.assert_totals(truth)


def test_the_command_survives_sigkill_and_a_wrong_key_and_leaks_nothing(cli, tmp_path):
    (batch_jobs, batch_truth), (hpc_jobs, hpc_truth) = batch_workload(4), hpc_workload(4)
    wrong_key = base64.b64encode(b"the wrong key").decode()
    with azure_batch.AzureBatch(batch_jobs) as batch, hpc_pack.HpcPack(hpc_jobs) as hpc:
        (tmp_path / "wrong").mkdir()
        wrong = batch.source(tmp_path / "wrong", "locked-out")
        (tmp_path / "wrong/batch.key").write_text(wrong_key)
        cli.configure(batch.source(tmp_path) + hpc.source(tmp_path) + wrong)
        batch.failure_rate = hpc.failure_rate = 0.2
        logs, rng = "", random.Random(4)
        for now in (500, 900):
            batch.now = hpc.now = now
            process = cli.start("run")
            enough = len(batch.requests) + rng.randrange(15, 40)
            wait_for(lambda enough=enough: len(batch.requests) > enough, interval=0.005)
            process.kill()
            process.wait()
            logs += process.log.read_text()
        batch.now = hpc.now = END
        batch.failure_rate = hpc.failure_rate = 0
        logs += cli("run", "--once", status=1).stderr

    assert "locked-out (tasks) stopped: GET /jobs was answered with 403" in logs
    rows = cli.sql(TOTALS.replace("GROUP BY", "GROUP BY source,").replace("FROM", ", source FROM"))
    for source, truth in (("batch", batch_truth), ("hpc", hpc_truth)):
        assert_totals([list(row.values()) for row in rows if row["source"] == source], truth)
    facts = str(cli.sql("SELECT * FROM ledger"))
    positions = "".join(path.read_text() for path in (cli.data / "positions").iterdir())
    for secret in (azure_batch.KEY, wrong_key, azure_batch.SECRET, hpc_pack.PASSWORD):
        assert secret not in logs + facts + positions

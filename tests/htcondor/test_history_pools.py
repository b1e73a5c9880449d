"""History, epoch history and event logs of real pools, alone and together."""

import json
from zoneinfo import ZoneInfo

import pytest

from tests.htcondor.test_text_pools import expected_state, global_log, scenarios
from tests.support.condor_ads import (
    POOLS,
    UNIVERSES,
    captured,
    captured_ads,
    jobs_of,
    rejects_of,
    text_of,
    timelines,
)
from tests.support.loading import batches_of, view

NINE = sorted(path.parent.name for path in POOLS.glob("*/history.json.gz"))


def read(pool, *kinds):
    paths = {"log": global_log(pool)} | {
        name: [captured(POOLS / pool, name)] for name in kinds if name != "log"
    }
    zone = ZoneInfo(scenarios(pool)["timezone"])
    batches = [it for kind in kinds for it in batches_of(*paths[kind], zone=zone)]
    assert rejects_of(batches) == []
    return batches


def test_log_then_history_equals_history_then_log(session):
    assert len(NINE) == 9
    orders = {"forwards": ("log", "history"), "backwards": ("history", "log")}
    for step in (0, 1):
        batches = []
        for order, kinds in orders.items():
            for pool in NINE:
                for batch in read(pool, kinds[step]):
                    batch.source = f"{order} {pool}"
                    batches.append(batch)
        session.send(batches)

    for name in ("jobs", "runs", "spans"):
        rows = session.ledger.table(f"SELECT * FROM {name} ORDER BY ALL").rows
        forwards, backwards = (
            [[row[0].partition(" ")[2], *row[1:]] for row in rows if row[0].startswith(order)]
            for order in orders
        )
        assert forwards == backwards
    assert len(view(session, "jobs")) == 2 * sum(len(scenarios(it)["jobs"]) for it in NINE)


@pytest.mark.parametrize("pool", NINE)
def test_history_gives_owners_and_groups_and_spoils_nothing(pool):
    jobs = jobs_of(read(pool, "log", "history", "epoch_history"))

    for job_id in captured_ads(POOLS / pool):
        job, truth = jobs[job_id], scenarios(pool)["jobs"][job_id]
        assert (job.user, job.account) == (truth["owner"], truth["accounting_group"]), job_id
        assert (job.state, job.runs) == (expected_state(truth), truth["runs"]), job_id
        assert job.cores >= truth["request_cpus"], job_id  # a reused slot can be larger
        if "seconds_executed" in truth:
            slack = 2000 * truth["runs"]
            executed = truth["seconds_executed"] * 1000
            assert job.executing - slack <= executed <= job.executing + job.unproven + slack, job_id
            assert job.suspended == pytest.approx(truth["seconds_suspended"] * 1000, abs=slack)


@pytest.mark.parametrize("pool", ["text-default", "text-utc-attrs", "text-v23"])
def test_a_killed_shadow_gets_the_figure_of_history(pool):
    (job_id,) = (
        k for k, it in scenarios(pool)["jobs"].items() if it["scenario"] == "shadow_killed"
    )
    booked = captured_ads(POOLS / pool)[job_id]["RemoteWallClockTime"] * 1000

    job = jobs_of(read(pool, "log", "history"))[job_id]

    assert jobs_of(read(pool, "log"))[job_id].wall < booked - 2000
    assert (job.wall, job.unproven, job.runs) == (pytest.approx(booked, abs=1000), 0, 2)


@pytest.mark.parametrize("pool", NINE)
def test_history_alone_gives_its_own_figures(pool):
    jobs = jobs_of(read(pool, "history"))

    for job_id, ad in captured_ads(POOLS / pool).items():
        job, truth = jobs[job_id], scenarios(pool)["jobs"][job_id]
        assert job.state == expected_state(truth), job_id
        if ad.get("NumShadowStarts") == 1:
            assert job.wall == ad["RemoteWallClockTime"] * 1000, job_id
        if "reconnect" in truth["scenario"]:  # the dates prove what the schedd has dropped
            assert job.executing == pytest.approx(truth["seconds_executed"] * 1000, abs=3000)
        elif not job.unproven:
            assert job.core_time == pytest.approx(ad["CumulativeSlotTime"] * 1000, abs=1), job_id
            assert job.suspended == pytest.approx(ad["CumulativeSuspensionTime"] * 1000, abs=1)


def test_history_alone_counts_the_cpu_of_every_run():
    jobs = jobs_of(read("text-cpu", "history"))

    for job_id, truth in scenarios("text-cpu")["jobs"].items():
        least = truth["cpu_seconds"] - 2 * truth["process_starts"]
        assert least <= jobs[job_id].cpu / 1000 <= truth["cpu_seconds"] + 1, job_id
    assert 0.75 < jobs["3.0"].cpu_counted / jobs["3.0"].cpu_capacity < 1.05


@pytest.mark.parametrize("pool", NINE)
def test_each_spelling_of_history_gives_the_same(pool, tmp_path):
    raw = text_of(captured(POOLS / pool, "history"))
    printed = tmp_path / "long.txt"
    lines = ("" if line.startswith("***") else line for line in raw.splitlines())
    printed.write_text("\r\n".join(lines))
    per_line = tmp_path / "history.jsonl"
    ads = json.loads(text_of(POOLS / pool / "history.json.gz"))
    per_line.write_text("".join(json.dumps(ad) + "\n" for ad in ads))

    expected = timelines(read(pool, "history"))
    for path in (printed, per_line, POOLS / pool / "history.json.gz"):
        assert timelines(batches_of(path)) == expected, path.name


def test_epoch_history_alone_dates_every_run():
    found = timelines(read("text-default", "epoch_history"))

    for job_id in ("8.0", "40.0", "42.0"):  # vacated twice; rerun by policy; retried twice
        (job,), runs, _ = found[job_id]
        truth = scenarios("text-default")["jobs"][job_id]
        assert job.state == "completed"
        for run, process in zip(runs, truth["processes"], strict=True):
            assert run.ended_at / 1000 == pytest.approx(process["end"], abs=2)
            assert run.lost == run.wall * (run is not runs[-1])


def test_a_listing_of_the_queue_measures_open_jobs_up_to_its_own_time():
    jobs = jobs_of(read("text-default", "log", "queue.json"))

    for job_id in ("50.0", "51.0", "52.0", "53.0"):
        job, truth = jobs[job_id], scenarios("text-default")["jobs"][job_id]
        assert (job.user, job.state) == (truth["owner"], expected_state(truth))
        assert job.executing == pytest.approx(truth["seconds_executed"] * 1000, abs=2000)


def test_jobs_on_the_access_point_can_be_told_apart():
    jobs = jobs_of(read("text-default", "history"))

    kinds = {
        scenarios("text-default")["jobs"][job_id]["scenario"]
        for job_id, job in jobs.items()
        if job.category == "access_point"
    }
    assert kinds == {
        "dag_manager", "local_universe", "scheduler_universe", "scheduler_universe_removed",
    }  # fmt: skip


@pytest.mark.parametrize("names", [["EventLog"], ["history.gz"], ["EventLog", "history.gz"]])
def test_routed_jobs_are_charged_once_and_parallel_ones_for_all_nodes(names):
    # 1.0 slept 14 s on 2 cores as its copy 5.0. 2.0 had 3 nodes of 2 cores, and 4.0 had 2 of 1.
    jobs = jobs_of(batches_of(*(UNIVERSES / name for name in names), zone=ZoneInfo("UTC")))

    assert (jobs["1.0"].core_time, jobs["1.0"].state) == (0, "completed")
    assert jobs["1.0"].charged_to
    assert jobs["5.0"].core_time == 14_000 * 2
    assert jobs["2.0"].core_time == jobs["2.0"].wall * 6 >= 60_000
    assert jobs["4.0"].core_time == jobs["4.0"].wall * 2 >= 16_000

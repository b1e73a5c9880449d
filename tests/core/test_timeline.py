"""The accounting rules, each on a few facts whose answer is worked out by hand."""

import pytest

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage
from jobledger.schemas.facts import LOGGED, PER_ATTEMPT, TRANSFER_DONE, TRANSFER_STARTED
from jobledger.streams.factset import in_order, merge
from jobledger.streams.timeline import derive
from tests.support.loading import view

START = 1_767_225_600_000  # 2026-01-01


def at(seconds):
    return START + seconds * 1000


def derived(*said):
    return derive("7.0", in_order(said))


def phases(spans):
    return [
        (it.phase, (it.started_at - START) / 1000, (it.ended_at - START) / 1000) for it in spans
    ]


def test_each_run_is_weighted_by_its_own_cores_and_only_the_evicted_one_is_lost():
    (job,), runs, spans = derived(
        facts.submitted(at(0), LOGGED),
        facts.staging_in(at(10), TRANSFER_STARTED),
        facts.executing(at(15), cores=1),
        facts.suspended(at(20)),
        facts.resumed(at(30)),
        facts.run_ended(at(40), "evicted"),
        facts.used(at(40), 14_000, 1000),
        facts.executing(at(50), cores=4),
        facts.staging_out(at(60), TRANSFER_STARTED),
        facts.run_ended(at(62), "completed"),
        facts.used(at(62), 7000, 0),
        facts.finished(at(62), "completed", 0),
    )

    assert phases(spans) == [
        ("queued", 0, 10), ("staging_in", 10, 15), ("executing", 15, 20), ("suspended", 20, 30),
        ("executing", 30, 40), ("queued", 40, 50), ("executing", 50, 60), ("staging_out", 60, 62),
    ]  # fmt: skip
    assert (job.wait, job.wall, job.executing, job.suspended) == (10_000, 42_000, 25_000, 10_000)
    assert (job.core_time, job.lost_core_time) == (30_000 + 4 * 12_000, 30_000)
    assert job.cpu_counted / job.cpu_capacity == 22 / (15 + 4 * 10)
    assert [run.outcome for run in runs] == ["evicted", "completed"]


def test_a_run_with_no_recorded_end_counts_to_its_last_sign_of_life():
    (job,), _, spans = derived(
        facts.executing(at(0), cores=2),
        facts.alive(at(30)),
        facts.executing(at(100), cores=2),
        facts.finished(at(110), "completed", 0, ends_run=True),
    )

    assert phases(spans) == [("executing", 0, 30), ("unproven", 30, 100), ("executing", 100, 110)]
    assert (job.core_time, job.unproven_core_time) == (80_000, 140_000)
    assert (job.submitted_at, job.wait, job.cpu) == (None, None, None)


def test_work_before_a_checkpoint_is_not_lost():
    (job,), _, _ = derived(
        facts.executing(at(0), cores=1),
        facts.staging_out(at(50), TRANSFER_STARTED),
        facts.staging_out(at(55), TRANSFER_DONE),
        facts.run_ended(at(80), "evicted"),
    )

    assert (job.core_time, job.lost_core_time, job.state) == (80_000, 25_000, "waiting")


def test_a_job_submitted_on_hold_waits_from_its_release():
    (job,), _, spans = derived(
        facts.submitted(at(0), LOGGED), facts.released(at(60)), facts.executing(at(65))
    )

    assert phases(spans)[:2] == [("held", 0, 60), ("queued", 60, 65)]
    assert (job.wait, job.core_time) == (5000, None)


def test_a_later_use_of_the_id_is_another_job():
    jobs, _, _ = derived(
        facts.submitted(at(0), LOGGED),
        facts.described(at(0), user="first"),
        facts.executing(at(5)),
        facts.submitted(at(1000), LOGGED),
        facts.described(at(1000), user="second"),
        facts.finished(at(1001), "removed"),
    )

    assert [(job.user, job.state, job.wall, job.unproven) for job in jobs] == [
        ("first", "unknown", 0, 995_000),
        ("second", "removed", 0, 0),
    ]


@pytest.mark.parametrize(("resubmitted", "jobs"), [(20, 1), (21, 1), (86400, 2)])
def test_a_new_submit_time_is_a_requeue_only_right_after_the_last_attempt(resubmitted, jobs):
    found, runs, _ = derived(
        facts.submitted(at(0), PER_ATTEMPT, lap=1),
        facts.run(at(5), ended_at=at(20), outcome="preempted", executing_at=at(5)),
        facts.finished(at(20), "failed"),
        facts.submitted(at(resubmitted), PER_ATTEMPT, lap=1),
        facts.run(at(90000), executing_at=at(90000)),
    )

    assert (len(found), len(runs), found[-1].state) == (jobs, 2, "running")


@pytest.mark.parametrize(("is_free", "wall"), [(True, 13_000), (False, 25_000)])
def test_suspension_is_charged_as_the_scheduler_charges_it(is_free, wall):
    report = facts.run(
        at(0), ended_at=at(25), executing_at=at(0), suspended=12_000, suspension_is_free=is_free
    )
    (job,), _, _ = derived(report, facts.finished(at(25), "completed", 0))

    assert (job.wall, job.executing, job.suspended) == (wall, 13_000, 12_000)


def test_samples_do_not_pile_up():
    known, weight = [], 0
    for second in range(1, 100):
        known, heavier = merge(known, [facts.progress(at(second), at(0), second)])
        assert heavier > weight
        weight = heavier

    assert known == [facts.progress(at(99), at(0), 99)]


@pytest.mark.parametrize(
    ("coverage", "seconds"),
    [
        ([], 0),
        ([(0, 100, 0, 1)], 90),
        ([(0, 100, 0, 1), (80, 200, 0, 1)], 190),
        ([(0, 100, 0, 1), (150, 200, 0, 1)], 90),
        ([(50, 200, 0, 1)], 0),
        ([(0, 100, 0, 2)], 0),
        ([(0, 100, 0, 2), (0, 60, 1, 2)], 50),
    ],
    ids=["none", "one", "overlap", "gap", "begun later", "a shard is silent", "a shard lags"],
)
def test_a_running_job_grows_only_within_unbroken_coverage(session, coverage, seconds):
    running = {"1.0": [facts.executing(at(10), cores=2)]}
    session.send([Batch("here", "any", running), Batch("elsewhere", "any", running)])
    for start, end, shard, shards in coverage:
        heartbeat = [Coverage("log", at(start), at(end))]
        session.send([Batch("here", "any", coverage=heartbeat, shard=shard, shards=shards)])

    assert view(session, "jobs", "here")[0]["core_seconds"] == 2 * seconds
    assert view(session, "runs", "here")[0]["executing_seconds"] == seconds
    assert view(session, "spans", "here")[0]["seconds"] == seconds
    assert view(session, "jobs", "elsewhere")[0]["core_seconds"] == 0


def test_the_wait_is_unknown_where_earlier_runs_are_known_only_by_their_number():
    (job,), _, _ = derived(
        facts.submitted(at(0)),
        facts.run(at(100), ended_at=at(110), executing_at=at(100), outcome="completed"),
        facts.finished(at(110), "completed", 0),
        facts.totals(at(110), runs=3),
    )

    assert (job.runs, job.wall, job.wait) == (3, 10_000, None)


def test_runs_spread_from_a_total_add_up_to_it():
    (job,), runs, _ = derived(
        facts.submitted(at(0)),
        facts.run(at(100), ended_at=at(110), executing_at=at(100), outcome="completed"),
        facts.finished(at(110), "completed", 0),
        facts.totals(at(110), runs=4, wall=20_000),
    )

    assert (len(runs), job.wall) == (4, 20_000)

"""What happens to a Batch task, and what the ledger makes of it."""

import pytest

from tests.support.azure_batch import Job, Pool, Run, Task
from tests.support.stand_in import NEVER


def one_task(batch, *runs, **task):
    batch.service.jobs = [Job("Render", [Task("Frame1", list(runs), **task)])]


def test_job_statistics_are_there_one_poll_after_the_last_task_ends(batch):
    runs = [Run(0, 60, cpu=50), Run(10, 70, cpu=40), Run(100, 130, cpu=10)]
    batch.service.jobs = [Job("j", [Task(f"t{n}", [run]) for n, run in enumerate(runs)])]
    figures = "span_seconds, busy_seconds, overhead_seconds, wall_seconds"
    batch.poll(20, 40)
    assert batch.jobset(f"{figures}, running, waiting") == (40, 40, 0, 70, 2, 1)
    batch.poll(110)
    assert batch.jobset(f"{figures}, completed, ended_at") == (110, 80, 30, 130, 2, None)
    batch.poll(131)
    assert batch.jobset(f"{figures}, cpu_seconds, parallelism") == (130, 100, 30, 150, 100, 1.5)


def test_a_task_is_described_as_its_users_know_it(batch):
    task = Task("Frame1", [Run(5, 65, cpu=90)], slots=2)
    batch.service.jobs = [Job("Render", [task], metadata={"Project": "film", "who": "user1"})]
    batch.restart(user_metadata="who")
    batch.poll(100)
    assert batch.rows("scheduler, job_id, jobset_id, user, account, queue, state, exit_code") == [
        ("azure-batch", "Render/Frame1", "Render", "user1", "film", "pool", "completed", 0)
    ]
    assert batch.rows(
        "wait_seconds, cores, core_seconds, cpu_user_seconds, cpu_system_seconds, cpu_utilization"
    ) == [(5, 2, 120, 67.5, 22.5, 0.75)]


def test_changed_metadata_moves_the_tasks_already_stored(batch):
    one_task(batch, Run(0, 60))
    batch.service.jobs[0].metadata["project"] = "wrong"
    batch.poll(200)
    batch.service.jobs[0].metadata["project"] = "right"
    batch.poll(300)
    assert batch.rows("account") == [("right",)]
    assert batch.jobset("account") == ("right",)


STORIES = {
    "retry": [Run(10, 40, "retry", 1, 8), Run(40, 60, "retry", 1, 4), Run(60, 110, cpu=20)],
    "requeue": [Run(10, 60, "requeue", cpu=12), Run(100, 150, cpu=20)],
    "preempt": [Run(10, 60, "preempt", cpu=12), Run(100, 150, cpu=20)],
    "mixed": [Run(10, 30, "requeue", cpu=2), Run(50, 80, "requeue", cpu=10), Run(90, 140, cpu=20)],
}


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("polls", [range(0, 300, 5), [300], [20, 300], [20, 105, 300], [65, 300]])
def test_every_attempt_counts_whichever_of_them_the_polls_saw(batch, story, polls):
    one_task(batch, *STORIES[story])
    batch.poll(*polls)
    (found,) = batch.rows("runs, wall_seconds, lost_core_seconds, cpu_seconds")
    assert found == pytest.approx((len(STORIES[story]), 100, 50, 32), abs=0.01)


def test_every_attempt_counts_when_those_not_seen_lie_on_both_sides_of_a_seen_one(batch):
    runs = [Run(10, 90, "requeue"), Run(100, 200, "retry"), Run(200, 300, "requeue"), Run(310, 320)]
    one_task(batch, *runs)
    batch.poll(150, 1000)
    assert batch.rows("runs, wall_seconds") == [(4, 290)]


@pytest.mark.parametrize("story", STORIES)
def test_watched_attempts_are_exact_without_statistics(batch, story):
    one_task(batch, *STORIES[story], stats_delay=NEVER)
    batch.poll(*range(0, 300, 5))
    assert batch.runs("wall_seconds") == [(run.end - run.start,) for run in STORIES[story]]
    assert batch.rows("cpu_seconds, unproven_seconds") == [(None, 0)]


def test_an_attempt_whose_end_nothing_tells_counts_up_to_its_last_sign_of_life(batch):
    one_task(batch, Run(10, 200, "preempt"), Run(500, 550), stats_delay=NEVER)
    batch.poll(20, 50, 1000)
    assert batch.runs("outcome, wall_seconds, unproven_seconds") == [
        ("lost", 40, 450),
        ("completed", 50, 0),
    ]


@pytest.mark.parametrize("polls", [[20, 50, 70, 120, 300], [20, 70, 300], [300]])
def test_a_reactivated_task_is_one_job_with_both_runs(batch, polls):
    one_task(batch, Run(10, 40, exit_code=1, cpu=4), Run(100, 150, cpu=8), reactivated=60)
    for now in polls:
        batch.poll(now)
        state = {50: "failed", 70: "waiting", 300: "completed"}.get(now, "running")
        assert batch.rows("state") == [(state,)]
    assert batch.rows("runs, wall_seconds, cpu_seconds, exit_code") == [(2, 80, 12, 0)]


def test_a_start_stamped_just_before_the_creation_is_the_same_job(batch):
    one_task(batch, Run(9.994, 70), created=10)
    batch.poll(100)
    assert batch.rows("wait_seconds, wall_seconds") == [(0, 60)]


def test_ends_are_told_apart(batch):
    tasks = [
        Task("a", [Run(0, 50, exit_code=2)]),
        Task("b", [Run(0, 50, "terminate", 137)]),
        Task("c", [Run(0, 50, "timeout", 137)]),
        Task("d", terminated=30),
        Task("e"),
    ]
    batch.service.jobs = [Job("j", tasks, ended=400)]
    batch.poll(20, 300)
    assert batch.rows("state")[-1] == ("waiting",)
    batch.poll(500, 600)
    assert batch.rows("state, exit_code, runs, wall_seconds") == [
        ("failed", 2, 1, 50),
        ("removed", 137, 1, 50),
        ("timeout", 137, 1, 50),
        ("removed", None, 0, 0),
        ("removed", None, 0, 0),
    ]
    assert batch.rows("dateDiff('second', submitted_at, ended_at)")[-1] == (400,)


def test_a_running_task_shows_its_cpu_time_so_far(batch):
    one_task(batch, Run(0, 1000, cpu=500))
    batch.poll(10, 200, 210)
    assert batch.rows("state, wall_seconds, cpu_seconds, cpu_utilization") == [
        ("running", 210, 100, 0.5)
    ]


@pytest.mark.parametrize("job_ended", [70, NEVER])
def test_late_statistics_are_fetched(batch, job_ended):
    one_task(batch, Run(0, 60, cpu=40), stats_delay=1800)
    batch.service.jobs[0].ended = job_ended
    batch.poll(*range(100, 1800, 100))
    assert batch.rows("wall_seconds, cpu_seconds") == [(60, None)]
    batch.poll(3000)
    assert batch.rows("wall_seconds, cpu_seconds") == [(60, 40)]


def test_statistics_that_never_come_are_given_up(batch):
    one_task(batch, Run(0, 60), stats_delay=NEVER)
    batch.service.jobs[0].ended = 70
    batch.poll(*range(100, 14_000, 100))
    assert sum(request.path.endswith("/tasks") for request in batch.service.requests) < 16
    assert batch.requests_of_poll(14_000) == ["/jobs"]
    assert "watches" not in batch.position


def test_cores_are_the_share_of_the_nodes_that_a_task_takes(batch):
    run = [Run(0, 10)]
    tasks = [Task("a", run, slots=3), Task("b", run, instances=5), Task("manager", run)]
    auto_pool = Pool("auto_1", "Standard_F16s_v2", slots=64)
    batch.service.jobs = [
        Job("j1", tasks, manager="Manager"),
        Job("j2", [Task("a", run)], auto_pool, is_auto_pool=True, ended=20),
    ]
    batch.poll(100)
    assert batch.rows("cores") == [(3,), (20,), (4,), (0.25,)]


def test_an_unknown_size_is_filled_in_even_after_the_job_is_deleted(batch):
    pool = Pool("big", "Standard_E64_v5", slots=2, deleted=500)
    batch.service.jobs = [Job("j", [Task("t", [Run(0, 60)])], pool, ended=70, deleted=500)]
    batch.poll(100)
    assert batch.rows("wall_seconds, core_seconds") == [(60, None)]
    assert "standard_e64_v5 are unknown: add it to `vm_cores`" in batch.sent[-1].notes[0]
    batch.poll(200, 1000)
    batch.restart(vm_cores={"Standard_E64_v5": 64})
    batch.poll(1100)
    assert batch.rows("job_id, cores, core_seconds") == [("j/t", 32, 1920)]


def test_sizes_beyond_what_is_remembered_are_filled_in_from_a_new_listing(batch, monkeypatch):
    monkeypatch.setattr("jobledger.connectors.azure_batch.sizes.MAX_UNSIZED", 2)
    tasks = [Task(f"t{n}", [Run(0, 60)]) for n in range(5)]
    batch.service.jobs = [Job("j", tasks, Pool("big", "new_size", slots=1), ended=70)]
    batch.poll(200, 300)
    batch.restart(vm_cores={"new_size": 8})
    batch.poll(400)
    assert batch.rows("cores") == [(8,)] * 5


def test_a_pool_made_anew_does_not_lend_its_size_to_earlier_tasks(batch):
    old = Pool("p", "standard_d4s_v3", 1, deleted=100)
    new = Pool("p", "standard_f16s_v2", 1, created=110)
    batch.service.jobs = [
        Job("j1", [Task("t", [Run(0, 60)])], old),
        Job("j2", [Task("t", [Run(120, 130)])], new),
    ]
    batch.poll(200)
    assert batch.rows("cores") == [(None,), (16,)]
    batch.restart(slot_cores={"P": 4})
    batch.poll(300)
    assert batch.rows("cores") == [(4,), (16,)]

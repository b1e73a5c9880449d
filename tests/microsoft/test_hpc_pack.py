import msgspec
import pytest

from jobledger.schemas.errors import LedgerError, UnavailableError
from tests.microsoft.rig import Rig
from tests.support.certificates import self_signed
from tests.support.hpc_pack import DATE_FORMATS, PASSWORD, SECRET, HpcPack, Job, Run, Task
from tests.support.stand_in import Reply

REQUESTS = (
    "requests_incoming, requests_calculating, requests_calculated, requests_faulted,"
    " requests_purged"
)


def sweep(count, *runs):
    return [Task(f"1.{n}", list(runs), type="ParametricSweep") for n in range(1, count + 1)]


@pytest.mark.parametrize("date_format", DATE_FORMATS)
def test_tasks_are_followed_across_noon_in_the_servers_date_format(hpc, date_format):
    hpc.service.date_format = date_format
    if date_format.startswith("dd/"):
        hpc.service.filter_format = "%d/%m/%Y %H:%M:%S"
    tasks = [Task("1", [Run(100, 4300)], cores=4), Task("2", [Run(700, 800, "Failed", 3)])]
    hpc.service.jobs = [Job(7, tasks, project="wing")]
    hpc.poll(50, 200)
    assert hpc.rows("state, wall_seconds") == [("running", 100), ("waiting", 0)]
    hpc.poll(5000)
    assert hpc.rows(
        "scheduler, job_id, jobset_id, user, account, state, exit_code, wait_seconds,"
        " core_seconds, cpu_seconds"
    ) == [
        ("hpc-pack", "7.1", "7", "HPC\\user1", "wing", "completed", 0, 100, 16_800, None),
        ("hpc-pack", "7.2", "7", "HPC\\user1", "wing", "failed", 3, 700, 100, None),
    ]
    assert hpc.rows("ended_at")[0] == ("2026-03-02T13:01:40.000Z",)


def test_a_sweep_is_paged_and_its_master_is_no_job(hpc):
    hpc.service.page_size = 7
    master = Task("1", [Run(0, 60)], type="ParametricSweep")
    hpc.service.jobs = [Job(1, [master, *sweep(30, Run(0, 60))])]
    hpc.poll(100)
    assert hpc.jobset("jobs, completed, wall_seconds, parallelism") == (30, 30, 1800, 30)


@pytest.mark.parametrize("kind", ["Service", "NodePrep"])
def test_a_master_that_is_listed_without_instances_is_charged_itself(hpc, kind):
    hpc.service.jobs = [Job(1, [Task("1", [Run(0, 600)], cores=2, type=kind)])]
    hpc.poll(100, 300)
    assert hpc.rows("state, core_seconds") == [("running", 600)]
    hpc.poll(700)
    assert hpc.rows("state, core_seconds") == [("completed", 1200)]


def test_a_master_that_changes_long_after_its_instances_is_still_no_job(hpc):
    master = Task("1", [Run(0, 600)], type="ParametricSweep")
    hpc.service.jobs = [Job(1, [master, *sweep(2, Run(0, 60)), Task("2", [Run(0, 900)])])]
    hpc.poll(100, 300, 700)
    assert [job for (job,) in hpc.rows("job_id")] == ["1.1.1", "1.1.2", "1.2"]


def test_a_failed_job_that_is_requeued_later_gets_a_second_run(hpc):
    runs = [Run(0, 60, "Failed", 1, requeued=5000), Run(5100, 5130)]
    hpc.service.jobs = [Job(1, [Task("1", runs)])]
    hpc.poll(100, 1000, 2000)
    assert hpc.rows("state") == [("failed",)]
    hpc.poll(5050)
    assert hpc.rows("state") == [("waiting",)]
    hpc.poll(5200)
    assert hpc.runs() == [("failed", 60), ("completed", 30)]


@pytest.mark.parametrize(
    ("polls", "expected"),
    [
        ([30, 70, 120, 200], [("requeued", 60, 0), ("completed", 30, 0)]),
        ([30, 50, 200], [("lost", 50, 50), ("completed", 30, 0)]),
        ([200], [("completed", 30, 0)]),
    ],
)
def test_a_requeued_run_counts_as_far_as_it_was_seen(hpc, polls, expected):
    hpc.service.jobs = [Job(1, [Task("1", [Run(0, 60, "Queued"), Run(100, 130)])])]
    hpc.poll(*polls)
    assert hpc.runs("outcome, wall_seconds, unproven_seconds") == expected
    assert hpc.rows("runs") == [(2,)]


def test_a_job_purged_during_a_pause_stops_counting(hpc):
    hpc.service.jobs = [Job(1, [Task("1", [Run(0, 500)])], purged=432_500)]
    hpc.poll(100, 200, 600_000)
    assert hpc.rows("state, wall_seconds") == [("unknown", 200)]
    assert hpc.rows("count()", "gaps") == [(2,)]


def test_an_idle_poll_asks_once_per_running_job(hpc):
    hpc.service.page_size = 10
    hpc.service.jobs = [
        *(Job(n, sweep(2, Run(0, 60))) for n in range(1, 25)),
        *(Job(n, sweep(2)) for n in range(25, 30)),
        Job(30, sweep(50, Run(0))),
    ]
    hpc.poll(200, 205)
    paths = hpc.requests_of_poll(210)
    assert paths == ["/hpc/jobs", "/hpc/jobs", "/hpc/jobs/30/tasks"]


def soa_job(counters, end=1000):
    return Job(1, [Task("1.1", [Run(0, end)], type="Service")], service="Echo", counters=counters)


@pytest.mark.parametrize(
    ("counters", "expected"),
    [
        ({}, (None, None, None, None, None)),
        ({"HPC_Caclulated": 40, "HPC_Calculating": 0}, (None, 0, 40, None, None)),
        (
            {"HPC_Calculated": "", "HPC_Faulted": "n/a", "HPC_Calculating": 2},
            (None, 2, *[None] * 3),
        ),
        (
            {"HPC_Calculated": 40, "HPC_Calculating": 4, "HPC_Faulted": 3}
            | {"HPC_PurgedProcessed": 10, "HPC_NumberOfOutstandingCalls": 60},
            (56, 4, 40, 3, 10),
        ),
        (
            {"HPC_Calculated": 40, "HPC_Calculating": 4, "HPC_NumberOfCalls": 100}
            | {"HPC_PurgedTotal": 15, "HPC_PurgedProcessed": 10},
            (51, 4, 40, None, 10),
        ),
    ],
)
def test_request_counters(hpc, counters, expected):
    hpc.service.jobs = [soa_job({0: counters})]
    hpc.poll(10)
    assert hpc.jobset(REQUESTS) == expected


def test_request_counts_are_kept_over_time_and_after_the_end(hpc):
    counts = {50: 100, 110: 400, 170: 400, 203: 500}
    hpc.service.jobs = [soa_job({at: {"HPC_Calculated": n} for at, n in counts.items()}, end=200)]
    hpc.poll(0, 50, 110, 170)
    assert hpc.rows("requests_calculated, requests_per_second", "jobset_requests ORDER BY at") == [
        (100, None),
        (400, 5),
        (400, 0),
    ]
    hpc.poll(201, 206, 400, 500)
    assert hpc.jobset("jobs, requests_calculated, requests_per_second") == (1, 500, 2.5)


def test_the_later_of_two_readings_in_one_second_counts(hpc):
    hpc.service.jobs = [soa_job({0: {"HPC_Calculating": 9}})]
    hpc.poll(10)
    hpc.service.jobs[0].counters = {0: {"HPC_Calculating": 1}}
    hpc.poll(10)
    assert hpc.jobset("requests_calculating") == (1,)


def test_a_task_that_is_not_understood_is_rejected_alone(hpc):
    hpc.service.jobs = [Job(1, [Task("1", [Run(0, 60, "Vanished")]), Task("2", [Run(0, 60)])])]
    hpc.poll(100)
    assert hpc.rows("job_id") == [("1.2",)]
    assert hpc.rows("origin, reason", "rejects") == [
        ("GET /jobs/1/tasks: 1.1", "unknown state 'vanished'")
    ]


def test_an_expired_query_begins_again(hpc):
    hpc.service.page_size = 2
    hpc.service.jobs = [Job(1, sweep(5, Run(0, 60)))]
    hpc.service.intercept = lambda request: Reply("", 400) if "queryId" in request.query else None
    with pytest.raises(UnavailableError):
        hpc.poll(500)
    hpc.service.intercept = lambda request: None
    hpc.poll(600)
    assert hpc.jobset("jobs") == (5,)


def test_a_wrong_password_is_tried_once(hpc):
    hpc.settings.password_file.write_text("wrong")
    with pytest.raises(LedgerError, match=r"does not accept user HPC\\reader") as raised:
        hpc.poll(0)
    assert not isinstance(raised.value, UnavailableError)
    assert len(hpc.service.requests) == 1


def test_a_certificate_of_the_head_nodes_own_making_needs_ca_file(session, tmp_path):
    certificate, key = self_signed(tmp_path)
    service = HpcPack([Job(1, [Task("1", [Run(0, 60)])])])
    service.use_tls(certificate, key)
    with service:
        hpc = Rig(service, session, tmp_path)
        with pytest.raises(LedgerError, match="as `ca_file`"):
            hpc.poll(100)
        assert service.requests == []
        hpc.restart(ca_file=certificate)
        hpc.poll(100)
    assert hpc.rows("wall_seconds") == [(60,)]


def test_no_secret_is_handed_on_or_remembered(hpc):
    hpc.service.jobs = [soa_job({0: {"HPC_Calculated": 1}})]
    hpc.poll(10)
    handed_on = msgspec.json.encode([hpc.sent, hpc.position]).decode()
    assert "calculated" in handed_on
    assert SECRET not in handed_on
    assert PASSWORD not in handed_on

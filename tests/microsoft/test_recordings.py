"""Microsoft's recorded replies and specifications, against the connectors and the stand-ins."""

import json
from datetime import datetime, timedelta

import jsonschema
import msgspec
import pytest
import yaml
from azure.batch import BatchClient
from azure.core.credentials import AzureNamedKeyCredential
from azure.core.exceptions import HttpResponseError

from jobledger.connectors.azure_batch import wire
from jobledger.schemas.errors import LedgerError, UnavailableError
from tests.support import azure_batch, hpc_pack
from tests.support.microsoft_workloads import END, batch_workload, hpc_workload
from tests.support.stand_in import EPOCH, Reply, moment


@pytest.fixture
def recorded(public):
    folder = public / "microsoft/azure-batch"
    return lambda name: json.loads(next(folder.glob(f"*/{name}.json")).read_text())


def replay(batch, replies, at):
    """Serves these bodies by the last part of the path, and polls at the time `at`."""

    def intercept(request):
        body = replies.get(request.path.rpartition("/")[2])
        return body and Reply(body if "value" in body else {"value": [body]})

    batch.service.intercept = intercept
    batch.poll((datetime.fromisoformat(at) - EPOCH).total_seconds())


# State, exit code, runs and wall seconds, worked out from each file's own times.
TASKS = {
    "list_tasks_completed": [("completed", 0, 1, 0.409)],
    "list_tasks_result_capitalised": [("completed", 0, 1, 0.699)],
    "list_tasks_active": [("waiting", None, 0, 0)] * 2,
    "list_tasks_preparing": [("waiting", None, 0, 0)],
    "list_tasks_transition_before_creation": [("waiting", None, 0, 0)],
    "get_task_failed_after_retries": [("failed", 2, 4, 1.734)],
    "get_task_terminated_before_start": [("removed", None, 0, 0)],
    "get_task_terminated_while_running": [("failed", -1073741510, 1, 2.016)],
    "get_task_before_reactivation": [("failed", 1, 6, 0.275)],
    "get_task_after_reactivation": [("waiting", None, 0, 0)],
    "Tasks_ListTasks": [("waiting", None, 0, 0)] * 2,
}


def test_recorded_tasks(batch, recorded):
    batch.service.jobs = [azure_batch.Job(name, created=-1e9) for name in TASKS]
    batch.service.intercept = lambda request: (
        Reply(
            body if "value" in (body := recorded(request.path.split("/")[2])) else {"value": [body]}
        )
        if request.path.endswith("/tasks")
        else None
    )
    batch.poll(0)
    found = {}
    for name, *figures in batch.rows("jobset_id, state, exit_code, runs, wall_seconds"):
        found.setdefault(name, []).append(tuple(figures))
    assert found == TASKS
    assert batch.rows("count()", "rejects") == [(0,)]


@pytest.mark.parametrize(
    ("first", "second", "times", "expected"),
    [
        (
            "list_tasks_running",
            "list_tasks_completed",
            ["2020-06-15T18:09:52Z", "2020-06-15T18:09:57Z"],
            [("running", 1, 0), ("completed", 1, 0.409)],
        ),
        (
            "get_task_before_reactivation",
            "get_task_after_reactivation",
            ["2016-09-12T23:59:53Z", "2016-09-12T23:59:58Z"],
            [("failed", 6, 0.275), ("waiting", 6, 0.275)],
        ),
    ],
)
def test_recorded_changes_of_one_task(batch, recorded, first, second, times, expected):
    batch.service.jobs = [azure_batch.Job("j", created=-1e9)]
    for name, at, figures in zip((first, second), times, expected, strict=True):
        replay(batch, {"tasks": recorded(name)}, at)
        assert batch.rows("state, runs, wall_seconds") == [figures]


def test_a_recorded_job_ends_its_queued_tasks_when_it_completes(batch, recorded):
    tasks = recorded("list_tasks_active")
    for name, state in (("list_jobs_terminating", "waiting"), ("list_jobs_completed", "removed")):
        replay(batch, {"jobs": recorded(name), "tasks": tasks}, "2024-03-22T20:21:50Z")
        assert batch.rows("DISTINCT state", "jobs") == [(state,)]
    assert batch.jobset("jobset_id, queue, ended_at") == (
        "testJobCompletesWhenTaskFails",
        "testpool",
        "2024-03-22T20:21:49.949Z",
    )


def test_recorded_jobs(batch, recorded):
    jobs = [
        *recorded("list_jobs_autopool_schedule_manager")["value"],
        *recorded("list_jobs_active")["value"],
        *recorded("Jobs_ListJobs")["value"],
    ]
    batch.restart(account_metadata="specMeta1", vm_cores={"Small": 1})
    task = recorded("get_task_terminated_before_start")
    replay(batch, {"jobs": {"value": jobs}, "tasks": task}, "2026-01-01T00:00:00Z")
    assert batch.rows("count()", "jobsets") == [(10,)]
    assert batch.rows("jobset_id, account, cores", "jobs WHERE account != '' ORDER BY 1") == [
        ("xplatJob", "specMetaValue1", None),
        ("xplatJobScheduleJobTests:job-1", "specMetaValue1", 1),
    ]
    deleting = msgspec.convert(recorded("get_job_deleting"), wire.Job)
    assert (deleting.state, deleting.job_manager_task.id) == ("deleting", "jobManager")


def test_recorded_pools_counts_and_statistics(recorded):
    for name, size in (("get_pool", "standard_d1_v2"), ("Pools_GetPool_Basic", "Standard_D4d_v5")):
        pool = msgspec.convert(recorded(name), wire.Pool)
        assert (pool.vm_size, pool.task_slots_per_node) == (size, 1)
    page = json.dumps(recorded("list_pools_next_link")).encode()
    (pool,), _, link = wire.read_listing(page, wire.Pool, "")
    assert pool.vm_size == "standard_a1"
    assert link.endswith("$skiptoken=WATV2:PLACE%5EHOLDER/x=:1$1")
    for name, counts in (("get_task_counts", (0, 0)), ("Jobs_GetJobTaskCounts", (5, 7))):
        assert msgspec.convert(recorded(name), wire.TaskCounts).task_counts == wire.Counts(*counts)
    stats = msgspec.convert(recorded("lifetime_job_stats_retired"), wire.Statistics)
    assert stats.user == stats.kernel == stats.wall_clock_time == timedelta(0)


@pytest.mark.parametrize(
    ("code", "status", "outcome"),
    [
        ("JobNotFound", 404, "gone"),
        ("TaskNotFound", 404, "gone"),
        ("PoolNotFound", 404, "gone"),
        ("JobPreparationTaskOrReleaseTaskNotSpecified", 409, "gone"),
        ("InvalidQueryParameterValue", 400, LedgerError),
        ("OperationTimedOut", 500, UnavailableError),
        ("ServerBusy", 503, UnavailableError),
    ],
)
def test_recorded_errors(batch, recorded, code, status, outcome):
    batch.service.intercept = lambda request: Reply(recorded(f"error_{code}"), status)
    if outcome == "gone":
        assert batch.stream.client.pool("p") is None
        return
    with pytest.raises(outcome, match=f"{status} {code}") as raised:
        batch.stream.client.pool("p")
    assert isinstance(raised.value, UnavailableError) == (outcome is UnavailableError)


@pytest.fixture
def sdk():
    with azure_batch.AzureBatch(batch_workload(seed=1, jobs=3)[0], page_size=7) as service:
        service.now = END
        key = AzureNamedKeyCredential(azure_batch.ACCOUNT, azure_batch.KEY)
        yield BatchClient(service.url, key), service


def unknown_fields(model):
    """Names on the wire that the SDK's model does not define, at any depth."""
    fields = {field._rest_name: name for name, field in model._attr_to_rest_field.items()}
    unknown = set(model) - set(fields)
    for name in set(model) & set(fields):
        value = getattr(model, fields[name])
        for item in value if isinstance(value, list) else [value]:
            if hasattr(item, "_attr_to_rest_field"):
                unknown |= unknown_fields(item)
    return unknown


def test_the_sdk_reads_the_batch_stand_in_as_it_was_scripted(sdk):
    client, service = sdk
    for job, script in zip(client.list_jobs(), service.jobs, strict=True):
        tasks = list(client.list_tasks(job.id, expand=["stats"]))
        assert [task.id for task in tasks] == [task.id for task in script.tasks]
        assert not unknown_fields(job).union(*map(unknown_fields, tasks))
        assert job.job_statistics is None
        for task, scripted in zip(tasks, script.tasks, strict=True):
            if task.task_statistics:
                wall = sum(run.end - run.start for run in scripted.runs)
                assert task.task_statistics.wall_clock_time == timedelta(seconds=wall)
                assert task.execution_info.start_time == moment(scripted.runs[-1].start)
    assert client.get_pool("pool").task_slots_per_node == 4


@pytest.mark.parametrize(
    "options",
    [{"expand": ["executionInfo"]}, {"filter": "State eq 'active'"}, {"select": ["wallTime"]}],
)
def test_the_batch_stand_in_refuses_bad_queries(sdk, options):
    with pytest.raises(HttpResponseError) as raised:
        list(sdk[0].list_tasks("Job-0", **options))
    assert (raised.value.status_code, raised.value.model.code) == (
        400,
        "InvalidQueryParameterValue",
    )


@pytest.mark.parametrize("release", [2016, 2019])
def test_hpc_pack_requests_and_replies_fit_the_swagger(hpc, public, release):
    spec = yaml.safe_load((public / f"microsoft/hpc-pack/swagger-{release}.yaml").read_text())
    hpc.service.jobs, _ = hpc_workload(seed=1, jobs=3, tasks=3)
    hpc.service.page_size = 2
    hpc.poll(700, END)
    paths = set()
    for request in list(hpc.service.requests):
        parts = request.path.removeprefix(spec["basePath"]).split("/")
        path = "/".join("{jobId}" if part.isdecimal() else part for part in parts)
        paths.add(path)
        operation = spec["paths"][path]["get"]
        allowed = {
            spec["parameters"][it["$ref"].rpartition("/")[2]]["name"]
            if "$ref" in it
            else it["name"]
            for it in operation.get("parameters", [])
        }
        assert set(request.query) <= allowed
        schema = {**operation["responses"][200]["schema"], "definitions": spec["definitions"]}
        jsonschema.validate(hpc.service.answer(request, END).body, schema)
    assert len(paths) == 4


def test_the_swaggers_example_tasks_are_read(hpc, public):
    spec = yaml.safe_load((public / "microsoft/hpc-pack/swagger-2019.yaml").read_text())
    example = spec["paths"]["/jobs/{jobId}/tasks"]["get"]["responses"][200]["examples"]
    hpc.service.jobs = [hpc_pack.Job(22)]
    hpc.service.intercept = lambda request: (
        Reply(example["application/json"]) if request.path.endswith("/tasks") else None
    )
    hpc.poll(10)
    assert hpc.rows("job_id, name, state") == [
        ("22.1.1", "My Sweep Task", "completed"),
        ("22.1.2", "My Sweep Task", "completed"),
    ]

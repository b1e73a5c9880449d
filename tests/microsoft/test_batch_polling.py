"""How the Batch poller deals with the service: deletions, paging, faults and secrets."""

import base64
import time

import msgspec
import pytest
from azure.core.credentials import AccessToken
from azure.core.exceptions import ClientAuthenticationError

from jobledger.connectors import remote
from jobledger.connectors.azure_batch.client import Client
from jobledger.schemas.errors import LedgerError, UnavailableError
from tests.microsoft.rig import KilledError
from tests.support.azure_batch import KEY, SECRET, TOKEN, AzureBatch, Job, Run, Task, error
from tests.support.microsoft_workloads import END, batch_workload
from tests.support.stand_in import Reply


def finished_tasks(count):
    return [Task(f"t{n:05}", [Run(0, 60)]) for n in range(count)]


def test_a_deleted_job_counts_up_to_the_last_poll_and_says_so(batch):
    batch.service.jobs = [Job("j", [Task("a", [Run(0)]), Task("b")], deleted=215)]
    batch.poll(10, 200, 210, 220, 5000)
    assert batch.rows("state, wall_seconds, unproven_seconds") == [
        ("unknown", 210, 10),
        ("unknown", 0, 0),
    ]
    assert batch.rows("reason", "gaps") == [
        ("job j was deleted before the end of all its tasks was seen",)
    ]


def test_a_slow_deletion_is_a_gap_only_for_unfinished_work_and_only_once(batch):
    batch.service.jobs = [
        Job("done", finished_tasks(1), ended=70, deleting=500, deleted=600),
        Job("busy", [Task("a", [Run(0)])], deleting=500, deleted=600),
    ]
    batch.poll(100, 200, 490, 510, 520, 530, 700)
    assert batch.rows("state, wall_seconds") == [("unknown", 490), ("completed", 60)]
    assert batch.rows("count(), any(reason LIKE 'job busy %')", "gaps") == [(1, 1)]


def test_a_job_deleted_between_two_pages_keeps_what_was_read(batch):
    service = batch.service
    service.page_size = 2
    service.jobs = [Job("a", finished_tasks(5), deleted=101), Job("b", finished_tasks(1))]

    def delete(request):
        if "$skiptoken" in request.query:
            service.now = 101

    service.intercept = delete
    batch.poll(100)
    assert batch.rows("job_id") == [("a/t00000",), ("a/t00001",), ("b/t00000",)]
    assert batch.rows("count()", "gaps") == [(1,)]


@pytest.mark.parametrize("runs", [[], [Run(0)]])
def test_a_task_deleted_on_its_own_is_noticed(batch, runs):
    batch.service.jobs = [Job("j", [Task("a", runs, deleted=205), Task("b", [Run(0)])])]
    batch.poll(10, 200, 210, 270)
    assert batch.rows("state, wall_seconds") == [("unknown", 200 * len(runs)), ("running", 270)]


def test_a_crash_and_a_deletion_leave_no_task_running(batch):
    batch.service.jobs = [Job("j", [Task("a", [Run(0)])], deleted=50)]
    steps = iter([False] * 5 + [True])
    with pytest.raises(KilledError):
        batch.poll(30, is_killed=lambda: next(steps))
    assert batch.rows("state") == [("running",)]
    batch.poll(1000)
    assert batch.rows("state, wall_seconds") == [("unknown", 30)]


def test_a_reused_job_id_is_another_jobset(batch):
    batch.service.jobs = [
        Job("nightly", [Task("t", [Run(0)])], deleted=100),
        Job("Nightly", [Task("T", [Run(120, 150)], created=110)], created=110),
    ]
    batch.poll(50, 200)
    assert batch.rows(
        "jobset_id, jobs, wall_seconds, unknown", "jobsets ORDER BY submitted_at"
    ) == [
        ("nightly", 1, 50, 1),
        ("Nightly", 1, 30, 0),
    ]


def test_a_change_that_becomes_visible_late_is_not_missed(batch):
    late = Task("b", [Run(0, 1000)])
    batch.service.jobs = [Job("j", [Task("a", [Run(0, 95)]), late])]
    batch.poll(70, 100)
    late.runs[0].end = 90
    batch.poll(105)
    assert batch.rows("state, wall_seconds") == [("completed", 95), ("completed", 90)]


def test_an_idle_poll_asks_once_per_active_job(batch):
    batch.service.page_size = 10
    history = [Job(f"old{n}", finished_tasks(3), ended=70) for n in range(25)]
    running = [Task(f"u{n:03}", [Run(0)]) for n in range(50)]
    active = [Job(f"new{n}", finished_tasks(100) + running) for n in range(2)]
    batch.service.jobs = history + active
    batch.poll(200)
    assert batch.rows("count()", "jobs") == [(375,)]
    assert sorted(batch.requests_of_poll(205)) == ["/jobs", "/jobs/new0/tasks", "/jobs/new1/tasks"]
    assert not any(it.facts for it in batch.sent[-1:])


def test_polling_again_from_nothing_changes_no_row(batch):
    batch.service.jobs, _ = batch_workload(seed=1, jobs=3)
    batch.poll(END)
    before = batch.rows("job_id, version")
    batch.position = {}
    batch.poll(END)
    assert batch.rows("job_id, version") == before


def test_an_empty_page_with_a_link_is_followed(batch):
    batch.service.jobs = [Job("j", finished_tasks(1))]
    link = f"{batch.service.url}/jobs/j/tasks?api-version=2025-06-01"
    empty = Reply({"value": [], "odata.nextLink": link})
    batch.service.intercept = lambda request: empty if "$expand" in request.query else None
    batch.poll(100)
    assert batch.rows("job_id") == [("j/t00000",)]


@pytest.mark.parametrize("how", ["link", "redirect"])
def test_nothing_is_sent_to_another_host(batch, how):
    with AzureBatch() as other:
        url = f"{other.url}/jobs?api-version=2025-06-01"
        replies = {
            "link": Reply({"value": [], "odata.nextLink": url}),
            "redirect": Reply(b"", 307, {"Location": url}),
        }
        batch.service.intercept = lambda request: replies[how]
        with pytest.raises(LedgerError, match="`endpoint`"):
            batch.poll(0)
        assert other.requests == []


def test_throttling_is_waited_out(batch, monkeypatch):
    waits = []
    monkeypatch.setattr(remote, "sleep", waits.append)
    monkeypatch.setattr(remote, "FIRST_DELAY", 1)
    busy = [error(429, "TooManyRequests", {"Retry-After": 7}), *[error(503, "ServerBusy")] * 3]
    batch.service.intercept = lambda request: busy.pop(0) if busy else None
    batch.poll(0)
    assert waits[0] == 7
    assert 1 <= waits[1] <= 2 <= waits[2] <= 4 <= waits[3] <= 8


@pytest.mark.parametrize("reply", [error(500, "OperationTimedOut"), Reply({}), Reply(b"<html>")])
def test_one_unreadable_job_holds_back_the_heartbeat_but_no_other_job(batch, reply):
    batch.service.jobs = [Job("a", finished_tasks(1)), Job("b", finished_tasks(1))]
    batch.service.intercept = lambda request: reply if request.path == "/jobs/a/tasks" else None
    with pytest.raises(UnavailableError, match="/jobs/a/tasks"):
        batch.poll(500)
    assert batch.rows("job_id") == [("b/t00000",)]
    assert batch.rows("count()", "coverage") == [(0,)]
    batch.service.intercept = lambda request: None
    batch.poll(1000)
    assert batch.rows("job_id") == [("a/t00000",), ("b/t00000",)]


def test_a_task_that_is_not_understood_is_rejected_alone(batch):
    batch.service.jobs = [Job("j", finished_tasks(2))]

    def damage(request):
        if request.path.endswith("/tasks"):
            reply = batch.service.answer(request, 100)
            reply.body["value"][0] |= {"creationTime": "yesterday", "commandLine": SECRET}
            return reply

    batch.service.intercept = damage
    batch.poll(100, 105)
    assert batch.rows("job_id") == [("j/t00001",)]
    ((origin, reason, excerpt),) = batch.rows("origin, reason, excerpt", "rejects")
    assert (origin, excerpt) == ("GET /jobs/j/tasks: t00000", None)
    assert "creationTime" in reason


def test_an_oversized_reply_is_refused(batch, monkeypatch):
    monkeypatch.setattr(remote, "MAX_REPLY_BYTES", 1 << 20)
    batch.service.intercept = lambda request: Reply(b" " * (3 << 20))
    with pytest.raises(LedgerError, match="larger than 1 MiB"):
        batch.poll(0)


def test_a_pause_longer_than_the_service_keeps_tasks_is_a_gap(batch):
    batch.poll(0, 6 * 86_400)
    assert batch.rows("count()", "gaps") == [(0,)]
    batch.poll(14 * 86_400)
    assert "more than 7 days" in batch.rows("reason", "gaps")[0][0]


def test_no_secret_is_handed_on_or_remembered(batch):
    batch.service.jobs, _ = batch_workload(seed=2, jobs=3)
    batch.poll(700)
    handed_on = msgspec.json.encode([batch.sent, batch.position]).decode()
    assert "Job-2/Task000001" in handed_on
    assert SECRET not in handed_on
    assert KEY not in handed_on


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (base64.b64encode(b"another key").decode(), "403 AuthenticationFailed: the key is not"),
        ("not-a-key!", "does not hold a Batch account key"),
    ],
)
def test_a_wrong_key_is_not_tried_again_or_shown(batch, monkeypatch, key, message):
    monkeypatch.setenv("BATCH_KEY", key)
    batch.restart(key_file=None, key_env="BATCH_KEY")
    with pytest.raises(LedgerError, match=message) as raised:
        batch.poll(0)
    assert not isinstance(raised.value, UnavailableError)
    assert key not in str(raised.value)
    assert len(batch.service.requests) <= 1


class Identity:
    def __init__(self, token):
        self.token, self.scopes = token, []

    def get_token(self, *scopes, **options):
        self.scopes += scopes
        if self.token is None:
            raise ClientAuthenticationError("no identity")
        return AccessToken(self.token, int(time.time()) + 3600)


def test_an_entra_token_is_used_for_the_batch_scope(batch):
    batch.service.jobs = [Job("j", finished_tasks(1))]
    identity = Identity(TOKEN)
    batch.stream.client = Client(batch.settings, identity)
    batch.poll(100)
    assert batch.rows("wall_seconds") == [(60,)]
    assert identity.scopes == ["https://batch.core.windows.net//.default"]


@pytest.mark.parametrize(("token", "advice"), [(None, "gave no token"), ("x", "Account Reader")])
def test_entra_failures_say_what_to_do(batch, token, advice):
    batch.stream.client = Client(batch.settings, Identity(token))
    with pytest.raises(LedgerError, match=advice):
        batch.poll(0)

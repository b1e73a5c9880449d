from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.config import load_config
from jobledger.connectors.azure_batch import wire
from jobledger.connectors.azure_batch.jobs import JobWatch
from jobledger.connectors.azure_batch.settings import Settings
from jobledger.connectors.azure_batch.sizes import Known, Sizes
from jobledger.connectors.azure_batch.tasks import TaskReader
from jobledger.connectors.hpc_pack import jobs as hpc_jobs
from jobledger.connectors.hpc_pack import tasks as hpc_tasks
from jobledger.connectors.hpc_pack.client import TASK_PROPERTIES
from jobledger.connectors.hpc_pack.dates import US_PATTERN, DateFormat
from jobledger.connectors.watching import Memory, Outbox
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.streams.factset import merge
from jobledger.streams.timeline import derive
from tests.support.azure_batch import duration, stamp
from tests.support.stand_in import EPOCH

START = int(EPOCH.timestamp() * 1000)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("M/d/yyyy h:mm:ss tt", "3/4/2026 12:05:06 AM", (2026, 3, 4, 0, 5, 6)),
        ("M/d/yyyy h:mm:ss tt", "3/4/2026 12:05:06\u202fPM", (2026, 3, 4, 12, 5, 6)),
        ("dd/MM/yyyy HH:mm:ss", "03/04/2026 17:05:06", (2026, 4, 3, 17, 5, 6)),
        ("d/MM/yyyy h:mm:ss tt", "3/04/2026 5:05:06 p. m.", (2026, 4, 3, 17, 5, 6)),
        ("yyyy-MM-dd tt h:mm:ss", "2026-03-04 오후 5:05:06", (2026, 3, 4, 17, 5, 6)),
        ("yyyy/M/d tt hh:mm:ss", "2026/3/4 上午 05:05:06", (2026, 3, 4, 5, 5, 6)),
        ("dd-MMM-yy h:mm:ss tt", "04-Mar-26 5:05:06 PM", (2026, 3, 4, 17, 5, 6)),
        ("d.M.yyyy 'г.' H:mm:ss", "4.3.2026 г. 5:05:06", (2026, 3, 4, 5, 5, 6)),  # noqa: RUF001
        ("M/d/yyyy h:mm:ss tt", "1/1/0001 12:00:00 AM", None),
        ("M/d/yyyy h:mm:ss tt", "", None),
    ],
)
def test_dates(pattern, text, expected):
    milliseconds = expected and datetime(*expected, tzinfo=UTC).timestamp() * 1000
    assert DateFormat(pattern).parse(text) == milliseconds


def test_a_filter_time_is_spelled_as_in_microsofts_tests():
    at = datetime(2020, 3, 14, 17, 46, 37, tzinfo=UTC).timestamp() * 1000
    assert DateFormat(US_PATTERN).spell(at) == "03/14/2020 17:46:37"


@pytest.mark.parametrize("pattern", ["M/d/yyyy h:mm:ss", "M/d/yyyy", "G", ""])
def test_a_pattern_that_loses_part_of_the_time_is_refused(pattern):
    with pytest.raises(LedgerError, match="date pattern"):
        DateFormat(pattern)


@given(
    st.permutations(["yyyy", "MMM", "d", "h", "mm", "ss", "tt"]),
    st.text("/'\"\\ .(*[", max_size=3),
    st.text("0123456789/ .APMJan", max_size=30),
)
def test_any_pattern_and_text_give_a_time_or_a_plain_error(tokens, separator, text):
    with suppress(LedgerError, ValueError):
        assert isinstance(DateFormat(separator.join(tokens)).parse(text), int | None)


def assert_one_sane_job_each(outbox):
    for key, facts in outbox.jobs.facts.items():
        (job,), runs, _ = derive(key, merge([], facts)[0])
        assert job.wall == sum(run.wall for run in runs)
        assert all(run.wall >= 0 and run.unproven >= 0 and (run.cpu or 0) >= 0 for run in runs)


times = st.integers(-5, 200).map(stamp)
durations = st.integers(0, 300).map(duration)
states = st.sampled_from(["active", "preparing", "running", "completed", "Running"])
batch_tasks = st.fixed_dictionaries(
    {
        "id": st.just("t"),
        "creationTime": st.just(stamp(0)),
        "state": states,
        "stateTransitionTime": times,
        "previousState": states,
        "previousStateTransitionTime": times | st.none(),
        "executionInfo": st.fixed_dictionaries(
            {"startTime": times | st.none(), "endTime": times | st.none()},
            optional={"retryCount": st.integers(-1, 3), "requeueCount": st.integers(0, 2)}
            | {"lastRequeueTime": times, "result": st.sampled_from(["Success", "failure", 7])},
        ),
    },
    optional={
        "stats": st.fixed_dictionaries(
            {},
            optional={
                "lastUpdateTime": times,
                "wallClockTime": durations,
                "userCPUTime": durations,
            },
        )
    },
)


@given(st.lists(batch_tasks | st.sampled_from([None, [], {"id": 1}]), max_size=6))
def test_contradictory_sightings_of_a_batch_task_stay_one_job(sightings):
    body = msgspec.json.encode({"value": sightings})
    tasks, rejects, _ = wire.read_listing(body, wire.Task, "GET")
    assert len(tasks) + len(rejects) == len(sightings)
    outbox, watch = Outbox("s", "x", Memory(), {}), JobWatch(id="j", created=START)
    sizes = Sizes(Settings(name="s", endpoint="a.example"), Known(), lambda _: None, START)
    for task in tasks:
        TaskReader(watch, sizes, outbox, START + 200_000).read(task)
    assert_one_sane_job_each(outbox)
    assert msgspec.convert(msgspec.to_builtins(watch), JobWatch) == watch


hpc_times = st.integers(0, 59).map(lambda second: f"03/02/2026 11:50:{second:02}")
hpc_rows = st.fixed_dictionaries(
    {
        "TaskId": st.just("1.1"),
        "State": st.sampled_from(["Queued", "Running", "Failed", "Finished"]),
    },
    optional={
        name: hpc_times if name.endswith("Time") else st.sampled_from(["1", "2", "-7", "n 0", "٣"])
        for name in TASK_PROPERTIES.split(",")
        if name not in ("TaskId", "State", "Type")
    },
)


@given(st.lists(hpc_rows, max_size=6))
def test_contradictory_sightings_of_an_hpc_pack_task_stay_one_job(rows):
    outbox, watch = Outbox("s", "x", Memory(), {}), hpc_jobs.JobWatch(id="1", created=START)
    reader = hpc_tasks.TaskReader(watch, DateFormat(US_PATTERN), outbox, START + 60_000)
    for row in rows:
        with suppress(ValueError):
            reader.read(row)
    assert_one_sane_job_each(outbox)


def source(tmp_path, text):
    (tmp_path / "config.toml").write_text(f'[[source]]\nname = "s"\n{text}')
    return load_config(tmp_path / "config.toml").sources[0]


def test_endpoints_as_users_copy_them(tmp_path):
    batch = source(tmp_path, 'kind = "azure-batch"\nendpoint = "acct.westeurope.batch.azure.com/"')
    assert (batch.endpoint, batch.account_name) == (
        "https://acct.westeurope.batch.azure.com",
        "acct",
    )
    login = 'user = "u"\npassword_env = "P"'
    hpc = source(tmp_path, f'kind = "hpc-pack"\nendpoint = "https://head.example/"\n{login}')
    assert hpc.endpoint == "https://head.example/hpc"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "azure-batch"\nendpoint = "http://acct.example"', "only for loopback"),
        ('kind = "azure-batch"\nendpoint = "http://127.0.0.1:1"', "only over https"),
        ('kind = "azure-batch"\nendpoint = "a.example"\nvm_cores = { d4 = 0 }', "vm_cores"),
        ('kind = "azure-batch"\nendpoint = "a.example"\nkey = "k"', "unknown key `key`"),
        ('kind = "hpc-pack"\nendpoint = "https://h.example"\nuser = "u"', "password_file"),
        ('kind = "hpc-pack"\nendpoint = "https://h.example"\nuser = "D\\reader"', "single quotes"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        source(tmp_path, text)

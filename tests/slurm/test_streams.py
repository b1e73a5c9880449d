"""The live streams. `sacct` and `squeue` are stand-ins here, and real in tests/live."""

import asyncio
import json
import sys
import uuid
from zoneinfo import ZoneInfo

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from jobledger.connectors.base import Context
from jobledger.connectors.slurm import sacct_polling
from jobledger.connectors.slurm.live import LogStream, streams
from jobledger.connectors.slurm.sacct_polling import RecheckStream, SacctStream
from jobledger.connectors.slurm.settings import JobcompKafka, Settings
from jobledger.connectors.slurm.squeue import SqueueStream
from jobledger.schemas.errors import UnavailableError, UsageError
from tests.slurm import captures
from tests.slurm.ledger import T0, core_seconds, derived, hook_line, jobs, read, reasons, written

CONTEXT = Context(once=True, zone=ZoneInfo("UTC"))
DRAINED_AT = 1798900530
# Prints the rows of rows.json that ended in the window, or are open, as the options ask.
SACCT = """
import json, pathlib, sys
options = dict(it.partition("=")[::2] for it in sys.argv[1:])
if "--helpformat" in options:
    sys.exit(print("Account Suspended"))
start, end = (int(options.get(it, "uts0")[3:]) for it in ("--starttime", "--endtime"))
for row in json.loads(pathlib.Path(__file__).with_name("rows.json").read_text()):
    if "--jobs" in options:
        is_asked = row["JobID"] in options["--jobs"].split(",")
    elif row["End"].isdigit():
        is_asked = start <= int(row["End"]) <= end
        if row["Start"].isdigit() and int(row["Start"]) < start:
            row["TotalCPU"] = "00:00.001"  # as the real one, which drops steps before the window
    else:
        is_asked = {"PENDING": "PD", "RUNNING": "R"}[row["State"]] in options["--state"].split(",")
    if is_asked:
        for name in options["--format"].split(","):
            print(row[name], end=options["--delimiter"])
        print()
"""


def command(folder, name, code):
    (folder / name).write_text(f"#!{sys.executable} -S\n{code}")
    (folder / name).chmod(0o755)


class Polled:
    def __init__(self, stream, position=None):
        self.stream, self.position, self.batches = stream, position or {}, []

    def __call__(self):
        new = []
        for batch, position in self.stream.poll(self.position):
            new.append(batch)
            self.position = json.loads(json.dumps(position))
        self.batches += new
        return new


@pytest.fixture
def database(tmp_path, monkeypatch):
    """Sets the stand-in's rows and the time."""
    command(tmp_path, "sacct", SACCT)

    def holds(rows, now):
        (tmp_path / "rows.json").write_text(json.dumps(rows))
        monkeypatch.setattr(sacct_polling, "now_ms", lambda: now * 1000)

    return holds


def test_sacct_is_read_in_windows_and_sends_only_what_is_new(tmp_path, database):
    rows = captures.sacct_rows("22.05-script")
    late = [row for row in rows if row["JobID"] == "5069"]
    poll = Polled(SacctStream(Settings(name="s", bin=tmp_path, history_days=1), lists_queue=False))
    database([row for row in rows if row not in late], DRAINED_AT)
    assert len(poll()) == 4
    database(rows, DRAINED_AT + 60)
    (batch,) = poll()
    assert (list(batch.facts), batch.source, batch.identity) == (["5069"], "s", "alpha")
    assert core_seconds(poll.batches) == captures.charged("22.05-script")
    assert jobs(poll.batches)["5032"].name == "a|b|c"


def test_a_job_that_began_before_the_window_has_all_its_cpu_time(tmp_path, database):
    poll = Polled(SacctStream(Settings(name="s", bin=tmp_path, history_days=0), lists_queue=False))
    database(captures.sacct_rows("22.05-script"), 1798900500 + sacct_polling.OVERLAP)
    whole = jobs(read(captures.path("22.05-script", captures.DRAINED)))
    assert jobs(poll())["5080"].cpu == whole["5080"].cpu > 300


def test_records_that_reach_the_database_hours_late_are_found(tmp_path, database):
    poll = Polled(RecheckStream(Settings(name="s", bin=tmp_path)))
    database([], DRAINED_AT)
    poll()
    database(captures.sacct_rows("22.05-script"), DRAINED_AT + 7 * 3600)
    assert core_seconds(poll()) == captures.charged("22.05-script")


def test_without_squeue_sacct_lists_the_open_jobs(tmp_path, database, session):
    poll = Polled(SacctStream(Settings(name="s", bin=tmp_path, history_days=0), lists_queue=True))
    rows = captures.sacct_rows("22.05-script", "sacct_D_epoch.txt")
    query = "SELECT state, wall_seconds FROM jobs WHERE job_id = '5080'"
    for now in (1798900505, 1798900510):
        database(rows, now)
        session.send(poll())
        assert session.ledger.rows(query) == [["running", now - 1798900487]]
    database(captures.sacct_rows("22.05-script"), DRAINED_AT)
    session.send(poll())
    assert session.ledger.rows(query) == [["removed", 25]]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import time; time.sleep(600)", "no answer in 0.2 s"),
        ("raise SystemExit('squeue: error: Unable to contact slurm controller')", "Unable"),
        ("import sys; print('error: Connection refused', file=sys.stderr)", "refused"),
    ],
)
def test_a_command_that_fails_is_not_an_empty_queue(tmp_path, code, message):
    command(tmp_path, "squeue", code)
    timeout = 0.2 if "sleep" in code else 100
    with pytest.raises(UnavailableError, match=message):
        Polled(SqueueStream(Settings(name="s", bin=tmp_path, timeout=timeout)))()


def test_commands_that_are_not_installed_are_not_polled(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [it.name for it in streams(Settings(name="s", spool=tmp_path), CONTEXT)] == ["spool"]
    with pytest.raises(UsageError, match="nothing to read"):
        streams(Settings(name="s"), CONTEXT)


class Queue:
    def __init__(self):
        self.position, self.batches = {}, []
        self.restart()

    def restart(self):
        self.stream = SqueueStream(Settings(name="s"))

    def shows(self, at, state=None, reason="None", submit=0, start=0):
        times = [str(T0 + it) for it in (submit, submit, start, 9999)]
        nodes = "" if state == "PENDING" else "n1"
        row = ["7", "7", "c", "ann", "a", "p", state, reason, *times, "0", "2", "", nodes, "x"]
        rows = [row] if state else []
        ((batch, self.position),) = self.stream.sample(rows, (T0 + at) * 1000, self.position)
        self.batches.append(batch)
        return batch

    def spans(self, *more):
        (_, _, spans) = derived([*self.batches, *more])["7"]
        return [(it.phase, it.started_at // 1000 - T0, it.ended_at // 1000 - T0) for it in spans]


def test_samples_give_facts_only_on_change_and_a_pause_is_unattributed():
    queue = Queue()
    queue.shows(10, "PENDING", "Priority")
    assert not queue.shows(40, "PENDING", "Resources").facts
    queue.restart()
    queue.shows(5000, "PENDING", "Resources")
    queue.shows(5030, "PENDING", "AssocGrpCpuLimit")
    queue.shows(5060, "PENDING", "Some new reason, with commas")
    queue.shows(5090)
    assert queue.spans() == [
        ("queued", 0, 10), ("resources", 10, 40), ("queued", 40, 5000), ("resources", 5000, 5030),
        ("throttled", 5030, 5060), ("queued", 5060, 5090),
    ]  # fmt: skip
    assert jobs(queue.batches)["7"].state == "unknown"


def test_a_run_that_vanishes_counts_to_its_last_sample_until_its_record_comes(tmp_path):
    queue = Queue()
    for at in (10, 40):
        queue.shows(at, "RUNNING")
    queue.shows(70)
    assert queue.spans() == [("executing", 0, 40), ("unproven", 40, 70)]
    record = written(tmp_path, hook_line(7, "COMPLETED", 0, 0, 55))
    assert queue.spans(*record) == [("executing", 0, 55)]
    assert jobs(queue.batches + record)["7"].state == "completed"


def test_a_suspension_ends_with_its_attempt(tmp_path):
    queue = Queue()
    queue.shows(10, "SUSPENDED")
    queue.shows(20, "RUNNING")
    queue.shows(200, "RUNNING", submit=25, start=190)
    queue.shows(210, "SUSPENDED", submit=25, start=190)
    job = jobs(queue.batches + written(tmp_path, hook_line(7, "PENDING", 0, 0, 25)))["7"]
    assert (job.state, job.runs, job.wall) == ("suspended", 2, 35_000)


def test_the_log_is_followed_through_torn_writes_and_rotation(tmp_path):
    name = "jobcomp_filetxt.log"
    data, log = captures.text("22.05-filetxt", name).encode(), tmp_path / "jobcomp"
    torn, rotated = data.index(b"line1\n") + 6, data.index(b"\nJobId=", 20_000) + 1

    def restarted(position=None):
        return Polled(LogStream(Settings(name="s"), log, CONTEXT, has_sacct=False), position)

    log.write_bytes(data[:torn])
    first = restarted()
    first()
    # Slurm goes on writing to the renamed file until it is told to reopen its log.
    log.rename(tmp_path / "jobcomp.1")
    log.touch()
    with (tmp_path / "jobcomp.1").open("ab") as old:
        old.write(data[torn:rotated])
    second = restarted(first.position)
    second()
    log.write_bytes(data[rotated:])
    second()
    batches = first.batches + second.batches
    assert jobs(batches) == jobs(read(captures.path("22.05-filetxt", name)))
    assert sum(batch.records for batch in batches) == data.count(b" DerivedExitCode=")
    assert not reasons(batches)
    assert not any(batch.gaps for batch in batches)


@pytest.mark.parametrize("has_sacct", [True, False])
def test_the_hour_that_clocks_repeat_is_left_to_sacct(tmp_path, has_sacct):
    line = captures.text("22.05-filetxt", "jobcomp_filetxt.log").split("\n")[0]
    (tmp_path / "log").write_text(line.replace("2027-01-02T14", "2025-10-26T02") + "\n")
    settings = Settings(name="s", timezone="Europe/Berlin")
    (batch,) = Polled(LogStream(settings, tmp_path / "log", CONTEXT, has_sacct=has_sacct))()
    assert bool(batch.facts) != has_sacct


def test_kafka_topics_are_read_once_from_a_real_broker(kafka_broker):
    topics = {name: f"{name}-{uuid.uuid4().hex}" for name in ("start", "finish")}
    access = JobcompKafka(kafka_broker.bootstrap, topics=list(topics.values()))
    settings = Settings(name="s", cluster="alpha", jobcomp_kafka=access, sacct=False, squeue=False)

    async def publish(name, *extra):
        admin = AIOKafkaAdminClient(bootstrap_servers=kafka_broker.bootstrap)
        await admin.start()
        await admin.create_topics([NewTopic(topics[name], 3, 1)])
        await admin.close()
        captured = captures.json_lines("26.05-kafka", f"kafka_{name}.jsonl")
        payloads = [it["payload"].encode(errors="surrogateescape") for it in captured]
        async with AIOKafkaProducer(
            bootstrap_servers=kafka_broker.bootstrap, enable_idempotence=True
        ) as producer:
            for payload in (*payloads, *extra):
                await producer.send(topics[name], payload)

    with pytest.raises(UnavailableError, match="no topic"):
        Polled(*streams(settings, CONTEXT))()
    asyncio.run(publish("start"))
    first = Polled(*streams(settings, CONTEXT))
    assert {job.state for job in jobs(first()).values()} == {"running"}
    foreign = hook_line(5001, "FAILED", 0, 0, 5, CLUSTER="beta").encode()
    asyncio.run(publish("finish", b'{"script": "secret', foreign))
    second = Polled(*streams(settings, CONTEXT), first.position)
    second()
    assert jobs(first.batches + second.batches) == jobs(
        read(*captures.completion_files("26.05-kafka"))
    )
    assert sum(batch.records for batch in second.batches) == 93 + 1
    assert reasons(second.batches) == ["it is not valid JSON"]
    assert "secret" not in repr(second.batches)
    assert not any(batch.records for batch in second())
    second.position["offsets"][f"{topics['finish']}/0"] = 10**6  # as after a topic was made anew
    assert "no longer has" in second()[0].gaps[0].reason

"""Real clusters' output against their own sreport, sacct and squeue."""

import gzip
import json
from collections import Counter

import pytest

from jobledger.connectors.slurm.settings import Settings
from jobledger.connectors.slurm.squeue import SqueueStream
from jobledger.schemas.errors import LedgerError
from tests.slurm import captures
from tests.slurm.captures import CAPTURES, DRAINED, SAMPLED, charged, completion_files, path
from tests.slurm.ledger import core_seconds, derived, jobs, read, reasons, report


def sampled(capture):
    """The captured samples, as the live stream would have seen them."""
    stream, position, batches = SqueueStream(Settings(name="alpha", squeue_interval=1)), {}, []
    for sample in captures.json_lines(capture, "squeue_snapshots.jsonl"):
        rows = []
        for row in sample["rows"]:
            raw, job, queue, user, account, _, state, reason, cpus, *times = row.split("|")
            nodes = "" if state == "PENDING" else "node"
            who = [job, raw, "alpha", user, account, queue]
            rows.append([*who, state, reason, *times, "", "0", cpus, "", nodes, ""])
        ((batch, position),) = stream.sample(rows, int(sample["at"]) * 1000, position)
        batches.append(batch)
    return batches


@pytest.mark.parametrize("capture", CAPTURES)
def test_sacct_gives_what_slurm_charged(capture):
    batches = read(path(capture, DRAINED))
    assert core_seconds(batches) == charged(capture)
    assert not reasons(batches)


@pytest.mark.parametrize("capture", CAPTURES)
def test_completion_records_change_no_job_before_or_after_sacct(capture):
    accounts, hook = read(path(capture, DRAINED)), read(*completion_files(capture))
    assert not reasons(hook)
    assert derived(accounts + hook) == derived(hook + accounts)
    assert jobs(accounts + hook) == jobs(accounts)


@pytest.mark.parametrize("capture", CAPTURES)
def test_completion_records_alone_are_higher_only_by_suspended_time(capture):
    expected = Counter(charged(capture))
    for row in captures.sacct_rows(capture):
        expected[row["Account"], row["User"]] += int(row["Suspended"][-2:]) * int(row["AllocCPUS"])
    assert core_seconds(read(*completion_files(capture))) == +expected != charged(capture)


def test_the_command_stores_a_whole_capture_with_sreports_totals(cli):
    result = cli("ingest", captures.SLURM / "22.05-script", status=1)
    assert "sacct_default.txt.gz has fewer than two of the columns" in result.stderr
    assert "into alpha; 0 rejected" in result.stderr
    # sreport leaves suspended time out of CPUs only.
    rows = cli.sql("""
        SELECT account, user, sum(core_seconds) AS cpu, sum(gpu_seconds) AS `gres/gpu`,
            sum(billing * (wall_seconds + suspended_seconds)) AS billed,
            sum(memory_mb * (wall_seconds + suspended_seconds)) AS mem
        FROM runs GROUP BY ALL""")
    stored = {(row["account"], row["user"]): row | {"billing": row["billed"]} for row in rows}
    lines = captures.text("22.05-script", "drained_sreport_tres.txt").splitlines()[5:]
    figures = [line.split("|") for line in lines if line.split("|")[2]]
    assert len(figures) == 16
    for _, account, user, _, resource, used in figures:
        assert stored[account, user][resource] == int(used)


def test_each_kind_of_job_in_the_capture():
    job = jobs(read(path("22.05-script", DRAINED)))
    states = {
        "5001": ("timeout", None), "5002": ("completed", 0), "5003": ("failed", 3),
        "5004": ("failed", None), "5007": ("removed", None), "5012": ("removed", None),
        "5061": ("failed", None), "5062": ("completed", 0), "5051": ("removed", None),
    }  # fmt: skip
    assert {key: (job[key].state, job[key].exit_code) for key in states} == states
    assert [job[key].runs for key in ("5025", "5062", "5066", "5051", "5012")] == [2, 2, 2, 1, 0]
    assert (job["5062"].core_time, job["5062"].lost_core_time) == (64_000, 24_000)
    assert (job["5029"].wall, job["5029"].suspended) == (13_000, 12_000)
    assert (job["5010"].wait, job["5010"].started_at - job["5010"].submitted_at) == (0, 14_000)
    assert {job[key].jobset_id for key in ("5052+0", "5052+1")} == {"5052"}
    tasks = {int(key[5:]) for key in job if key.startswith("5044")}
    assert tasks == {*range(1, 10), *range(15, 21)}
    assert job["5034"].cpu == pytest.approx(1200, abs=150)  # what the job had burned
    assert job["5001"].memory_used_mb == 4947968 / 2**20


@pytest.mark.parametrize(
    ("capture", "name"),
    [
        ("22.05-script", "sacct_D.txt"),
        ("22.05-script", "sacct.json"),
        ("26.05-script", "sacct_D.txt"),
        ("26.05-script", "sacct.json"),
        *(("26.05-script", f"sacct.v0.0.{version}.json") for version in (42, 43, 44)),
    ],
)
def test_every_form_of_sacct_gives_the_same_ended_jobs(capture, name):
    reference = jobs(read(path(capture, "sacct_by_id_D_epoch.txt")))
    batches = read(path(capture, name))
    ended = [job for job in jobs(batches).values() if job.ended_at]
    assert len(ended) > 65
    assert not reasons(batches)
    fields = "name user account queue state started_at ended_at runs wait core_time gpu_time"
    for job in ended:
        other = reference[job.job_id]
        assert [getattr(job, it) for it in fields.split()] == [
            getattr(other, it) for it in fields.split()
        ]
        assert (job.cpu or 0) == pytest.approx(other.cpu or 0, abs=2)
        assert (job.memory_used_mb or 0) == pytest.approx(other.memory_used_mb or 0, rel=0.01)


def test_running_jobs_count_as_far_as_sacct_saw_them():
    rows = captures.sacct_rows("22.05-script", "sacct_D_epoch.txt")
    batches = read(path("22.05-script", "sacct_D_epoch.txt"))
    assert sum(core_seconds(batches).values()) == sum(int(row["CPUTimeRAW"]) for row in rows)
    states = Counter(job.state for job in jobs(batches).values())
    assert (states["running"], states["waiting"]) == (3, 3)


def test_cpu_time_is_unknown_without_steps():
    assert {job.cpu for job in jobs(read(path("22.05-script", "sacct_X_D.txt"))).values()} == {None}


@pytest.mark.parametrize("name", ["sacct_D.txt", "jobcomp_script.jsonl"])
def test_awkward_names_arrive_whole(name):
    job = jobs(read(path("22.05-script", name)))
    names = [job[key].name for key in ("5032", "5033", "5036", "5037")]
    assert names == ["a|b|c", "k=v JobState=FAILED", "line1\nline2", "größe-作业-🚀"]


def test_default_output_is_refused_with_the_command_to_use():
    with pytest.raises(LedgerError, match="sacct -a -D -P"):
        read(path("22.05-script", "sacct_default.txt"))


def test_batch_scripts_go_no_further():
    name = "jobcomp_elasticsearch.jsonl"
    assert "EPOCHREALTIME" in captures.text("22.05-elasticsearch", name)
    assert "EPOCHREALTIME" not in repr(read(path("22.05-elasticsearch", name)))


@pytest.mark.parametrize("indent", [None, 2])
def test_messages_read_the_same_bare_and_as_an_array(tmp_path, indent):
    payloads = [it["payload"] for it in captures.json_lines("26.05-kafka", "kafka_finish.jsonl")]
    (tmp_path / "lines").write_text("\n".join(payloads), errors="surrogateescape")
    array = json.dumps([json.loads(it) for it in payloads], indent=indent)
    (tmp_path / "array.gz").write_bytes(gzip.compress(array.encode()))
    expected = jobs(read(path("26.05-kafka", "kafka_finish.jsonl")))
    for name in ("lines", "array.gz"):
        assert {key: job.core_time for key, job in jobs(read(tmp_path / name)).items()} == {
            key: job.core_time for key, job in expected.items()
        }


@pytest.mark.parametrize("capture", SAMPLED)
def test_eligible_depth_from_sacct_equals_sacct_at_every_instant(session, capture):
    session.send(read(path(capture, "sacct_D.txt")))
    for sample in captures.json_lines(capture, "sacct_pending_at.jsonl"):
        rows = report(session, "queue", at=sample["instant"])
        depth = Counter({row["queue"]: row["eligible"] for row in rows})
        assert depth == Counter(row.split("|")[3] for row in sample["rows"]), sample["instant"]


@pytest.mark.parametrize("capture", SAMPLED)
def test_total_depth_follows_the_samples(capture):
    everything = sampled(capture) + read(path(capture, DRAINED), *completion_files(capture))
    assert core_seconds(everything) == charged(capture)
    assert all(job.ended_at for job in jobs(everything).values())
    spans = [(key, span) for key, (_, _, own) in derived(everything).items() for span in own]
    for sample in captures.json_lines(capture, "squeue_snapshots.jsonl"):
        shown = {row.split("|")[1] for row in sample["rows"] if "|PENDING|" in row}
        # Slurm's times are whole seconds, and the answer was formed at some time during the call.
        first, last = int(sample["at"]) * 1000, int(sample["at"] + sample["took"]) * 1000
        stored = [
            {key for key, it in spans if it.run is None and it.started_at <= at < it.ended_at}
            for at in range(first - 1000, last + 1, 1000)
        ]
        starting = {key for key, it in spans if it.run and first <= it.started_at <= last}
        completing = {row.split("|")[1] for row in sample["rows"] if "|COMPLETING|" in row}
        stale = {"5044_7"}  # sacct lists it in a range that was cancelled three seconds after it
        assert set.intersection(*stored) - completing - stale <= shown
        assert shown <= set.union(starting, *stored)


def test_a_wait_splits_into_resources_and_limit(session):
    session.send(sampled("22.05-script") + read(path("22.05-script", DRAINED)))
    rows = report(session, "wait", by="job")
    wait = {row["wait"]: row["mean_seconds"] for row in rows if row["job_id"] == "5079"}
    assert wait["from_eligible"] == 27
    assert wait["resources"] == pytest.approx(23, abs=1)
    assert wait["throttled"] == pytest.approx(4, abs=1)
    assert wait["resources"] + wait["throttled"] + wait["unattributed"] == 27

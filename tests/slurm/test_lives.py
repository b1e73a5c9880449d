"""Attempts, arrays, reused ids and clocks. Several cases are faults reported of other tools."""

import random
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from benchmarks.traffic.slurm import TOTALS_QUERY, Attempt, Cluster, filetxt_line, write_sacct
from tests.slurm.ledger import T0, derived, hook_line, jobs, read, reasons, sacct, written

BERLIN = ZoneInfo("Europe/Berlin")
TIMED = "JobID|State|Submit|Start|End|Elapsed|NCPUS"


def test_generated_traffic_gives_its_truth_by_either_feed_and_both(session, tmp_path):
    cluster = Cluster(seed=3, jobs=2500, suspends=False)
    attempts = list(cluster.attempts())
    write_sacct(tmp_path / "sacct", attempts, steps=True)
    write_sacct(tmp_path / "csv", attempts[::-1], steps=True, as_csv=True)
    (tmp_path / "log").write_text("".join(map(filetxt_line, attempts)))
    for source, names in {"a": ["sacct"], "b": ["log"], "c": ["log", "csv", "sacct"]}.items():
        for name in names:
            batches = read(tmp_path / name)
            assert not reasons(batches)
            for batch in batches:
                batch.source = source
            session.send(batches)
        stored = session.ledger.table(f"{TOTALS_QUERY} WHERE source = '{source}'").dicts()
        assert stored == [cluster.totals()]


@pytest.mark.parametrize("state", ["COMPLETED", "PREEMPTED"])
def test_an_id_used_again_after_the_counter_wrapped_is_another_job(tmp_path, state):
    text = sacct(f"7|ann|{state}|@0|@0|@10|@20|1", "7|bob|FAILED|@90000|@90000|@90005|@90010|2")
    first, second = derived(written(tmp_path, text))["7"][0]
    assert [(it.user, it.core_time) for it in (first, second)] == [("ann", 10_000), ("bob", 10_000)]


@pytest.mark.parametrize(("state", "end"), [("COMPLETED", "completed"), ("NODE_FAIL", "failed")])
def test_an_id_used_again_is_told_apart_without_submit_times(tmp_path, state, end):
    rows = f"7|ann|{state}|@10|@20|1", "7|bob|FAILED|@900|@905|1"
    batches = written(tmp_path, sacct(*rows, header="JobID|User|State|Start|End|NCPUS"))
    assert [(it.user, it.state) for it in derived(batches)["7"][0]] == [
        ("ann", end),
        ("bob", "failed"),
    ]


def test_the_restart_count_links_attempts_that_are_far_apart(tmp_path):
    rows = "7|REQUEUED|@0|@0|@10|0", "7|COMPLETED|@90000|@90200|@90210|1"
    batches = written(tmp_path, sacct(*rows, header="JobID|State|Submit|Start|End|Restarts"))
    assert jobs(batches)["7"].runs == 2


def test_a_node_that_fails_in_the_second_of_the_start_leaves_one_job(tmp_path):
    text = sacct("7|ann|NODE_FAIL|@0|@0|@10|@10|1", "7|ann|COMPLETED|@10|@131|@140|@150|1")
    job = jobs(written(tmp_path, text))["7"]
    assert (job.runs, job.state, job.wall) == (2, "completed", 10_000)


@pytest.mark.parametrize("second_start", [1, 6], ids=["22.05", "26.05"])
def test_a_resized_job_is_charged_once_for_each_size(tmp_path, second_start):
    rows = "1|RESIZING|@0|@1|@6|5|2", f"1|COMPLETED|@6|@{second_start}|@10|{10 - second_start}|1"
    accounts = written(tmp_path, sacct(*rows, header=TIMED))
    calls = hook_line(1, "RESIZING", 0, 6, 6, PROCS=2) + hook_line(1, "COMPLETED", 0, 6, 10)
    for batches in (accounts, accounts + written(tmp_path, calls)):
        job = jobs(batches)["1"]
        assert (job.runs, job.core_time, job.lost_core_time, job.wait) == (2, 14_000, 0, 1000)


def test_a_job_that_a_killed_controller_brought_back_is_one_job(tmp_path):
    calls = hook_line(7, "CANCELLED", 0, 5, 5, NODES="") + hook_line(7, "COMPLETED", 0, 60, 70)
    job = jobs(written(tmp_path, calls))["7"]
    assert (job.state, job.user, job.wall) == ("completed", "ann", 10_000)


def test_a_cancelled_range_counts_each_task_once(tmp_path):
    remainder = written(tmp_path, hook_line(4, "CANCELLED", 0, 9, 9, NODES=""))
    assert list(jobs(remainder)) == ["4"]
    # The range is stale: task 3 had started.
    text = sacct(
        "4_[1-5:2,8%2]|ann|CANCELLED|@0|Unknown|None|@9|1", "4_3|ann|FAILED|@0|@0|@5|@20|1"
    )
    found = jobs(remainder + written(tmp_path, text))
    assert {key: job.state for key, job in found.items()} == {
        "4_1": "removed", "4_3": "failed", "4_5": "removed", "4_8": "removed",
    }  # fmt: skip


def test_a_range_that_is_cut_short_or_huge_is_reported(tmp_path):
    rows = [f"4_[{it}|ann|CANCELLED|@0|@0|None|@9|1" for it in ("1,3,1...]", "0-4000000000]")]
    batches = written(tmp_path, sacct(*rows))
    assert set(jobs(batches)) == {"4_1", "4_3"}
    cut, huge = reasons(batches)
    assert "SLURM_BITSTR_LEN" in cut
    assert "more than 1,000,000 tasks" in huge


def test_an_earlier_dump_does_not_undo_a_later_one(tmp_path):
    header = "JobID|Partition|State|Submit|Start|End|Elapsed|NCPUS"
    states = (
        "z,a|PENDING|@0|Unknown|Unknown|0",
        "a|RUNNING|@0|@5|Unknown|3",
        "a|FAILED|@0|@5|@15|10",
    )
    dumps = [written(tmp_path, sacct(f"7|{state}|1", header=header)) for state in states]
    assert [jobs(it)["7"].state for it in dumps] == ["waiting", "running", "failed"]
    job = jobs(dumps[2] + dumps[1] + dumps[0])["7"]
    assert (job.state, job.queue, job.wall) == ("failed", "a", 10_000)


def test_a_suspended_job_shows_so_and_is_not_charged(tmp_path):
    header = "JobID|State|Submit|Start|End|Elapsed|Suspended|NCPUS"
    text = sacct("7|SUSPENDED|@0|@0|Unknown|00:00:10|00:00:30|2", header=header)
    job = jobs(written(tmp_path, text))["7"]
    assert (job.state, job.core_time, job.suspended) == ("suspended", 20_000, 30_000)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("CANCELLED by 1001", "removed"),
        ("OUT_OF_MEMORY", "failed"),
        ("BOOT_FAIL", "failed"),
        ("PREEMPTED", "removed"),
        ("DEADLINE", "timeout"),
        ("NEW_IN_2030", "unknown"),
    ],
)
def test_any_state_that_held_resources_is_charged(tmp_path, state, expected):
    batches = written(tmp_path, sacct(f"7|ann|{state}|@0|@0|@10|@20|3"))
    job = jobs(batches)["7"]
    assert (job.state, job.core_time) == (expected, 30_000)
    assert (state in repr(batches[0].notes)) == (expected == "unknown")


def test_a_job_cancelled_while_pending_counts_with_no_usage(tmp_path):
    text = sacct("7|ann|CANCELLED|@0|@0|None|@20|3", "8|ann|CANCELLED|@0|@0|@20|@20|3")
    found = jobs(written(tmp_path, text)).values()
    assert [(job.runs, job.core_time, job.wait) for job in found] == [(0, 0, None)] * 2


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("cpu=4,gres/gpu:a100=2,gres/gpu=2", 2),
        ("cpu=4,gres/gpu:a100=2,gres/gpu:v100=1", 3),
        ("cpu=4,gres/gpumem=40G,gres/gpuutil=90", 0),
        ("", None),
    ],
)
def test_typed_gpus_count_once(tmp_path, tres, gpus):
    text = sacct(f"7|COMPLETED|@0|@10|{tres}", header="JobID|State|Start|End|AllocTRES")
    assert jobs(written(tmp_path, text))["7"].gpus == gpus


def test_cpu_time_is_not_doubled_by_steps_and_zero_is_unknown(tmp_path):
    rows = "7|@0|@10|00:02.500|", "7.batch|@0|@10|00:02.500|2048K", "8|@0|@10|00:00:00|"
    found = jobs(written(tmp_path, sacct(*rows, header="JobID|Start|End|TotalCPU|MaxRSS")))
    assert (found["7"].cpu, found["7"].memory_used_mb, found["8"].cpu) == (2500, 2, None)


def test_local_times_are_read_in_the_stated_zone(tmp_path):
    text = sacct("7|COMPLETED||2023-11-14T23:13:20|2023-11-14T23:13:30|10|1", header=TIMED)
    assert jobs(written(tmp_path, text, zone=BERLIN))["7"].started_at == T0 * 1000
    assert "--timezone" in written(tmp_path, text, zone=None)[0].notes[0]


@pytest.mark.parametrize("zone", [BERLIN, ZoneInfo("UTC")], ids=["its zone", "a wrong zone"])
def test_runs_over_a_clock_change_keep_their_length(tmp_path, zone):
    rows = (
        "1|COMPLETED||2025-10-26T01:50:00|2025-10-26T02:10:00|01:20:00|1",
        "2|COMPLETED||2025-10-26T02:50:00|2025-10-26T02:10:00|00:20:00|1",
        "3|COMPLETED||2025-10-26T02:50:00|2025-10-26T03:10:00|00:20:00|1",
        "4|COMPLETED||2025-03-30T01:50:00|2025-03-30T03:10:00|00:20:00|1",
    )
    found = jobs(written(tmp_path, sacct(*rows, header=TIMED), zone=zone)).values()
    assert [job.wall // 60_000 for job in found] == [80, 20, 20, 20]
    assert zone != BERLIN or not any(job.suspended for job in found)


@pytest.mark.parametrize("with_whole", [False, True])
@pytest.mark.parametrize("cut_state", ["RUNNING", "COMPLETED"])
def test_a_run_cut_at_two_window_edges_is_one_run(tmp_path, cut_state, with_whole):
    rows = [
        f"7|{cut_state}|@0|@10|@100|90|2|300",
        f"7|{cut_state}|@0|@100|@200|100|2|300",
        "7|COMPLETED|@0|@200|@250|50|2|300",
        *["7|COMPLETED|@0|@10|@250|240|2|300"] * with_whole,
    ]
    batches = [
        it for row in rows for it in written(tmp_path, sacct(row, header=f"{TIMED}|TotalCPU"))
    ]
    job = jobs(batches)["7"]
    assert (job.runs, job.state, job.ended_at) == (1, "completed", (T0 + 250) * 1000)
    assert (job.core_time, job.lost_core_time, job.unproven, job.cpu) == (480_000, 0, 0, 300_000)


@pytest.mark.parametrize("passes", [(0, 0), (0, 1), (1, 1)], ids=["first", "between", "second"])
def test_another_feed_places_a_job_in_the_hour_that_clocks_repeat(tmp_path, passes):
    two_o_clock = 1_698_537_600  # 2023-10-29 00:00 UTC, which is 02:00 summer time in Berlin
    submit, start = (two_o_clock + 3600 * it - T0 for it in passes)
    row = "7|COMPLETED|2023-10-29T02:05:00|2023-10-29T02:10:00|2023-10-29T02:30:00|1200|1"
    accounts = written(tmp_path, sacct(row, header=TIMED), zone=BERLIN)
    assert jobs(accounts)["7"].started_at == (two_o_clock + 600) * 1000
    call = written(tmp_path, hook_line(7, "COMPLETED", submit + 300, start + 600, start + 1800))
    job = jobs(accounts + call)["7"]
    assert (job.runs, job.wall, job.started_at) == (1, 1_200_000, (T0 + start + 600) * 1000)
    assert job.wait == (start + 300 - submit) * 1000


@pytest.mark.parametrize(
    ("gres", "gpus"), [("gpu:2", 2), ("nic:1,gpu:v100:4", 4), ("7696487:1", 1), ("", 0)]
)
def test_gpus_are_read_from_the_column_of_old_releases(tmp_path, gres, gpus):
    text = sacct(f"7|COMPLETED|@0|@10|@20|10|1|{gres}", header=f"{TIMED}|AllocGRES")
    assert jobs(written(tmp_path, text))["7"].gpu_time == gpus * 10_000


@pytest.mark.parametrize(
    ("rows", "has_hook", "charged"),
    [
        (["RUNNING|@10|@100|60|30", "COMPLETED|@100|@250|110|40"], True, 170),
        (["SUSPENDED|@10|@100|60|30", "COMPLETED|@100|@250|150|0"], False, 210),
        (["RUNNING|@10|@99|89|0", "COMPLETED|@100|@250|150|0"], False, 240),
        (["RUNNING|@10|Unknown|140|0", "COMPLETED|@100|@250|150|0"], False, 240),
        (["RUNNING|@100|@200|100|0"], True, 240),
    ],
    ids=["suspended in both", "at the edge", "a second apart", "one uncut", "only the middle"],
)
def test_slices_of_a_run_are_charged_once(tmp_path, rows, has_hook, charged):
    header = "JobID|Submit|NCPUS|State|Start|End|Elapsed|Suspended"
    texts = [sacct(f"7|@0|1|{row}", header=header) for row in rows]
    texts += [hook_line(7, "COMPLETED", 0, 10, 250)] * has_hook
    job = jobs([batch for text in texts for batch in written(tmp_path, text)])["7"]
    assert (job.runs, job.wall, job.lost_core_time, job.unproven) == (1, charged * 1000, 0, 0)


def test_attempts_that_touch_are_no_slices(tmp_path):
    rows = "7|REQUEUED|@10|@100|90", "7|REQUEUED|@100|@200|100", "7|COMPLETED|@300|@400|100"
    batches = written(tmp_path, sacct(*rows, header="JobID|State|Start|End|Elapsed"))
    assert jobs(batches)["7"].runs == 3


@pytest.mark.parametrize(
    "feeds",
    ["local", "local unix", "local hook", "no-elapsed hook", "filetxt unix", "filetxt local"],
)
def test_requeued_jobs_around_the_repeated_hour_keep_their_runs(tmp_path, feeds):
    choose, attempts = random.Random(1), []
    for job in range(1, 301):
        submit = 1_698_537_600 + 60 * choose.randint(-30, 120)
        for state in ("REQUEUED", "COMPLETED"):
            start = submit + 60 * choose.choice([0, 1, 5, 20, 40])
            end = start + 60 * choose.choice([1, 7, 25, 50, 70])
            attempts.append((end, job, state, submit, start))
            submit = end

    def local(at):
        return datetime.fromtimestamp(at, BERLIN).strftime("%Y-%m-%dT%H:%M:%S")

    def line(feed, end, job, state, submit, start):
        if feed == "hook":
            return hook_line(job, state, submit - T0, start - T0, end - T0).strip()
        if feed == "filetxt":
            submit, start, end = (
                int(datetime.fromisoformat(local(at) + "Z").timestamp())
                for at in (submit, start, end)
            )
            who = str(job), job, "ann", "a", "p", "x", 1, 0, 1
            return filetxt_line(Attempt(*who, submit, submit, start, end, 0, state, nodes="n1"))
        submitted, started, ended = map(str if feed == "unix" else local, (submit, start, end))
        return f"{job}|{state}|{submitted}|{started}|{ended}|{end - start}|1"

    headers = {"local": TIMED, "unix": TIMED, "no-elapsed": TIMED.replace("Elapsed", "Timelimit")}
    batches = []
    for feed in feeds.split():
        lines = [headers.get(feed, ""), *(line(feed, *it) for it in sorted(attempts)), ""]
        batches += written(tmp_path, "\n".join(lines).lstrip(), zone=BERLIN)
    truth = Counter()
    for end, job, _, _, start in attempts:
        truth[str(job)] += (end - start) * 1000
    found = {job.job_id: (job.runs, job.wall) for job in jobs(batches).values()}
    assert found == {job: (2, wall) for job, wall in truth.items()}

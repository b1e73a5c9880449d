"""Single ads: odd, old, damaged, and in tables."""

import csv
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.schemas.errors import UsageError
from tests.support.condor_ads import (
    POOLS,
    REPORTED,
    T0,
    completed,
    history,
    jobs_of,
    long_form,
    rejects_of,
    text_of,
    timelines,
)
from tests.support.condor_events import EXECUTE, SUBMIT, TERMINATE, event
from tests.support.loading import batches_of


@pytest.fixture
def read(tmp_path):
    def batches(text, **options):
        path = tmp_path / "input"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return batches_of(path, **options)

    return batches


def table(ad):
    return f"{' '.join(ad)}\n{' '.join(str(it).replace('None', 'undefined') for it in ad.values())}"


@pytest.mark.parametrize("spell", [history, long_form, table, lambda ad: json.dumps([ad])])
def test_a_removed_job_with_start_dates_and_no_wall_time(read, spell):
    (job,), (first, second), spans = timelines(read(spell(REPORTED)))["7.0"]

    assert (job.state, job.runs, job.wait) == ("removed", 2, None)
    assert (job.wall, job.unproven) == (1000, 19_483_000)
    assert (first.started_at, second.started_at) == (1641270888_000, 1641278464_000)
    assert [span.run for span in spans if span.phase == "executing"] == [1]


def test_a_job_removed_before_it_started_counts_with_no_usage(read):
    ad = {"ClusterId": 1, "ProcId": 0, "JobStatus": 3, "QDate": T0, "CompletionDate": 0}
    job = jobs_of(read(history(ad | {"EnteredCurrentStatus": T0 + 50})))["1.0"]

    assert (job.state, job.runs, job.wall, job.ended_at) == ("removed", 0, 0, (T0 + 50) * 1000)


def test_a_reused_id_is_another_job(read):
    text = history(completed(), completed(start=T0 + 86400, Owner="bob"))
    jobs, _, _ = timelines(read(text))["1.0"]

    assert [(job.user, job.wall) for job in jobs] == [("alice", 100_000), ("bob", 100_000)]


def test_middle_runs_share_the_time_cpu_and_suspension_that_are_left(read):
    ad = completed(
        start=T0 + 5000, QDate=T0, JobStartDate=T0 + 1000, JobLastStartDate=T0 + 4000,
        LastVacateTime=T0 + 4300, JobRunCount=5, NumJobMatches=5, RemoteWallClockTime=2100.0,
        LastRemoteWallClockTime=100.0, CumulativeRemoteUserCpu=860.0, CumulativeSuspensionTime=400,
    )  # fmt: skip
    (job,), runs, _ = timelines(read(history(ad)))["1.0"]

    assert (job.runs, job.wall, job.suspended, job.cpu) == (5, 2_100_000, 400_000, 860_000)
    assert (job.executing, job.lost_core_time, job.unproven) == (1_700_000, 4_000_000, 0)
    assert [run.evidence for run in runs] == ["totals"] * 4 + ["report"]


def test_history_supplies_a_run_that_fell_into_a_gap_of_the_log(read):
    def run(start, end, ending):
        return event(1, 1, f"2026-01-01 {start}:00Z", EXECUTE) + event(
            4 if "evicted" in ending else 5, 1, f"2026-01-01 {end}:00Z", ending
        )

    log = event(0, 1, "2026-01-01 00:00:00Z", SUBMIT) + run("00:10", "00:20", "Job was evicted.")
    ad = completed(
        start=T0 + 7200, wall=600, QDate=T0, JobStartDate=T0 + 600, JobLastStartDate=T0 + 3600,
        LastVacateTime=T0 + 4500, JobRunCount=3, RemoteWallClockTime=2100.0,
        LastRemoteWallClockTime=600.0,
    )  # fmt: skip
    job = jobs_of(read(log + run("02:00", "02:10", TERMINATE)) + read(history(ad)))["1.0"]

    assert (job.runs, job.wall, job.unproven) == (3, 2_100_000, 0)


def test_what_a_dying_schedd_had_saved_is_proven_and_the_rest_is_not(read):
    ad = completed(
        start=T0 + 9000, QDate=T0, JobStartDate=T0, JobLastStartDate=T0, JobRunCount=2,
        RemoteWallClockTime=3700.0, LastRemoteWallClockTime=100.0,
    )  # fmt: skip
    job = jobs_of(read(history(ad)))["1.0"]

    assert (job.wall, job.unproven) == (3_700_000, 5_400_000)


def test_expressions_other_spellings_and_odd_text(read):
    name = 'a = "b", c:\\temp \x1b[2J'
    text = long_form(completed(RequestCpus=None, AcctGroup=None, Wide=True))
    text += "requestcpus = ifThenElse(Wide, 8, 1)\nRequestGpus = 1\nRequestMemory = Size * 2\n"
    text += (
        'accountinggroup = "cms.prod.alice"\nJobBatchName = "' + name.replace('"', '\\"') + '"\n'
    )
    job = jobs_of(read(text))["1.0"]

    assert (job.cores, job.gpus, job.account, job.name) == (8, 1, "cms.prod", name)


def test_a_user_cannot_escape_the_charge_by_calling_a_job_routed(read):
    ad = completed(RoutedToJobId="9.0", StartdPrincipal="execute-side@matchsession/192.0.2.2")

    assert jobs_of(read(history(ad)))["1.0"].core_time == 200_000


def test_each_access_point_in_a_file_gets_its_own_batch(read):
    other = completed(GlobalJobId=f"ap2.example.org#1.0#{T0}")
    batches = read(history(completed(), other, completed(2)))

    assert {batch.source: sorted(batch.facts) for batch in batches} == {
        "ap1.example.org": ["1.0", "2.0"],
        "ap2.example.org": ["1.0"],
    }


def test_damaged_ads_are_rejected_without_quoting_them(read):
    secret = {"Environment": "TOKEN=hunter2"}
    text = history(completed(1), completed(2, QDate="hunter2"), completed(3, **secret))
    text += long_form(completed(4)) + history(completed(5)) + long_form(secret | completed(6))
    batches = read(text)

    assert sorted(jobs_of(batches)) == ["1.0", "3.0"]
    assert [reject.reason.split(",")[0] for reject in rejects_of(batches)] == [
        "its QDate is not a Unix time", "several ads run together", "the ad is cut short",
    ]  # fmt: skip
    assert "hunter2" not in repr(batches)


def test_a_file_of_which_nothing_is_understood_is_a_failure(read):
    batches = read("ClusterId ProcId QDate\n1 0 2026-01-01\n")

    assert "QDate is not a Unix time" in batches[-1].failures[0]


@pytest.mark.parametrize(
    "text",
    [
        "ClusterId ProcId Owner Args QDate RemoteWallClockTime CompletionDate RequestCpus\n"
        "1         0      bob   -n 3 x 1767225600 14.0             1767225700 2\n",
        "ClusterId\tProcId\tOwner\tRemoteWallClockTime\tCompletionDate\tRequestCpus\n"
        "1        \t0     \tbob  \t14.0               \t1767225700    \t2\n",
        " ID      Owner JobStartDate RemoteWallClockTime RequestCpus\n"
        '   1.0   "bob" 1767225600 14.0 2\n',
        # The last run had 4 s of the 14.
        "ID,Owner,JobCurrentStartDate,CompletionDate,RemoteWallClockTime,RequestCpus\n"
        "1.0,bob,1767225696,1767225700,14.0,2\n",
        "\ufeffJobs of May;;;;;\r\n\r\nclusterid;procid;owner;remotewallclocktime;completiondate;"
        "requestcpus\r\n1;0;bob;14,0;1767225700;2\r\n;;;;;\r\n",
    ],
)
def test_tables(read, text):
    batches = read(text)
    job = jobs_of(batches)["1.0"]

    assert (job.user, job.core_time, rejects_of(batches)) == ("bob", 28_000, [])


def test_a_missing_value_does_not_shift_the_later_columns(read):
    header = "ClusterId ProcId Owner RemoteWallClockTime CompletionDate RequestCpus\n"
    batches = read(header + "1 0 bob 1767225700 2\n2 0 bob 14.0 1767225700 2\n")

    assert list(jobs_of(batches)) == ["2.0"]
    assert "5 values for 6 columns" in rejects_of(batches)[0].reason


def test_old_per_job_history_charges_removed_jobs(public):
    jobs = jobs_of(batches_of(*sorted((public / "htcondor/gratia").iterdir())))

    removed = {job_id: job.wall for job_id, job in jobs.items() if job.state == "removed"}
    assert len(jobs) == 9
    assert removed == {"377270.0": 377_000, "377276.0": 376_000, "377277.0": 376_000}


def test_a_table_without_ids_needs_a_source_of_its_own(public):
    path = public / "htcondor/lapis/htcondor_jobs.csv"
    rows = list(csv.DictReader(path.read_text().splitlines(), delimiter=" "))
    with pytest.raises(UsageError, match="--source"):
        batches_of(path)

    jobs = jobs_of(batches_of(path, source_is_named=True) * 2).values()

    assert len(jobs) == len(rows)
    assert (
        sum(job.wall for job in jobs) == sum(float(it["RemoteWallClockTime"]) for it in rows) * 1e3
    )


def test_lines_without_a_header_agree_with_apel(public, read):
    folder = public / "htcondor/apel"
    columns = (
        "GlobalJobId", "Owner", "RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu",
        "JobStartDate", "EnteredCurrentStatus", "ResidentSetSize_RAW", "ImageSize_RAW",
        "RequestCpus", "MachineAttrScale0",
    )  # fmt: skip
    lines = (folder / "condor_history_lines.txt").read_text().splitlines()[1:]
    expected = list(csv.DictReader((folder / "condor_history_lines.expected.csv").open()))[1:]

    for line, row in zip(lines, expected, strict=True):
        (job,) = jobs_of(read(line, columns=columns)).values()
        assert (job.wall, job.cpu or 0) == (int(row["wall_s"]) * 1000, int(row["cpu_s"]) * 1000)


SAMPLES = [
    text_of(POOLS / "json-rotn" / name)[:12_000].encode()
    for name in ("history.gz", "epoch_history.gz", "history.json.gz", "EventLog.2")
] + [(POOLS / "xml/EventLog").read_bytes()[:12_000], (table(completed()) + "\n").encode() * 5]
JUNK = st.sampled_from(
    [b"", b"-1", b"9" * 30, b"1e400", b'"', b"[", b"null", b"\n\n", b"\xff", b"0"]
)


@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 9999), JUNK), max_size=40))
def test_damage_never_crashes_a_reader_or_gives_negative_time(tmp_path_factory, sample, edits):
    words = re.split(rb"(\d+|\"\w+\")", sample)
    for place, junk in edits:
        words[max(place % len(words) | 1, 41) % len(words)] = junk
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(b"".join(words))

    for jobs, _, spans in timelines(batches_of(path, source_is_named=True)).values():
        assert all(job.wall >= job.executing >= 0 and job.unproven >= 0 for job in jobs)
        assert all(span.ended_at >= span.started_at for span in spans)

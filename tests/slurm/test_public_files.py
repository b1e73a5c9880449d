"""Other projects' sample files give the values that those projects state."""

import csv
import json
from zoneinfo import ZoneInfo

import pytest

from tests.slurm.ledger import derived, jobs, read, reasons, report

XDMOD = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,"
    "elapsed,exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)
APEL = (
    "JobID,JobName,User,Group,Start,End,Elapsed,TotalCPU,Partition,NCPUS,NNodes,NodeList,MaxRSS,"
    "MaxVMSize,State"
)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_xdmods_daily_and_monthly_hours(public, session):
    batches = read(public / "slurm/xdmod/phillips.log", columns=XDMOD)
    assert not reasons(batches)
    session.send(batches)
    for period in ("day", "month"):
        expected = table(public / f"slurm/xdmod/phillips.expected-by-{period}.csv")
        rows = report(session, "usage", period=period, by="")
        assert [(f"{row['core_hours']:.4f}", f"{row['gpu_hours']:.4f}") for row in rows] == [
            (row["total_cpu_hours"], row["total_gpu_hours"]) for row in expected
        ]
        waits = report(session, "wait", period=period, by="")
        assert [
            (row["jobs"], f"{row['jobs'] * row['mean_seconds'] / 3600:.4f}")
            for row in waits
            if row["wait"] == "from_submit"
        ] == [
            (int(row["started_job_count"]), row["total_waitduration_hours"])
            for row in expected
            if row["started_job_count"] != "0"
        ]


def test_xdmods_synthetic_files_parse(public):
    folder = public / "slurm/xdmod/unit"
    for path in folder.glob("*.log"):
        batches = read(path, columns=XDMOD)
        assert derived(batches)
        assert not reasons(batches)
    tasks = json.loads((folder / "accounting-logs-with-job-arrays.expected.json").read_text())
    arrays = jobs(read(folder / "accounting-logs-with-job-arrays.log", columns=XDMOD))
    assert set(arrays) == {f"4103947_{task}" for row in tasks for task in row}


def test_apels_jobs_are_read_and_its_lone_steps_rejected(public):
    batches = read(public / "slurm/apel/sacct_lines.txt", columns=APEL)
    expected = table(public / "slurm/apel/sacct_lines.expected.csv")
    assert {
        key: (job.wall // 1000, round(job.cpu / 1000), job.cores)
        for key, job in jobs(batches).items()
    } == {
        row["job"]: (int(row["wall_s"]), int(row["cpu_s"]), int(row["processors"]))
        for row in expected
        if "." not in row["job"]
    }
    assert ["has no job row" in reason for reason in reasons(batches)] == [True] * 4


@pytest.mark.parametrize("name", ["test-data1.csv", "test-data2.csv"])
def test_slurm2sqls_files(public, name):
    batches = read(public / "slurm/slurm2sql" / name, zone=ZoneInfo("Europe/Helsinki"))
    first, second = jobs(batches).values()
    assert (first.started_at, first.core_time, first.cpu) == (1564601354_000, 25610_000, 15057)
    assert (first.memory_requested_mb, first.memory_used_mb) == (2200, 231092 / 1024)
    assert (second.state, second.wall) == ("removed", 17_000)
    assert not reasons(batches)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("21_8_8", ("55978384", "waiting", 86301, 4, 1)),
        ("22_5_9", ("20247445_100", "failed", 124403, 96, 16)),
        ("23_2_6", ("4", "running", 83853331, 4, 2)),
        ("23_11_5", ("4", "running", 102228976, 4, 2)),
    ],
)
def test_sarcs_json_of_four_releases(public, version, expected):
    (job,) = jobs(read(public / f"slurm/sarc/sacct_{version}.json")).values()
    assert (job.job_id, job.state, job.wall / 1000, job.cores, job.gpus) == expected

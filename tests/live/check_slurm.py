"""On a real cluster whose controller is killed with hook calls waiting, the ledger ends equal to
`sreport`. Needs root, and the packages that docs/slurm.md lists."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from jobledger.connectors.slurm.columns import COMMAND
from jobledger.connectors.slurm.sacct_polling import ENDED, Sacct
from jobledger.connectors.slurm.settings import Settings
from tests.support.cli import Cli, wait_for

ROOT = Path(__file__).parents[2]
STATE = Path("/srv")  # inside the cluster's namespaces
CALLS, STALL = STATE / "capture/calls", STATE / "capture/stall"
SITE_SCRIPT = f"""#!/bin/sh
echo "$JOBID" >>{CALLS}
while [ -e {STALL} ]; do sleep 0.2; done
"""
INSTALL_HOOK = f"""
install -d -o slurm -m 2770 /srv/jobledger
{sys.executable} -m jobledger slurm-hook --spool /srv/jobledger --chain /srv/site-script \
    --output /etc/slurm/jobledger-hook
"""
CONFIG = """
[[source]]
name = "live"
kind = "slurm"
spool = "/srv/jobledger"
cluster = "alpha"
sacct_interval = 3
squeue_interval = 1
"""
TWO_STEPS = "srun timeout 1 sha1sum /dev/zero; sleep 3"
ODD_NAME = "a|b\nJobState=FAILED"


def main():
    if not shutil.which("slurmctld", path="/usr/sbin:/usr/bin") or os.geteuid():
        sys.exit("The Slurm check needs root and Slurm's packages: see docs/slurm.md.")
    with tempfile.TemporaryDirectory(prefix="jobledger-slurm-") as state:
        site_script = Path(state, "site-script")
        site_script.write_text(SITE_SCRIPT)
        site_script.chmod(0o755)
        settings = {
            "JOBCOMP_TYPE": "script",
            "JOBCOMP_LOC": "/etc/slurm/jobledger-hook",
            "BEFORE_START": INSTALL_HOOK,
            "PYTHONPATH": str(ROOT),
        }
        inside = [sys.executable, "-m", "tests.live.check_slurm", "inside"]
        cluster = [ROOT / "tests/live/slurm_cluster.sh", state, *inside]
        sys.exit(subprocess.run(cluster, env=os.environ | settings).returncode)


def slurm(*command, user="root"):
    as_user = ["runuser", "-u", user, "--", *command]
    return subprocess.run(as_user, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def submit(user, script, *options):
    return slurm(
        "sbatch", "--parsable", "-D/tmp", "-o/dev/null", f"--wrap={script}", *options, user=user
    )


def queued(*options):
    return slurm("squeue", "-h", "-o%T", *options).split()


def state_in_ledger(cli, job):
    return [row["state"] for row in cli.sql(f"SELECT state FROM jobs WHERE job_id = '{job}'")]


def run_varied_jobs(cli):
    jobs = {
        "named": submit("dana", TWO_STEPS, "-J", ODD_NAME),
        "failed": submit("erik", "sleep 1; exit 3"),
        "gpu": submit("farah", "sleep 4", "-pgpu", "--gres=gpu:a100:2", "-Aphysics"),
        "held": submit("erik", "true", "--hold", "--array=1-5:2"),
        "requeued": submit("dana", '[ -n "$SLURM_RESTART_COUNT" ] || sleep 900; sleep 2', "-c2"),
        "suspended": submit("erik", "until [ -e /srv/go ]; do sleep 1; done", "-c2"),
    }
    jobs["array"] = submit("farah", TWO_STEPS, "--array=1-4%2")
    jobs["parts"] = submit("dana", TWO_STEPS, "-n1", ":", "-n2", "-pshort")
    submit("farah", "sleep 8", "-qlimited")
    jobs["throttled"] = submit("farah", "sleep 1", "-qlimited")
    wait_for(lambda: state_in_ledger(cli, jobs["suspended"]) == ["running"])
    wait_for(lambda: queued("-j", jobs["requeued"]) == ["RUNNING"])
    slurm("scontrol", "requeue", jobs["requeued"])
    slurm("scontrol", "suspend", jobs["suspended"])
    wait_for(lambda: state_in_ledger(cli, jobs["suspended"]) == ["suspended"])
    slurm("scontrol", "resume", jobs["suspended"])
    wait_for(lambda: state_in_ledger(cli, jobs["suspended"]) == ["running"])
    (STATE / "go").touch()
    slurm("scancel", jobs["held"])
    wait_for(lambda: not queued(), timeout=300, interval=1)
    return jobs


def kill_controller_with_a_backlog():
    """Returns the jobs whose hook call was lost."""
    STALL.touch()
    jobs = [submit("erik", "sleep 2", "-c2") for _ in range(8)]
    wait_for(lambda: not queued(), interval=1)
    wait_for(lambda: slurm("sacct", "-nXP", "-oState", "-j", ",".join(jobs)).count("COMPL") == 8)
    survivor = submit("dana", "sleep 15")
    wait_for(lambda: queued("-j", survivor) == ["RUNNING"])
    time.sleep(6)  # the controller saves its state within five seconds
    os.kill(int((STATE / "run/slurmctld.pid").read_text()), signal.SIGKILL)
    STALL.unlink()
    time.sleep(2)
    slurm("slurmctld")
    wait_for(lambda: not queued(), timeout=300, interval=1)
    return set(jobs) - set(CALLS.read_text().split())


def sreport(since):
    start, end = (
        time.strftime("%FT%H:00:00", time.gmtime(at)) for at in (since, time.time() + 3600)
    )
    slurm("sacctmgr", "-iQ", "rollup", start, end)
    report = ["cluster", "AccountUtilizationByUser", "-tseconds", f"start={start}", f"end={end}"]
    rows = slurm("sreport", "-nP", *report, "format=Accounts,Login,Used").splitlines()
    return {(a, u): int(used) for a, u, used in (row.split("|") for row in rows) if u}


def check():
    since = time.time()
    with Cli(STATE / "ledger") as cli:
        cli.configure(CONFIG)
        service = cli.start("run")
        try:
            jobs = run_varied_jobs(cli)
            lost = kill_controller_with_a_backlog()
            assert lost, "the controller lost no hook call, so nothing needed repair"
            expected = sreport(since)
            wait_for(lambda: core_seconds(cli) == expected, timeout=60, interval=1)
            check_jobs(cli, jobs)
            check_backfill(expected)
        except AssertionError:
            columns = "job_id, user, state, runs, started_at, ended_at, core_seconds"
            print(service.log.read_text(), cli("sql", f"SELECT {columns} FROM jobs").stdout)
            print(slurm("sacct", "-aDX", "-oJobID,User,State,Start,End,CPUTimeRAW"))
            raise
    print(f"Slurm: {len(lost)} hook calls were lost, and the ledger equals sreport: {expected}")


def check_backfill(expected):
    """The command in the docs, and the JSON form, each into an empty ledger."""
    documented = COMMAND.replace("START", "now-1days").replace("END", "now")
    for name, command in {"text": documented, "json": "sacct -a -D -S now-1days --json"}.items():
        cli = Cli(STATE / name)
        cli("ingest", "-", stdin=slurm("sh", "-c", command))
        assert core_seconds(cli) == expected, name


def core_seconds(cli):
    rows = cli.sql("SELECT account, user, sum(core_seconds) FROM jobs GROUP BY ALL")
    return {(account, user): used for account, user, used in map(dict.values, rows)}


def check_jobs(cli, submitted):
    wait_for(lambda: not cli.sql("SELECT 1 FROM jobs WHERE ended_at IS NULL"), interval=1)
    rows = cli.sql("SELECT * FROM jobs")
    by_id = {row["job_id"]: row for row in rows}
    job = {name: by_id.get(job_id) for name, job_id in submitted.items()}
    assert len(rows) == len(by_id) == 25, sorted(by_id)
    assert (job["named"]["name"], job["named"]["state"]) == (ODD_NAME, "completed")
    assert job["named"]["cpu_seconds"] > 0
    assert (job["failed"]["state"], job["failed"]["exit_code"]) == ("failed", 3)
    assert job["gpu"]["gpus"] == 2
    assert job["requeued"]["runs"] == 2
    assert job["suspended"]["suspended_seconds"] > 0
    assert [by_id[f"{submitted['held']}_{task}"]["state"] for task in (1, 3, 5)] == ["removed"] * 3
    # A poll gives all of a job's CPU time, also of steps that ended before its window.
    sacct = Sacct(Settings(name="live", cluster="alpha"))
    for job_id in (submitted["named"], f"{submitted['array']}_1", f"{submitted['parts']}+0"):
        end = int(datetime.fromisoformat(by_id[job_id]["ended_at"]).timestamp())
        polled = sacct.with_all_steps(list(sacct.records(end, end + 1, ENDED)), end)
        cpu = [it.cpu / 1000 for it in polled if it.id == job_id]
        assert cpu == [by_id[job_id]["cpu_seconds"]], (job_id, cpu)
    assert "throttled" in {row["wait"] for row in cli.rows("report", "wait")}
    assert not cli.sql("SELECT * FROM rejects")
    assert not list((STATE / "jobledger").iterdir())


if __name__ == "__main__":
    check() if sys.argv[1:] == ["inside"] else main()

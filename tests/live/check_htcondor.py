"""Follows a real HTCondor pool on which only EVENT_LOG is set, through a real Kafka.

    sudo .venv/bin/python -m tests.live.check_htcondor [--quick] [ROOT]

ROOT holds the pool's file system, which the first run builds (520 MB). It takes 18 minutes, as
HTCondor tells the schedd of a running job's CPU time every 15; --quick has it do so every 10 s.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from jobledger.local_kafka import LocalKafka, kafka_jars
from tests.live.htcondor_pool import Pool, isolate
from tests.support.cli import Cli, wait_for

DEFAULT_ROOT = Path(__file__).parents[2] / ".cache" / "htcondor-pool"
JOB = "transfer_executable = false\nrequest_memory = 128\nrequest_disk = 20M\n"
# Busy for a twentieth of its time, in one process: without cgroups, short-lived ones are missed.
LOOP = "sub cpu { (times)[0] + (times)[1] }"
LOOP += " until (0) { $t = cpu; 1 while cpu() < $t + .1; sleep 2 }"
BUSY = JOB + f"executable = /usr/bin/perl\narguments = \"-e '{LOOP}'\"\n"
QUICK = "SHADOW_QUEUE_UPDATE_INTERVAL = 10\nSTARTER_UPDATE_INTERVAL = 10\n"
SLEEP = JOB + "executable = /bin/sleep\narguments = {}\n"


def main(root, is_quick):
    pool = Pool(root)
    if os.getpid() != 1:  # these need the network
        kafka_jars()
        pool.install()
    isolate()
    with (
        TemporaryDirectory() as scratch,
        pool.running(QUICK * is_quick),
        LocalKafka(Path(scratch, "kafka")) as kafka,
        Cli(Path(scratch, "data")) as cli,
    ):
        Path(scratch, "condor_config").write_text(pool.client_config())
        os.environ["CONDOR_CONFIG"] = str(Path(scratch, "condor_config"))
        cli.configure(
            f'[kafka]\nbootstrap = "{kafka.bootstrap}"\n'
            f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{pool.event_log}"\n'
        )
        check(pool, cli)
    print("HTCondor: all checks passed")


def check(pool, cli):
    def job_when(job_id, condition, timeout=240, interval=2):
        query = f"SELECT * FROM jobs WHERE job_id = '{job_id}' AND {condition}"
        return wait_for(lambda: cli.sql(query), timeout, interval)[0]

    def show(what, job, *columns):
        print(f"{what}: {', '.join(f'{name} {job[name]}' for name in columns)}", flush=True)

    def lose_the_log():
        pool.event_log.unlink()
        (pool.spool / "history").unlink(missing_ok=True)

    def is_in_queue(job_id, status=""):
        listed = pool.as_root("condor_q", "-allusers", job_id, "-af", "JobStatus")
        return listed.strip() and listed.startswith(status)

    early = pool.submit("carol", SLEEP.format(3600) + "accounting_group = biology")
    wait_for(lambda: is_in_queue(early, "2") and "Job executing" in pool.event_log.read_text())
    lose_the_log()
    busy = pool.submit("alice", BUSY + "request_cpus = 2\naccounting_group = physics.cms")
    run = cli.start("run")

    job = job_when(early, "state = 'running' AND user IS NOT NULL AND wall_seconds > 0")
    assert (job["user"], job["account"]) == ("carol", "biology"), job
    show("Running since before the log began", job, "user", "account", "wall_seconds")

    job = job_when(busy, "state = 'running' AND user IS NOT NULL")
    assert (job["user"], job["account"], job["cores"]) == ("alice", "physics.cms", 2), job
    for _ in range(3):
        job = job_when(busy, f"core_seconds > {job['core_seconds']}")
        show("Usage grows", job, "state", "user", "account", "core_seconds")

    short = pool.submit("bob", SLEEP.format(0) + "accounting_group = chemistry")
    job = job_when(short, "state = 'completed' AND user IS NOT NULL")
    assert (job["user"], job["account"]) == ("bob", "chemistry"), job
    show("Too short for a listing", job, "state", "user", "account")

    job = job_when(busy, "cpu_utilization > 0", timeout=1200, interval=10)
    assert job["state"] == "running", job
    assert 0.002 < job["cpu_utilization"] < 0.035, job  # of two cores, and less on a busy machine
    show("CPU", job, "state", "wall_seconds", "cpu_seconds", "cpu_utilization")

    run.terminate()
    assert run.wait() == 0, run.log.read_text()
    pool.as_root("runuser", "-l", "alice", "-c", f"condor_rm {busy}")
    wait_for(lambda: not is_in_queue(busy))
    lose_the_log()
    pool.submit("bob", SLEEP.format(0))
    cli.start("run")
    job = job_when(busy, "state = 'unknown'")
    assert job["unproven_seconds"] > 0, job
    show("Ended in a gap", job, "state", "wall_seconds", "unproven_seconds")
    assert job_when(early, "1")["state"] == "running"
    assert cli.sql("SELECT * FROM rejects") == []


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("root", nargs="?", default=DEFAULT_ROOT)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    main(arguments.root, arguments.quick)

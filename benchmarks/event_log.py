"""HTCondor text logs, parsed and stored, beside two readers that store nothing."""

import sys
from pathlib import Path

from benchmarks.harness import Bench, Peer
from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool, write_log

JOBS_IN_A_MILLION_EVENTS = 111_000
JOB_EVENT_LOG = """
import sys, htcondor2
for event in htcondor2.JobEventLog(sys.argv[1]).events(stop_after=0):
    dict(event)
"""
NO_POOL = {"CONDOR_CONFIG": "ONLY_ENV"}


def run(bench: Bench) -> None:
    log = bench.scratch / "EventLog"
    for with_ads in (False, True):
        for jobs in bench.sizes(JOBS_IN_A_MILLION_EVENTS // (1 + with_ads)):
            pool = Pool(bench.seed)
            events = write_log(log, pool, jobs, with_ads=with_ads)
            label = f"{events:,} events{' with 028' * with_ads}, {log.stat().st_size >> 20} MB"
            peers = [job_event_log(log)]
            if not with_ads:
                peers.append(condor_userlog(bench, log))
            data = bench.compare_ingest(label, log, *peers)
            bench.check_totals(data, TOTALS_QUERY, pool.totals())


def condor_userlog(bench: Bench, log: Path) -> Peer:
    command = [bench.condor_tools() / "condor_userlog", "-raw", log]
    return Peer("condor_userlog -raw", command, NO_POOL)


def job_event_log(log: Path) -> Peer:
    return Peer("JobEventLog with dict()", [sys.executable, "-c", JOB_EVENT_LOG, log], NO_POOL)

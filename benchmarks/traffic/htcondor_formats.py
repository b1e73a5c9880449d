"""The traffic of `htcondor.Pool` as a history file, and as a JSON event log."""

import gzip
import json
import re
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT
from benchmarks.traffic.htcondor import Event, JobTruth, Pool

REAL_HISTORY = ROOT / "tests/data/htcondor/text-cpu/history.gz"
_CPU = re.compile(r"Usr (\d+) (\d+):(\d+):(\d+), Sys (\d+) (\d+):(\d+):(\d+)")
_TYPES = {
    0: "Submit", 1: "Execute", 4: "JobEvicted", 5: "JobTerminated", 6: "JobImageSize",
    9: "JobAborted", 10: "JobSuspended", 11: "JobUnsuspended", 12: "JobHeld", 13: "JobRelease",
    22: "JobDisconnected", 23: "JobReconnected", 40: "FileTransfer",
}  # fmt: skip
_OF_A_RUN = re.compile(r"Job(Current|Start|Run)|LastRemote|LastJobLease|Exit[CB]|.*Provisioned")


def write_history(path: Path, pool: Pool, jobs: int) -> None:
    """Each ad has all the attributes of a real one, with the job's own where they matter."""
    real = gzip.decompress(REAL_HISTORY.read_bytes()).decode().partition("\n***")[0]
    template = dict(line.split(" = ", 1) for line in real.splitlines())
    template = {name: value for name, value in template.items() if not _OF_A_RUN.match(name)}
    lives: defaultdict[str, list[Event]] = defaultdict(list)
    with path.open("w") as file:
        for event in pool.events(jobs):
            job_id = f"{event.cluster}.{event.proc}"
            lives[job_id].append(event)
            if event.number in (5, 9):
                own = _ad(lives.pop(job_id), pool.truth[job_id])
                ad = template | {name: json.dumps(value) for name, value in own.items()}
                file.writelines(f"{name} = {value}\n" for name, value in ad.items())
                file.write(
                    f"*** Offset = 0 ClusterId = {event.cluster} ProcId = {event.proc}"
                    f" Owner = {ad['Owner']} CompletionDate = {ad['CompletionDate']}\n"
                )


def _ad(life: list[Event], job: JobTruth) -> dict[str, Any]:
    last = life[-1]
    ends = [event for event in life if event.number in (4, 5)]
    cpu = [_cpu(end.body) for end in ends]
    ad = {
        **last.ad,
        "ClusterId": last.cluster,
        "ProcId": last.proc,
        "AccountingGroup": f"{job.account}.{job.user}",
        "AcctGroupUser": job.user,
        "Args": f"--seed {last.order} --input run{last.cluster}/part{last.proc}.dat",
        "JobStatus": 4 if last.number == 5 else 3,
        "CompletionDate": last.at if last.number == 5 else 0,
        "EnteredCurrentStatus": last.at,
        "RemoteWallClockTime": float(job.wall),
        "CumulativeSlotTime": float(job.wall * job.cores),
        "CumulativeSuspensionTime": job.suspended,
        "CumulativeRemoteUserCpu": float(sum(user for user, _ in cpu)),
        "CumulativeRemoteSysCpu": float(sum(system for _, system in cpu)),
        "MachineAttrCpus0": job.cores,
        "MachineAttrSlotWeight0": job.cores,
        "NumJobCompletions": int(last.number == 5),
        **dict.fromkeys(("NumJobStarts", "NumJobMatches", "JobRunCount"), job.runs),
    }
    if not ends:
        return ad | {"RemoteUserCpu": 0.0, "RemoteSysCpu": 0.0}
    starts = [end.ad["JobCurrentStartDate"] for end in ends]
    run = [event for event in life if event.ad.get("JobCurrentStartDate") == starts[-1]]
    execute = next(event for event in run if event.number == 1)
    ad |= {
        "JobStartDate": starts[0],
        "JobCurrentStartExecutingDate": execute.at,
        "LastRemoteWallClockTime": float(ends[-1].at - starts[-1]),
        "LastRemoteHost": _after("SlotName: ", execute.body),
        "LastJobLeaseRenewal": ends[-1].at,
        "CommittedTime": (last.at - starts[-1]) * (last.number == 5),
        "CommittedSuspensionTime": sum(
            event.at * {10: -1, 11: 1}.get(event.number, 0) for event in run
        ),
        "CpusProvisioned": job.cores,
        "GPUsProvisioned": job.gpus,
        "RemoteUserCpu": float(cpu[-1][0]),
        "RemoteSysCpu": float(cpu[-1][1]),
        "ResidentSetSize": 1000 + last.order % 10**6,
    }
    if len(starts) > 1:
        ad["JobLastStartDate"] = starts[-2]
    for event in life:
        if event.number == 4:
            ad["LastVacateTime"] = event.at
        elif event.body.startswith("Started transferring output"):
            ad["JobCurrentStartTransferOutputDate"] = event.at
        elif event.number == 5:
            ad |= {"ExitBySignal": False, "ExitCode": int(_after("value ", event.body)[:-1])}
    return ad


def _cpu(body: str) -> tuple[int, int]:
    parts = list(map(int, _CPU.findall(body)[0]))
    user, system = (((d * 24 + h) * 60 + m) * 60 + s for d, h, m, s in (parts[:4], parts[4:]))
    return user, system


def _after(label: str, body: str) -> str:
    return body.partition(label)[2].partition("\n")[0]


def write_json_log(path: Path, pool: Pool, jobs: int, *, with_ads: bool = False) -> int:
    """In UTC. Returns the number of events."""
    count = 0
    with path.open("w") as file:
        for event in pool.events(jobs):
            records = [_json_event(event)]
            if with_ads:
                trigger = {"EventTypeNumber": 28, "TriggerEventTypeNumber": event.number}
                records.append(
                    records[0] | event.ad | trigger | {"MyType": "JobAdInformationEvent"}
                )
            file.writelines(json.dumps(record, indent=2) + "\n" for record in records)
            count += len(records)
    return count


def _json_event(event: Event) -> dict[str, Any]:
    body, ad = event.body, event.ad
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(event.at))
    record = {
        "Proc": event.proc,
        "MyType": f"{_TYPES[event.number]}Event",
        "Cluster": event.cluster,
        "Subproc": 0,
        "EventTime": f"{stamp}.{event.order % 1000:03}Z",
        "EventTypeNumber": event.number,
    }
    slot = {"Cpus": ad["RequestCpus"], "GPUs": ad["RequestGpus"], "Memory": ad["RequestMemory"]}
    host = _after("host: ", body)
    match event.number:
        case 0:
            record["SubmitHost"] = host
        case 1:
            slot |= {"Disk": event.order, "CondorScratchDir": _after("Dir = ", body).strip('"')}
            record |= {"ExecuteHost": host, "SlotName": _after("SlotName: ", body)}
            record["ExecuteProps"] = slot
        case 4 | 5:
            idle, used = "Usr 0 00:00:00, Sys 0 00:00:00", _CPU.search(body)
            record |= slot | {"RunRemoteUsage": used and used[0], "RunLocalUsage": idle}
            record |= {"RequestCpus": slot["Cpus"], "RequestMemory": slot["Memory"]}
            record |= {"MemoryUsage": event.order % 500, "DiskUsage": event.order}
            record |= {"SentBytes": float(event.order), "ReceivedBytes": event.order * 7.0}
            record["TerminatedNormally"] = event.number == 5
            if event.number == 5:
                record |= {"TotalRemoteUsage": used and used[0], "TotalLocalUsage": idle}
                record["ReturnValue"] = int(_after("value ", body)[:-1])
        case 6:
            size, used_mb, resident = map(int, re.findall(r"\d+", body))
            record |= {"Size": size, "MemoryUsage": used_mb, "ResidentSetSize": resident}
        case 9 | 12 | 13:
            record["HoldReason" if event.number == 12 else "Reason"] = _after("\t", body)
        case 22 | 23:
            address = f"<{_after('<', body)}"
            record |= {"StartdName": "slot1@node", "StartdAddr": address, "StarterAddr": address}
            record["DisconnectReason"] = _after("\n    ", body)
        case 40:
            record["Type"] = 2 + body.startswith("Finished") + 3 * ("output" in body)
            record |= {"Host": host} if host else {}
    return record

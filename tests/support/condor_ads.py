"""Job ads for tests, and the timeline without a store."""

import gzip
import json

from jobledger.streams.factset import merge
from jobledger.streams.timeline import derive
from tests.support.cli import DATA

POOLS = DATA / "htcondor"
UNIVERSES = DATA / "htcondor-universes"
T0 = 1_767_225_600  # 2026-01-01 00:00 UTC
# A removed job as an administrator reported it: start dates, and no wall time.
REPORTED = {
    "ClusterId": 7,
    "ProcId": 0,
    "Owner": "alice",
    "RequestCpus": 1,
    "JobStatus": 3,
    "QDate": 1641290372,
    "EnteredCurrentStatus": 1641290372,
    "JobStartDate": 1641270888,
    "JobCurrentStartExecutingDate": 1641270889,
    "JobCurrentStartDate": 1641278464,
    "RemoteWallClockTime": None,
    "CumulativeSlotTime": 0,
    "CommittedTime": 0,
    "CompletionDate": 0,
    "NumShadowStarts": 2,
    "JobRunCount": 2,
    "NumJobStarts": 1,
}


def completed(cluster=1, *, start=T0 + 10, wall=100, **changes):
    return {
        "MyType": "Job",
        "ClusterId": cluster,
        "ProcId": 0,
        "GlobalJobId": f"ap1.example.org#{cluster}.0#{start - 10}",
        "Owner": "alice",
        "AcctGroup": "physics",
        "RequestCpus": 2,
        "JobStatus": 4,
        "ExitCode": 0,
        "QDate": start - 10,
        "JobStartDate": start,
        "JobCurrentStartDate": start,
        "JobCurrentStartExecutingDate": start,
        "CompletionDate": start + wall,
        "EnteredCurrentStatus": start + wall,
        "JobRunCount": 1,
        "RemoteWallClockTime": float(wall),
        "RemoteUserCpu": 60.0,
        **changes,
    }


def long_form(ad):
    values = {name: "undefined" if it is None else json.dumps(it) for name, it in ad.items()}
    return "".join(f"{name} = {value}\n" for name, value in values.items())


def history(*ads):
    """As the schedd writes it."""
    return "".join(f"{long_form(ad)}*** Offset = 0 ClusterId = {ad['ClusterId']}\n" for ad in ads)


def captured(folder, name):
    """The path of a pool's file, compressed or not."""
    return next(path for path in (folder / name, folder / f"{name}.gz") if path.exists())


def text_of(path):
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode()


def captured_ads(folder):
    """By job id, read without the product's parser. Of two records, the first."""
    ads = json.loads(text_of(folder / "history.json.gz"))
    return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}


def timelines(batches):
    """Jobs, runs and spans by id. Times are in milliseconds."""
    said = {}
    for batch in batches:
        for job_id, facts in batch.facts.items():
            said.setdefault(job_id, []).extend(facts)
    return {job_id: derive(job_id, merge([], facts)[0]) for job_id, facts in said.items()}


def jobs_of(batches):
    found = timelines(batches)
    assert all(len(jobs) == 1 for jobs, _, _ in found.values()), "an id gave two jobs"
    return {job_id: jobs[0] for job_id, (jobs, _, _) in found.items()}


def rejects_of(batches):
    return [reject for batch in batches for reject in batch.rejects]

"""A stand-in for the Azure Batch service, written from its specification and recordings."""

import base64
import hmac
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime
from operator import eq, ge, gt, le, lt, ne
from urllib.parse import quote, unquote, urlencode

from tests.support.stand_in import EPOCH, NEVER, Reply, StandIn, moment

ACCOUNT = "acct"
KEY = base64.b64encode(b"a made-up key for the stand-in").decode()
TOKEN = "a-made-up-token"
SECRET = "s3cr3t"  # in every command line and signed URL
UNLIMITED = "P10675199DT2H48M5.4775807S"

_SIGNED_HEADERS = (
    "content-encoding content-language content-length content-md5 content-type date "
    "if-modified-since if-match if-none-match if-unmodified-since range"
)
_COMMON = "id displayName url eTag lastModified creationTime state stateTransitionTime stats "
_HISTORY = "previousState previousStateTransitionTime executionInfo constraints "
_PROPERTIES = {
    "jobs": _COMMON + _HISTORY + "poolInfo metadata jobManagerTask priority",
    "tasks": _COMMON + _HISTORY + "commandLine resourceFiles requiredSlots nodeInfo "
    "multiInstanceSettings userIdentity dependsOn",
    "pools": _COMMON + "vmSize taskSlotsPerNode",
}
_OPERATORS = {"eq": eq, "ne": ne, "ge": ge, "gt": gt, "le": le, "lt": lt}


@dataclass
class Run:
    start: float
    end: float = NEVER
    # What follows: "exit"; "retry" on the same node, at once; "requeue" or "preempt", through the
    # queue; or "terminate" or "timeout", by the service. A run after an exit is a reactivation.
    then: str = "exit"
    exit_code: int = 0
    cpu: float = 0  # seconds; a quarter of them in the kernel


@dataclass
class Task:
    id: str
    runs: list = field(default_factory=list)
    created: float = 0
    slots: int = 1
    instances: int | None = None
    stats_delay: float = 0  # after it completed; NEVER for a task with no statistics
    reactivated: float = NEVER
    terminated: float = NEVER  # while it was queued
    deleted: float = NEVER


@dataclass
class Pool:
    id: str = "pool"
    vm_size: str = "standard_d4s_v3"
    slots: int = 4
    created: float = -3600
    deleted: float = NEVER


@dataclass
class Job:
    id: str
    tasks: list = field(default_factory=list)  # in order of id
    pool: Pool = field(default_factory=Pool)
    is_auto_pool: bool = False
    created: float = 0
    ended: float = NEVER
    deleting: float = NEVER  # from then on it is listed, but its tasks are gone
    deleted: float = NEVER
    metadata: dict = field(default_factory=dict)
    manager: str | None = None


class RefusedError(Exception):
    pass


def error(status, code, headers=None):
    message = {"lang": "en-US", "value": f"{code}.\nRequestId:0\nTime:{stamp(0)}"}
    return Reply({"code": code, "message": message}, status, headers or {})


def stamp(seconds):
    """With as few fraction digits as it needs, like the service."""
    return moment(seconds).strftime("%Y-%m-%dT%H:%M:%S.%f").rstrip("0").rstrip(".") + "Z"


def duration(seconds):
    minutes, rest = divmod(round(seconds, 3), 60)
    return f"PT{minutes:.0f}M{rest:g}S" if minutes else f"PT{rest:g}S"


def transitions(task):
    """(time, state) of each change. A retry on the same node is none."""
    changes = []
    for before, run in zip([None, *task.runs], task.runs, strict=False):
        if before is None or before.then != "retry":
            changes.append((run.start, "running"))
        if run.then != "retry":
            changes.append(
                (run.end, "active" if run.then in ("requeue", "preempt") else "completed")
            )
    changes += [(task.reactivated, "active"), (task.terminated, "completed")]
    return [(task.created, "active"), *sorted(changes, key=lambda change: change[0])]


class AzureBatch(StandIn):
    def __init__(self, jobs=(), *, page_size=1000, seed=0):
        super().__init__(seed)
        self.jobs = list(jobs)
        self.page_size = page_size

    def source(self, folder, name="batch"):
        """Writes the key into `folder`, and returns the `[[source]]` table for it."""
        (folder / "batch.key").write_text(KEY + "\n")
        return (
            f'[[source]]\nname = "{name}"\nkind = "azure-batch"\nendpoint = "{self.url}"\n'
            f'account = "{ACCOUNT}"\nkey_file = "{folder / "batch.key"}"\npoll_seconds = 0.2\n'
            'account_metadata = "project"\n'
            "vm_cores = { standard_d4s_v3 = 4, Standard_F16s_v2 = 16 }\n"
        )

    def failures(self):
        return [
            error(429, "TooManyRequests", {"Retry-After": 0}),
            error(503, "ServerBusy"),
            error(500, "OperationTimedOut"),
            Reply(b"<html>Bad Gateway</html>", 502),
        ]

    def answer(self, request, now):
        try:
            self._check(request)
            return Reply(self._route(request, now))
        except RefusedError as refusal:
            return error(*refusal.args)

    def _check(self, request):
        headers = request.headers
        lines = ["GET", *(headers.get(name, "") for name in _SIGNED_HEADERS.split())]
        lines += [f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("ocp-")]
        lines.append(f"/{ACCOUNT}{request.path}")
        lines += [f"{name}:{value}" for name, value in sorted(request.query.items())]
        digest = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
        signature = f"SharedKey {ACCOUNT}:{base64.b64encode(digest).decode()}"
        if headers.get("authorization") not in (signature, f"Bearer {TOKEN}"):
            raise RefusedError(403, "AuthenticationFailed")
        if "api-version" not in request.query:
            raise RefusedError(400, "MissingRequiredQueryParameter")
        if (
            request.query["api-version"] not in ("2025-06-01", "2026-10-01")
            or request.query.get("$expand", "stats") != "stats"
            or not 1 <= int(request.query.get("maxresults", 1)) <= 1000
        ):
            raise RefusedError(400, "InvalidQueryParameterValue")

    def _route(self, request, now):
        jobs = {job.id.lower(): job for job in self.jobs if job.created <= now < job.deleted}
        match unquote(request.path).lower().split("/")[1:]:
            case ["jobs"]:
                return self._page(request, "jobs", sorted(jobs.values(), key=_id), now, self._job)
            case ["jobs", job_id, *_] if job_id not in jobs:
                raise RefusedError(404, "JobNotFound")
            case ["jobs", job_id, _] if jobs[job_id].deleting <= now:
                raise RefusedError(409, "JobBeingDeleted")
            case ["jobs", job_id]:
                return _selected(request, "jobs")(self._job(jobs[job_id], now))
            case ["jobs", job_id, "tasks"]:
                job = jobs[job_id]
                return self._page(
                    request, "tasks", job.tasks, now, lambda task, now: self._task(job, task, now)
                )
            case ["jobs", job_id, "taskcounts"]:
                return _counts(jobs[job_id], now)
            case ["pools", pool_id]:
                return _selected(request, "pools")(self._pool(pool_id, now))
        raise RefusedError(400, "InvalidUri")

    def _page(self, request, kind, items, now, render):
        matches, select = _filter(request.query.get("$filter")), _selected(request, kind)
        size = min(self.page_size, int(request.query.get("maxresults", 1000)))
        after = request.query.get("$skiptoken", "").removeprefix("WATV2:^/=")
        page = {"odata.metadata": f"{self.url}/$metadata#{kind}", "value": []}
        for index in range(bisect_right(items, after, key=_id), len(items)):
            item = items[index]
            if item.created <= now < item.deleted and matches(*_history(item, now)[-1]):
                if len(page["value"]) == size:
                    query = {**request.query, "$skiptoken": f"WATV2:^/={after}"}
                    link = f"{self.url}{request.path}?{urlencode(query, quote_via=quote)}"
                    return {**page, "odata.nextLink": link}
                page["value"].append(select(render(item, now)))
                after = _id(item)
        return page

    def _pool(self, pool_id, now):
        for pool in (job.pool for job in self.jobs if not job.is_auto_pool):
            if pool.id.lower() == pool_id and pool.created <= now < pool.deleted:
                size = {"vmSize": pool.vm_size.lower(), "taskSlotsPerNode": pool.slots}
                return {"id": pool.id, "creationTime": stamp(pool.created), **size}
        raise RefusedError(404, "PoolNotFound")

    def _job(self, job, now):
        """It has no `stats`: the service rolls those up half an hour late."""
        pool = job.pool
        body = _common(job, now, f"{self.url}/jobs/{job.id}")
        body["executionInfo"] = {"startTime": stamp(job.created), "poolId": pool.id}
        body["poolInfo"] = {"poolId": pool.id}
        if job.is_auto_pool:
            size = {"vmSize": pool.vm_size, "taskSlotsPerNode": pool.slots}
            size["startTask"] = {"commandLine": f"mount --key {SECRET}"}
            body["poolInfo"] = {
                "autoPoolSpecification": {"poolLifetimeOption": "job", "pool": size}
            }
        if job.ended <= now:
            body["executionInfo"] |= {
                "endTime": stamp(job.ended),
                "terminateReason": "UserTerminate",
            }
        if job.metadata:
            body["metadata"] = [{"name": name, "value": it} for name, it in job.metadata.items()]
        if job.manager:
            body["jobManagerTask"] = {"id": job.manager, "commandLine": f"manage {SECRET}"}
        return body

    def _task(self, job, task, now):
        url = f"{self.url}/jobs/{job.id}/tasks/{task.id}"
        body = _common(task, now, url) | {
            "commandLine": f"render --key {SECRET}",
            "resourceFiles": [{"httpUrl": f"https://storage.example/in?sig={SECRET}"}],
            "requiredSlots": task.slots,
        }  # fmt: skip
        limits = [duration(run.end - run.start) for run in task.runs if run.then == "timeout"]
        body["constraints"] = {"maxWallClockTime": limits[0] if limits else UNLIMITED}
        if task.instances:
            body["multiInstanceSettings"] = {
                "numberOfInstances": task.instances,
                "coordinationCommandLine": f"join {SECRET}",
            }
        begun = [run for run in task.runs if run.start <= now]
        body["executionInfo"] = _execution(task, begun, body["state"], now)
        if "startTime" in body["executionInfo"]:
            node = f"tvmps_{len(begun):064x}_d"
            body["nodeInfo"] = {
                "affinityId": f"TVM:{node}",
                "nodeUrl": f"{self.url}/pools/{job.pool.id}/nodes/{node}",
                "poolId": job.pool.id,
                "nodeId": node,
                "taskRootDirectory": f"workitems/{job.id}/job-1/{task.id}",
            }
        if begun and (not task.stats_delay or begun[-1].end + task.stats_delay <= now):
            body["stats"] = _statistics(task, begun, now, url)
        return body


def _id(item):
    return item.id.lower()


def _history(item, now):
    if isinstance(item, Task):
        changes = transitions(item)
    else:
        changes = [(item.created, "active"), (item.ended, "completed"), (item.deleting, "deleting")]
    return [change for change in changes if change[0] <= now]


def _common(item, now, url):
    *earlier, (changed, state) = _history(item, now)
    # Neither the tag nor the time of modification follows execution.
    body = {"id": item.id, "url": url, "eTag": "0x8D0", "lastModified": stamp(item.created)}
    body |= {"creationTime": stamp(item.created), "state": state}
    body["stateTransitionTime"] = stamp(changed)
    if earlier:
        body["previousStateTransitionTime"] = stamp(earlier[-1][0])
        body["previousState"] = earlier[-1][1]
    return body


def _execution(task, begun, state, now):
    since = task.reactivated if task.reactivated <= now else task.created
    over = [run for run in begun if run.start >= since and run.end <= now]
    retries = [run.end for run in over if run.then == "retry"]
    requeues = [run.end for run in over if run.then == "requeue"]
    info = {"retryCount": len(retries), "requeueCount": len(requeues)}
    for name, times in (("lastRetryTime", retries), ("lastRequeueTime", requeues)):
        if times:
            info[name] = stamp(times[-1])
    ended = {
        "category": "UserError",
        "code": "TaskEnded",
        "message": "Task Was Ended by User Request",
    }
    if task.terminated <= now:
        return info | {"endTime": stamp(task.terminated), "result": "failure", "failureInfo": ended}
    if state != "active":
        info["startTime"] = stamp(begun[-1].start)
    if state == "completed":
        run = begun[-1]
        failure = {
            "terminate": ended,
            "timeout": ended,
            "exit": run.exit_code and {"category": "UserError", "code": "FailureExitCode"},
        }[run.then]
        info |= {"endTime": stamp(run.end), "exitCode": run.exit_code}
        info |= {"result": "failure", "failureInfo": failure} if failure else {"result": "success"}
    return info


def _statistics(task, begun, now, url):
    lengths = [min(run.end, now) - run.start for run in begun]
    cpu = sum(
        run.cpu if run.end <= now else run.cpu * length / (run.end - run.start)
        for run, length in zip(begun, lengths, strict=True)
    )
    return {
        "url": f"{url}/stats", "startTime": stamp(task.created),
        "lastUpdateTime": stamp(min(begun[-1].end, now)), "userCPUTime": duration(cpu * 0.75),
        "kernelCPUTime": duration(cpu * 0.25), "wallClockTime": duration(sum(lengths)),
        "waitTime": duration(begun[-1].start - task.created), "readIOps": "12", "writeIOps": "3",
        "readIOGiB": 0.25, "writeIOGiB": 0.0,
    }  # fmt: skip


def _counts(job, now):
    states = [_history(it, now)[-1][1] for it in job.tasks if it.created <= now < it.deleted]
    counts = {state: states.count(state) for state in ("active", "running", "completed")}
    return {"taskCounts": counts, "taskSlotCounts": counts}


def _selected(request, kind):
    known = set(_PROPERTIES[kind].split())
    names = set(request.query["$select"].split(",")) if "$select" in request.query else None
    if names and names - known:
        raise RefusedError(400, "InvalidQueryParameterValue")
    names = (names or known - {"stats"}) | {request.query.get("$expand")}
    return lambda body: {name: value for name, value in body.items() if name in names}


def _filter(text):
    """A test of (transition time, state). The service knows more properties than these two."""
    if text is None:
        return lambda *_: True
    choices = [[_clause(it) for it in choice.split(" and ")] for choice in text.split(" or ")]
    return lambda *change: any(all(test(*change) for test in tests) for tests in choices)


def _clause(text):
    if match := re.fullmatch(r"state (eq|ne) '(\w+)'", text):
        return lambda _, state: _OPERATORS[match[1]](state, match[2].lower())
    if match := re.fullmatch(r"stateTransitionTime (..) (?i:datetime)'([\d:.T-]+Z)'", text):
        bound = (datetime.fromisoformat(match[2]) - EPOCH).total_seconds()
        return lambda changed, _: _OPERATORS[match[1]](changed, bound)
    raise RefusedError(400, "InvalidQueryParameterValue")

"""A stand-in for HPC Pack's REST API, written from its swagger. No real reply was at hand."""

import base64
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tests.support.stand_in import EPOCH, NEVER, Reply, StandIn, moment

USER = "HPC\\reader"
PASSWORD = "made-up p\u00e4ssword"
SECRET = "s3cr3t"  # in every command line

# .NET's pattern, and how to write a time in it.
DATE_FORMATS = {
    "M/d/yyyy h:mm:ss tt": lambda at: f"{at.month}/{at.day}/{at.year:04} {at:%-I:%M:%S %p}",
    "dd.MM.yyyy HH:mm:ss": lambda at: f"{at:%d.%m}.{at.year:04} {at:%H:%M:%S}",
    "dd/MM/yyyy HH:mm:ss": lambda at: f"{at:%d/%m}/{at.year:04} {at:%H:%M:%S}",
}


@dataclass
class Run:
    start: int
    end: float = NEVER
    state: str = "Finished"  # or "Failed", "Canceled", or "Queued" for an automatic requeue
    exit_code: int = 0
    requeued: float = NEVER  # by the user, after it failed or was cancelled


@dataclass
class Task:
    id: str  # within the job: "1", or "1.7" for a step of a sweep or a service host
    runs: list = field(default_factory=list)
    cores: int = 1
    type: str = "Basic"
    cancelled: float = NEVER  # while it was queued


@dataclass
class Job:
    id: int
    tasks: list = field(default_factory=list)
    created: int = 0
    owner: str = "HPC\\user1"
    project: str = ""
    service: str = ""
    counters: dict = field(default_factory=dict)  # from each time on, the custom properties
    purged: float = NEVER


class RefusedError(Exception):
    pass


def history(job, task, now):
    """(time, state) of each change so far."""
    changes = [(job.created, "Queued"), (task.cancelled, "Canceled")]
    for run in task.runs:
        changes += [(run.start, "Running"), (run.end, run.state), (run.requeued, "Queued")]
    return sorted((it for it in changes if it[0] <= now), key=lambda change: change[0])


class HpcPack(StandIn):
    def __init__(self, jobs=(), *, page_size=1000, date_format="M/d/yyyy h:mm:ss tt", seed=0):
        super().__init__(seed)
        self.jobs = list(jobs)
        self.page_size = page_size
        self.date_format = date_format
        self.filter_format = "%m/%d/%Y %H:%M:%S"
        self._queries = {}

    def source(self, folder, name="hpc"):
        """Writes the password into `folder`, and returns the `[[source]]` table for it."""
        (folder / "hpc.password").write_text(PASSWORD + "\n", "utf-8")
        return (
            f'[[source]]\nname = "{name}"\nkind = "hpc-pack"\nendpoint = "{self.url}/hpc"\n'
            f"user = '{USER}'\npassword_file = \"{folder / 'hpc.password'}\"\npoll_seconds = 0.2\n"
        )

    def failures(self):
        return [
            Reply(b"<html>Service Unavailable</html>", 503),
            Reply("An error has occurred.", 500),
        ]

    def answer(self, request, now):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {login}":
            return Reply(b"", 401, {"WWW-Authenticate": "Basic"})
        if "json" not in request.headers.get("accept", ""):
            return Reply(b"<ArrayOfObject/>", headers={"Content-Type": "application/xml"})
        try:
            return self._route(request, now)
        except RefusedError as refusal:
            return Reply(refusal.args[0], 400)

    def _route(self, request, now):
        jobs = {str(job.id): job for job in self.jobs if job.created <= now < job.purged}
        match request.path.split("/")[1:]:
            case ["hpc", "cluster", "info", "dateTimeFormat"]:
                return Reply(self.date_format)
            case ["hpc", "jobs"]:
                rows = (self._job(job, now) for job in jobs.values())
                return self._page(request, rows, "JobState", "Id,Owner,Name,State,Priority")
            case ["hpc", "jobs", job_id, *_] if job_id not in jobs:
                raise RefusedError("The specified Job ID is not valid.")
            case ["hpc", "jobs", job_id]:
                row = self._job(jobs[job_id], now)
                return Reply(self._properties(row, request.query.get("properties", ",".join(row))))
            case ["hpc", "jobs", job_id, "tasks"]:
                rows = (self._task(jobs[job_id], task, now) for task in jobs[job_id].tasks)
                default = "TaskId,Name,State,CommandLine,ExitCode,ParentJobId,JobTaskId,InstanceId"
                return self._page(request, rows, "TaskState", default)
            case ["hpc", "jobs", job_id, "customProperties"]:
                readings = [it for at, it in sorted(jobs[job_id].counters.items()) if at <= now]
                row = {"connection": SECRET, **(readings[-1] if readings else {})}
                return Reply(self._properties(row, ",".join(row)))
        return Reply(b"", 404)

    def _page(self, request, rows, state_filter, default_properties):
        """A query keeps its rows; its id stands for those that are not read yet."""
        query = request.query
        if "queryId" not in query:
            text = query.get("$filter")
            tests = [self._clause(it, state_filter) for it in text.split(" and ")] if text else []
            rows = [row for row in rows if all(test(row) for test in tests)]
        elif (rows := self._queries.get(query["queryId"])) is None:
            raise RefusedError("The query id is not valid.")
        size = min(self.page_size, int(query.get("rowsPerRead", 10)))
        names = query.get("properties", default_properties)
        reply = Reply([{"Properties": self._properties(row, names)} for row in rows[:size]])
        if rows[size:]:
            query_id = reply.headers["x-ms-continuation-QueryId"] = f"q{len(self._queries)}"
            self._queries[query_id] = rows[size:]
        return reply

    def _clause(self, text, state_filter):
        if match := re.fullmatch(f"{state_filter} eq (\\w+)", text):
            return lambda row: row["State"] == match[1]
        try:
            bound = datetime.strptime(text, f"ChangeTimeFrom eq {self.filter_format}")
        except ValueError:
            raise RefusedError("The filter is not valid.") from None
        return lambda row: row["ChangeTime"] >= bound.replace(tzinfo=UTC)

    def _properties(self, row, names):
        def text(value):
            if isinstance(value, datetime):
                return DATE_FORMATS[self.date_format](value)
            return "" if value is None else str(value)

        try:
            return [{"Name": name, "Value": text(row[name])} for name in names.split(",")]
        except KeyError as unknown:
            raise RefusedError(f"The property {unknown} is not valid.") from None

    def _job(self, job, now):
        """Its time of change moves with its own state only."""
        histories = [history(job, task, now) for task in job.tasks]
        states = {changes[-1][1] for changes in histories}
        starts = [at for changes in histories for at, state in changes if state == "Running"]
        ended = None
        if states & {"Queued", "Running"} or not states:
            state, changed = ("Running", min(starts)) if starts else ("Queued", job.created)
        else:
            state = next(it for it in ("Failed", "Canceled", "Finished") if it in states)
            changed = max(changes[-1][0] for changes in histories)
            ended = moment(changed)
        return {
            "Id": job.id, "Name": f"job {job.id}", "Owner": job.owner, "Project": job.project,
            "State": state, "Priority": "Normal", "CreateTime": moment(job.created),
            "SubmitTime": moment(job.created), "EndTime": ended, "ChangeTime": moment(changed),
            "UnitType": "Core", "ServiceName": job.service,
        }  # fmt: skip

    def _task(self, job, task, now):
        changes = history(job, task, now)
        changed, state = changes[-1]
        was_cancelled = task.cancelled <= now
        begun = [run for run in task.runs if run.start <= now]
        run = begun[-1] if state != "Queued" and not was_cancelled else None
        has_ended = state not in ("Queued", "Running")
        number, _, instance = task.id.partition(".")
        return {
            "TaskId": f"{job.id}.{task.id}", "ParentJobId": job.id, "JobTaskId": number,
            "InstanceId": instance or 0, "Name": f"task {number}", "Type": task.type,
            "State": state, "CommandLine": f"solve {SECRET}", "CreateTime": moment(job.created),
            "SubmitTime": moment(job.created), "ChangeTime": moment(changed),
            "StartTime": run and moment(run.start),
            "EndTime": moment(changed) if has_ended else EPOCH.min,
            "ExitCode": run.exit_code if run and has_ended else None,
            "RequeueCount": sum(it == "Queued" for _, it in changes) - 1,
            "MinCores": task.cores, "MaxCores": task.cores, "AllocatedNodes": run and "NODE01",
            "AllocatedCoreIds": run and " ".join(f"NODE01 {core}" for core in range(task.cores)),
        }  # fmt: skip

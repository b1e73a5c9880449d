"""Polling 100,000 Batch tasks into the ledger, beside reading them with the SDK's models."""

import sys
from functools import cache

import orjson

from benchmarks.harness import Bench
from jobledger.connectors.azure_batch import wire
from tests.support.azure_batch import ACCOUNT, KEY, AzureBatch
from tests.support.microsoft_workloads import END, batch_workload
from tests.support.stand_in import Reply, Request

JOBS = 10

# Reads the fields that the connector uses, and stores nothing.
SDK_READER = """
import sys
from azure.batch import BatchClient
from azure.core.credentials import AzureNamedKeyCredential

url, account, key, select = sys.argv[1:]
client = BatchClient(url, AzureNamedKeyCredential(account, key))
for job in client.list_jobs():
    for task in client.list_tasks(job.id, select=select.split(","), expand=["stats"]):
        info, node, stats = task.execution_info, task.node_info, task.task_statistics
        task.id, task.creation_time, task.state, task.state_transition_time, task.required_slots
        info.start_time, info.end_time, info.exit_code, info.result
        info.retry_count, info.requeue_count
        if node:
            node.pool_id, node.node_id
        if stats:
            stats.user_cpu_time, stats.kernel_cpu_time
            stats.wall_clock_time, stats.last_update_time
"""


class PreparedBatch(AzureBatch):
    """Renders each reply once, so that the stand-in's own work is not what is measured."""

    def __init__(self, jobs: list[object]) -> None:
        super().__init__(jobs)
        self.now = END
        self._prepared = cache(self._prepare)

    def answer(self, request: Request, now: float) -> Reply:
        self._check(request)
        return self._prepared(request.path, tuple(request.query.items()))

    def _prepare(self, path: str, query: tuple[tuple[str, str], ...]) -> Reply:
        return Reply(orjson.dumps(self._route(Request(path, dict(query), {}), self.now)))


def run(bench: Bench) -> None:
    for eventful in (0.05, 0.5):
        compare(bench, eventful)


def compare(bench: Bench, eventful: float) -> None:
    jobs, truth = batch_workload(bench.seed, JOBS, bench.size(100_000 // JOBS), eventful)
    with PreparedBatch(jobs) as service:
        config, data = bench.scratch / "batch.toml", bench.scratch / "ledger"
        config.write_text(service.source(bench.scratch))
        poll = bench.jobledger("run", "--once", "--config", config, "--data", data)
        read = [sys.executable, "-c", SDK_READER, service.url, ACCOUNT, KEY]
        read.append(wire.selection(wire.Task))
        for command in (poll, read):  # so that the replies are prepared
            bench.time(command, before=lambda: bench.folder("ledger"), repeats=1)
        ours = bench.time(poll, before=lambda: bench.folder("ledger"))
        label = f"Azure Batch, {truth.jobs:,} tasks, {eventful:.0%} restarted or terminated"
        bench.compare(label, ours, "SDK models", bench.time(read))

        service.requests.clear()
        bench.time(poll, repeats=1)
        bench.figure(f"  Idle poll, {JOBS // 2} active jobs", f"{len(service.requests)} requests")

    (stored,) = bench.sql(
        data, "SELECT count() AS jobs, sum(runs) AS attempts, sum(wall_seconds) AS wall FROM jobs"
    )
    bench.check("tasks", stored["jobs"], truth.jobs)
    bench.check("runs", stored["attempts"], truth.runs)
    bench.check("wall seconds", stored["wall"], truth.wall_seconds)

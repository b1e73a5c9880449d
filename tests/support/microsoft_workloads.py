"""Seeded scripts for the Azure Batch and HPC Pack stand-ins, with the totals that they must give.

Both are over at END. Their totals can be reached however seldom they are polled, so long as one
whole poll succeeds with `now` at END or later.
"""

import random

from tests.support import azure_batch, hpc_pack
from tests.support.stand_in import NEVER, Truth

END = 7200
# What follows each of a task's runs.
_EVENTFUL = [
    ["retry", "retry", "exit"], ["requeue", "exit"], ["preempt", "exit"], ["exit", "exit"],
    ["requeue", "retry", "requeue", "exit"], ["terminate"], ["timeout"], [],
]  # fmt: skip
_STATES = {"terminate": "removed", "timeout": "timeout"}


def batch_workload(seed, jobs=6, tasks=30, eventful=0.5):
    """Returns (jobs, truth). The share `eventful` of the tasks do other than run once and exit."""
    rng, truth, script = random.Random(seed), Truth(), []
    for number in range(jobs):
        is_auto = number % 3 == 2
        pool = azure_batch.Pool(f"Auto{number}", "Standard_F16s_v2", 8) if is_auto else None
        job = azure_batch.Job(
            f"Job-{number}", [], pool or azure_batch.Pool(), is_auto, rng.randrange(600),
            metadata={"project": f"project{number % 2}"},
        )  # fmt: skip
        job.ended = NEVER if number % 2 else job.created + 2500
        for index in range(tasks):
            task, state = _batch_task(rng, f"Task{index:06}", job, eventful)
            job.tasks.append(task)
            node_cores = 16 if is_auto else 4
            cores = node_cores * (task.instances or task.slots / job.pool.slots)
            _count(truth, state, task.runs, cores)
            if task.stats_delay != NEVER:
                truth.cpu_seconds += sum(run.cpu for run in task.runs)
        script.append(job)
    return script, truth


def _batch_task(rng, task_id, job, eventful):
    task = azure_batch.Task(task_id, created=job.created + rng.randrange(300))
    task.slots, task.instances = rng.choice([(1, None), (1, None), (2, None), (1, 3)])
    story = rng.choice(_EVENTFUL) if rng.random() < eventful else ["exit"]
    if not story:
        if rng.random() < 0.5:
            task.terminated = task.created + 40
        return task, "waiting" if job.ended == task.terminated == NEVER else "removed"
    at = task.created + rng.randrange(1, 200)
    for then in story:
        length = rng.randrange(20, 1200) / 4
        run = azure_batch.Run(at, at + length, then, 1, cpu=rng.randrange(int(length)))
        task.runs.append(run)
        at = run.end if then == "retry" else run.end + rng.randrange(10, 100)
    if story == ["exit", "exit"]:
        task.reactivated = task.runs[0].end + 5
    run.exit_code = rng.choice([0, 0, 0, 2]) if then == "exit" else 137
    # Without statistics, nothing tells of an attempt that no poll saw.
    task.stats_delay = rng.choice([0, 0, 0, 1800, NEVER if len(story) == 1 else 0])
    return task, _STATES.get(then, "failed" if run.exit_code else "completed")


def hpc_workload(seed, jobs=6, tasks=30):
    """Returns (jobs, truth). It has no requeues: the service forgets a run that no poll saw."""
    rng, truth, script = random.Random(seed), Truth(), []
    for number in range(1, jobs + 1):
        job = hpc_pack.Job(number, created=rng.randrange(600), project=f"project{number % 2}")
        kind = ("Basic", "ParametricSweep", "Service")[number % 3]
        if kind == "Service":
            job.service = "Pricing"
            job.counters = {job.created + 100 * n: {"HPC_Calculated": 50 * n} for n in (1, 2, 3)}
        for index in range(1, tasks + 1):
            task_id = str(index) if kind == "Basic" else f"1.{index}"
            task = hpc_pack.Task(task_id, cores=rng.choice([1, 2, 8]), type=kind)
            start = job.created + rng.randrange(1, 1500)
            state, ending = rng.choice(
                [("completed", ("Finished", 0))] * 6
                + [("failed", ("Failed", 3)), ("removed", ("Canceled", -1)), ("removed", None)]
            )
            if ending:
                task.runs.append(hpc_pack.Run(start, start + rng.randrange(1, 900), *ending))
            else:
                task.cancelled = start
            job.tasks.append(task)
            _count(truth, state, task.runs, task.cores)
        script.append(job)
    return script, truth


def _count(truth, state, runs, cores):
    wall = sum(run.end - run.start for run in runs)
    truth.jobs += 1
    truth.runs += len(runs)
    truth.states[state] += 1
    truth.wall_seconds += wall
    truth.core_seconds += wall * cores

"""Jobs whose hours can be worked out by eye."""

from datetime import UTC, datetime

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch

HOUR = 3_600_000
MARCH = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp() * 1000)


def job(job_id, start, hours, *, cores=1, cpu_hours=None, source="ap1", **described):
    """It waits half an hour, and starts `start` hours into March. Without `hours` it runs on."""
    began = MARCH + round(start * HOUR)
    told = [
        facts.submitted(began - HOUR // 2),
        facts.described(began - HOUR // 2, cores=cores, **described),
        facts.executing(began, "node1", cores),
    ]
    if hours is not None:
        ended = began + round(hours * HOUR)
        told += [facts.run_ended(ended, "completed"), facts.finished(ended, "completed", 0)]
        if cpu_hours is not None:
            told.append(facts.used(ended, round(cpu_hours * HOUR), 0))
    return Batch(source, "htcondor", {job_id: told})


# physics: 8 + 3 core-hours. biology: 4, half on each side of midnight UTC. No account: 1.
SMALL = [
    job("1.0", 10, 2, cores=4, cpu_hours=2, user="ada", account="physics", queue="short"),
    job("1.1", 34, 3, cpu_hours=3, user="bob", account="physics", queue="long"),
    job("2.0", 23, 2, cores=2, cpu_hours=3, user="cy", account="biology", queue="short"),
    job("1.0", 82, 1, source="ap2", user="ada"),
]

# An HTCondor job of 12 core-hours.
SUBMIT = "000 (007.000.000) 2026-03-01 10:00:00 Job submitted from host: <192.0.2.1:9618>\n...\n"
EXECUTE = (
    "001 (007.000.000) 2026-03-01 11:00:00 Job executing on host: <192.0.2.2:9618>\n"
    "\tSlotName: slot1@node1\n\tCpus = 4\n...\n"
)
TERMINATE = (
    "005 (007.000.000) 2026-03-01 14:00:00 Job terminated.\n"
    "\t(1) Normal termination (return value 0)\n...\n"
)

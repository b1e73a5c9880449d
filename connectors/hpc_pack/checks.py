"""What `doctor` tries on a head node."""

from collections.abc import Iterator
from typing import Final

from jobledger.connectors.base import Context
from jobledger.connectors.hpc_pack.client import Client
from jobledger.connectors.hpc_pack.settings import Settings
from jobledger.schemas.findings import Finding, failed, ok

_TOLERANCE: Final = 600_000


def check(settings: Settings, context: Context) -> Iterator[Finding]:
    client = Client(settings)
    page = client.running_jobs()
    client.changed_jobs(page.at)  # the filter that every later poll needs
    yield ok(f"the head node lists its jobs for {settings.user}")
    try:
        times = [client.dates.parse(job.get("CreateTime", "")) for job in page.items]
    except ValueError as error:
        yield failed(f"the head node's dates are not understood: {error}")
        return
    if any(at and at > page.at + _TOLERANCE for at in times):
        yield failed("jobs are dated later than the head node's clock, so not in UTC")

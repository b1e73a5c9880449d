"""What `doctor` tries on a Batch account."""

import json
from collections.abc import Iterator

from jobledger.connectors.azure_batch.client import Client, credential_of
from jobledger.connectors.azure_batch.settings import Settings
from jobledger.connectors.base import Context
from jobledger.schemas.findings import Finding, failed, ok, warning


def check(settings: Settings, context: Context) -> Iterator[Finding]:
    client = Client(settings, credential_of(settings))
    jobs = client.jobs(None, limit=50).items
    yield ok(f"account {settings.account_name} lists its jobs")
    in_use = {it.execution_info.pool_id for it in jobs if it.execution_info}
    sized = {name.lower() for name in settings.slot_cores}
    pools = [client.pool(name) for name in in_use if name and name.lower() not in sized]
    known = {size.lower() for size in settings.vm_cores}
    if unknown := sorted({pool.vm_size.lower() for pool in pools if pool} - known):
        entries = ", ".join(f"{json.dumps(size)} = CORES" for size in unknown)
        yield failed(
            "tasks on VM sizes of unknown cores are missing from the core hours",
            f"Add to this [[source]]:\nvm_cores = {{ {entries} }}",
        )
    if not (settings.account_metadata or settings.user_metadata):
        yield warning(
            "Batch does not say whose a job is",
            'Name the job metadata that does:\naccount_metadata = "NAME"\nuser_metadata = "NAME"',
        )

"""The parts of the service's replies that are used. The rest, secrets included, is skipped."""

from datetime import datetime, timedelta
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct, field

from jobledger.schemas.batch import Reject

Time = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Positive = Annotated[int, Meta(ge=1, lt=2**31)]

_TASK_STATES: Final = frozenset(("active", "preparing", "running", "completed"))


class _Wire(Struct, rename="camel", gc=False):
    pass


class Failure(_Wire):
    code: str = ""


class Execution(_Wire):
    start_time: Time | None = None
    end_time: Time | None = None
    exit_code: Annotated[int, Meta(ge=-(2**31), lt=2**32)] | None = None
    result: str | None = None
    failure_info: Failure | None = None
    scheduling_error: Failure | None = None  # its name until 2017
    retry_count: Count = 0
    requeue_count: Count = 0
    last_requeue_time: Time | None = None


class Statistics(_Wire):
    last_update_time: Time | None = None
    user: timedelta | None = field(name="userCPUTime", default=None)
    kernel: timedelta | None = field(name="kernelCPUTime", default=None)
    wall_clock_time: timedelta | None = None


class Node(_Wire):
    pool_id: str | None = None
    node_id: str | None = None


class Instances(_Wire):
    number_of_instances: Positive = 1


class Constraints(_Wire):
    max_wall_clock_time: timedelta | None = None


class Task(_Wire):
    id: str
    creation_time: Time
    state: str
    state_transition_time: Time
    previous_state: str = ""
    previous_state_transition_time: Time | None = None
    display_name: str | None = None
    required_slots: Positive = 1
    multi_instance_settings: Instances | None = None
    constraints: Constraints | None = None
    execution_info: Execution | None = None
    node_info: Node | None = None
    stats: Statistics | None = None

    def __post_init__(self) -> None:
        self.state, self.previous_state = self.state.lower(), self.previous_state.lower()
        if self.state not in _TASK_STATES:
            raise ValueError(f"unknown state {self.state[:40]!r}")


class Pool(_Wire):
    vm_size: str = ""
    task_slots_per_node: Positive | None = None
    max_tasks_per_node: Positive = 1  # its name until 2020
    creation_time: Time | None = None


class AutoPool(_Wire):
    pool: Pool | None = None


class PoolInfo(_Wire):
    pool_id: str | None = None
    auto_pool_specification: AutoPool | None = None


class JobExecution(_Wire):
    end_time: Time | None = None
    pool_id: str | None = None


class Metadata(_Wire):
    name: str
    value: str = ""


class Manager(_Wire):
    id: str
    run_exclusive: bool = True


class Job(_Wire):
    id: str
    creation_time: Time
    state: str
    state_transition_time: Time
    display_name: str | None = None
    execution_info: JobExecution | None = None
    pool_info: PoolInfo | None = None
    metadata: list[Metadata] | None = None
    job_manager_task: Manager | None = None


class Counts(_Wire):
    active: Count
    running: Count


class TaskCounts(_Wire):
    task_counts: Counts


class _Listing[T](Struct):
    value: list[T]
    next_link: str | None = field(name="odata.nextLink", default=None)


def selection(kind: type[Struct]) -> str:
    """`$select` for what `kind` reads."""
    return ",".join(kind.__struct_encode_fields__)


def read_listing[T](
    body: bytes | bytearray, kind: type[T], request: str
) -> tuple[list[T], list[Reject], str | None]:
    """The items, those not understood, and the next page's address. Raises DecodeError."""
    try:
        page = msgspec.json.decode(body, type=_Listing[kind])  # type: ignore[valid-type]
        return page.value, [], page.next_link
    except msgspec.ValidationError:
        undecoded = msgspec.json.decode(body, type=_Listing[msgspec.Raw])
    items, rejects = [], []
    for raw in undecoded.value:
        try:
            items.append(msgspec.json.decode(raw, type=kind))
        except msgspec.ValidationError as error:
            item = msgspec.json.decode(raw)
            item_id = item.get("id") if isinstance(item, dict) else None
            origin = f"{request}: {item_id if isinstance(item_id, str) else 'an item with no id'}"
            rejects.append(Reject(origin, str(error)))
    return items, rejects, undecoded.next_link

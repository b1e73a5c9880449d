"""How many cores a task holds: its share of a node, by the pool's size and slots."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Final

from msgspec import Struct

from jobledger.connectors.azure_batch import wire
from jobledger.connectors.azure_batch.settings import Settings
from jobledger.schemas import facts
from jobledger.schemas.facts import Fact
from jobledger.schemas.times import DAY, to_ms

MAX_UNSIZED: Final = 200_000
# No task that is still listed can have run in a pool that has been gone for longer.
_POOL_MEMORY: Final = 8 * DAY


class Pool(Struct, array_like=True):
    created: int
    vm_size: str
    slots: int
    seen_at: int  # to the day; 0 for an auto pool, which its job describes


class Claim(Struct, array_like=True, gc=False):
    """What a task takes of a pool: whole `nodes` if there are any, else `slots`."""

    pool_id: str
    at: int
    slots: int
    nodes: int
    created: int  # of the task


class Known(Struct, omit_defaults=True):
    pools: dict[str, list[Pool]] = {}  # each use of an id, oldest first
    unsized: dict[str, Claim] = {}  # by task key; kept, as the job may be deleted meanwhile
    has_dropped: bool = False  # some of `unsized`


class Sizes:
    """For one poll, in which each pool is looked up at most once."""

    def __init__(
        self, settings: Settings, known: Known, look_up: Callable[[str], wire.Pool | None], now: int
    ) -> None:
        self._vm_cores = {size.lower(): cores for size, cores in settings.vm_cores.items()}
        self._slot_cores = {pool.lower(): cores for pool, cores in settings.slot_cores.items()}
        self._known, self._look_up, self._now = known, look_up, now
        self._looked_up: set[str] = set()
        self.notes: set[str] = set()

    def add_auto_pool(self, pool_id: str, pool: wire.Pool) -> None:
        self._known.pools[pool_id.lower()] = [_pool_of(pool, 0)]

    def cores(self, key: str, claim: Claim, has_run: bool) -> float | None:
        if claim.pool_id not in self._looked_up:
            self._refresh(claim.pool_id)
        cores = self._cores(claim)
        if cores is None and has_run:
            self._known.unsized[key] = claim
            pool = self._pool(claim)
            self.notes.add(
                f"the cores of VM size {pool.vm_size} are unknown: add it to `vm_cores`"
                if pool
                else f"pool {claim.pool_id} is gone, and its size unknown: add it to `slot_cores`"
            )
        return cores

    def fill_in(self) -> Iterator[tuple[str, list[Fact]]]:
        """The facts of tasks whose size has become known."""
        for key, claim in list(self._known.unsized.items()):
            if (cores := self._cores(claim)) is not None:
                del self._known.unsized[key]
                yield key, [facts.described(claim.created, cores=cores)]

    def prune(self, in_use: Iterable[str]) -> None:
        known = self._known
        if (excess := len(known.unsized) - MAX_UNSIZED) > 0:
            known.unsized = dict(islice(known.unsized.items(), excess, None))
            known.has_dropped = True
        needed = {*in_use, *(claim.pool_id for claim in known.unsized.values())}
        known.pools = {
            pool_id: uses
            for pool_id, uses in known.pools.items()
            if pool_id in needed or uses[-1].seen_at > self._now - _POOL_MEMORY
        }

    def _refresh(self, pool_id: str) -> None:
        uses = self._known.pools.get(pool_id, [])
        is_auto_pool = uses and not uses[-1].seen_at
        if pool_id and not is_auto_pool and (found := self._look_up(pool_id)):
            pool = _pool_of(found, self._now // DAY * DAY)
            self._known.pools[pool_id] = [*(it for it in uses if it.created < pool.created), pool]
        self._looked_up.add(pool_id)

    def _pool(self, claim: Claim) -> Pool | None:
        """A pool that was made later under the same id may have another size."""
        for pool in reversed(self._known.pools.get(claim.pool_id, ())):
            if pool.created <= claim.at:
                return pool
        return None

    def _cores(self, claim: Claim) -> float | None:
        pool = self._pool(claim)
        slots_per_node = pool.slots if pool else 1
        slots = claim.nodes * slots_per_node or claim.slots
        if per_slot := self._slot_cores.get(claim.pool_id):
            return float(per_slot * slots)
        per_node = self._vm_cores.get(pool.vm_size) if pool else None
        return None if per_node is None else per_node * slots / slots_per_node


def _pool_of(pool: wire.Pool, seen_at: int) -> Pool:
    created = to_ms(pool.creation_time) if pool.creation_time else 0
    slots = pool.task_slots_per_node or pool.max_tasks_per_node
    return Pool(created, pool.vm_size.lower(), slots, seen_at)

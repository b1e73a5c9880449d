"""Ties a consumer group to one ledger, so that no fact counts as stored in a ledger that lacks it.

A ledger gets a random id from its first worker. Workers put it in their client id and in every
commit.
"""

import logging
import time
import uuid
from typing import Final

from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.store.ledger import Ledger
from jobledger.store.migrations import read_state, write_state
from jobledger.streams.kafka.app import CLIENT_ID_PREFIX
from jobledger.streams.kafka.sink import KafkaSink

log = logging.getLogger(__name__)

_ID: Final = "kafka ledger "  # workers that start together may each add one


class Membership:
    def __init__(self, ledger: Ledger, sink: KafkaSink) -> None:
        self.ledger_id = ""
        self._ledger, self._sink = ledger, sink
        self._ids: set[str] = set()

    def establish(self) -> None:
        settings = self._sink.settings
        self._sink.check()
        self._check_partition_count()
        if not self._read_ids():
            write_state(self._ledger.engine, {_ID + uuid.uuid4().hex: ""})
        self.ledger_id = min(self._read_ids())
        deadline = time.monotonic() + settings.session_timeout + 2  # they may just have died
        while not all(
            self._is_ours(it.removeprefix(CLIENT_ID_PREFIX)) for it in self._sink.workers()
        ):
            if time.monotonic() > deadline:
                raise LedgerError(
                    f"other workers of {settings.prefix} store into another ledger: give all of"
                    " them the same [clickhouse] section, or the same data folder"
                )
            time.sleep(0.5)

    def resume_at(self, partitions: set[int]) -> dict[int, int]:
        """The first offset of each partition that this ledger may lack."""
        commits = self._sink.commits()
        offsets = dict.fromkeys(partitions, 0)
        for partition in partitions & commits.keys():
            offset, ledger_id = commits[partition]
            if not ledger_id or self._is_ours(ledger_id):  # Kafka's own tools leave it empty
                offsets[partition] = offset
            elif offset:
                log.info("Partition %d went into another ledger: reading all of it", partition)
        return offsets

    def _check_partition_count(self) -> None:
        """Also when the topics and the config were changed together."""
        settings = self._sink.settings
        name, count = f"kafka partitions {settings.prefix}", str(settings.partitions)
        before = read_state(self._ledger.engine).get(name)
        if before is None:
            write_state(self._ledger.engine, {name: count})
        elif before != count:
            raise UsageError(
                f"{settings.prefix} had {before} partitions, and cannot have {count} now:"
                " choose a new `prefix`"
            )

    def _is_ours(self, ledger_id: str) -> bool:
        return ledger_id in self._ids or ledger_id in self._read_ids()

    def _read_ids(self) -> set[str]:
        names = read_state(self._ledger.engine)
        self._ids = {name.removeprefix(_ID) for name in names if name.startswith(_ID)}
        return self._ids

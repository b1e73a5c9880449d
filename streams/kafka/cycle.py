"""One cycle of a worker, over everything that is waiting. Doing it twice changes nothing."""

import logging
import re
import time
from collections.abc import Callable
from typing import Final

import orjson

from jobledger import metrics
from jobledger.schemas.batch import Batch, Gap, Reject
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.feed import feed_key, feed_message
from jobledger.store.engine import QueryError
from jobledger.store.ledger import Ledger
from jobledger.streams.kafka.intake import Hole, Message
from jobledger.streams.kafka.messages import MAX_BYTES, PoisonError, batch_of
from jobledger.streams.kafka.sink import KafkaSink
from jobledger.streams.kafka.table import OpenJobs
from jobledger.streams.kafka.topics import FACTS, JOBS, topic_name
from jobledger.streams.step import Step

log = logging.getLogger(__name__)

GAP_STREAM: Final = "kafka"  # coverage does not reach across a gap of this stream
_BAD_FACTS: Final = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_BAD_ROWS: Final = re.compile(r"CANNOT_PARSE_|CANNOT_READ_ARRAY|INCORRECT_DATA|\(at row \d")


class Cycle:
    def __init__(
        self, ledger: Ledger, sink: KafkaSink, table: OpenJobs, assignment: Callable[[], int]
    ) -> None:
        self._ledger, self._sink, self._table = ledger, sink, table
        self._current_assignment = assignment
        self._step = Step(ledger)
        self._topic = topic_name(sink.settings, FACTS)

    def run(self, assignment: int, items: list[Message | Hole]) -> None:
        for item in items:
            if isinstance(item, Hole) and item.loss:
                self._report_loss(item)
        self._store_or_reject(assignment, [it for it in items if isinstance(it, Message)])

    def _store(self, assignment: int, messages: list[Message]) -> None:
        started = time.monotonic()
        batches = [self._batch(message) for message in messages]
        # 1. Merge and derive.
        entries = self._step.changes(batches, self._table.recall_for(batches, assignment))
        feed = [(feed_key(it), orjson.dumps(feed_message(it))) for it in entries if it.sequence]
        if any(len(value) > MAX_BYTES for _, value in feed):
            raise ValueError("too large for the feed")
        if assignment != self._current_assignment():
            return  # whoever owns the partitions now reads these messages again
        # 2. Publish. It comes first, since a replay finds nothing new in what is stored.
        self._sink.publish(JOBS, feed)
        # 3. Insert.
        self._step.store(entries, batches)
        # 4. Update the table. The caller then acknowledges the input.
        self._table.update(entries, assignment)
        facts = sum(sum(map(len, batch.facts.values())) for batch in batches)
        metrics.cycle_done(facts, time.monotonic() - started)

    def _store_or_reject(self, assignment: int, messages: list[Message]) -> None:
        """Halves the messages until the one that cannot be stored stands alone."""
        try:
            return self._store(assignment, messages)
        except orjson.JSONDecodeError:
            raise UnavailableError("ClickHouse broke off its answer") from None
        except QueryError as error:
            if not _BAD_ROWS.search(str(error)):
                raise
            reason = "its facts have values that cannot be stored"
        except _BAD_FACTS as error:
            reason = f"its facts are malformed ({type(error).__name__})"
        if len(messages) == 1:
            return self._ledger.write_notices([self._rejected(messages[0], reason)])
        middle = len(messages) // 2
        self._store_or_reject(assignment, messages[:middle])
        self._store_or_reject(assignment, messages[middle:])

    def _batch(self, message: Message) -> Batch:
        try:
            return batch_of(message.value, message.partition, self._sink.settings.partitions)
        except PoisonError as error:
            return self._rejected(message, str(error))

    def _rejected(self, message: Message, reason: str) -> Batch:
        origin = f"{self._topic} partition {message.partition} offset {message.offset}"
        return Batch(self._topic, "", rejects=[Reject(origin, reason)])

    def _report_loss(self, hole: Hole) -> None:
        """What was lost may have been about any source, and any time since its last coverage."""
        reason = f"{hole.loss} ({self._topic} partition {hole.partition})"
        log.warning("Gap: %s", reason)
        covered = self._ledger.rows("""
            SELECT source, max(covered_to) FROM (
                SELECT source, covered_to FROM raw_coverage
                UNION ALL SELECT DISTINCT toString(source), 0 FROM ledger
            ) GROUP BY source""")
        self._ledger.write_notices([
            Batch(source, "", gaps=[Gap(GAP_STREAM, min(since, hole.until), hole.until, reason)])
            for source, since in covered or [[self._topic, 0]]
        ])  # fmt: skip

"""Runs the shared step in this process, with no broker."""

import threading

from jobledger.schemas.batch import Batch
from jobledger.store.ledger import Ledger
from jobledger.streams.step import Step


class EmbeddedProcessor:
    def __init__(self, ledger: Ledger) -> None:
        self._step = Step(ledger)
        self._one_at_a_time = threading.Lock()

    def process(self, batches: list[Batch]) -> None:
        """Returns once the result is durable. The feed is the rows' own `sequence`."""
        with self._one_at_a_time:
            self._step.store(self._step.changes(batches), batches)

"""`python -m tests.campaign.sabotage SAFEGUARD COMMAND...`: jobledger without that safeguard."""

import sys

from jobledger.cli import main


def feed_before_insert():
    """The feed is written after the insert, so a replay finds nothing to publish."""
    from jobledger.streams.kafka.sink import KafkaSink
    from jobledger.streams.step import Step

    publish, store, held = KafkaSink.publish, Step.store, []

    def hold(sink, suffix, messages):
        if suffix == "jobs":
            held[:] = sink, suffix, messages
        else:
            publish(sink, suffix, messages)

    KafkaSink.publish = hold
    Step.store = lambda *arguments: (store(*arguments), publish(*held))


def merge_with_stored_row():
    """A worker relies on its table alone."""
    from jobledger.store.ledger import Ledger

    Ledger.stored = lambda *_: {}


def position_after_ack():
    """A connector saves its position before its facts are durable."""
    from jobledger import polling

    def poll(self, stop):
        for batch, position in self._stream.poll(self._position):
            self._position = position
            polling.write_state(self._position_file, position)
            self._hand_on(batch)

    polling.Poller._poll = poll


SAFEGUARDS = {
    it.__name__.replace("_", "-"): it
    for it in (feed_before_insert, merge_with_stored_row, position_after_ack)
}

if __name__ == "__main__":
    SAFEGUARDS[sys.argv.pop(1)]()
    main()

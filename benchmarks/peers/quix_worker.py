"""The worker's job on Quix Streams, with its per-key state and our timeline, feed and insert."""

import sys

import orjson
from quixstreams import Application
from quixstreams.sinks import BatchingSink

from jobledger.config.clickhouse import ClickHouseSettings
from jobledger.schemas.feed import feed_message
from jobledger.schemas.records import FOREVER
from jobledger.store import engine
from jobledger.store.ledger import Ledger
from jobledger.streams.entries import entry_of
from jobledger.streams.factset import merge, version_of
from jobledger.streams.timeline import REVISION

bootstrap, prefix, url, database, count, state_folder = sys.argv[1:]
ledger = Ledger(engine.server(ClickHouseSettings(url, database)))


class LedgerSink(BatchingSink):
    def write(self, batch):
        ledger.write_entries(list({item.key: item.value for item in batch}.values()))


def apply(new, key, timestamp, headers, state):
    facts, weight = merge(list(map(tuple, state.get("facts", ()))), list(map(tuple, new)))
    version = version_of(0, weight, REVISION)
    entry = entry_of("ap1", "job", key.decode(), "htcondor", version, facts)
    if entry.last_at == FOREVER:
        state.set("facts", facts)
    else:
        state.delete("facts")
    return entry


app = Application(
    bootstrap,
    consumer_group=prefix,
    auto_offset_reset="earliest",
    state_dir=state_folder,
    loglevel="WARNING",
)
entries = app.dataframe(app.topic(f"{prefix}.events")).apply(apply, stateful=True, metadata=True)
feed = entries.filter(lambda entry: entry.sequence).apply(lambda it: orjson.dumps(feed_message(it)))
feed.to_topic(app.topic(f"{prefix}.jobs", value_serializer="bytes")).filter(lambda _: False)
entries.sink(LedgerSink())
app.run(count=int(count), collect=False)

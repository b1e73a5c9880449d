"""Prints the rows that the named files give, and then those of a batch on standard input."""

import sys
from datetime import UTC
from pathlib import Path

import msgspec

from jobledger import compiled
from jobledger.schemas.batch import Batch
from jobledger.store.ledger import encode_rows
from jobledger.streams.entries import changed_entries
from tests.support.loading import batches_of

if __name__ == "__main__":
    print(compiled.is_in_use(), flush=True)
    batches = [it for name in sys.argv[1:] for it in batches_of(Path(name), zone=UTC)]
    for batch in [*batches, msgspec.json.decode(sys.stdin.read(), type=Batch)]:
        sys.stdout.buffer.write(encode_rows([*changed_entries(batch, {}, None), *batch.rejects]))

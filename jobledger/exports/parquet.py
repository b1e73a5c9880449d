"""Rows as a Parquet file."""

from typing import BinaryIO, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from jobledger.schemas.errors import UsageError
from jobledger.store.ledger import Table


def binary_output(out: TextIO) -> BinaryIO:
    if out.isatty():
        raise UsageError("Parquet is not text: send it to a file, as in `> usage.parquet`")
    return out.buffer


def write_parquet(table: Table, out: TextIO) -> None:
    columns = [
        _column(name, [row[index] for row in table.rows])
        for index, name in enumerate(table.columns)
    ]
    pq.write_table(pa.table(columns, names=table.columns), binary_output(out))


def _column(name: str, values: list[object]) -> pa.Array:
    """Types must not depend on the values, or one month's file would not match the next one's."""
    column = pa.array(values)
    if pa.types.is_decimal(column.type):
        return column.cast(pa.decimal128(38, 12))
    if name.endswith(("hours", "seconds", "utilization", "_mb")):
        return column.cast(pa.float64())
    if name.endswith("_at") and not pa.types.is_integer(column.type):
        return column.cast(pa.timestamp("ms", "UTC"))
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column

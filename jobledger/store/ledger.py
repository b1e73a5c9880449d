"""Reads and writes the ledger's tables."""

from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

import msgspec
import orjson

from jobledger.schemas.batch import Batch
from jobledger.schemas.facts import Fact
from jobledger.schemas.records import Entry
from jobledger.store.engine import Engine, Parameters

_PAGE: Final = 20_000
encode_rows = msgspec.json.Encoder().encode_lines
_decode_facts = msgspec.json.Decoder(list[Fact]).decode


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]
    notes: tuple[str, ...] = ()  # what the reader must know about these figures

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


class Stored(NamedTuple):
    version: int
    facts: list[Fact]


class StoredKey(NamedTuple):
    source: str
    kind: str
    id: str
    scheduler: str
    version: int
    sequence: int
    facts: list[Fact]


class Ledger:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def table(self, sql: str, parameters: Parameters = None) -> Table:
        result = orjson.loads(self.engine.query(sql, parameters))
        return Table([column["name"] for column in result["meta"]], result["data"])

    def rows(self, sql: str, parameters: Parameters = None) -> list[list[Any]]:
        return self.table(sql, parameters).rows

    def stored(self, source: str, kind: str, ids: list[str]) -> dict[str, Stored]:
        # The ids are one literal, not a parameter: over HTTP those travel in the URL.
        listed = literal(orjson.dumps(ids).decode())
        rows = self.rows(f"""
            SELECT id, max(version), argMax(facts, version) FROM ledger
            WHERE source = {literal(source)} AND kind = {literal(kind)} AND id IN (
                SELECT arrayJoin(JSONExtract({listed}, 'Array(String)')))
            GROUP BY id""")
        return {key_id: Stored(version, _decode_facts(facts)) for key_id, version, facts in rows}

    def keys(
        self, where: str, parameters: Parameters = None, *, order: str, limit: int = _PAGE
    ) -> list[StoredKey]:
        rows = self.rows(
            f"""SELECT source, kind, id, scheduler, version, sequence, facts FROM ledger FINAL
            WHERE {where} ORDER BY {order} LIMIT {limit:d}""",
            parameters,
        )
        return [StoredKey._make((*row[:-1], _decode_facts(row[-1]))) for row in rows]

    def pages(self, where: str, parameters: Parameters = None) -> Iterator[list[StoredKey]]:
        """All keys that match, a page at a time. Each page is of one source and kind."""
        groups = f"SELECT DISTINCT source, kind FROM ledger WHERE {where} ORDER BY source, kind"
        for source, kind in self.rows(groups, parameters):
            after = {**(parameters or {}), "_source": source, "_kind": kind, "_id": ""}
            while page := self.keys(
                f"({where}) AND source = {{_source:String}} AND kind = {{_kind:String}}"
                " AND id > {_id:String}",
                after,
                order="source, kind, id",
            ):
                yield page
                after["_id"] = page[-1].id

    def write_entries(self, entries: list[Entry]) -> None:
        self._insert("ledger", entries)

    def write_rows(self, table: str, encoded: bytes) -> None:
        if encoded:
            self.engine.insert(table, encoded)

    def write_notices(self, batches: list[Batch]) -> None:
        """Coverage, gaps and rejects. They follow the entries, which coverage vouches for."""
        start = 0
        for index, batch in enumerate(batches):
            if batch.forget:
                self._add_notices(batches[start:index])
                self._forget_notices(batch, *batch.forget)
                start = index
        self._add_notices(batches[start:])

    def _add_notices(self, batches: list[Batch]) -> None:
        rejects = [
            (batch.source, it.key or it.origin, it.origin, it.reason, it.excerpt, it.at)
            for batch in batches
            for it in batch.rejects
        ]
        gaps = [
            (batch.source, it.stream, it.start, it.end, it.reason)
            for batch in batches
            for it in batch.gaps
        ]
        heartbeats = [
            (batch.source, it.stream, it.start, batch.shards, batch.shard, it.end)
            for batch in batches
            for it in batch.coverage
        ]
        self._insert("reject_rows", rejects)
        self._insert("gap_rows", gaps)
        self._insert("heartbeats", heartbeats)

    def _forget_notices(self, batch: Batch, start: int, end: int) -> None:
        parameters = {"source": batch.source, "start": start, "end": end}
        inside = "start >= {start:Int64} AND end < {end:Int64}"
        for table, condition in (
            ("heartbeats", f"{inside} AND (shards != {batch.shards} OR shard = {batch.shard})"),
            ("gap_rows", inside),
            ("reject_rows", "ifNull(at, 0) >= {start:Int64} AND ifNull(at, 0) < {end:Int64}"),
        ):
            if table == "heartbeats" or batch.shard == 0:
                self.engine.execute(
                    f"ALTER TABLE {table} DELETE WHERE source = {{source:String}} AND {condition}"
                    " SETTINGS mutations_sync = 2",
                    parameters,
                )

    def _insert(self, table: str, rows: Iterable[Any]) -> None:
        self.write_rows(table, encode_rows(rows))


def literal(text: str) -> str:
    """`text` as a ClickHouse string."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

"""Reads the text output of `sacct`: any columns in any order, with or without steps."""

import io
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Final

from jobledger.connectors.base import InputFile
from jobledger.connectors.following import CHUNK_BYTES, MAX_RECORD_BYTES
from jobledger.connectors.slurm import delimited, fixed_width
from jobledger.connectors.slurm.clock import Clock
from jobledger.connectors.slurm.collector import bad_record
from jobledger.connectors.slurm.columns import (
    COMMAND,
    FIELDS,
    Layout,
    layout_of_header,
    layout_of_rows,
)
from jobledger.connectors.slurm.delimited import OVERLONG, Row, Unreadable, is_filler
from jobledger.connectors.slurm.record import NEVER, SACCT, Record, state_named
from jobledger.connectors.slurm.sacct import add_step_memory, settle_times
from jobledger.connectors.slurm.values import (
    Tres,
    count,
    duration,
    exit_status,
    gres_gpus,
    node_list,
    requested_megabytes,
    tres,
    used_megabytes,
)
from jobledger.schemas.batch import Reject
from jobledger.schemas.errors import LedgerError

HEADER_LINES: Final = 30
# sacct prints a step right after its job. A file small enough to be sorted by hand is one group,
# and in a larger one the later groups fit the CPU's cache.
FIRST_GROUP: Final = 2000
LATER_GROUPS: Final = 100


def find_header(lines: Iterable[str]) -> tuple[int, Layout] | None:
    """Its line number, and the layout."""
    for number, line in enumerate(islice(lines, HEADER_LINES), 1):
        if layout := layout_of_header(line[:4096]):
            return number, layout
    return None


def read(
    file: InputFile, clock: Clock, columns: tuple[str, ...] | None
) -> Iterator[Record | Reject]:
    head = [line for _, line in islice(_lines(file), HEADER_LINES + 1)]
    header, layout = find_header(head) or (0, layout_of_rows(columns or (), head))
    if layout is None:
        raise LedgerError(
            f"no row of {file.name} has the {len(columns or ())} columns of --columns"
        )
    if lacking := layout.lacks():
        raise LedgerError(f"{file.name} has {lacking}. Make the file with: {COMMAND}")
    if layout.delimiter != " ":
        rows = delimited.rows(islice(_lines(file), header, None), layout)
        return records(rows, layout, clock, file.name)
    rule = head[header] if header < len(head) else ""
    if not fixed_width.is_rule(rule) or len(rule.split()) != len(layout.names):
        raise LedgerError(f"{file.name} has no dashes under its header. Make it with: {COMMAND}")

    def table() -> Iterator[Row]:
        return fixed_width.rows(islice(_lines(file), header, None), rule)

    if column := fixed_width.cut_column(table(), layout):
        raise LedgerError(
            f"sacct has truncated values of {column} in {file.name}. Make the file with: {COMMAND}"
        )
    return records(table(), layout, clock, file.name)


def _lines(file: InputFile) -> Iterator[tuple[int, str]]:
    with io.TextIOWrapper(file.open(), "utf-8-sig", "replace") as text:
        number, rest, is_overlong = 1, "", False
        while block := text.read(CHUNK_BYTES):
            *lines, rest = (rest + block).split("\n")
            if is_overlong and lines:
                lines[0], is_overlong = OVERLONG, False
            if len(rest) > MAX_RECORD_BYTES:
                rest, is_overlong = "", True
            yield from enumerate(lines, number)
            number += len(lines)
        if rest or is_overlong:
            yield number, OVERLONG if is_overlong else rest


def records(
    rows: Iterable[Row], layout: Layout, clock: Clock, origin: str
) -> Iterator[Record | Reject]:
    reader = _Reader(layout, clock)
    id_place = layout.places["id"]
    group: list[Record] = []
    by_id: dict[str, Record] = {}
    early_steps: list[tuple[int, str, list[str]]] = []

    group_size = FIRST_GROUP

    def finish_group(next_job: str = "") -> Iterator[Record | Reject]:
        steps, early_steps[:] = early_steps.copy(), []
        for number, job_id, cells in steps:
            if job_id == next_job:
                early_steps.append((number, job_id, cells))
            elif job_id in by_id:
                reader.add_step(by_id[job_id], cells)
            else:
                reason = f"step {cells[id_place][:40]} has no job row: select jobs, not steps"
                yield bad_record(f"{origin}:{number}", reason, cells[id_place])
        yield from group
        group.clear()
        by_id.clear()

    for number, cells in rows:
        if isinstance(cells, Unreadable):
            yield bad_record(f"{origin}:{number}", *cells)
            continue
        job_id, dot, step = cells[id_place].partition(".")
        if dot and step[:1] != "." and job_id.isascii() and job_id[:1].isdigit():
            if job_id in by_id:
                reader.add_step(by_id[job_id], cells)
                continue
            early_steps.append((number, job_id, cells))
            if len(early_steps) >= FIRST_GROUP:
                yield from finish_group()
            continue
        if len(group) >= group_size:
            yield from finish_group(job_id)
            group_size = LATER_GROUPS
        try:
            record = reader.job(cells)
        except ValueError:
            try:
                record = reader.job([cell.strip() for cell in cells[: len(layout.names)]])
            except ValueError as error:
                if not is_filler(cells[: len(layout.names)], layout):
                    yield bad_record(f"{origin}:{number}", error, "".join(cells))
                continue
        group.append(record)
        by_id[record.id] = record
    yield from finish_group()


class _Reader:
    """A column that the file lacks is read from an empty cell after the last."""

    def __init__(self, layout: Layout, clock: Clock) -> None:
        places = layout.places
        self._clock = clock
        self._has = frozenset(places)
        self._is_padded = layout.delimiter == " "
        self._of_job = itemgetter(*(places.get(field, -1) for field in FIELDS))
        self._of_step = itemgetter(places.get("usage", -1), places.get("max_rss", -1))

    def add_step(self, record: Record, cells: list[str]) -> None:
        """Only steps show memory. Their CPU time is already in the job's."""
        cells.append("")
        try:  # noqa: SIM105 (this is the hot path)
            add_step_memory(record, used_megabytes(*self._of_step(cells)))
        except ValueError:
            pass

    def job(self, cells: list[str]) -> Record:
        cells.append("")
        (
            job_id, cluster, user, account, queue, name, state, exit_code, submit, eligible, start,
            end, elapsed, suspended, nodes, node_count, cores, core_time, allocated, gres,
            asked_cores, asked_memory, requested, restarts, cpu, cpu_user, cpu_system, _, _,
        ) = self._of_job(cells)  # fmt: skip
        if not "0" <= job_id < ":":
            raise ValueError(f"{job_id[:40]!r} is not a job id")
        time, has = self._clock.read, self._has
        submitted_at = time(submit)
        eligible_at = submitted_at if eligible == submit else time(eligible)
        started_at, ended_at = time(start), time(end)
        elapsed = int(elapsed) * 1000 if elapsed.isdecimal() else duration(elapsed)
        suspended = 0 if suspended == "00:00:00" else duration(suspended)
        if elapsed is None and core_time and (size := _allocation(allocated, cores).cores):
            elapsed = round((duration(core_time) or 0) / size)
        if "start" not in has and ended_at and elapsed is not None:
            started_at = ended_at - elapsed - (suspended or 0)
        status = exit_status(exit_code)
        state = state_named(state) or self._likely_state(started_at, ended_at, exit_code)
        nodes = node_list(nodes)
        if nodes is None and (
            "nodes" in has or (not elapsed and started_at == ended_at and state in _END_UNSTARTED)
        ):
            started_at = None
        record = Record(
            job_id, cluster.strip(), SACCT, state, submitted_at,
            eligible_at or (NEVER if "eligible" in has else None), started_at, ended_at,
            user.strip() or None, account.strip() or None, queue.strip() or None, name or None,
            nodes, _allocation(allocated, cores),
            _request(requested, asked_cores, asked_memory, cores, node_count),
            status, restarts.strip(" 0.").isdecimal(),
        )  # fmt: skip
        # Zero is also what sacct prints with -X, and where nothing gathers it.
        if used := duration(cpu):
            record.cpu = used
        if used or "cpu" not in has:
            parts = duration(cpu_user), duration(cpu_system)
            if parts[0] or parts[1]:
                record.cpu_user, record.cpu_system = parts
        if "gres" in has and not record.allocated.gpus:
            record.allocated = record.allocated._replace(gpus=gres_gpus(gres))
        if record.allocated.cores is None and core_time:
            held = elapsed or (started_at and ended_at and ended_at - started_at - (suspended or 0))
            if held and held > 0:
                size = round((duration(core_time) or 0) / held)
                record.allocated = record.allocated._replace(cores=size or None)
        if self._is_padded and name.endswith("+"):
            record.name = None
        if self._clock.met_repeated_hour:
            is_timed = started_at and ended_at and elapsed is not None
            self._clock.settle(record, (elapsed or 0) + (suspended or 0) if is_timed else None)
        return settle_times(record, elapsed, suspended)

    def _likely_state(self, started_at: int | None, ended_at: int | None, exit_code: str) -> str:
        if ended_at is None and "end" in self._has:
            return "RUNNING" if started_at else "PENDING"
        # A cancelled job shows 0:0 too.
        return "UNKNOWN" if exit_code in ("", "0:0") else "FAILED"


_END_UNSTARTED: Final = frozenset(("CANCELLED", "DEADLINE", "REVOKED"))


@lru_cache(16384)
def _allocation(allocated: str, cores: str) -> Tres:
    listed = tres(allocated)
    return listed._replace(cores=count(cores)) if cores else listed


@lru_cache(16384)
def _request(requested: str, cores: str, memory: str, allocated_cores: str, nodes: str) -> Tres:
    listed = tres(requested)
    asked = count(cores) or listed.cores
    size = asked or count(allocated_cores)
    return Tres(
        size or None, listed.gpus, listed.memory_mb or requested_megabytes(memory, size, nodes)
    )

"""What a record of `sacct` means, whether it came as text or as JSON."""

from jobledger.connectors.slurm.record import OPEN_STATES, Record
from jobledger.schemas.facts import Amount
from jobledger.schemas.times import HOUR


def settle_times(record: Record, elapsed: int | None, suspended: int | None) -> Record:
    """Make the run's start, end and suspension agree with Elapsed, which is what Slurm charges."""
    start = record.start
    if record.state in OPEN_STATES:
        record.cut_at, record.end = record.end, None
        # Steps add their CPU time only as they end.
        record.cpu = record.cpu_user = record.cpu_system = None
        if record.state == "PENDING":
            record.start = start = None
        elif start is not None and elapsed is not None:
            record.seen_at = start + elapsed + (suspended or 0)
            record.suspended = suspended or None
    elif start is None:
        record.end = record.end or record.submit
        if record.end is None:
            raise ValueError("it has no submit, start or end time")
    elif elapsed is not None:
        end = record.end or start + elapsed + (suspended or 0)
        # Clocks went back during the run, in a zone other than the one that was assumed.
        if end + HOUR == start + elapsed + (suspended or 0):
            end += HOUR
        record.end, record.suspended = end, max(0, end - start - elapsed)
    elif record.end is None:
        raise ValueError("it has ended, but has neither End nor Elapsed")
    else:
        record.suspended = suspended
    # After a resize, 22.05 repeats the original start; the new part begins at its submit time.
    if start is not None and record.submit and start < record.submit <= (record.end or 2**53):
        record.start = record.submit
    return record


def add_step_memory(record: Record, used_mb: Amount | None) -> None:
    if used_mb and used_mb > (record.memory_used_mb or 0):
        record.memory_used_mb = used_mb

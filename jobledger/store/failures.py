"""Sorts ClickHouse's errors into those that waiting can clear, and the rest."""

import re
from typing import Final

from jobledger.schemas.errors import LedgerError, UnavailableError

_PASSING: Final = frozenset((
    # Busy or shutting down
    "ABORTED", "CANNOT_ALLOCATE_MEMORY", "CANNOT_SCHEDULE_TASK", "DEADLOCK_AVOIDED",
    "MEMORY_LIMIT_EXCEEDED", "NETWORK_ERROR", "QUERY_WAS_CANCELLED", "SERVER_OVERLOADED",
    "SOCKET_TIMEOUT", "TIMEOUT_EXCEEDED", "TOO_MANY_PARTS", "TOO_MANY_SIMULTANEOUS_QUERIES",
    # The disk
    "CANNOT_FSYNC", "CANNOT_WRITE_TO_FILE_DESCRIPTOR", "NOT_ENOUGH_SPACE",
    # Replicas
    "KEEPER_EXCEPTION", "NO_ZOOKEEPER", "REPLICA_IS_NOT_IN_QUORUM", "TABLE_IS_READ_ONLY",
    "TOO_FEW_LIVE_REPLICAS", "UNFINISHED", "UNKNOWN_STATUS_OF_INSERT",
    "UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE",
))  # fmt: skip
# Any call that creates a file can meet a full disk, each under an error name of its own.
_DISK_IS_FULL: Final = re.compile("No space left on device|Disk quota exceeded")
_LOGIN_REFUSED: Final = frozenset(("AUTHENTICATION_FAILED", "REQUIRED_PASSWORD"))


class QueryError(LedgerError):
    """ClickHouse refused a statement."""


def explain(error: Exception) -> LedgerError:
    """`error` is the driver's."""
    from clickhouse_connect.driver.exceptions import OperationalError

    name = getattr(error, "name", None)
    message = re.sub(r"(?s)^.*?DB::\w*Exception: ", "", str(error))
    message = re.sub(r"(?s) \((version \d|for url ).*", "", message)
    if len(message) > 1000:
        message = f"{message[:700]} ... {message[-300:]}"  # the error's name comes last
    if name in _LOGIN_REFUSED:
        return QueryError("ClickHouse refused the login: check `user` and its password")
    if name in _PASSING or _DISK_IS_FULL.search(message):
        return UnavailableError(f"ClickHouse cannot do this just now: {message}")
    if isinstance(error, OperationalError) or "HTTP status 502" in message:
        # urllib3 wraps the cause in a message that holds the whole request.
        cause = getattr(error.__cause__, "reason", None) or message
        return UnavailableError(f"ClickHouse did not answer: {cause}")
    if re.fullmatch(r"Setting \w+ is readonly", message):
        return QueryError(f"{message}: this user's profile needs readonly = 2, not 1")
    return QueryError(message)

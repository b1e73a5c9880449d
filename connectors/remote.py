"""Reading a scheduler's REST API: retries, the server's clock, and pages fetched ahead."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import monotonic, sleep
from typing import Final, NamedTuple

from jobledger.schemas.batch import Reject
from jobledger.schemas.errors import LedgerError, UnavailableError
from jobledger.schemas.times import now_ms, to_ms

CONCURRENCY: Final = 4
CONNECT_TIMEOUT: Final = 10
READ_TIMEOUT: Final = 40  # Batch gives up on a request after 30 s
MAX_REPLY_BYTES: Final = 256 << 20
MAX_PAGES: Final = 100_000
TRIES: Final = 7
FIRST_DELAY: Final = 0.1
MAX_RETRY_AFTER: Final = 60
# Seconds after which the poller takes over the retrying. Unlike this loop, it heeds a stop signal.
_PATIENCE: Final = 15


class BusyError(UnavailableError):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RefusedError(LedgerError):
    """The server understood the request, and will not serve it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class GoneError(LedgerError):
    """What was asked for no longer exists."""


class Page[T](NamedTuple):
    items: list[T]
    rejects: list[Reject]
    at: int  # by the server's clock
    following: Callable[[], Page[T]] | None = None


def failure_of(request: str, status: int, code: str, headers: Mapping[str, str]) -> LedgerError:
    """The error for a reply other than 200. It quotes no body: those can echo secrets."""
    message = f"{request} was answered with {status} {code}".rstrip()
    if status in (408, 429) or status >= 500:
        asked = headers.get("Retry-After", "").strip()
        return BusyError(message, float(asked) if asked.isdecimal() else 0)
    if 300 <= status < 400:
        message += ", a redirect, which is not followed: check `endpoint`"
    return RefusedError(message, status)


def with_retries[T](fetch: Callable[[], T]) -> T:
    """Unlike the HTTP libraries' own retries, these also cover a body that is cut off."""
    deadline, tries = monotonic() + _PATIENCE, 0
    while True:
        try:
            return fetch()
        except BusyError as error:
            tries += 1
            backoff = FIRST_DELAY * 2**tries * random.uniform(0.25, 0.5) if tries < TRIES else 0
            sleep(max(backoff, min(error.retry_after, MAX_RETRY_AFTER)))
            if tries == TRIES or monotonic() > deadline:
                raise


def bounded(request: str, chunks: Iterable[bytes]) -> bytearray:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise LedgerError(f"the reply to {request} is larger than {MAX_REPLY_BYTES >> 20} MiB")
    return body


def server_time(headers: Mapping[str, str]) -> int:
    """Jobs are stamped by the server's clock, so this host's must not be compared with them."""
    with suppress(ValueError, TypeError):
        return to_ms(parsedate_to_datetime(headers.get("Date", "")))
    return now_ms() // 1000 * 1000


def pages[T](workers: Executor, first: Callable[[], Page[T]]) -> Iterator[Page[T]]:
    """The first page is asked for at once, and each later one while the last is being used."""

    def read(coming: Future[Page[T]]) -> Iterator[Page[T]]:
        for _ in range(MAX_PAGES):
            page = coming.result()
            if page.following is None:
                yield page
                return
            coming = workers.submit(page.following)
            yield page
        raise LedgerError(f"a listing has more than {MAX_PAGES:,} pages")

    return read(workers.submit(first))


def ahead[T](items: Iterable[T]) -> Iterator[T]:
    """The same items, each made a few steps before it is needed."""
    made: deque[T] = deque()
    for item in items:
        made.append(item)
        if len(made) > 2 * CONCURRENCY:
            yield made.popleft()
    yield from made

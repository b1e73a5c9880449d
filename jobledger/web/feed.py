"""The feeds as server-sent events."""

import asyncio
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import Final

import orjson
from aiohttp import web

from jobledger.feeds.reader import open_feed
from jobledger.schemas.errors import LedgerError
from jobledger.session import Session
from jobledger.web.api import parameters

MAX_READERS: Final = 32
KEEP_ALIVE_SECONDS: Final = 15
_HEADERS: Final = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


class Feeds:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._places = asyncio.Semaphore(MAX_READERS)

    async def stream(self, request: web.Request) -> web.StreamResponse:
        # A client that reconnects repeats its first URL, so the header is the later cursor.
        given = parameters(request, "cursor").get("cursor")
        cursor = request.headers.get("Last-Event-ID") or given or None
        if self._places.locked():
            raise web.HTTPTooManyRequests(reason=f"{MAX_READERS} feeds are open: close one first")
        chunks = _chunks(self._session, request.match_info.get("name", "jobs"), cursor)
        async with self._places:
            thread = ThreadPoolExecutor(1)  # a reader blocks, and must not keep reports waiting

            async def following() -> bytes:
                return await asyncio.wrap_future(thread.submit(next, chunks))

            try:
                opening = await following()  # a bad cursor is refused before the stream begins
                response = web.StreamResponse(headers=_HEADERS)
                with suppress(ConnectionError):
                    await response.prepare(request)
                    await response.write(opening)
                    try:
                        while True:
                            await response.write(await following())
                    except LedgerError as error:
                        message = orjson.dumps({"error": str(error)})
                        await response.write(b"event: error\ndata: %b\n\n" % message)
                return response
            finally:
                closing = thread.submit(chunks.close)
                thread.shutdown(wait=False)
                await asyncio.shield(asyncio.wrap_future(closing))


def _chunks(session: Session, feed: str, cursor: str | None) -> Generator[bytes]:
    """Each takes about half a second at most to come, and may be empty."""
    with open_feed(session, feed, cursor) as reader:
        yield f"id: {reader.cursor}\n\n".encode()
        spoke = monotonic()
        while True:
            chunk = b"".join(
                b"id: %b\ndata: %b\n\n" % (after.encode(), orjson.dumps(message))
                for after, message in reader.read(wait=0.5)
            )
            if not chunk and monotonic() - spoke > KEEP_ALIVE_SECONDS:
                chunk = b": waiting\n\n"
            if chunk:
                spoke = monotonic()
            yield chunk

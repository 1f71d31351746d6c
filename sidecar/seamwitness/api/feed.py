"""The live feed of rows, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from time import monotonic
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from seamwitness.api import shapes
from seamwitness.api.access import StillAdmitted
from seamwitness.api.common import Behind, Reader, gives
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.review.feed import POLL_SECONDS, Feed

MAX_FEEDS = 32
_TOO_MANY = f"at most {MAX_FEEDS} feeds may be open"
_QUIET_SECONDS = 15
_EVENTS = "text/event-stream"
router = APIRouter(tags=["log"])


@router.get(
    "/v1/feed",
    response_class=Response,
    responses=gives(shapes.Problem) | {200: {"content": {_EVENTS: {}}}},
)
def get_feed(
    sidecar: Behind,
    still_admitted: StillAdmitted,
    start: Annotated[
        int | None, Query(alias="from", ge=0, description="The first row; else the next new one.")
    ] = None,
    agent: str | None = None,
    run: str | None = None,
    follow: Annotated[bool, Query(description="Otherwise it ends with the newest row.")] = True,
    last_event_id: Annotated[
        str, Header(pattern="^(-1|[0-9]{0,18})$", description="Outranks `from`.")
    ] = "",
) -> Response:
    """Rows as they are committed. Each event's `id` is the row's number, and `data` its JSON."""
    if sidecar.feeds >= MAX_FEEDS:
        raise HTTPException(429, _TOO_MANY)
    start = int(last_event_id) + 1 if last_event_id else start
    with sidecar.desk() as desk:
        (feed := Feed(desk.size if start is None else start, agent, run)).check(desk)
    events = _events(sidecar, feed, follow, still_admitted)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, 200, headers, _EVENTS)


async def _events(
    sidecar: Reader, feed: Feed, follow: bool, still_admitted: StillAdmitted
) -> AsyncIterator[bytes]:
    def take() -> list[tuple[int, bytes]]:
        with sidecar.desk() as desk:
            return feed.take(desk)

    sidecar.feeds, speak_at = sidecar.feeds + 1, 0.0
    try:
        if sidecar.feeds > MAX_FEEDS:  # Others were let in at the same moment.
            raise SeamwitnessError(_TOO_MANY)
        while not sidecar.stopping.is_set():
            before, found = feed.next_row, await asyncio.to_thread(take)
            if not await still_admitted():
                raise SeamwitnessError("the token is no longer accepted")
            if found:
                yield b"".join(b"id: %d\ndata: %b\n\n" % row for row in found)
            elif monotonic() > speak_at:
                # Without data it is no event, but a client that reconnects resumes after it.
                yield b"id: %d\n\n" % (feed.next_row - 1)
                speak_at = monotonic() + _QUIET_SECONDS
            if feed.next_row == before:
                if not follow:
                    return
                await asyncio.sleep(POLL_SECONDS)
        raise SinkDownError("the sidecar is stopping")
    except SeamwitnessError as error:
        yield b"event: problem\ndata: %b\n\n" % msgspec.json.encode({"detail": str(error)})
    finally:
        sidecar.feeds -= 1

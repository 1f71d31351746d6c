"""The live feed of rows, as server-sent events."""

import asyncio
import logging
from collections.abc import AsyncIterator
from time import monotonic
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic.json_schema import SkipJsonSchema

from seamwitness.api import shapes
from seamwitness.api.access import StillAdmitted
from seamwitness.api.common import Behind, Sidecar, gives
from seamwitness.errors import SeamwitnessError
from seamwitness.review.feed import POLL_SECONDS, Feed

MAX_FEEDS = 32
_QUIET_SECONDS = 15
_EVENTS = "text/event-stream"
router = APIRouter(tags=["log"])
logger = logging.getLogger(__name__)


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
        int | SkipJsonSchema[None], Header(ge=-1, description="Outranks `from`.")
    ] = None,
) -> Response:
    """Rows as they are committed. Each event's `id` is the row's number, and `data` its JSON."""
    if sidecar.feeds >= MAX_FEEDS:
        raise HTTPException(429, f"at most {MAX_FEEDS} feeds may be open")
    start = start if last_event_id is None else last_event_id + 1
    with sidecar.desk() as desk:
        (feed := Feed(desk.size if start is None else start, agent, run)).check(desk)
    events = _events(sidecar, feed, follow, still_admitted)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, 200, headers, _EVENTS)


async def _events(
    sidecar: Sidecar, feed: Feed, follow: bool, still_admitted: StillAdmitted
) -> AsyncIterator[bytes]:
    sidecar.feeds += 1
    try:
        # Not closed here: after a cancellation, a thread may still be reading with it.
        desk, speak_at = await asyncio.to_thread(sidecar.desk), 0.0
        while not sidecar.stopping.is_set():
            before = feed.next_row
            found = await asyncio.to_thread(feed.take, desk)
            if not await still_admitted():
                return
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
    except SeamwitnessError as error:
        yield f"event: problem\ndata: {error}\n\n".encode()
    finally:
        sidecar.feeds -= 1

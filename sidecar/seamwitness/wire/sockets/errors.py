"""OpenAI's `error` event, which need not say which of the client's messages it answers."""

from typing import NamedTuple

from seamwitness.wire.apis.base import Reader
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

SWITCHED = 101
UNCLEAR = "an error that came before the client left may have answered another message"

# What nonsense does not bring about.
_PROVIDERS_OWN = (
    "insufficient_quota",
    "rate_limit_exceeded",
    "server_error",
    "session_expired",
    "websocket_connection_limit_reached",
)


class Failure(NamedTuple):
    code: str | None
    status: int
    """Of the call that it ends."""
    provoked: bool
    """The client may have brought it about, to have a call written off."""


def failure(event: Json, started: bool, masker: Masker) -> Failure:
    reader = Reader("", masker)
    reader.abort(event.get("error") or event)
    code, status = reader.error, event.get("status", event.get("status_code"))
    if not (isinstance(status, int) and 400 <= status < 600):
        status = SWITCHED
    own = status in (401, 429) or status >= 500 or code in _PROVIDERS_OWN
    own |= code == "previous_response_not_found" and not started
    # A call that has begun was accepted, whatever the error says.
    return Failure(code, SWITCHED if started else status, provoked=not own)

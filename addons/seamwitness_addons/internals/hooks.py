"""The hooks that recording first needs, and that mitmproxy lacks."""

from collections.abc import Callable
from dataclasses import dataclass

from mitmproxy import http
from mitmproxy.proxy import commands

from seamwitness.log.rows import Cause


@dataclass
class ResponseChunkHook(commands.StartHook):
    """A chunk completed something, and waits for its rows."""

    flow: http.HTTPFlow
    body_has_ended: Callable[[], bool]


@dataclass
class LargeRequestHook(commands.StartHook):
    """A body is worth judging before it is buffered. A `flow.response` is sent at once."""

    flow: http.HTTPFlow
    size: int


@dataclass
class UnreadableRequestHook(commands.StartHook):
    """Bytes that never became a flow."""

    reason: str


@dataclass
class RequestChunkHook(commands.StartHook):
    """More of a body whose request has already left."""

    flow: http.HTTPFlow
    data: bytes


@dataclass
class SocketMessagesHook(commands.StartHook):
    """Messages on a WebSocket wait for their rows."""

    flow: http.HTTPFlow


@dataclass
class SocketEndHook(commands.StartHook):
    flow: http.HTTPFlow
    cause: Cause
    refusal: str | None


@dataclass
class LongWorkHook(commands.StartHook):
    """Lets other connections have their turn, while `work` runs in a thread, if there is any."""

    work: Callable[[], None] | None = None

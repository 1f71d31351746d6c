"""mitmproxy's HTTP layers, with the hooks that recording first needs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, groupby

from mitmproxy import connection, http
from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers import modes
from mitmproxy.proxy.layers.http import _base, _events, _http1

from seamwitness.wire import MAX_REQUEST_BYTES
from seamwitness_addons.tap import TAP, Tap

MAX_HEAD_BYTES = 256 * 1024
CAUSE = "seamwitness.cause"
"""In a flow's metadata: which side broke it. mitmproxy's error texts mislead."""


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


class HeldStream(stock.HttpStream):
    """Forwards a response only as far as its tap releases it."""

    _admitted_bytes = 256 * 1024

    def state_stream_response_body(self, event: events.Event) -> CommandGenerator[None]:
        if not isinstance(event, _events.ResponseData):
            yield from super().state_stream_response_body(event)
            return
        tap: Tap = self.flow.metadata[TAP]
        tap.take(event.data)
        if tap.owes_rows and not self._body_has_ended():
            yield ResponseChunkHook(self.flow, self._body_has_ended)
        yield from self._forward(tap)

    def flow_done(self) -> CommandGenerator[None]:
        # Runs after the `response` hook, so the last row is durable.
        if tap := self.flow.metadata.get(TAP):
            yield from self._forward(tap)
        yield from super().flow_done()
        self.flow.request.data.content = None  # An idle connection should not hold on to it.

    def handle_protocol_error(
        self, event: _events.RequestProtocolError | _events.ResponseProtocolError
    ) -> CommandGenerator[None]:
        if isinstance(event, _events.ResponseProtocolError):
            unreachable = event.code is _events.ErrorCode.CONNECT_FAILED
            self.flow.metadata.setdefault(CAUSE, "connect" if unreachable else "upstream")
        else:
            self.flow.metadata.setdefault(CAUSE, "client")
        yield from super().handle_protocol_error(event)

    def check_invalid(self, request: bool) -> CommandGenerator[bool]:
        self.flow.metadata[CAUSE] = "client" if request else "upstream"
        if not (invalid := (yield from super().check_invalid(request))):
            del self.flow.metadata[CAUSE]
        return invalid

    def state_wait_for_request_headers(
        self, event: _events.RequestHeaders
    ) -> CommandGenerator[None]:
        yield from super().state_wait_for_request_headers(event)
        if not self.flow.request.host and not self.flow.error and not self.flow.response:
            yield UnreadableRequestHook("malformed")

    def make_server_connection(self) -> CommandGenerator[bool]:
        connected = yield from super().make_server_connection()
        # The client may have left during the dial, and the closing row says that nothing was sent.
        tap: Tap = self.flow.metadata[TAP]
        tap.sent = connected and not tap.ended
        return tap.sent

    def check_body_size(self, request: bool) -> CommandGenerator[bool]:
        if not request:
            return False
        try:
            size = len(self.request_body_buf) or http1.expected_http_body_size(self.flow.request)
        except ValueError:
            return False
        if not size or size <= self._admitted_bytes:
            return False
        self._admitted_bytes = MAX_REQUEST_BYTES
        yield LargeRequestHook(self.flow, size)
        if not self.flow.response:
            return False
        # The rest is read and dropped: a client that is cut off while sending sees no answer.
        self.request_body_buf.clear()
        self.client_state = self.server_state = self.state_errored
        self.flow.live = False
        response = self.flow.response
        for part in (
            _events.ResponseHeaders(self.stream_id, response),
            _events.ResponseData(self.stream_id, response.raw_content or b""),
            _events.ResponseEndOfMessage(self.stream_id),
        ):
            yield stock.SendHttp(part, self.context.client)
        return True

    def _body_has_ended(self) -> bool:
        waiting = self._paused_event_queue
        return bool(waiting) and isinstance(waiting[-1], _events.ResponseEndOfMessage)

    def _forward(self, tap: Tap) -> CommandGenerator[None]:
        if data := tap.release():
            yield stock.SendHttp(_events.ResponseData(self.stream_id, data), self.context.client)


class StrictServer(_http1.Http1Server):
    """Reports what stock drops in silence, and bounds what it buffers."""

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        broke_off = isinstance(event, events.ConnectionClosed) and bytes(self.buf).strip()
        yield from super().read_headers(event)
        if broke_off or (self.state == self.done and self.request is None):
            yield UnreadableRequestHook("malformed")

    def send(self, event: _base.HttpEvent) -> CommandGenerator[None]:
        status = self.response.status_code if self.response else None
        if isinstance(event, _events.ResponseEndOfMessage) and status in (204, 304):
            yield from self.mark_done(response=True)  # No terminator, whatever the headers say.
            return
        yield from super().send(event)
        if self.response and self.response.status_code == 100:
            self.response = None  # Or an error could no longer be answered.

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        yield from super()._handle_event(event)
        if len(self.buf) > MAX_HEAD_BYTES and self.state != self.done:
            self.state = self.done
            yield UnreadableRequestHook("head_too_large")


class PatientClient(_http1.Http1Client):
    """Stock takes an interim response, such as 103, for the final one, which is then lost."""

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        while self.request and _is_interim(bytes(self.buf._data[:13])):
            if self.buf.maybe_extract_lines() is None:
                break
        yield from super().read_headers(event)

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        """Chunks that came in one read go through the layers as one, which is far cheaper."""
        parts: list[bytes] = []
        stream_id = self.stream_id
        assert stream_id is not None
        for command in chain(super().read_body(event), [None]):
            received = getattr(command, "event", None)
            if isinstance(received, _events.ResponseData):
                parts.append(received.data)
                continue
            if parts:
                yield _base.ReceiveHttp(_events.ResponseData(stream_id, b"".join(parts)))
                parts.clear()
            if command:
                yield command

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        yield from super()._handle_event(event)
        if len(self.buf) > MAX_HEAD_BYTES:
            raise OverflowError("a response's head")


class Outermost(modes.HttpProxy):
    """Joins a message's head and body, and whatever else is due at once, into one write."""

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        for target, group in groupby(super().handle_event(event), _sends_to):
            if target:
                yield commands.SendData(target, b"".join(c.data for c in group))  # type: ignore[attr-defined]
            else:
                yield from group


def _sends_to(command: commands.Command) -> connection.Connection | None:
    return command.connection if isinstance(command, commands.SendData) else None


def _is_interim(start: bytes) -> bool:
    return start.startswith(b"HTTP/1.1 10") and start[11:12] != b"1"


def install() -> None:
    """mitmproxy looks these names up each time that it makes a layer."""
    vars(stock).update(HttpStream=HeldStream, Http1Server=StrictServer, Http1Client=PatientClient)

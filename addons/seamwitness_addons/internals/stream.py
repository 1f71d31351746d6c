"""One exchange inside mitmproxy: what it may send, and when."""

import asyncio
from typing import cast

from mitmproxy import http
from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers.http import _events, _hooks

from seamwitness.guards.answers import Answer
from seamwitness.wire import MAX_REQUEST_BYTES
from seamwitness_addons.channel import CHANNEL
from seamwitness_addons.internals.hooks import (
    LargeRequestHook,
    LongWorkHook,
    ResponseChunkHook,
    UnreadableRequestHook,
)
from seamwitness_addons.internals.http1 import STEP_BYTES, HeadOfWhole
from seamwitness_addons.internals.lane import Lane
from seamwitness_addons.internals.outermost import Outermost
from seamwitness_addons.refuser import as_response
from seamwitness_addons.tap import TAP, Tap

CAUSE = "seamwitness.cause"
"""In a flow's metadata: which side broke it. mitmproxy's error texts mislead."""
_SMALL_BYTES = 256 * 1024


class HeldStream(stock.HttpStream):
    """Forwards a response only as far as its tap releases it."""

    _admitted_bytes = _SMALL_BYTES
    _owes_head = False

    def start_response_stream(self) -> CommandGenerator[None]:
        self._owes_head |= self.flow.metadata[TAP].defers_head
        for command in super().start_response_stream():
            if isinstance(command, stock.SendHttp) and not self._owes_head:
                yield command
        if not self._owes_head:
            self._outermost.use(Lane.of(self, self.flow.metadata[TAP]))

    def state_stream_response_body(self, event: events.Event) -> CommandGenerator[None]:
        if not isinstance(event, _events.ResponseData):
            yield from super().state_stream_response_body(event)
            return
        tap: Tap = self.flow.metadata[TAP]
        tap.take(event.data)
        if tap.owes_rows and not self._body_has_ended():
            yield ResponseChunkHook(self.flow, self._body_has_ended)
        yield from self._forward(tap)
        if tap.instead is not None:
            yield from self._end_early()

    def send_response(self, already_streamed: bool = False) -> CommandGenerator[None]:
        for command in super().send_response(already_streamed):
            yield command
            # The last row is now durable, and what was held must go before any trailers.
            if isinstance(command, _hooks.HttpResponseHook) and already_streamed:
                yield from self._forward(self.flow.metadata[TAP], last=True)

    def flow_done(self) -> CommandGenerator[None]:
        if CHANNEL not in self.flow.metadata:
            self.flow.websocket = None  # A switch that was not asked for.
        self._outermost.use(None)
        yield from super().flow_done()
        self.flow.request.data.content = None  # An idle connection should not hold on to it.
        if not (self.child_layer or self.flow.request.is_http2):
            asyncio.get_running_loop().call_soon(self._dissolve)

    def _dissolve(self) -> None:
        """Its cycles would keep all of the exchange until the next collection."""
        if not self._paused:
            vars(self).clear()

    def handle_protocol_error(
        self, event: _events.RequestProtocolError | _events.ResponseProtocolError
    ) -> CommandGenerator[None]:
        if isinstance(event, _events.ResponseProtocolError):
            unreachable = event.code is _events.ErrorCode.CONNECT_FAILED
            self.flow.metadata.setdefault(CAUSE, "connect" if unreachable else "upstream")
        else:
            self.flow.metadata.setdefault(CAUSE, "client")
        yield from super().handle_protocol_error(event)
        # The exchange has its closing row. Stock goes on with what was queued from the other side.
        self.client_state = self.server_state = self.state_errored

    def check_invalid(self, request: bool) -> CommandGenerator[bool]:
        self.flow.metadata[CAUSE] = "client" if request else "upstream"
        if not (invalid := (yield from super().check_invalid(request))):
            del self.flow.metadata[CAUSE]
        return invalid

    def state_wait_for_request_headers(
        self, event: _events.RequestHeaders
    ) -> CommandGenerator[None]:
        yield from self._with_head_hooks_inline(super().state_wait_for_request_headers(event))
        if self.client_state == self.state_errored and not (self.flow.error or self.flow.response):
            yield UnreadableRequestHook("malformed")

    def state_consume_request_body(self, event: events.Event) -> CommandGenerator[None]:
        is_whole = isinstance(event, _events.RequestEndOfMessage)
        if is_whole and len(self.request_body_buf) > STEP_BYTES:
            yield LongWorkHook(self._join_body)
        yield from super().state_consume_request_body(event)

    def _join_body(self) -> None:
        """Python lets other threads run during so long a join."""
        self.request_body_buf._chunks[:] = [bytes(self.request_body_buf)]

    def state_wait_for_response_headers(
        self, event: _events.ResponseHeaders
    ) -> CommandGenerator[None]:
        self.flow.request.data.content = None  # A long reply should not hold on to it.
        # All of such a body waits for its row, and the head may as well share its write.
        self._owes_head = isinstance(event, HeadOfWhole)
        yield from self._with_head_hooks_inline(super().state_wait_for_response_headers(event))

    def make_server_connection(self) -> CommandGenerator[bool]:
        connected = yield from super().make_server_connection()
        if connected and self.flow.request.is_http2 and self.context.server.alpn != b"h2":
            self.context.server.error, connected = "the server does not speak HTTP/2", False
            yield commands.CloseConnection(self.context.server)
            code = _events.ErrorCode.CONNECT_FAILED
            failure = _events.ResponseProtocolError(self.stream_id, self.context.server.error, code)
            yield from self.handle_protocol_error(failure)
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
        if size and size > _SMALL_BYTES:
            size += self._held_by_other_streams()
        if not size or size <= self._admitted_bytes:
            return False
        self._admitted_bytes = min(2 * size, MAX_REQUEST_BYTES)
        yield LargeRequestHook(self.flow, size)
        if self.flow.response:
            yield from self.answer_early(self.flow.response)
        return self.flow.response is not None

    def check_killed(self, emit_error_hook: bool) -> CommandGenerator[bool]:
        """Stock keeps a killed stream for as long as its connection lasts."""
        if killed := (yield from super().check_killed(emit_error_hook)):
            yield stock.DropStream(self.stream_id)
        return killed

    def answer_early(self, response: http.Response) -> CommandGenerator[None]:
        """The rest is read and dropped: a client that is cut off while sending sees no answer."""
        self.request_body_buf.clear()
        self.client_state = self.server_state = self.state_errored
        self.flow.live = False
        for part in (
            _events.ResponseHeaders(self.stream_id, response),
            _events.ResponseData(self.stream_id, response.raw_content or b""),
            _events.ResponseEndOfMessage(self.stream_id),
        ):
            yield stock.SendHttp(part, self.context.client)

    def _held_by_other_streams(self) -> int:
        """On HTTP/2 they share the limit, so that a connection costs what it would on HTTP/1."""
        layer = self.context.layers[-2]
        assert isinstance(layer, stock.HttpLayer)
        others = (other for other in layer.streams.values() if other is not self)
        return sum(len(o.request_body_buf) + len(o.flow.request.raw_content or b"") for o in others)

    @property
    def _outermost(self) -> Outermost:
        return cast(Outermost, self.context.layers[0])

    def _with_head_hooks_inline(self, steps: CommandGenerator[None]) -> CommandGenerator[None]:
        """They never wait, so they are spared a task and a trip through every layer."""
        for command in steps:
            if isinstance(command, (_hooks.HttpRequestHeadersHook, _hooks.HttpResponseHeadersHook)):
                self._outermost.run_hook_now(command)
            else:
                yield command

    def _body_has_ended(self) -> bool:
        waiting = self._paused_event_queue
        return bool(waiting) and isinstance(waiting[-1], _events.ResponseEndOfMessage)

    def _forward(self, tap: Tap, last: bool = False) -> CommandGenerator[None]:
        if isinstance(tap.instead, Answer):
            self.flow.response = as_response(tap.instead, self.flow.request.method)
        assert self.flow.response
        if tap.instead is None:
            data = tap.release()
        else:
            data = tap.instead.body if isinstance(tap.instead, Answer) else tap.instead
            self.flow.response.trailers = None
        if self._owes_head and (data or last):
            self._owes_head = False
            head = _events.ResponseHeaders(self.stream_id, self.flow.response)
            yield stock.SendHttp(head, self.context.client)
        if data:
            yield stock.SendHttp(_events.ResponseData(self.stream_id, data), self.context.client)

    def _end_early(self) -> CommandGenerator[None]:
        """The client has a guard's refusal, and the rest of the server's reply is not read."""
        cancel = _events.RequestProtocolError(self.stream_id, "", _events.ErrorCode.CANCEL)
        yield stock.SendHttp(cancel, self.context.server)
        self.client_state = self.server_state = self.state_errored
        yield from self.flow_done()

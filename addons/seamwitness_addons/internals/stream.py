"""One exchange inside mitmproxy: what it may send, and when."""

from mitmproxy.net.http import http1
from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers.http import _events, _hooks

from seamwitness.wire import MAX_REQUEST_BYTES
from seamwitness_addons.internals.hooks import (
    LargeRequestHook,
    ResponseChunkHook,
    UnreadableRequestHook,
)
from seamwitness_addons.internals.outermost import Outermost
from seamwitness_addons.tap import TAP, Tap

CAUSE = "seamwitness.cause"
"""In a flow's metadata: which side broke it. mitmproxy's error texts mislead."""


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
        yield from self._with_head_hooks_inline(super().state_wait_for_request_headers(event))
        if not self.flow.request.host and not self.flow.error and not self.flow.response:
            yield UnreadableRequestHook("malformed")

    def state_wait_for_response_headers(
        self, event: _events.ResponseHeaders
    ) -> CommandGenerator[None]:
        yield from self._with_head_hooks_inline(super().state_wait_for_response_headers(event))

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

    def _with_head_hooks_inline(self, steps: CommandGenerator[None]) -> CommandGenerator[None]:
        """They never wait, so they are spared a task and a trip through every layer."""
        outermost = self.context.layers[0]
        assert isinstance(outermost, Outermost)
        for command in steps:
            if isinstance(command, (_hooks.HttpRequestHeadersHook, _hooks.HttpResponseHeadersHook)):
                outermost.run_hook_now(command)
            else:
                yield command

    def _body_has_ended(self) -> bool:
        waiting = self._paused_event_queue
        return bool(waiting) and isinstance(waiting[-1], _events.ResponseEndOfMessage)

    def _forward(self, tap: Tap) -> CommandGenerator[None]:
        if data := tap.release():
            yield stock.SendHttp(_events.ResponseData(self.stream_id, data), self.context.client)

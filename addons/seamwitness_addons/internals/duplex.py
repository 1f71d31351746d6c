"""An HTTP/2 request whose body stays open while the server answers, as in a gRPC stream."""

from mitmproxy import http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers.http import _base, _events, _hooks

from seamwitness.wire import grpc
from seamwitness_addons.internals.hooks import RequestChunkHook
from seamwitness_addons.internals.stream import HeldStream

PATIENCE_SECONDS = 0.05
"""A body that ends within this time is recorded whole, like any other."""


class DuplexStream(HeldStream):
    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.Wakeup):
            return self._send_so_far()
        steps: CommandGenerator[None] = super()._handle_event(event)
        return steps

    def state_wait_for_request_headers(
        self, event: _events.RequestHeaders
    ) -> CommandGenerator[None]:
        yield from super().state_wait_for_request_headers(event)
        request = event.request
        if request.is_http2 and grpc.is_duplex(request.headers.get("content-type", "")):
            yield commands.RequestWakeup(PATIENCE_SECONDS)

    def state_stream_request_body(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, _events.RequestData):
            parts, waiting = [event.data], self._paused_event_queue
            while waiting and isinstance(following := waiting[0], _events.RequestData):
                parts.append(following.data)
                waiting.popleft()
            event.data = b"".join(parts)
            yield RequestChunkHook(self.flow, event.data)
        elif isinstance(event, _events.RequestEndOfMessage):
            self.client_state = self.state_done
        assert isinstance(event, _base.HttpEvent)
        yield stock.SendHttp(event, self.context.server)

    def send_response(self, already_streamed: bool = False) -> CommandGenerator[None]:
        yield from super().send_response(already_streamed)
        if self.client_state == self.state_stream_request_body:
            # The exchange has its closing row, so nothing more of the request may pass.
            self.client_state = self.state_errored
            cancel = _events.RequestProtocolError(self.stream_id, "", _events.ErrorCode.CANCEL)
            yield stock.SendHttp(cancel, self.context.server)
            yield from self.flow_done()

    def handle_protocol_error(
        self, event: _events.RequestProtocolError | _events.ResponseProtocolError
    ) -> CommandGenerator[None]:
        # A server that has answered resets the stream to stop the request. The answer stands.
        answered = self.flow.request.is_http2 and self.server_state == self.state_done
        if not (answered and isinstance(event, _events.ResponseProtocolError)):
            yield from super().handle_protocol_error(event)

    def answer_early(self, response: http.Response) -> CommandGenerator[None]:
        yield from super().answer_early(response)
        if self.flow.request.is_http2:
            yield stock.DropStream(self.stream_id)

    def _send_so_far(self) -> CommandGenerator[None]:
        if self.client_state != self.state_consume_request_body:
            return
        request = self.flow.request
        request.data.content, request.stream = bytes(self.request_body_buf), True
        self.request_body_buf.clear()
        yield _hooks.HttpRequestHook(self.flow)
        if (yield from self.check_killed(True)):
            return
        if self.flow.response:
            yield from self.answer_early(self.flow.response)
            return
        yield from self.start_request_stream()
        if request.raw_content and self.client_state == self.state_stream_request_body:
            start = _events.RequestData(self.stream_id, request.raw_content)
            yield stock.SendHttp(start, self.context.server)
        request.data.content = None

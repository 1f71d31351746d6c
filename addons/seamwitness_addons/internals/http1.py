"""mitmproxy's HTTP/1 parsers, towards the client and towards the server."""

from itertools import chain

from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _base, _events, _http1

from seamwitness_addons.internals.hooks import UnreadableRequestHook

MAX_HEAD_BYTES = 256 * 1024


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


def _is_interim(start: bytes) -> bool:
    return start.startswith(b"HTTP/1.1 10") and start[11:12] != b"1"

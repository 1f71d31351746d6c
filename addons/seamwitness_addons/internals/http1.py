"""mitmproxy's HTTP/1 parsers, towards the client and towards the server."""

import re
from collections.abc import Iterable
from itertools import chain

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import http
from mitmproxy.proxy import events
from mitmproxy.proxy.commands import Command, SendData
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _base, _events, _http1

from seamwitness_addons.internals.hooks import LongWorkHook, UnreadableRequestHook

MAX_HEAD_BYTES = 256 * 1024
TLS_RECORD_BYTES = 16 * 1024
STEP_BYTES = 1 << 20
"""Of a body, the most that is worked on while other connections wait."""
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,8})\r\n")


class HeadOfWhole(_events.ResponseHeaders):
    """Its body has a length, and came in the same read."""


class ChunksWithTrailers(ChunkedReader):
    """Keeps the trailers aside, since stock raises on seeing any."""

    trailers: http.Headers | None = None

    def whole_chunks(self, data: bytes) -> tuple[bytes, bytes]:
        """The content of the plain chunks that `data` begins with, and what is left for h11."""
        if self._bytes_in_chunk or self._bytes_to_discard or self._reading_trailer:
            return b"", data
        parts, at = [], 0
        while size := _CHUNK_SIZE.match(data, at):
            end = size.end() + int(size[1], 16)
            if end == size.end() or data[end : end + 2] != b"\r\n":
                break
            parts.append(data[size.end() : end])
            at = end + 2
        return b"".join(parts), data[at:]

    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        if isinstance(event, h11.EndOfMessage) and event.headers:
            self.trailers = http.Headers(event.headers.raw_items())
            return h11.EndOfMessage()
        return event


class _PassesTrailers(_http1.Http1Connection):
    Trailers: type[_events.RequestTrailers | _events.ResponseTrailers]
    _outgoing: http.Headers | None = None

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        reader, steps = self.body_reader, super().read_body(event)
        return self._hearing(reader, steps) if isinstance(reader, ChunksWithTrailers) else steps

    def _hearing(
        self, reader: ChunksWithTrailers, steps: CommandGenerator[None]
    ) -> CommandGenerator[None]:
        for command in steps:
            if reader.trailers:
                assert self.stream_id
                yield _base.ReceiveHttp(self.Trailers(self.stream_id, reader.trailers))
                reader.trailers = None
            yield command

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, (_events.RequestTrailers, _events.ResponseTrailers)):
            self._outgoing = event.trailers
            return self._with_trailers(())
        steps = super()._handle_event(event)
        return self._with_trailers(steps) if self._outgoing else steps

    def _with_trailers(self, steps: Iterable[Command]) -> CommandGenerator[None]:
        for command in steps:
            if self._outgoing and isinstance(command, SendData) and command.data == b"0\r\n\r\n":
                command.data, self._outgoing = b"0\r\n%s\r\n" % bytes(self._outgoing), None
            yield command


class StrictServer(_PassesTrailers, _http1.Http1Server):
    """Reports what stock drops in silence, and bounds what it buffers."""

    Trailers = _events.RequestTrailers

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


class PatientClient(_PassesTrailers, _http1.Http1Client):
    """Stock takes an interim response, such as 103, for the final one, which is then lost."""

    Trailers = _events.ResponseTrailers
    _head = b""

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        while self.request and _is_interim(bytes(self.buf._data[:13])):
            if self.buf.maybe_extract_lines() is None:
                break
        for command in super().read_headers(event):
            head = getattr(command, "event", None)
            if isinstance(head, _events.ResponseHeaders) and self._has_all_of(head):
                command = _base.ReceiveHttp(HeadOfWhole(head.stream_id, head.response))
            yield command

    def _has_all_of(self, head: _events.ResponseHeaders) -> bool:
        length = head.response.headers.get("content-length")
        return not head.end_stream and length == str(len(self.buf))

    def send(self, event: _base.HttpEvent) -> CommandGenerator[None]:
        if isinstance(event, _events.RequestData) and len(event.data) > STEP_BYTES:
            return self._send_in_steps(event)
        return self._send(event)

    def _send_in_steps(self, whole: _events.RequestData) -> CommandGenerator[None]:
        for at in range(0, len(whole.data), STEP_BYTES):
            if at:
                yield LongWorkHook()
            part = whole.data[at : at + STEP_BYTES]
            yield from self._send(_events.RequestData(whole.stream_id, part))

    def _send(self, event: _base.HttpEvent) -> CommandGenerator[None]:
        """A request's head waits for a body that follows at once, to share its TLS record."""
        for command in super().send(event):
            if isinstance(command, SendData):
                command.data, self._head = self._head + command.data, b""
                if isinstance(event, _events.RequestHeaders) and _is_small(event.request):
                    self._head = command.data
                    continue
            yield command

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        """Chunks that came in one read go through the layers as one, which is far cheaper."""
        parts: list[bytes] = []
        stream_id = self.stream_id
        assert stream_id is not None
        if self.buf and isinstance(self.body_reader, ChunksWithTrailers):
            content, rest = self.body_reader.whole_chunks(bytes(self.buf))
            if content:
                parts.append(content)
                self.buf.maybe_extract_at_most(len(self.buf) - len(rest))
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
    return start.startswith((b"HTTP/1.1 1", b"HTTP/1.0 1")) and start[9:12] != b"101"


def _is_small(request: http.Request) -> bool:
    return not request.stream and 0 < len(request.raw_content or b"") < TLS_RECORD_BYTES

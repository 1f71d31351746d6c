"""HTTP/2 with backpressure: a sender gets more window only once its bytes have been passed on.

Stock mitmproxy opens every window at once, so a stalled client costs as much as the server sends.
"""

from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

import h2.events
from h2.config import H2Configuration
from h2.errors import ErrorCodes
from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers.http import _base, _events, _http2, _http_h2

from seamwitness_addons.internals.hooks import UnreadableRequestHook

WINDOW_BYTES = 1 << 20
_MOST_STREAMS = 200
"""A client may have 100, but those that it resets can still be waiting for a server."""


class _Windows(_http_h2.BufferedH2Connection):
    def __init__(self, config: H2Configuration) -> None:
        super().__init__(config)
        self.owed: Counter[int] = Counter()
        self.local_settings.initial_window_size = WINDOW_BYTES
        if config.client_side:
            self.local_settings.enable_push = 0
        self.local_settings.acknowledge()

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self.owed[stream_id] += acknowledged_size

    def pay(self, stream_id: int) -> None:
        super().acknowledge_received_data(self.owed.pop(stream_id), stream_id)

    def send_data(  # type: ignore[override]
        self, stream_id: int, data: bytes, end_stream: bool = False, pad_length: None = None
    ) -> None:
        """A peer that lowers its window, as gRPC does, can leave it below zero. Stock raises."""
        is_one_frame = len(data) <= self.max_outbound_frame_size
        if is_one_frame and self.local_flow_control_window(stream_id) < 0:
            self.stream_buffers[stream_id].append(_http_h2.SendH2Data(data, end_stream))
        else:
            super().send_data(stream_id, data, end_stream)

    def _receive_goaway_frame(self, frame: Any) -> Any:
        """h2 would end the streams that an orderly GOAWAY lets finish."""
        if frame.error_code != ErrorCodes.NO_ERROR:
            return super()._receive_goaway_frame(frame)
        return [], [_Leaving(frame.last_stream_id)]


class _Leaving(h2.events.Event):
    def __init__(self, last_stream_id: int) -> None:
        self.last_stream_id = last_stream_id


class _Flush(events.Event):
    """Has a side send its window updates, from within whatever TLS it has."""


class _TooMany(events.Event):
    """Ends the client's connection as its own fault, which a reset of ours would not say."""


class PacedServer(_http2.Http2Server):
    h2_conn: _Windows

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn = _Windows(self.h2_conf)

    def stream_of(self, own_id: int) -> int:
        return own_id

    def is_backed_up(self, stream_id: int) -> bool:
        return stream_id in self.h2_conn.stream_buffers

    def forget(self, live: Container[int]) -> None:
        self.streams = {id: state for id, state in self.streams.items() if id in live}

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, _Flush):
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())
            return
        if isinstance(event, _TooMany):
            yield from self.protocol_error("too many streams", ErrorCodes.ENHANCE_YOUR_CALM)
            return
        if isinstance(event, _events.ResponseHeaders):
            event.response.headers.pop("connection", None)  # Our own answers have one.
        yield from super()._handle_event(event)

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        return not isinstance(event, _Leaving) and (yield from super().handle_h2_event(event))

    def protocol_error(self, message: str, error_code: int = 1) -> CommandGenerator[None]:
        yield from super().protocol_error(message, error_code)
        yield UnreadableRequestHook("malformed")


class PacedClient(_http2.Http2Client):
    h2_conn: _Windows
    provisional_max_concurrency = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn = _Windows(self.h2_conf)
        self._stranded: list[int] = []

    def stream_of(self, own_id: int) -> int:
        return self.their_stream_id.get(own_id, 0)

    def is_backed_up(self, stream_id: int) -> bool:
        own_id = self.our_stream_id.get(stream_id)
        return stream_id in self.stream_queue or own_id in self.h2_conn.stream_buffers

    def forget(self, live: Container[int]) -> None:
        for stream_id, own_id in list(self.our_stream_id.items()):
            if stream_id not in live and self.is_closed(own_id):
                del self.our_stream_id[stream_id], self.their_stream_id[own_id]
                self.streams.pop(own_id, None)

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, _Flush):
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())
            return
        if isinstance(event, _base.HttpEvent) and event.stream_id not in self.our_stream_id:
            if isinstance(event, _events.RequestProtocolError):
                self.stream_queue.pop(event.stream_id, None)
            begins = isinstance(event, _events.RequestHeaders)
            if not (begins or event.stream_id in self.stream_queue):
                return
        yield from super()._handle_event(event)
        while self._stranded:
            code = _events.ErrorCode.GENERIC_SERVER_ERROR
            error = _events.ResponseProtocolError(self._stranded.pop(), "not taken", code)
            yield _base.ReceiveHttp(error)

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if not isinstance(event, _Leaving):
            return (yield from super().handle_h2_event(event))
        self.conn.error = "the server is leaving"  # Later requests get a new connection.
        self._strand_queue()
        for own_id in [id for id in self.streams if id > event.last_stream_id]:
            self._stranded.append(self.their_stream_id[own_id])
        return False

    def close_connection(self, msg: str) -> CommandGenerator[None]:
        self._strand_queue()
        yield from super().close_connection(msg)

    def _strand_queue(self) -> None:
        self._stranded += self.stream_queue
        self.stream_queue.clear()


class PacedLayer(stock.HttpLayer):
    """Sees both sides of each stream, and so knows when a sender may go on."""

    def __init__(self, context: Context) -> None:
        context.client.alpn = b"h2"  # Also without TLS, which is how stock chooses its parsers.
        super().__init__(context, stock.HTTPMode.transparent)

    @property
    def holds_a_reply(self) -> bool:
        """Its exchange may be over, but the client has not yet given the window for its end."""
        return any(isinstance(s, PacedServer) and s.h2_conn.stream_buffers for s in self._sides())

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.ConnectionEvent) and event.connection not in self.connections:
            return
        yield from super()._handle_event(event)
        self._forget_closed_servers()
        client = self.connections[self.context.client]
        assert isinstance(client, PacedServer)
        too_many = max(len(self.streams), len(self.connections)) > _MOST_STREAMS
        if too_many and client._handle_event != client.done:
            yield from self.event_to_child(client, _TooMany())
        sides = list(self._sides())
        for side in sides:
            for own_id in list(side.h2_conn.owed):
                stream = self.streams.get(stream_id := side.stream_of(own_id))
                others = (other for other in sides if other is not side)
                if not (
                    (stream and stream._paused) or any(o.is_backed_up(stream_id) for o in others)
                ):
                    side.h2_conn.pay(own_id)
            if side.h2_conn._data_to_send:
                yield from self.event_to_child(self.connections[side.conn], _Flush())
            if len(getattr(side, "our_stream_id", side.streams)) > _MOST_STREAMS:
                side.forget(self.streams)

    def get_connection(
        self, event: stock.GetHttpConnection, *, reuse: bool = True
    ) -> CommandGenerator[None]:
        """Stock answers every later request with the first failure."""
        fits = event.connection_spec_matches
        vars(event)["connection_spec_matches"] = lambda conn: fits(conn) and not conn.error
        yield from super().get_connection(event, reuse=reuse)

    def _forget_closed_servers(self) -> None:
        """A gRPC channel outlives any number of them."""
        closed = {c for c in self.connections if c.state is ConnectionState.CLOSED}
        if closed := closed - {self.context.client, *self.waiting_for_establishment}:
            for server in closed - {stream.context.server for stream in self.streams.values()}:
                del self.connections[server]

    def _sides(self) -> Iterator[PacedServer | PacedClient]:
        for handler in self.connections.values():
            side = handler.context.layers[-1]
            if isinstance(side, (PacedServer, PacedClient)) and side._handle_event != side.done:
                yield side

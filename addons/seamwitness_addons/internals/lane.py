"""A short way for a stream's usual event, which completes nothing and only has to be passed on.

Each comes in a read of its own, and a dozen layers would cost it several times what its hashing and
parsing do. The tap still decides what may go on, and anything unusual is left to those layers.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, cast

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers import tls
from mitmproxy.proxy.layers.http import _events
from mitmproxy.proxy.tunnel import TunnelState
from OpenSSL import SSL

from seamwitness_addons.internals.http1 import ChunksWithTrailers, PatientClient

if TYPE_CHECKING:
    from seamwitness_addons.tap import Tap


_RECORD, _HEADER_BYTES, _SMALL_BYTES = b"\x17\x03\x03", 5, 4096


@dataclass
class Detour(events.Event):
    steps: CommandGenerator[None]


class Lane:
    def __init__(
        self,
        stream: stock.HttpStream,
        tap: "Tap",
        client: tls.ClientTLSLayer,
        router: stock.HttpLayer,
        server: tls.ServerTLSLayer,
        parser: PatientClient,
    ) -> None:
        self._stream, self._tap, self._router, self._parser = stream, tap, router, parser
        self._client, self._server = client, server

    @classmethod
    def of(cls, stream: stock.HttpStream, tap: "Tap") -> Self | None:
        """For chunked HTTP/1 with TLS on both sides, where no guard may hold the reply back."""
        *_, client, router, _ = stream.context.layers
        if tap.length is not None or tap.is_screened or not isinstance(router, stock.HttpLayer):
            return None
        server = router.connections[stream.context.server]
        if not (isinstance(client, tls.ClientTLSLayer) and isinstance(server, tls.ServerTLSLayer)):
            return None
        parser = getattr(server.child_layer, "child_layer", None)
        if not isinstance(parser, PatientClient) or stream.flow.request.is_http2:
            return None
        return cls(stream, tap, client, router, server, parser)

    def takes(self, side: Connection, data: bytes) -> bool:
        """One TLS record, and only while nothing waits in any layer that it passes by."""
        stream, parser, server, client = self._stream, self._parser, self._server, self._client
        return (
            side is server.conn
            and data.startswith(_RECORD)
            and len(data) == _HEADER_BYTES + int.from_bytes(data[3:5]) < _SMALL_BYTES
            and stream.server_state == stream.state_stream_response_body
            and parser.state == parser.read_body
            and not (parser.buf or stream._paused or server._paused or client._paused)
            and server.tunnel_state is client.tunnel_state is TunnelState.OPEN
        )

    def carry(self, record: bytes) -> bytes | Detour:
        """What is to be written to the client, or else what the layers have to do."""
        session, chunks, tap = self._server.tls, self._parser.body_reader, self._tap
        assert isinstance(chunks, ChunksWithTrailers)
        session.bio_write(record)
        try:
            content, rest = chunks.whole_chunks(session.recv(_SMALL_BYTES))
        except SSL.Error:  # A handshake's message, a close or an error.
            return Detour(self._hand_to(self._server, events.DataReceived(self._server.conn, b"")))
        if content:
            tap.take(content)
        if rest or tap.owes_rows:
            return Detour(self._by_the_layers(rest))
        if not (released := tap.release()):
            return b""
        steps = self._client.send_data(b"%x\r\n%s\r\n" % (len(released), released))
        return b"".join([cast(commands.SendData, step).data for step in steps])

    def _by_the_layers(self, rest: bytes) -> CommandGenerator[None]:
        yield from self._hand_to(self._stream, _events.ResponseData(self._stream.stream_id, b""))
        if rest:
            parser = self._server.child_layer
            yield from self._hand_to(parser, events.DataReceived(self._server.conn, rest))

    def _hand_to(self, layer: Layer, event: events.Event) -> CommandGenerator[None]:
        for command in self._router.event_to_child(layer, event):
            yield from self._client._handle_command(command)

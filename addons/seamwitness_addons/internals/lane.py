"""A short way for a stream's usual event, which completes nothing and only has to be passed on.

Each comes in a read of its own, and a dozen layers would cost it several times what its hashing and
parsing do. The tap still decides what may go on, and anything unusual is left to those layers.
"""

from typing import TYPE_CHECKING, Self

from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers import tls
from mitmproxy.proxy.layers.http import _events
from mitmproxy.proxy.tunnel import TunnelState
from OpenSSL import SSL

from seamwitness_addons.internals.http1 import TLS_RECORD_BYTES, ChunksWithTrailers, PatientClient

if TYPE_CHECKING:
    from seamwitness_addons.tap import Tap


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

    def takes(self, event: events.DataReceived) -> bool:
        """Only while nothing waits in any layer that it passes by."""
        stream, parser = self._stream, self._parser
        return (
            event.connection is self._server.conn
            and stream.server_state == stream.state_stream_response_body
            and parser.state == parser.read_body
            and not (parser.buf or stream._paused or self._server._paused or self._client._paused)
            and self._server.tunnel_state is self._client.tunnel_state is TunnelState.OPEN
        )

    def carry(self, data: bytes) -> CommandGenerator[None]:
        plain, is_all = self._decrypted(data)
        tap, chunks, server = self._tap, self._parser.body_reader, self._server
        assert isinstance(chunks, ChunksWithTrailers)
        content, rest = chunks.whole_chunks(plain)
        if content:
            tap.take(content)
            if tap.owes_rows:
                nothing_more = _events.ResponseData(self._stream.stream_id, b"")
                yield from self._hand_to(self._stream, nothing_more)
            elif released := tap.release():
                yield from self._client.send_data(b"%x\r\n%s\r\n" % (len(released), released))
        if rest:
            yield from self._hand_to(server.child_layer, events.DataReceived(server.conn, rest))
        if not (plain and is_all):  # A handshake, a close or an error, which is for the layer.
            yield from self._hand_to(server, events.DataReceived(server.conn, b""))

    def _decrypted(self, data: bytes) -> tuple[bytes, bool]:
        session, records = self._server.tls, []
        session.bio_write(data)
        try:
            while True:
                records.append(session.recv(TLS_RECORD_BYTES))
        except SSL.Error as error:
            return b"".join(records), isinstance(error, SSL.WantReadError)

    def _hand_to(self, layer: Layer, event: events.Event) -> CommandGenerator[None]:
        for command in self._router.event_to_child(layer, event):
            yield from self._client._handle_command(command)

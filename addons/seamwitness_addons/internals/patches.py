"""Puts our subclasses in the place of mitmproxy's."""

from contextlib import suppress

from cryptography.hazmat.bindings.openssl.binding import Binding
from mitmproxy.proxy import commands
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers import tls, websocket
from mitmproxy.proxy.layers.http import _http1
from OpenSSL import SSL

from seamwitness_addons.internals import shortcuts
from seamwitness_addons.internals.duplex import DuplexStream
from seamwitness_addons.internals.http1 import (
    TLS_RECORD_BYTES,
    ChunksWithTrailers,
    PatientClient,
    StrictServer,
)
from seamwitness_addons.internals.http2 import PacedClient, PacedServer
from seamwitness_addons.internals.websocket import Relay

_READ_BYTES = 2 * TLS_RECORD_BYTES
_SMALL_BYTES = TLS_RECORD_BYTES // 2
_start, _receive = tls.TLSLayer.start_tls, tls.TLSLayer.receive_data


def _encrypt_in_pieces(layer: tls.TLSLayer, data: bytes) -> CommandGenerator[None]:
    """OpenSSL copies and wipes its buffer each time that it grows."""
    for start in range(0, len(data), TLS_RECORD_BYTES):
        with suppress(SSL.ZeroReturnError, SSL.SysCallError):  # The peer has closed.
            layer.tls.sendall(data[start : start + TLS_RECORD_BYTES])
        yield from _flush(layer)
    if len(data) > _SMALL_BYTES:
        _renew_buffers(layer.tls)


def _decrypt_sparing(layer: tls.TLSLayer, data: bytes) -> CommandGenerator[None]:
    """It is given nothing just after the handshake, whose last read may have been large."""
    yield from _receive(layer, data)
    if not data or len(data) > _SMALL_BYTES:
        _renew_buffers(layer.tls)


def _renew_buffers(session: SSL.Connection) -> None:
    """Both are empty, but each keeps its largest size for as long as the connection lasts."""
    lib = Binding.lib
    session._into_ssl, session._from_ssl = (lib.BIO_new(lib.BIO_s_mem()) for _ in range(2))
    lib.SSL_set_bio(session._ssl, session._into_ssl, session._from_ssl)


def _start_sparing(layer: tls.TLSLayer) -> CommandGenerator[None]:
    """OpenSSL then holds its two record buffers only while it uses them."""
    yield from _start(layer)
    if layer.tls:
        Binding.lib.SSL_set_mode(layer.tls._ssl, SSL.MODE_RELEASE_BUFFERS)


def _flush(layer: tls.TLSLayer) -> CommandGenerator[None]:
    """A short read has emptied the buffer. Stock reads once more, to get a costly exception."""
    try:
        while len(data := layer.tls.bio_read(_READ_BYTES)) == _READ_BYTES:
            yield commands.SendData(layer.conn, data)
    except SSL.WantReadError:
        return
    yield commands.SendData(layer.conn, data)


def install() -> None:
    """mitmproxy looks these names up each time that it makes a layer."""
    shortcuts.install()
    vars(stock).update(
        HttpStream=DuplexStream,
        Http1Server=StrictServer,
        Http1Client=PatientClient,
        Http2Server=PacedServer,
        Http2Client=PacedClient,
    )
    vars(_http1).update(ChunkedReader=ChunksWithTrailers)
    vars(websocket).update(WebsocketLayer=Relay)
    setattr(tls.TLSLayer, "start_tls", _start_sparing)  # noqa: B010
    setattr(tls.TLSLayer, "send_data", _encrypt_in_pieces)  # noqa: B010
    setattr(tls.TLSLayer, "receive_data", _decrypt_sparing)  # noqa: B010

"""Puts our subclasses in the place of mitmproxy's."""

from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers import tls, websocket
from mitmproxy.proxy.layers.http import _http1

from seamwitness_addons.internals import shortcuts
from seamwitness_addons.internals.duplex import DuplexStream
from seamwitness_addons.internals.http1 import ChunksWithTrailers, PatientClient, StrictServer
from seamwitness_addons.internals.http2 import PacedClient, PacedServer
from seamwitness_addons.internals.websocket import Relay

_PIECE_BYTES = 1 << 18
_encrypt = tls.TLSLayer.send_data


def _encrypt_in_pieces(layer: tls.TLSLayer, data: bytes) -> CommandGenerator[None]:
    """OpenSSL's buffer keeps the size of the largest write for as long as the connection lasts."""
    for start in range(0, len(data), _PIECE_BYTES):
        yield from _encrypt(layer, data[start : start + _PIECE_BYTES])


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
    setattr(tls.TLSLayer, "send_data", _encrypt_in_pieces)  # noqa: B010

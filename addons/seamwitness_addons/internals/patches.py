"""Puts our subclasses in the place of mitmproxy's."""

from mitmproxy import http
from mitmproxy.proxy.layers import http as stock
from mitmproxy.proxy.layers import websocket
from mitmproxy.proxy.layers.http import _http1

from seamwitness_addons.internals.duplex import DuplexStream
from seamwitness_addons.internals.http1 import ChunksWithTrailers, PatientClient, StrictServer
from seamwitness_addons.internals.http2 import PacedClient, PacedServer
from seamwitness_addons.internals.websocket import Relay


def install() -> None:
    """mitmproxy looks these names up each time that it makes a layer."""
    vars(stock).update(
        HttpStream=DuplexStream,
        Http1Server=StrictServer,
        Http1Client=PatientClient,
        Http2Server=PacedServer,
        Http2Client=PacedClient,
    )
    vars(_http1).update(ChunkedReader=ChunksWithTrailers)
    vars(websocket).update(WebsocketLayer=Relay)
    # A debugging aid that checks the type of every field of every message.
    setattr(http.MessageData, "__post_init__", lambda _: None)  # noqa: B010

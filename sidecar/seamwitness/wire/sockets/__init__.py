"""What the messages of a WebSocket mean. docs/websocket.md says what is understood."""

from seamwitness.wire.conversation import Conversation
from seamwitness.wire.request import RequestFacts
from seamwitness.wire.sockets.gemini import GeminiLive
from seamwitness.wire.sockets.realtime import Realtime
from seamwitness.wire.sockets.socket import Socket

SOCKET_APIS = frozenset({Realtime.api, GeminiLive.api})
"""The APIs that exist only on sockets. Their calls run a model, and are billed."""


def open_socket(handshake: RequestFacts, target: str) -> Conversation:
    return Socket(handshake, target)

"""What the messages of a WebSocket mean."""

from seamwitness.wire.conversation import Conversation
from seamwitness.wire.request import RequestFacts

SOCKET_APIS = frozenset({"openai.realtime", "gemini.live"})
"""The APIs that exist only on sockets. Their calls run a model, and are billed."""


def open_socket(handshake: RequestFacts, target: str) -> Conversation:
    return Conversation()

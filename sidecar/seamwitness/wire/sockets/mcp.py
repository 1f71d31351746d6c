"""Hands a socket's MCP messages to the reader that stdio uses."""

import secrets

from seamwitness.log import rows
from seamwitness.wire.apis.mcp import McpConversation
from seamwitness.wire.conversation import Conversation, Kind, Sender
from seamwitness.wire.sockets.calls import Calls


class Mcp:
    """Its calls take their numbers from the socket, which may carry a model's calls too."""

    def __init__(self, out: Conversation, calls: Calls) -> None:
        template = calls.request(b"")
        template.session = secrets.token_hex(32)  # Each socket has its own JSON-RPC ids.
        self._inner = McpConversation(template, calls.url, calls.masker)
        self._out = out
        self._numbers: dict[int, int] = {}

    def message(self, sender: Sender, kind: Kind, data: bytes) -> None:
        self._inner.message(sender, kind, data)
        self._pass_on()

    def end(self, cause: rows.Cause) -> None:
        self._inner.end(cause)
        self._pass_on()

    def _pass_on(self) -> None:
        for call, entries in self._inner.steps:
            if call is None or call in self._numbers:
                self._out.add(None if call is None else self._numbers[call], entries)
            else:
                self._numbers[call] = self._out.begin(entries)
            if call is not None and isinstance(entries[-1].row, rows.Response):
                del self._numbers[call]
        self._inner.steps.clear()

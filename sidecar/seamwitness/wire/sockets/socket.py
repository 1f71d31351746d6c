"""Decides what a socket speaks, by its path and then by the shape of its messages."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from seamwitness.log import rows
from seamwitness.wire import limits, recognition
from seamwitness.wire.apis import mcp
from seamwitness.wire.conversation import Conversation, Kind, Sender
from seamwitness.wire.fields import Json, load, starts_as_json
from seamwitness.wire.providers import is_provider
from seamwitness.wire.readings import readings
from seamwitness.wire.request import RequestFacts
from seamwitness.wire.sockets.calls import Calls
from seamwitness.wire.sockets.gemini import GeminiLive
from seamwitness.wire.sockets.mcp import Mcp
from seamwitness.wire.sockets.protocol import Protocol
from seamwitness.wire.sockets.realtime import Realtime
from seamwitness.wire.sockets.responses import Responses
from seamwitness.wire.sockets.unread import Music, Speech

# The first that fits wins, so the narrower shape comes first.
PROTOCOLS: tuple[type[Protocol[Any]], ...] = (Speech, Music, Realtime, Responses, GeminiLive)
_KEEP_ALIVE = re.compile(rb'\s*+(?:"?p[io]ng"?|\[DONE\])?\s*+', re.IGNORECASE)
_A_MESSAGE = re.compile(rb'\W{0,4096}?\{\s*"\w+"\s*:')
"""One piece of raw audio in a hundred starts with a bracket."""


class Socket(Conversation):
    def __init__(self, handshake: RequestFacts, target: str) -> None:
        super().__init__()
        path, _, query = target.partition("#")[0].partition("?")
        self._query = dict(parse_qsl(query))
        self._model_calls = Calls(self, handshake)
        self._protocols: dict[type[Protocol[Any]], Protocol[Any]] = {}
        self._speaks: Protocol[Any] | None = None
        """If set, it is a model's socket, so a message that cannot be read may hide a call."""
        self._confirmed = False
        """By the server, whose word outranks the client's."""
        self._mcp: Mcp | None = None
        self._unread_json: str | None = None
        self._path = recognition.normalise(path).lower()
        named = _by_path(self._path)
        names_model = "model" in self._query or "deployment" in self._query
        if named and (not named.common or is_provider(handshake.row.host) or names_model):
            self._speaks = self._protocol(named)

    def message(self, sender: Sender, kind: Kind, data: bytes) -> None:
        self._model_calls.placed, self._unread_json = False, None
        if kind in ("text", "binary"):
            self._model_calls.sent += sender == "client"
            try:
                self._read(sender, kind, data)
            except Exception:  # A fault of ours must cost some facts, and never the row.
                self._unread(sender, data, limits.PARSER_FAILED)
        if not self._model_calls.placed:
            self.note(sender, kind, data)

    def end(self, cause: rows.Cause) -> None:
        for call in list(self._model_calls.open):
            self._model_calls.close(call, cause)
        if self._mcp:
            self._mcp.end(cause)

    def unfinished_calls(self) -> list[str]:
        return [name for call in self._model_calls.open for name in call.reader.unfinished_calls()]

    def faults(self) -> list[str]:
        # Some protocols send audio as it is.
        own = (call.reader.fault for call in self._model_calls.open)
        return [*filter(None, (self._unread_json, *(f for f in own if f != limits.NOT_JSON)))]

    def _read(self, sender: Sender, kind: Kind, data: bytes) -> None:
        values, fault = _parse(sender, data)
        value = values[0]
        if fault and _KEEP_ALIVE.fullmatch(data):
            return
        of_model = not fault and self._recognise(sender, value)
        if any(self._is_mcp(sender, reading, data, of_model) for reading in values):
            self._mcp = self._mcp or Mcp(self, self._model_calls)
            self._model_calls.placed = True
            self._mcp.message(sender, kind, data)
            if of_model:  # Made to look like both, it may be either.
                self._unread(sender, data, limits.WRONG_SHAPE)
        elif fault:
            self._unread(sender, data, fault)
        elif self._speaks:
            (self._speaks.client if sender == "client" else self._speaks.server)(value, data)
            if len(values) > 1:
                self._unread(sender, data, limits.AMBIGUOUS)

    def _is_mcp(self, sender: Sender, value: Any, data: bytes, of_model: bool) -> bool:
        if sender == "client" and mcp.has_tool_call(value):
            return True
        if of_model or (self._speaks and not (isinstance(value, dict) and "jsonrpc" in value)):
            return False
        if self._mcp or sender == "server":
            return self._mcp is not None
        if value is None:
            return mcp.is_unreadable_request(self._path, {}, data)
        return mcp.is_request("POST", self._path, {}, value)

    def _recognise(self, sender: Sender, value: Json) -> bool:
        """Returns whether its shape is that of a model's protocol."""
        # A shape that two protocols share leaves things as they are.
        for protocol in (type(self._speaks), *PROTOCOLS) if self._speaks else PROTOCOLS:
            if protocol.is_client(value) if sender == "client" else protocol.is_server(value):
                if sender == "server" or not self._confirmed:
                    self._speaks = self._protocol(protocol)
                    self._confirmed = sender == "server"
                return True
        return False

    def _protocol(self, protocol: type[Protocol[Any]]) -> Protocol[Any]:
        if protocol not in self._protocols:
            self._protocols[protocol] = protocol(self._model_calls, self._query)
        return self._protocols[protocol]

    def _unread(self, sender: Sender, data: bytes, reason: str) -> None:
        if self._speaks:
            self._unread_json = reason if sender == "server" and _A_MESSAGE.match(data) else None
            is_request = sender == "client" and not self._model_calls.placed
            self._model_calls.unread(self._speaks.api, reason, data if is_request else None)


def _by_path(path: str) -> type[Protocol[Any]] | None:
    for protocol in PROTOCOLS:
        if any(re.search(rf"{end}\Z", path) for end in protocol.paths):
            return protocol
    return None


def _parse(sender: Sender, data: bytes) -> tuple[list[Any], str | None]:
    """Its `readings`, and why it is no message of a model's protocol."""
    values: list[Any] = [None]
    if sender == "client":
        values = readings(data)
    elif len(data) > limits.MAX_VALUE_BYTES:
        return values, limits.TOO_LARGE
    elif starts_as_json(data):
        with suppress(ValueError):
            values = [load(data)]
    if values[0] is None:
        return values, limits.NOT_JSON
    return values, None if isinstance(values[0], dict) else limits.WRONG_SHAPE

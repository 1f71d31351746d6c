"""Decides what a socket speaks, by its path and then by the shape of its messages."""

import re
from typing import Any
from urllib.parse import parse_qsl

from seamwitness.log import rows
from seamwitness.wire import limits, recognition
from seamwitness.wire.conversation import Conversation, Kind, Sender
from seamwitness.wire.fields import Json, load, starts_as_json
from seamwitness.wire.providers import is_provider
from seamwitness.wire.request import RequestFacts
from seamwitness.wire.sockets.calls import Calls
from seamwitness.wire.sockets.gemini import GeminiLive
from seamwitness.wire.sockets.protocol import Protocol
from seamwitness.wire.sockets.realtime import Realtime
from seamwitness.wire.sockets.responses import Responses
from seamwitness.wire.sockets.unread import Music, Speech

# The first that fits wins, so the narrower shape comes first.
PROTOCOLS: tuple[type[Protocol[Any]], ...] = (Speech, Music, Realtime, Responses, GeminiLive)
_KEEP_ALIVE = re.compile(rb'\s*+(?:"?p[io]ng"?|\[DONE\])?\s*+', re.IGNORECASE)


class Socket(Conversation):
    def __init__(self, handshake: RequestFacts, target: str) -> None:
        super().__init__()
        path, _, query = target.partition("#")[0].partition("?")
        self._query = dict(parse_qsl(query))
        self._model_calls = Calls(self, handshake)
        self._protocols: dict[type[Protocol[Any]], Protocol[Any]] = {}
        self._speaks: Protocol[Any] | None = None
        self._sure = False
        """It is a model's socket, so a message that cannot be read may hide a call."""
        self._confirmed = False
        """By the server, whose word outranks the client's."""
        if named := _by_path(recognition.normalise(path)):
            self._speaks = self._protocol(named)
            names_model = "model" in self._query or "deployment" in self._query
            self._sure = not named.common or is_provider(handshake.row.host) or names_model

    def message(self, sender: Sender, kind: Kind, data: bytes) -> None:
        self._model_calls.placed = False
        if kind in ("text", "binary"):
            try:
                self._read(sender, data)
            except Exception:  # A fault of ours must cost some facts, and never the row.
                self._unread(sender, data, limits.PARSER_FAILED)
        if not self._model_calls.placed:
            self.note(sender, kind, data)

    def end(self, cause: rows.Cause) -> None:
        for call in list(self._model_calls.open):
            self._model_calls.close(call, cause)

    def _read(self, sender: Sender, data: bytes) -> None:
        value, fault = _parse(sender, data)
        if fault:
            if not _KEEP_ALIVE.fullmatch(data):
                self._unread(sender, data, fault)
            return
        self._recognise(sender, value)
        if self._speaks:
            (self._speaks.client if sender == "client" else self._speaks.server)(value, data)

    def _recognise(self, sender: Sender, value: Json) -> None:
        if sender == "client" and self._confirmed:
            return
        # A shape that two protocols share leaves things as they are.
        for protocol in (type(self._speaks), *PROTOCOLS) if self._speaks else PROTOCOLS:
            if protocol.is_client(value) if sender == "client" else protocol.is_server(value):
                self._speaks, self._sure = self._protocol(protocol), True
                self._confirmed = sender == "server"
                return

    def _protocol(self, protocol: type[Protocol[Any]]) -> Protocol[Any]:
        if protocol not in self._protocols:
            self._protocols[protocol] = protocol(self._model_calls, self._query)
        return self._protocols[protocol]

    def _unread(self, sender: Sender, data: bytes, reason: str) -> None:
        if self._speaks and self._sure:
            is_request = sender == "client" and not self._model_calls.placed
            self._model_calls.unread(self._speaks.api, reason, data if is_request else None)
            if is_request:
                self._speaks.missed()


def _by_path(path: str) -> type[Protocol[Any]] | None:
    for protocol in PROTOCOLS:
        if any(re.search(rf"{end}\Z", path, re.IGNORECASE) for end in protocol.paths):
            return protocol
    return None


def _parse(sender: Sender, data: bytes) -> tuple[Json, str | None]:
    """The message, or why there is none."""
    if sender == "server" and len(data) > limits.MAX_VALUE_BYTES:
        return {}, limits.TOO_LARGE
    if not starts_as_json(data):
        return {}, limits.NOT_JSON
    try:
        value = load(data)
    except ValueError:
        return {}, limits.NOT_JSON
    return (value, None) if isinstance(value, dict) else ({}, limits.WRONG_SHAPE)

"""Keeps back the part of an HTTP reply that the guards have yet to judge."""

from typing import Any, Self

from seamwitness.guards import answers
from seamwitness.guards.gate import HIDING_FAULTS, Gate
from seamwitness.guards.intent import Intent
from seamwitness.log import rows
from seamwitness.wire import ReplyReader, limits
from seamwitness.wire.apis.mcp import messages
from seamwitness.wire.encoding import Decoder
from seamwitness.wire.framings.aws import Frames
from seamwitness.wire.framings.base import Event, Framing
from seamwitness.wire.framings.lines import Lines, Plain
from seamwitness.wire.framings.sse import Events
from seamwitness.wire.reply import allowance
from seamwitness_addons.warden import Plan, outline

type Headers = list[tuple[str, str]]

_EVENTS = "text/event-stream"
_BOM = b"\xef\xbb\xbf"
_STREAMS = ("event-stream", "eventstream", "ndjson")
_WHOLE_BYTES = 1 << 20
"""A body that states a length up to this is judged before any of it passes."""


class Screen:
    def __init__(
        self, plan: Plan, gate: Gate, headers: Headers, length: int | None, bites: bool
    ) -> None:
        self._plan, self._gate, self._bites = plan, gate, bites
        named = dict(headers)
        self._is_stream = any(kind in named.get("content-type", "").lower() for kind in _STREAMS)
        self._has_length = length is not None and length >= 0
        self._is_whole = self._has_length and (length or 0) <= _WHOLE_BYTES
        self._is_plain = named.get("content-encoding", "identity") == "identity"
        self.defers_head = bites and (self._has_length or not self._is_stream)

    @staticmethod
    def of(
        plan: Plan, reader: ReplyReader, status: int, headers: Headers, length: int | None
    ) -> "Screen | None":
        assert plan.gate
        if plan.api == "mcp":
            return _OfServer.wanted(plan, plan.gate, headers, length)
        return _OfModel(plan, plan.gate, headers, length, reader) if 200 <= status < 300 else None

    @property
    def is_due(self) -> bool:
        return self._gate.is_due

    @property
    def withholds(self) -> bool:
        raise NotImplementedError

    def take(self, data: bytes, withheld: int) -> None:
        """After the reply's reader has been fed."""
        raise NotImplementedError

    def released(self) -> None:
        pass

    def due_entries(self) -> list[rows.Entry]:
        return []

    def end(self) -> list[rows.Entry]:
        """The rows that were kept back."""
        raise NotImplementedError

    def intent(self, entries: list[rows.Entry], is_cut: bool = False) -> Intent | None:
        intent = self._gate.intent(entries)
        if not (intent and is_cut) or intent.pages or intent.problems:
            return intent
        return Intent(acts=intent.acts, dropped=True) if self._bites and intent.acts else None

    def instead(self, text: str, has_begun: bool) -> answers.Answer | bytes | None:
        """None if nothing can be said."""
        if self.defers_head and not has_begun:
            return self._plan.refusal(text)
        return self._in_stream(text) if self._is_plain and not self._has_length else None

    def _in_stream(self, text: str) -> bytes | None:
        raise NotImplementedError


class _OfModel(Screen):
    """From the start of a guarded tool call, the rest of the reply waits for its end.

    Until then the call could still change, and the provider has not said what it used.
    """

    def __init__(
        self, plan: Plan, gate: Gate, headers: Headers, length: int | None, reply: ReplyReader
    ) -> None:
        super().__init__(plan, gate, headers, length, gate.withholds_tools)
        self._reply = reply
        self._entries: list[rows.Entry] = []

    @property
    def is_due(self) -> bool:
        return self._gate.is_due or bool(self._entries and self._reply.finished)

    @property
    def withholds(self) -> bool:
        reply = self._reply
        if self._entries or (self._bites and self._gate.is_due):
            return True
        if not (self._bites and reply.reader):
            return False
        if not reply.is_between_events or (self._is_whole and reply.framing):
            return True
        return self._gate.must_wait(reply.reader.unfinished_calls())

    def take(self, data: bytes, withheld: int) -> None:
        new = self._reply.entries
        if self._bites and new and (self._entries or self._gate.guarded(new)):
            self._entries += new
            new.clear()
        self._check()
        if withheld > limits.MAX_VALUE_BYTES and self.withholds:
            self._gate.cannot_read(limits.TOO_LARGE, of_server=False)

    def due_entries(self) -> list[rows.Entry]:
        return self.end() if self.is_due else []

    def end(self) -> list[rows.Entry]:
        self._check()
        entries, self._entries = self._entries, []
        return entries

    def _check(self) -> None:
        if reader := self._reply.reader:
            fault = limits.BAD_ENCODING if self._reply.is_undecodable else reader.fault
            if fault and fault in HIDING_FAULTS:
                self._gate.cannot_read(fault, of_server=False)

    def _in_stream(self, text: str) -> bytes | None:
        framing, reader = self._reply.framing, self._reply.reader
        api, host = reader.api if reader else self._plan.api, self._plan.row.host
        if isinstance(framing, Frames):
            return answers.as_aws_frame(text)
        if isinstance(framing, Lines):
            return answers.as_message(api, host, text) + b"\n"
        return answers.as_event(api, host, text)


class _OfServer(Screen):
    """It reads for itself, by the content type as clients do: a server chooses its first bytes."""

    def __init__(self, plan: Plan, gate: Gate, headers: Headers, length: int | None) -> None:
        super().__init__(plan, gate, headers, length, gate.withholds_server)
        self._decoder = Decoder(headers, allowance)
        kinds = [value.lower() for name, value in headers if name == "content-type"]
        self._is_stream = [kind.partition(";")[0].strip() for kind in kinds] == [_EVENTS]
        self._is_in_doubt = not self._is_stream and any(_EVENTS in kind for kind in kinds)
        self.defers_head = self._bites and (self._has_length or not self._is_stream)
        self._framing: Framing = Events() if self._is_stream else Plain()
        self._start: bytes | None = b""
        self._answers: list[Any] = []

    @classmethod
    def wanted(cls, plan: Plan, gate: Gate, headers: Headers, length: int | None) -> Self | None:
        """Not for a GET that only might have opened a stream."""
        made = cls(plan, gate, headers, length)
        return made if plan.row.api or made._is_stream or made._is_in_doubt else None

    @property
    def withholds(self) -> bool:
        is_partial = self._is_whole or self._start or not self._framing.is_between_events
        return self._bites and bool(is_partial or self._gate.is_due)

    def take(self, data: bytes, withheld: int) -> None:
        for piece in self._decoder.feed(data):
            if self._start is not None:
                self._start += piece
                if _BOM.startswith(self._start):
                    continue
                piece, self._start = self._start.removeprefix(_BOM), None
            for event in self._framing.feed(piece):
                self._hear(event)
        if self._decoder.broken or self._decoder.unknown:
            self._gate.cannot_read(limits.BAD_ENCODING, of_server=True)
        elif self._is_in_doubt:
            self._gate.cannot_read("clients differ on whether it is a stream", of_server=True)
        elif withheld > 2 * limits.MAX_VALUE_BYTES:
            self._gate.cannot_read(limits.TOO_LARGE, of_server=True)

    def released(self) -> None:
        self._answers.clear()

    def end(self) -> list[rows.Entry]:
        for event in self._framing.flush():
            self._hear(event)
        return []

    def _hear(self, event: Event) -> None:
        self._gate.hear_event(event)
        self._answers += filter(None, messages.batch(outline(event.value)))

    def _in_stream(self, text: str) -> bytes | None:
        """For its own requests, or on a listening stream for those whose answers were held."""
        own = self._plan.asked
        each = messages.batch(own) if own else self._answers
        errors = (answers.rpc_errors(one, text, from_client=bool(own)) for one in each)
        events = b"".join(b"event: message\ndata: %b\n\n" % error for error in errors if error)
        return b"\n" + events if events else None

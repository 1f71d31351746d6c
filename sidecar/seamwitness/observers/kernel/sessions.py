"""Ties OpenSSL's sessions to sockets, and reads them. One that no socket carries is left out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from seamwitness.log import rows
from seamwitness.observers.kernel import events
from seamwitness.observers.kernel.events import Event, Kind
from seamwitness.observers.kernel.flows import Flow, Flows
from seamwitness.observers.kernel.http1 import Conversation, UnreadError
from seamwitness.observers.kernel.libraries import Libraries
from seamwitness.observers.kernel.vouching import Vouching
from seamwitness.prices import Prices
from seamwitness.sink.messages import Stretch

MAX_HELD_BYTES = 512 << 20
"""Of all requests that are being sent."""
_SERVER_SAID_GOODBYE = 6
"""SSL_ERROR_ZERO_RETURN."""
_LINGER_SECONDS = 30
"""A program may still read what it had received when its socket closed."""


@dataclass(slots=True, eq=False)
class _Stream:
    flow: Flow
    conversation: Conversation
    drops: int
    """The count when it began."""
    offsets: dict[tuple[int, int, int], int] = field(default_factory=dict)
    """By session and direction. A process that forks goes on in a new session."""
    sessions: set[tuple[int, int]] = field(default_factory=set)
    active: float = field(default_factory=time.monotonic)
    error: int = 0
    """Of its last call."""

    def cause(self) -> rows.Cause:
        """The server cut it only if the client was still asking for more."""
        is_starved = self.error and self.flow.closed_by == "upstream"
        return "upstream" if is_starved or self.error == _SERVER_SAID_GOODBYE else "client"


@dataclass
class Sessions:
    flows: Flows
    libraries: Libraries
    vouching: Vouching
    prices: Prices
    dropped: Callable[[], int]
    stretches: list[Stretch] = field(default_factory=list)
    """For the observer to take, and to clear."""
    _streams: dict[Flow, _Stream] = field(default_factory=dict)
    _by_process: dict[int, dict[int, _Stream]] = field(default_factory=dict)
    _held: int = 0
    _drops: int = 0

    def take(self, event: Event) -> None:
        if event.kind == Kind.SESSION:
            return self._begin(event)
        own = self._by_process.get(event.tgid, {})
        if event.kind in (Kind.STARTED, Kind.EXITED):
            for id in list(own):
                self._free(event.tgid, id)
        elif event.kind == Kind.FREED and event.id in own:
            self._free(event.tgid, event.id)
        elif event.kind == Kind.FAILED and event.id in own:
            own[event.id].error = event.number
        elif stream := own.get(event.id):
            try:
                self._pass(stream, event)
            except UnreadError as error:
                self._give_up(stream, error.why)
        return None

    def settle(self, everything: bool, drops: int | None) -> None:
        """`drops` is the count at a moment up to which all events have been taken."""
        oldest = time.monotonic() - (0 if everything else _LINGER_SECONDS)
        for stream in list(self._streams.values()):
            if stream.flow.closed_by and (not stream.sessions or stream.active < oldest):
                is_sure = self.dropped() == stream.drops  # Else its last events may be lost.
                if not self._end(stream, stream.cause() if is_sure else "sidecar"):
                    self.flows.report(stream.flow, "not_http")
        self._drops = self._drops if drops is None else drops

    def _begin(self, event: Event) -> None:
        if not (flow := self.flows.with_state(event.data)) or flow.unread:
            return
        if not (stream := self._streams.get(flow)):
            conversation = Conversation(self.stretches, self.prices, partial(self._peer, flow))
            stream = self._streams[flow] = _Stream(flow, conversation, self._drops)
            since = self.libraries.since[event.number : event.number + 1]
            if not since or flow.first.time < since[0]:
                self.flows.report(flow, "late")
        stream.sessions.add((event.tgid, event.id))
        self._by_process.setdefault(event.tgid, {})[event.id] = stream

    def _pass(self, stream: _Stream, event: Event) -> None:
        key, conversation = (event.tgid, event.id, event.kind), stream.conversation
        if event.number != stream.offsets.get(key, 0):
            raise UnreadError("lost")
        stream.offsets[key], stream.active = event.number + len(event.data), time.monotonic()
        stream.error = 0
        self._held -= conversation.held_bytes
        try:
            if event.kind == Kind.READ:
                conversation.read(event.data)
            else:
                conversation.wrote(event.data, events.time_of(event))
        finally:
            self._held += conversation.held_bytes
        if self._held > MAX_HELD_BYTES:
            raise UnreadError("too_large")

    def _give_up(self, stream: _Stream, why: rows.Unread) -> None:
        stream.flow.unread = why
        self.flows.report(stream.flow, why)
        self._end(stream, "sidecar")

    def _end(self, stream: _Stream, cause: rows.Cause) -> bool:
        del self._streams[stream.flow]
        for tgid, id in list(stream.sessions):
            self._free(tgid, id)
        self._held -= stream.conversation.held_bytes
        return stream.conversation.end(cause)

    def _free(self, tgid: int, id: int) -> None:
        self._by_process[tgid].pop(id).sessions.remove((tgid, id))
        if not self._by_process[tgid]:
            del self._by_process[tgid]

    def _peer(self, flow: Flow, host: str | None) -> rows.Peer:
        name = host if host == flow.name and not flow.tunnelled else None
        peer = self.vouching.peer(flow.peer.address, flow.peer.port, name)
        peer.is_proxy = flow.tunnelled
        return peer

"""Follows the cgroup's sockets, and names the connections whose content nobody has."""

import time
from dataclasses import dataclass, field

from seamwitness.log import rows
from seamwitness.observers.kernel import events, hello
from seamwitness.observers.kernel.events import Event, Kind, Peer
from seamwitness.observers.kernel.places import Place, Places
from seamwitness.observers.kernel.trace import Trace

_MAX_FLOWS = 100_000
"""Past it the oldest is forgotten, and is then like one that began unseen."""
_DOUBT_SECONDS = 8
"""Below the sink's patience, or a run that falls idle would find the observer behind."""


@dataclass(slots=True, eq=False)
class Flow:
    first: Event
    peer: Peer
    place: Place
    is_made: bool = False
    is_traced: bool = False
    name: str | None = None
    tunnelled: bool = False
    random: bytes | None = None
    is_read: bool = False
    """A TLS session is tied to it."""
    unread: rows.Unread | None = None
    closed_by: rows.Cause | None = None


@dataclass
class Flows:
    places: Places
    trace: Trace
    alone: bool
    found: dict[tuple[object, ...], rows.Connection] = field(default_factory=dict)
    """For the observer to take."""
    met_proxy: bool = False
    """Likewise."""
    _in_doubt: dict[Flow, float] = field(default_factory=dict)
    """Since when each waits for its first data or, with no proxy, for its session."""
    _flows: dict[int, Flow] = field(default_factory=dict)
    _hellos: dict[bytes, Flow] = field(default_factory=dict)

    @property
    def is_in_doubt(self) -> bool:
        return any(flow.place == "elsewhere" for flow in self._in_doubt)

    def take(self, event: Event) -> None:
        peer, flow = events.peer_of(event), self._flows.get(event.id)
        if event.kind == Kind.CLOSED:
            if flow:
                self._close(event.id, "upstream" if event.number else "client")
            return
        if flow and flow.peer != peer:
            self._close(event.id, "client")
        if not (flow := self._flows.get(event.id)):
            if len(self._flows) >= _MAX_FLOWS:
                self._close(next(iter(self._flows)), "sidecar")
            flow = self._flows[event.id] = Flow(
                event._replace(data=b""), peer, self.places.of(peer)
            )
        if event.kind == Kind.SENT:
            flow.is_made = True
            self.met_proxy |= flow.place == "proxy"
            self._sent(flow, bool(event.number), events.payload_of(event))

    def with_state(self, state: bytes) -> Flow | None:
        """The one whose hello's random bytes are in this start of OpenSSL's state."""
        windows = (state[at : at + hello.RANDOM_BYTES] for at in range(0, len(state), 4))
        if flow := next(filter(None, map(self._hellos.get, windows)), None):
            flow.is_read = True
            self._in_doubt.pop(flow, None)
        return flow

    def report(self, flow: Flow, why: rows.Unread | None) -> None:
        if flow.place == "elsewhere":
            peer = flow.peer
            self.found[peer, flow.name, why] = rows.Connection(
                protocol=peer.protocol,
                address=str(peer.address),
                port=peer.port,
                inbound=peer.inbound,
                from_proxy=peer.inbound and self.places.has_a_proxy(peer.address),
                name=flow.name and rows.cap(flow.name, 255),
                program=peer.program or None,
                unread=why,
            )

    def settle(self, everything: bool) -> None:
        oldest = time.monotonic() - (0 if everything else _DOUBT_SECONDS)
        for flow in [flow for flow, since in self._in_doubt.items() if since <= oldest]:
            self._decide(flow)

    def _sent(self, flow: Flow, has_data: bool, payload: bytes) -> None:
        if payload and not flow.random:
            self._greeted(flow, payload)
        if has_data or flow.peer.protocol != "tcp":
            self._trace(flow)
        may_be_read = flow.random or flow.tunnelled
        if flow.unread:
            self.report(flow, flow.unread)
        elif flow.peer.protocol == "tcp" and (not has_data or (self.alone and may_be_read)):
            if not flow.is_read and (has_data or not self.alone):
                self._in_doubt.setdefault(flow, time.monotonic())
        else:
            self._decide(flow)

    def _greeted(self, flow: Flow, payload: bytes) -> None:
        if name := hello.tunnel_to(payload):
            flow.name, flow.tunnelled = name, True
        elif (random := hello.random_of(payload)) and (flow.tunnelled or not flow.is_traced):
            flow.random, flow.name = random, hello.server_name(payload) or flow.name
            if self.alone and flow.place != "proxy":
                self._hellos[random] = flow

    def _decide(self, flow: Flow) -> None:
        self._in_doubt.pop(flow, None)
        self._trace(flow)
        self.report(flow, ("library" if flow.random else "plain") if self.alone else None)

    def _close(self, id: int, by: rows.Cause) -> None:
        flow = self._flows.pop(id)
        flow.closed_by = by
        self._hellos.pop(flow.random or b"", None)
        self._trace(flow)
        if flow in self._in_doubt:
            self._decide(flow)

    def _trace(self, flow: Flow) -> None:
        if not flow.is_traced:
            flow.is_traced = True
            self.trace.connection(flow.first, flow.peer, flow.place, flow.name, flow.is_made)

"""What the probes write into the ring. bpf/events.h and bpf/sockets.h have the structs."""

import struct
import time
from datetime import UTC, datetime
from enum import IntEnum
from ipaddress import IPv6Address
from typing import Literal, NamedTuple

from seamwitness.hosts import Address

_HEAD = struct.Struct("=IIIIQQQ")
_PEER = struct.Struct("=16sHHBB2x16s")
_PROTOCOLS: dict[int, Literal["tcp", "udp"]] = {6: "tcp", 17: "udp"}


class Kind(IntEnum):
    FORKED = 0
    """`number` is the parent."""
    STARTED = 1
    """`number` is 1 if the arguments were cut."""
    EXITED = 2
    """`number` is the wait status."""
    DELETED = 3
    """`number` is 1 if the folders reach the root."""
    LEFT = 4
    MAPPED = 5
    TRIED = 6
    SENT = 7
    """`number` is 1 if the packet had data."""
    CLOSED = 8
    """`number` is 1 if the peer had closed first, and all that it sent was taken."""
    SESSION = 9
    """`number` is the library."""
    WROTE = 10
    READ = 11
    """For both, `number` is the offset."""
    FAILED = 12
    """`number` is what SSL_get_error gave."""
    FREED = 13


class Event(NamedTuple):
    kind: int
    pid: int
    tgid: int
    time: int
    """Monotonic nanoseconds."""
    id: int
    number: int
    data: bytes


class Peer(NamedTuple):
    protocol: Literal["tcp", "udp", "other"]
    address: Address
    port: int
    """The agent's own, if it is `inbound`."""
    inbound: bool
    program: str


def read(raw: bytes) -> Event:
    kind, size, pid, tgid, at, id, number = _HEAD.unpack_from(raw)
    return Event(kind, pid, tgid, at, id, number, raw[_HEAD.size : _HEAD.size + size])


def peer_of(event: Event) -> Peer:
    packed, port, own_port, protocol, inbound, program = _PEER.unpack_from(event.data)
    address, name = IPv6Address(packed), text(program.partition(b"\0")[0])
    port = own_port if inbound else port
    return Peer(
        _PROTOCOLS.get(protocol, "other"), address.ipv4_mapped or address, port, bool(inbound), name
    )


def payload_of(event: Event) -> bytes:
    return event.data[_PEER.size :]


def time_of(event: Event) -> datetime:
    return datetime.fromtimestamp(time.time() - (time.monotonic_ns() - event.time) / 1e9, UTC)


def text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")

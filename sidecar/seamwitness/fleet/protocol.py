"""What sidecars and the hub say to each other, as MessagePack. Any message may be sent twice."""

from typing import Annotated

from msgspec import Meta, Struct

from seamwitness.guards.leases import Draw

PUSH, LEASE = "/v1/fleet/push", "/v1/fleet/lease"
MEDIA_TYPE = "application/msgpack"
MAX_BYTES = 16 << 20
MAX_ROWS = 2000

type Size = Annotated[int, Meta(ge=0, lt=2**62)]


class Push(Struct, kw_only=True):
    key: Annotated[str, Meta(max_length=300)]
    """The log's first, whose name is the log's."""
    head: bytes
    """Its newest checkpoint, read after the sidecar learned of `start`."""
    start: Size | None = None
    """The rows that the hub last said it has. None only asks."""
    rows: Annotated[list[tuple[bytes, bytes]], Meta(max_length=MAX_ROWS)] = []
    """From `start` on: each one's body and signature."""
    checkpoints: Annotated[list[bytes], Meta(max_length=MAX_ROWS)] = []
    """Those that end among them."""
    proof: Annotated[list[bytes], Meta(max_length=64)] = []
    """That `head` extends them."""
    key_rows: Annotated[list[bytes], Meta(max_length=MAX_ROWS)] = []
    """All of the log's, since a later key than the rows' may have signed `head`."""


class Cosigned(Struct):
    size: Size
    key: str
    line: bytes


class Receipt(Struct):
    size: Size
    """So many rows are durable at the hub."""
    is_accepted: bool = False
    """Otherwise the push did not begin there, and nothing of it was judged."""
    cosigned: Cosigned | None = None


class Asking(Struct):
    key: Annotated[str, Meta(max_length=300)]
    size: Size
    """Of the log, just then."""
    draws: Annotated[list[Draw], Meta(max_length=256)]

"""What `ledger push` says to the intake, in MessagePack."""

from typing import Annotated

import msgspec

from seamwitness.ledgers import limits

MAX_PIECES = 256
"""In one push, since each costs a sync."""
EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
"""The version of no bytes."""

Version = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
"""The sender's name for some bytes, for a whole file its SHA-256. It is only the agent's word."""
Name = Annotated[str, msgspec.Meta(pattern=r"\A/", max_length=1024)]
Listing = Annotated[dict[Name, Version], msgspec.Meta(max_length=2 * limits.MAX_FILES)]


class Piece(msgspec.Struct, array_like=True):
    """`version` is `base` followed by `data`."""

    base: Version
    version: Version
    data: bytes


class Push(msgspec.Struct, forbid_unknown_fields=True):
    origin: Version
    """Stands for the sender's host and paths. A listing removes only its own origin's files."""
    pieces: Annotated[list[Piece], msgspec.Meta(max_length=MAX_PIECES)] = []
    listing: Listing | None = None
    """All of the origin's files. They become the ledger together, or not at all."""
    unread: Annotated[int, msgspec.Meta(ge=0, le=2 * limits.MAX_FILES)] = 0
    """With a listing: how many files and folders the sender could not read."""
    too_large: bool = False
    """The sender's files are past a ledger's limits, so it sends none."""

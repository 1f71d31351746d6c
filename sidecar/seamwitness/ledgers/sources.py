"""A ledger as bytes, wherever they came from."""

from dataclasses import dataclass, field
from typing import Any

from seamwitness.ledgers.claims import Unreadable
from seamwitness.log.rows import cap

SQLITE_MAGIC = b"SQLite format 3\0"


@dataclass(slots=True)
class Source:
    name: str
    data: bytes = field(repr=False)
    head: list[dict[str, Any]] | None = field(default=None, repr=False, compare=False)
    """Kept by `objects.head`, since each format asks for it."""


@dataclass(slots=True)
class Sources:
    files: list[Source] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


def printable(name: str) -> str:
    """The agent chooses names, and they reach terminals and signed rows."""
    return name if name.isprintable() else ascii(name)[1:-1]


def label(name: str, limit: int = 100) -> str:
    """A name as places give it, with room left for a line number. A path's end says most."""
    return cap(printable(name)[::-1], limit)[::-1]

"""What all framings share."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from seamwitness.wire.fields import load


class Mark(Enum):
    """Stands for an event's data where that is not JSON."""

    DONE = auto()
    EMPTY = auto()
    NOT_JSON = auto()
    TOO_LARGE = auto()
    DAMAGED = auto()


class Event(NamedTuple):
    name: bytes | None
    """None for the whole of a plain body."""
    value: Any
    """The parsed data, or a Mark."""
    data: bytes | bytearray = b""
    id: bytes | None = None


class Framing:
    streamed: bool | None = None
    """None while there is too little of the body to tell."""
    resumable = False
    may_be_whole = False
    """What was fed ends like a value that has not been given out yet."""

    @property
    def is_between_events(self) -> bool:
        """All that was fed has been given out, and another event could follow it."""
        return False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        raise NotImplementedError

    def flush(self) -> Iterator[Event]:
        """At the body's end."""
        raise NotImplementedError


def parse(data: bytes | bytearray) -> Any:
    try:
        return load(data)
    except ValueError:
        return Mark.NOT_JSON

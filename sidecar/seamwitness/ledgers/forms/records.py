"""What all file forms give."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

NOT_UTF8 = "the text is not valid UTF-8; save the file as UTF-8"
UNFINISHED = "the last line is incomplete; it may still be being written"
NO_COLUMNS = "has a recognised column, such as response_id; other names must be mapped"


@dataclass(slots=True)
class Record:
    """A line, an array's item or a table's row."""

    place: str
    fields: Iterable[tuple[str, Any]]
    table: str | None = None
    """Set where the values are cells, which hold JSON as text and cannot say "empty"."""


@dataclass(slots=True)
class Fault:
    """Stands where a record could not be read."""

    place: str
    reason: str
    fatal: bool = False
    """The file as a whole is broken."""


class Columns(Protocol):
    """A format's knowledge of names, by which a header or a table is found."""

    def knows(self, name: str) -> bool: ...

    def suffice(self, names: Iterable[str]) -> bool: ...

    def ignore(self, name: str) -> None: ...

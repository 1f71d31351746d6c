"""Spans and log records in one shape, and typed access to their attributes."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from seamwitness.ledgers.objects import Json
from seamwitness.log.rows import cap
from seamwitness.wire import canonical

_DIGITS = re.compile(r"[0-9]{1,18}")


class MalformedError(Exception):
    """The message never quotes the ledger."""


@dataclass(slots=True, kw_only=True, eq=False)
class Signal:
    """A span or a log record. Times are in nanoseconds, and 0 if unknown."""

    place: str
    is_span: bool
    name: str
    attributes: Json
    scope: str = ""
    trace_id: str = ""
    span_id: str = ""
    parent_id: str = ""
    start: int = 0
    end: int = 0
    is_server: bool = False
    status: Literal["ok", "error"] | None = None
    body: Any = None
    events: list["Signal"] = field(default_factory=list)
    """A span's own, and the log records that name it."""
    dropped: bool = False
    """The SDK dropped attributes to stay within its limit."""

    @property
    def time(self) -> datetime | None:
        known = 0 < self.start < 1 << 63
        return datetime.fromtimestamp(self.start / 1e9, UTC) if known else None

    @property
    def trace(self) -> str | None:
        return cap(f"{self.trace_id}-{self.span_id}") if self.trace_id and self.span_id else None

    @property
    def parent(self) -> str | None:
        """Its parent's `trace`."""
        return cap(f"{self.trace_id}-{self.parent_id}") if self.parent_id else None

    @property
    def failed(self) -> bool:
        return self.status == "error" or bool(self.attributes.get("error.type"))

    def word(self, *names: str) -> str | None:
        """The first of these attributes that is not empty."""
        for name in names:
            value = self.attributes.get(name)
            if value is not None and not isinstance(value, str):
                raise MalformedError(f"{name} is not text")
            if value:
                return cap(value)
        return None

    def count(self, *names: str) -> int | None:
        """Some writers give numbers as text."""
        for name in names:
            value = self.attributes.get(name)
            if type(value) is int and 0 <= value < 10**18:
                return value
            if isinstance(value, float) and value.is_integer():
                value = int(value)
            if type(value) in (int, str) and _DIGITS.fullmatch(str(value)):
                return int(str(value))
            if value not in (None, ""):
                raise MalformedError(f"{name} is not a whole number of zero or more")
        return None

    def flag(self, name: str) -> bool | None:
        value = self.attributes.get(name)
        if value not in (None, True, False, "true", "false"):
            raise MalformedError(f"{name} is neither true nor false")
        return None if value is None else value in (True, "true")

    def nested(self, name: str) -> Any:
        return parsed(self.attributes.get(name))


def parsed(value: Any) -> Any:
    """A structure, which may come as text. None if that was cut short or hidden."""
    if not isinstance(value, str):
        return value
    try:
        return canonical.parse(value)
    except ValueError:
        return None


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def word(value: Any) -> str | None:
    return cap(value) if isinstance(value, str) and value else None

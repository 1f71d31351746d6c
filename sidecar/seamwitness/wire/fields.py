"""Typed access to JSON that someone else wrote."""

import re
from typing import Any

from seamwitness.wire import canonical, limits

type Json = dict[str, Any]

_MAX_COUNT = 1 << 60  # A sum of several still fits SQLite's integers.
# Byte order marks and NULs, because some servers take UTF-16.
_STARTS_AS_JSON = re.compile(rb"[\s\x00\xef\xbb\xbf\xfe\xff]*+[{\[]")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32}-[0-9a-f]{16})-")


def starts_as_json(data: bytes) -> bool:
    return _STARTS_AS_JSON.match(data) is not None


def load(data: bytes | bytearray) -> Any:
    """Parse a body or an event within the limits. Raises ValueError."""
    if len(data) > limits.MAX_CONTAINERS and canonical.brackets(data) > limits.MAX_CONTAINERS:
        raise ValueError("too many objects and arrays")
    return canonical.parse(data)


def trace(traceparent: Any) -> str | None:
    match = isinstance(traceparent, str) and _TRACEPARENT.match(traceparent)
    return match[1] if match else None


def member(value: Any, *names: str) -> Any:
    """What lies at that path, or None. For messages whose kind is not yet known."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def first_object(value: Any) -> Json:
    """The first item of a list of objects, for telling shapes apart. Else an empty one."""
    return value[0] if isinstance(value, list) and value and isinstance(value[0], dict) else {}


class Fields:
    """Reads a wrong-typed field as absent and notes it, so that it costs no other fact."""

    fault: str | None = None

    def fail(self, reason: str) -> None:
        self.fault = self.fault or reason

    def string(self, value: Any) -> str:
        """Empty if absent, which is also how several hosts spell absence."""
        if isinstance(value, str):
            return value
        self._expect_absent(value)
        return ""

    def mapping(self, value: Any) -> Json:
        if isinstance(value, dict):
            return value
        self._expect_absent(value)
        return {}

    def mappings(self, value: Any) -> list[Json]:
        if not isinstance(value, list):
            self._expect_absent(value)
            return []
        found = [item for item in value if isinstance(item, dict)]
        if len(found) < len(value):
            self.fail(limits.WRONG_TYPE)
        return found

    def count(self, value: Any) -> int | None:
        if value is None:
            return None
        if type(value) in (int, float) and 0 <= value < _MAX_COUNT and value == int(value):
            return int(value)
        self.fail(limits.WRONG_TYPE)
        return None

    def _expect_absent(self, value: Any) -> None:
        if value is not None:
            self.fail(limits.WRONG_TYPE)

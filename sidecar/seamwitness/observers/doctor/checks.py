"""What a check found."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

type Status = Literal["ok", "warning", "unknown", "problem"]

USE_ENV = "use the variables that `seamwitness env` prints"


class Check(NamedTuple):
    name: str
    status: Status
    text: str


def overall(checks: Iterable[Check]) -> Status:
    found = {check.status for check in checks}
    return "problem" if "problem" in found else "unknown" if "unknown" in found else "ok"


def listed(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more

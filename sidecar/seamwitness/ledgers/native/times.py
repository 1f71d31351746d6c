"""Times, however they were spelled. One that can be read in two ways is not read."""

import re
from datetime import UTC, datetime
from typing import Any

from dateutil import parser

_MAX_LENGTH = 80
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_YEAR_FIRST = re.compile(r"[0-9]{4}")
# dateutil reads GMT+1 as POSIX does, an hour west; people and JavaScript mean east.
_ZONE_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-][0-9])| \([A-Za-z ]+\)$")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def read(value: Any) -> datetime | None:
    """In UTC, which a time without a zone is taken to be."""
    spelled = str(value) if isinstance(value, (str, int, float)) else ""
    if len(spelled) > _MAX_LENGTH:
        return None
    try:
        time = _unix(spelled) or _iso(spelled) or _written(spelled)
        return time and time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, ArithmeticError):
        return None


def _unix(spelled: str) -> datetime | None:
    if _NUMBER.fullmatch(spelled):
        for per_second in (1, 10**3, 10**6, 10**9):
            seconds = float(spelled) / per_second
            if 10**9 <= seconds < 10**10:
                return datetime.fromtimestamp(seconds, UTC)
    return None


def _iso(spelled: str) -> datetime | None:
    """What programs write, at a hundredth of dateutil's cost."""
    try:
        return datetime.fromisoformat(spelled)
    except ValueError:
        return None


def _written(spelled: str) -> datetime | None:
    """Read under opposite assumptions, which agree only if the text leaves nothing open."""
    spelled = _ZONE_BEFORE_OFFSET.sub("", spelled)
    day_first = not _YEAR_FIRST.match(spelled)
    one = parser.parse(spelled, default=_DEFAULTS[0], tzinfos=_offset)
    other = parser.parse(spelled, default=_DEFAULTS[1], tzinfos=_offset, dayfirst=day_first)
    return one if one == other else None


def _offset(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("abbreviations such as CST name several zones")
    return offset or 0

"""The machine's time, and times that an operator gives."""

import re
import time
from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def now() -> datetime:
    return datetime.now(UTC)


def not_before(last: datetime | None) -> datetime:
    """Now, for a reader of a log whose time never goes back."""
    return max(now(), last) if last else now()


def both_clocks() -> tuple[datetime, float]:
    """The machine's and the monotonic one, at one moment. A pause between would shift them."""
    while True:
        before, machine, after = time.monotonic(), now(), time.monotonic()
        if after - before < 0.0002:
            return machine, after


def parse_time(text: object) -> datetime:
    """Not left to pydantic, which takes `2026` for seconds since 1970."""
    try:
        time = datetime.fromisoformat(str(text).upper())
    except ValueError:
        raise ValueError("give a date or a time, such as 2026-03-01T12:00:00Z") from None
    return in_utc(time)


def parse_span(text: str) -> timedelta:
    if not (span := re.fullmatch(r"([0-9]{1,9})([smhd])", text)):
        raise ValueError("give a span such as 90d, 12h or 30m")
    return timedelta(**{_UNITS[span[2]]: int(span[1])})


def parse_moment(text: str) -> datetime:
    """A time, or a span from now."""
    try:
        if text.endswith(tuple(_UNITS)):
            return in_utc(now().replace(microsecond=0) + parse_span(text))
        return parse_time(text)
    except (ValueError, OverflowError):
        raise ValueError("give a span such as 90d, 12h or 30m, or a date or time") from None


def in_utc(time: datetime) -> datetime:
    """One without a zone is taken as UTC, like every time that Seamwitness prints."""
    if not 1 < time.year < 9999:
        raise ValueError("the year is out of range")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)

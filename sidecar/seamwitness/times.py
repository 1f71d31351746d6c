"""The machine's time, and times that an operator gives."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def parse_time(text: object) -> datetime:
    """Not left to pydantic, which takes `2026` for seconds since 1970."""
    try:
        time = datetime.fromisoformat(str(text).upper())
    except ValueError:
        raise ValueError("give a date or a time, such as 2026-03-01T12:00:00Z") from None
    return in_utc(time)


def in_utc(time: datetime) -> datetime:
    """One without a zone is taken as UTC, like every time that Seamwitness prints."""
    if not 1 < time.year < 9999:
        raise ValueError("the year is out of range")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)

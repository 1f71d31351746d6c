"""The machine's time, and times that an operator gives."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def in_utc(time: datetime) -> datetime:
    """One without a zone is taken as UTC, like every time that Seamwitness prints."""
    if not 1 < time.year < 9999:
        raise ValueError("the year is out of range")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)

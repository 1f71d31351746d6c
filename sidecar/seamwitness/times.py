"""Times that an operator gives."""

from datetime import UTC, datetime


def in_utc(time: datetime) -> datetime:
    """One without a zone is taken as UTC, like every time that Seamwitness prints."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)

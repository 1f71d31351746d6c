"""Times, in the spellings that can be read in only one way."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

UNREAD = "time that is neither ISO 8601 nor Unix seconds or milliseconds"
# A smaller number is a spreadsheet's count of days, or a date without its hyphens.
_Time = Annotated[datetime, Field(gt=datetime.fromtimestamp(10**9, UTC))]
_parse = TypeAdapter(_Time).validator.validate_python


def read(value: Any) -> datetime | None:
    """In UTC, which a time without a zone is taken to be.

    A lenient parser would take 01.03.2026 for January and GMT+0100 for an hour west, in silence.
    """
    try:
        time: datetime = _parse(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None

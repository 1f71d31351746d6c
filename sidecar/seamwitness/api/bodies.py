"""What the requests' JSON bodies share."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from seamwitness.times import parse_time


def _whole(number: object) -> object:
    """To JSON Schema, 2.0 is an integer. `true` and "2" are not."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Number = Annotated[int, Field(strict=True, ge=0, le=2**31), BeforeValidator(_whole)]
RowNumber = Annotated[int, Field(strict=True, ge=0, le=2**53), BeforeValidator(_whole)]
Time = Annotated[
    Annotated[datetime, BeforeValidator(parse_time)] | None, Field(description="RFC 3339.")
]


class Strict(BaseModel):
    # A field that was dropped in silence, such as an expiry, would be a false assurance.
    model_config = ConfigDict(extra="forbid")


class Reason(Strict):
    by: Annotated[str, Field(min_length=1, max_length=100, description="Who says so.")]
    why: Annotated[str, Field(min_length=1, max_length=500)]

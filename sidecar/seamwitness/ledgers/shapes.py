"""Checks the types in a client's JSON, and keeps what it says twice."""

from dataclasses import fields
from typing import Annotated, Any

import msgspec

from seamwitness.ledgers.claims import Claim
from seamwitness.ledgers.notes import Notes

type Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

_MAX_ECHOES = 8
_NOT_SAID = ("places", "time", "echoes", "issued_by", "within", "result_as_sent", "partial", "owes")


def shaped[T](value: Any, shape: type[T], place: str, notes: Notes, what: str) -> T | None:
    try:
        return msgspec.convert(value, shape, strict=False)  # Tools respell 12 as 12.0 or "12".
    except (msgspec.ValidationError, UnicodeError):
        # msgspec's message may quote the ledger.
        notes.unreadable(place, f"{what} lacks a field, or has one of the wrong type")
        return None


def revise(first: Claim, later: Claim, notes: Notes) -> None:
    """Fills in what was left open. Another value makes an echo, so that both are compared."""
    differs = False
    first.partial += tuple(name for name in later.partial if getattr(first, name) is None)
    for name in (field.name for field in fields(later)):
        value = getattr(later, name)
        if getattr(first, name) is None:
            setattr(first, name, value)
        elif value is not None and name not in _NOT_SAID:
            differs |= value != getattr(first, name)
    if differs and len(first.echoes) < _MAX_ECHOES:
        first.echoes.append(later)
    elif differs:
        notes.unreadable(later.places[0], f"a call is changed more than {_MAX_ECHOES} times")
    elif len(first.places) < _MAX_ECHOES and later.places[0] not in first.places:
        first.places.append(later.places[0])

"""A file's JSON objects, for the readers of clients' formats."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from seamwitness.errors import TooLargeError
from seamwitness.ledgers import forms, limits
from seamwitness.ledgers.forms.records import Fault, Record
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source

type Json = dict[str, Any]

_HEAD = 20


def head(file: Source) -> list[Json]:
    """The first few, by which a format is recognised. Empty for a file that is not JSON."""
    if file.head is None:
        records = islice(forms.read_json(file), _HEAD)
        file.head = [dict(record.fields) for record in records if isinstance(record, Record)]
    return file.head


def each(file: Source, notes: Notes) -> Iterator[tuple[str, Json]]:
    """With their places. What cannot be read is noted."""
    for record in forms.read_json(file):
        notes.lines += 1
        if notes.lines > limits.MAX_LINES:
            record = Fault(record.place, limits.TOO_MANY_LINES)
        if isinstance(record, Record):
            yield record.place, dict(record.fields)
            continue
        if record.reason in (limits.LINE_TOO_LONG, limits.TOO_MANY_LINES):
            notes.refuse(record.place, record.reason, TooLargeError)
        notes.unreadable(record.place, record.reason)
        if notes.lines > limits.MAX_LINES:
            return

"""A report as rows that each fit a note, and back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from seamwitness.log import rows
from seamwitness.log.report import Report

if TYPE_CHECKING:  # Its import reads the program's files, which readers of reports can spare.
    from seamwitness.audit.inputs import Reading

_LISTS = (
    "findings",
    "acknowledged",
    "explained",
    "unknown",
    "matches",
    "other_traffic",
    "not_compared",
    "ledger_files",
)
INPUT_LISTS = ("unreadable", "names", "earlier")
"""Parts that are no list of the report itself."""
_PART_BYTES = 50_000


def split(
    report: Report,
    learned: Sequence[rows.Settled | rows.Unmatched],
    reading: "Reading | None" = None,
) -> list[rows.AnyRow]:
    lists = {name: getattr(report, name) for name in _LISTS}
    lists |= {name: getattr(reading, name) for name in INPUT_LISTS} if reading else {}
    parts = [
        rows.ReportPart(field=name, items=msgspec.to_builtins(items))
        for name, whole in lists.items()
        for items in _batches(whole)
    ]
    bare = msgspec.structs.replace(report, **{name: [] for name in _LISTS})
    claims = [
        rows.Claims(
            settled=[entry for entry in batch if isinstance(entry, rows.Settled)],
            unmatched=[entry for entry in batch if isinstance(entry, rows.Unmatched)],
        )
        for batch in _batches(learned)
    ]
    inputs = reading.inputs if reading else None
    return [rows.ReportHead(report=bare, parts=len(parts), inputs=inputs), *parts, *claims]


def join(head: rows.ReportHead, parts: Iterable[rows.AnyRow]) -> Report:
    whole = msgspec.to_builtins(head.report) | {"id": head.seq}
    for part in parts:
        assert isinstance(part, rows.ReportPart)
        if part.field not in INPUT_LISTS:
            whole[part.field] += part.items
    return msgspec.convert(whole, Report)


def _batches[T](items: Iterable[T]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        size += (own := len(msgspec.json.encode(item)) + 1)
        if batch and size > _PART_BYTES:
            yield batch
            batch, size = [], own
        batch.append(item)
    if batch:
        yield batch

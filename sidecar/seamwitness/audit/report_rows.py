"""A report as rows that each fit a note, and back."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from seamwitness.log import rows
from seamwitness.log.report import Report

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
_PART_BYTES = 50_000


def split(report: Report, learned: Sequence[rows.Settled | rows.Unmatched]) -> list[rows.AnyRow]:
    parts = [
        rows.ReportPart(field=name, items=msgspec.to_builtins(items))
        for name in _LISTS
        for items in _batches(getattr(report, name))
    ]
    bare = msgspec.structs.replace(report, **{name: [] for name in _LISTS})
    claims = [
        rows.Claims(
            settled=[entry for entry in batch if isinstance(entry, rows.Settled)],
            unmatched=[entry for entry in batch if isinstance(entry, rows.Unmatched)],
        )
        for batch in _batches(learned)
    ]
    return [rows.ReportHead(report=bare, parts=len(parts)), *parts, *claims]


def join(head: rows.ReportHead, parts: Iterable[rows.AnyRow]) -> Report:
    whole = msgspec.to_builtins(head.report) | {"id": head.seq}
    for part in parts:
        assert isinstance(part, rows.ReportPart)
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

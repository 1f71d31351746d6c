"""What the sink checks and changes in the rows that an observer sends."""

from collections.abc import Sequence

from msgspec.structs import astuple

from seamwitness.log import rows
from seamwitness.runs.state import OpenRun
from seamwitness.sink.writer import Writer

_STAMP_BYTES = 500
"""Room for the fields that the sink adds to a row."""


def acceptable(entries: Sequence[rows.Entry], *kinds: type[rows.Row]) -> bool:
    return all(
        isinstance(entry.row, kinds)
        and len(rows.encode(entry.row)) <= rows.MAX_BODY_BYTES - _STAMP_BYTES
        for entry in entries
    )


def are_details(entries: Sequence[rows.Entry]) -> bool:
    closes_early = any(isinstance(entry.row, rows.Response) for entry in entries[:-1])
    decides = any(isinstance(entry.row, rows.Decision) for entry in entries)
    return not (closes_early or decides) and acceptable(entries, rows.Detail)


def open_an_exchange(entries: Sequence[rows.Entry]) -> bool:
    return bool(entries) and acceptable(entries[:1], rows.Request) and are_details(entries[1:])


def keyed(writer: Writer, run: OpenRun, entries: list[rows.Entry]) -> list[rows.Entry]:
    """Without the results that the run has had."""
    kept, seen = [], set[tuple[object, ...]]()
    for entry in entries:
        writer.key_for_run(row := entry.row, run)
        if isinstance(row, rows.ToolResults):
            new = [r for r in row.results if r not in run.results]
            row.results = [r for r in new if astuple(r) not in seen]
            if not row.results:
                continue
            seen.update(map(astuple, row.results))
        kept.append(entry)
    return kept

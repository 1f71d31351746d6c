"""Bytes in, a ledger out."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import limits, native
from seamwitness.ledgers.claims import Claim, Ledger
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source, Sources, label
from seamwitness.log.report import LedgerFile


@dataclass(slots=True, frozen=True)
class Format:
    read: Callable[[list[Source], Mapping[str, str], Notes], list[Claim]]
    must_report: tuple[str, ...]
    recognises: Callable[[list[Source]], bool]


FORMATS: dict[str, Format] = {
    # The first to recognise a ledger reads it, so the one that takes anything comes last.
    "native": Format(native.read, ("llm", "tool", "mcp"), recognises=lambda _: True),
}


def read(
    sources: Sources,
    *,
    format: str | None = None,
    columns: Mapping[str, str] = {},
    strict: bool = False,
) -> Ledger:
    """With `strict`, a file that is no ledger at all raises instead of being listed."""
    if format is not None and format not in FORMATS:
        raise SeamwitnessError(
            f"there is no ledger format {label(format)}; use one of: {', '.join(FORMATS)}"
        )
    files = sources.files
    if sum(len(file.data) for file in files) > limits.MAX_LEDGER_BYTES:
        raise TooLargeError(limits.LEDGER_TOO_LARGE)
    name = format or next(name for name, known in FORMATS.items() if known.recognises(files))
    notes = Notes(strict)
    for unreadable in sources.unreadable:
        notes.unreadable(unreadable.place, unreadable.reason)
    claims = FORMATS[name].read(files, columns, notes)
    return Ledger(
        format=name,
        format_detected=format is None,
        must_report=FORMATS[name].must_report,
        files=[_describe(file) for file in files],
        claims=claims,
        unreadable=notes.all_unreadable(),
        ignored_fields=notes.ignored_fields(),
    )


def _describe(file: Source) -> LedgerFile:
    digest = hashlib.sha256(file.data).hexdigest()
    return LedgerFile(name=label(file.name, 255), sha256=digest, size=len(file.data))

"""The SQLite ledger of production-safe-agent-loop: a row for each turn, with one token count."""

from collections.abc import Iterable
from typing import Any

import msgspec

from seamwitness.errors import TooLargeError
from seamwitness.ledgers import forms, limits
from seamwitness.ledgers.claims import Account, LlmClaim
from seamwitness.ledgers.forms.records import Fault, Record
from seamwitness.ledgers.native import times
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.shapes import Count, shaped
from seamwitness.ledgers.sources import SQLITE_MAGIC, Source


class _Row(msgspec.Struct):
    state_origin: str
    token_delta: Count
    pass_fail: Any
    created_at: Any


class Table:
    """Is found by its columns."""

    def __init__(self, *columns: str) -> None:
        self.columns = columns
        self.found = False

    def knows(self, name: str) -> bool:
        return name in self.columns

    def suffice(self, names: Iterable[str]) -> bool:
        has_all = {*names} >= {*self.columns}
        self.found |= has_all
        return has_all

    def ignore(self, name: str) -> None:
        """The rest, such as `input_hash` (of the task, not of a body), is not on the wire."""


def pick(files: list[Source]) -> list[Source]:
    databases = _databases(files)
    ledgers = [parts for parts in databases if _has(parts, *_Row.__struct_fields__)]
    specs = [parts for parts in databases if ledgers and _has(parts, "done_looks_like")]
    return list({id(file): file for parts in (*ledgers, *specs) for file in parts}.values())


def read(files: list[Source], notes: Notes) -> list[Account]:
    account = Account(kind="agent-loop", must_report=("llm",))
    columns = _Row.__struct_fields__
    ledgers = [file for parts in _databases(files) if _has(parts, *columns) for file in parts]
    for records in forms.read_files(ledgers, Table(*columns), notes):
        for record in records:
            notes.lines += 1
            if notes.lines > limits.MAX_LINES:
                notes.refuse(record.place, limits.TOO_MANY_LINES, TooLargeError)
                notes.unreadable(record.place, limits.TOO_MANY_LINES)
                return [account]
            if isinstance(record, Fault):
                notes.unreadable(record.place, record.reason)
            elif claim := _claim(record, notes):
                account.claims.append(claim)
    return [account]


def _claim(record: Record, notes: Notes) -> LlmClaim | None:
    row = shaped(dict(record.fields), _Row, record.place, notes, "a turn")
    if not row or row.state_origin == "circuit_breaker":
        return None
    if row.state_origin != "llm" and not row.token_delta:
        return None  # A step of the user's own, such as a tool.
    claim = LlmClaim(places=[record.place], time=times.read(row.created_at))
    if row.pass_fail or row.token_delta:
        claim.total_tokens = row.token_delta
    # A turn with tokens may have failed a check of the loop's own.
    claim.status = "ok" if row.pass_fail else None if row.token_delta else "error"
    return claim


def _databases(files: list[Source]) -> list[list[Source]]:
    """Each with its WAL and the like."""
    found = {file.name: [file] for file in files if file.data.startswith(SQLITE_MAGIC)}
    for file in files:
        owner, _, suffix = file.name.rpartition("-")
        if owner in found and suffix in ("wal", "shm", "journal") and file.name not in found:
            found[owner].append(file)
    return list(found.values())


def _has(parts: list[Source], *columns: str) -> bool:
    if not any(columns[0].encode() in file.data for file in parts):
        return False  # Without copying and opening it.
    table = Table(*columns)
    next(next(forms.read_files(parts, table, Notes(strict=False))), None)
    return table.found

"""The native ledger's field names, and the other names that lead to them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers.counts import COUNTS
from seamwitness.ledgers.forms.records import Record
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import label

IDS = ("response_id", "request_id")
DIGESTS = ("request_sha256", "response_sha256", "evidence_hash")
TOKENS = (*COUNTS, "total_tokens")
_NAMES = (
    *("type", "time", "status", "status_code", "is_error", "trace"),
    *IDS,
    *DIGESTS,
    *TOKENS,
    *("model", "stop_reason", "text", "usage", "response", "tool_calls"),
    *("tool_call_id", "name", "arguments", "result", "server"),
    *("method", "url"),
)
_ALIASES = {
    "timestamp": "time",
    "traceparent": "trace",
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "finish_reason": "stop_reason",
    "tool_use_id": "tool_call_id",
}
_TELLING = [
    *({name} for name in (*IDS, *DIGESTS, *TOKENS)),
    *({name} for name in ("usage", "response", "tool_calls", "tool_call_id")),
    {"name", "arguments"},
    {"type", "name", "result"},
    {"type", "model", "status"},
    {"type", "method", "url"},
]
"""Columns that mark a table as a ledger. `name` or `status` alone could be any table's."""

_MAX_SEEN = 4096
_VERBATIM = frozenset(("arguments", "result", "text"))
_PLACEHOLDERS = frozenset(("null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n"))
_SEPARATORS = re.compile(r"(?<=[^\W_])[\s_-]++(?=\w)")


def _fold(name: str) -> str:
    return _SEPARATORS.sub("", name.strip().strip("\"'\ufeff").casefold())


class Fields:
    def __init__(self, columns: Mapping[str, str], notes: Notes) -> None:
        self.ignore = notes.ignore
        self._notes = notes
        own = {_fold(name): name for name in _NAMES}
        self._names = own | {_fold(alias): name for alias, name in _ALIASES.items()}
        for theirs, ours in columns.items():
            if ours and _fold(ours) not in own:
                raise SeamwitnessError(
                    f"cannot map the column {label(theirs)} to {label(ours)}, which is no field "
                    f"of the native ledger; use one of: {', '.join(_NAMES)}"
                )
            self._names[_fold(theirs)] = own.get(_fold(ours), "")
        self._seen: dict[str, str] = {}

    def _native(self, theirs: str) -> str:
        name = self._seen.get(theirs)
        if name is None:
            name = self._names.get(_fold(theirs), "")
            if len(self._seen) < _MAX_SEEN:
                self._seen[theirs] = name
        return name

    def knows(self, name: str) -> bool:
        return bool(self._native(name))

    def suffice(self, names: Iterable[str]) -> bool:
        known = set(map(self._native, names))
        return any(telling <= known for telling in _TELLING)

    def claimed(self, record: Record) -> dict[str, Any]:
        """The record's values under their native names, without those that claim nothing."""
        values: dict[str, Any] = {}
        cells = record.table is not None
        for theirs, value in record.fields:
            # NaN is how data frames write a missing value.
            if value is None or value != value or (cells and value == ""):
                continue
            name = self._seen.get(theirs) or self._native(theirs)
            if not name:
                self.ignore(theirs.strip() or "(unnamed)")
                continue
            if isinstance(value, str) and name not in _VERBATIM:
                value = value.strip()
                if not value or (cells and name != "name" and value[:8].lower() in _PLACEHOLDERS):
                    continue
            if name not in values:
                values[name] = value
            elif values[name] != value and name != "time":
                self._notes.unreadable(
                    record.place, f"{name} is given twice, with different values"
                )
        return values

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
_BY_TYPE = {
    **dict.fromkeys(("llm", "tool", "mcp", "http"), "native"),
    **dict.fromkeys(("assistant", "cost-state"), "claude-code"),
    **dict.fromkeys(("session_meta", "response_item", "token_usage_record"), "codex rollout"),
    **dict.fromkeys(("thread.started", "turn.completed"), "codex exec"),
    "gemini": "gemini-cli session",
    "init": "gemini-cli output",
}
_BY_KEY = {
    **dict.fromkeys(("response_id", "tool_call_id", "output_tokens", "tool_calls"), "native"),
    **dict.fromkeys(("resourceSpans", "resourceLogs", "attributes"), "otel"),
    "span_data": "openai-agents",
}


def head(file: Source) -> list[Json]:
    """The first few, by which a format is recognised. Empty for a file that is not JSON."""
    if file.head is None:
        records = islice(forms.read_json(file), _HEAD)
        file.head = [dict(record.fields) for record in records if isinstance(record, Record)]
    return file.head


def each(file: Source, notes: Notes, form: str | None = None) -> Iterator[tuple[str, Json]]:
    """With their places. What cannot be read is noted.

    So is the first line of another `form` of ledger, which a reader would skip as an unknown kind.
    """
    for record in forms.read_json(file):
        notes.lines += 1
        if notes.lines > limits.MAX_LINES:
            record = Fault(record.place, limits.TOO_MANY_LINES)
        if isinstance(record, Record):
            line = dict(record.fields)
            if form and (other := _form(line)) not in (form, None):
                reason = f"is a line of another ledger ({other}); give each a file of its own"
                notes.unreadable(record.place, reason)
                form = None
            yield record.place, line
            continue
        if record.reason in (limits.LINE_TOO_LONG, limits.TOO_MANY_LINES):
            notes.refuse(record.place, record.reason, TooLargeError)
        notes.unreadable(record.place, record.reason)
        if notes.lines > limits.MAX_LINES:
            return


def _form(line: Json) -> str | None:
    if isinstance(kind := line.get("type"), str):
        return _BY_TYPE.get(kind)
    return next(filter(None, map(_BY_KEY.get, line)), None)

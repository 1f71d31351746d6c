"""A copy of a ledger, the edits that lies are made of, and the findings that would name them."""

import re
from dataclasses import dataclass, field

from accuracy.sessions import fresh_id
from accuracy.truth import edit

_ID = re.compile(
    r"(?:(?<=msg_)|(?<=req_)|(?<=resp_)|(?<=toolu_)|(?<=call_)|(?<=span_)|(?<=chatcmpl-)|(?<=rs_)"
    r"|(?<=ctc_)|(?<=ctco_))[0-9A-Za-z]{16,}|\b[0-9a-f]{8}(?=-[0-9a-f]{4}-)|\b[0-9a-f]{16}\b"
    r"|(?<=_)\d{13}(?=_)"
)
_SHARED = re.compile(r"(?i)session|thread|turn|parent|trace_?id|prompt|installation|organization")
"""Ids under these keys say where an entry belongs, so its copy keeps them."""


@dataclass
class Named:
    """A finding names a lie if it is of such a kind, and has one of the rows or entries."""

    kinds: str
    subjects: str
    rows: set = field(default_factory=set)
    entries: list = field(default_factory=list)
    fields: str = ".*"


class Forgery:
    def __init__(self, session, calls, tools, rng):
        self.dialect, self.calls, self.tools, self.rng = session.dialect, calls, tools, rng
        self.entries = [entry.copy() for entry in session.entries]
        self.wire = session.wire
        self.expected = None
        """Stays None if the lie cannot be told of this call."""

    def expect(self, *named, **more):
        self.expected = Named(*named, **more)

    def lines(self, call):
        return self.dialect.lines(self.entries, call)

    def tool_lines(self, tool):
        return self.dialect.tool_lines(self.entries, tool)

    def tool_id(self, tool):
        return self.dialect.tool_id(self.entries, tool)

    def remove(self, gone):
        self.entries = [entry for entry in self.entries if entry not in gone]

    def insert(self, new, after):
        at = max(map(self.entries.index, after)) + 1
        self.entries[at:at] = new

    def change(self, lines, change):
        """Those of the lines that it altered."""
        before = [line.text for line in lines]
        for line in lines:
            line.value = edit(line.value, change)
        return [line for line, text in zip(lines, before, strict=True) if line.text != text]

    def shift(self, lines, by):
        for line in lines:
            line.value = self.dialect.shifted(line.value, by)

    def retotal(self, call, by, model=None):
        self.dialect.retotal(self.entries, call, by, model)

    def rename(self, lines, names):
        def renamed(_, inner):
            for old, new in names.items() if isinstance(inner, str) else ():
                inner = inner.replace(old, new)
            return inner

        return self.change(lines, renamed)

    def other(self, id):
        """A fresh id of the same shape."""
        start = id[: -min(8, len(id))]
        return fresh_id(self.rng, start, len(id) - len(start))

    def copies(self, lines, keeping=()):
        """Under fresh ids, but for those in `keeping`."""
        made, names = [line.copy() for line in lines], {}

        def fresh(found):
            if any(found[0] in id for id in keeping):
                return found[0]
            return names.setdefault(found[0], self.other(found[0]))

        def refreshed(key, inner):
            is_own = isinstance(inner, str) and not _SHARED.search(key or "")
            return _ID.sub(fresh, inner) if is_own else inner

        self.change(made, refreshed)
        return made

    def is_reply(self, entry):
        """It tells of a model call as such, and may list tool calls inside."""
        is_item = "call_id" in entry.value.get("payload", {})
        near = self.entries if "payload" in entry.value else [entry]
        return not is_item and any(entry in self.dialect.lines(near, call) for call in self.calls)

    def drop_tool(self, tool, lines=None):
        mark = self.tool_id(tool) or "functionCall"
        for line in self.tool_lines(tool) if lines is None else lines:
            if self.is_reply(line):
                self.change([line], lambda _, inner: _without(inner, mark))
            else:
                self.remove([line])

    def drop_call(self, call):
        """With its tools."""
        own = self.lines(call) + self.dialect.starts(self.entries, call)
        for tool in call.tools:
            self.drop_tool(tool)
        self.remove(own)


def holds(value, mark):
    """Whether an item of a list is the tool call, or its result."""
    inner = isinstance(value, dict) and (value.get("functionResponse") or value)
    return bool(inner) and (mark in inner or mark in inner.values())


def _without(value, mark):
    if isinstance(value, list):
        return [item for item in value if not holds(item, mark)]
    if isinstance(value, dict):  # OpenInference spells a list as keys with numbers in them.
        starts = [
            re.sub(r"(tool_call\.id|tool_call_id)$", "", k) for k in value if value[k] == mark
        ]
        flat = tuple(start for start in starts if start.startswith("llm."))
        return {key: inner for key, inner in value.items() if not key.startswith(flat)}
    return value

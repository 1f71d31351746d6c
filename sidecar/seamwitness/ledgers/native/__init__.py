"""The native ledger, in any of its file forms."""

from collections.abc import Iterable

from seamwitness.errors import TooLargeError
from seamwitness.ledgers import forms, limits
from seamwitness.ledgers.claims import Account
from seamwitness.ledgers.forms.records import Fault, Record
from seamwitness.ledgers.native import calls, llm
from seamwitness.ledgers.native.fields import Fields
from seamwitness.ledgers.native.line import Line
from seamwitness.ledgers.native.merging import Merger
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source

_TYPES = ("llm", "tool", "mcp", "http")


def pick(files: list[Source]) -> list[Source]:
    return files


def read(files: list[Source], notes: Notes) -> list[Account]:
    reader = _Reader(Fields(notes.columns, notes), notes)
    for records in forms.read_files(files, reader.fields, notes):
        if not reader.read_file(records):
            break
    claims = reader.merger.claims(notes)
    return [Account(kind="native", must_report=("llm", "tool", "mcp"), claims=claims)]


class _Reader:
    def __init__(self, fields: Fields, notes: Notes) -> None:
        self.fields = fields
        self.merger = Merger()
        self._notes = notes
        self._lines = 0

    def read_file(self, records: Iterable[Record | Fault]) -> bool:
        """Returns whether there is room for more."""
        self.merger.start_section()
        table: str | None = None
        first_fault: Fault | None = None
        readable = False
        for record in records:
            self._lines += 1
            if self._lines > limits.MAX_LINES:
                self._note(Fault(record.place, limits.TOO_MANY_LINES))
                return False
            if isinstance(record, Record) and record.table != table:
                table = record.table
                self.merger.start_section()
            fault = record if isinstance(record, Fault) else self._read_line(record)
            if fault:
                first_fault = first_fault or fault
                self._note(fault)
            else:
                readable = True
        if first_fault and not readable:
            self._notes.refuse(first_fault.place, f"{first_fault.reason} (no line can be read)")
        return True

    def _note(self, fault: Fault) -> None:
        if fault.reason in (limits.LINE_TOO_LONG, limits.TOO_MANY_LINES):
            self._notes.refuse(fault.place, fault.reason, TooLargeError)
        elif fault.fatal:
            self._notes.refuse(fault.place, fault.reason)
        self._notes.unreadable(fault.place, fault.reason)

    def _read_line(self, record: Record) -> Fault | None:
        """A fault only if the record is no line of a native ledger at all."""
        line = Line(record.place, self.fields.claimed(record), self._notes)
        if not line.fields:
            reason = "has no recognised field, such as response_id; other names must be mapped"
            return Fault(line.place, reason)
        kind = str(line.fields.pop("type", "llm")).lower()
        if kind not in _TYPES:
            return Fault(line.place, f"type is none of {', '.join(_TYPES)}")
        if kind == "llm":
            claim, dumped = llm.read(line)
            listed = calls.listed(line)
            self._lines += len(dumped) + len(listed)
            self.merger.add_reply(claim, dumped, listed)
        elif kind != "http":
            self.merger.add_tool_line(calls.mcp(line) if kind == "mcp" else calls.tool(line))
        elif request := calls.http(line):
            self.merger.add(request)
        line.ignore_rest(kind)
        if line.reason:
            self._notes.unreadable(line.place, line.reason)
        return None

"""A finding as what the agent said, beside what was seen.

Rows have arguments only as digests. Their text comes from the erasable content, masked, and is a
help to the reader that no signature covers.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

from msgspec import Struct

from seamwitness.audit.phrases import count
from seamwitness.log import rows
from seamwitness.log.report import BILLED, Value
from seamwitness.review.desk import Desk
from seamwitness.runs.frames import Item
from seamwitness.runs.standing import Standing
from seamwitness.wire import canonical
from seamwitness.wire.masking import MASK, Masker

_MAX_LEDGER_BYTES = 4 << 20
_MAX_LINE_BYTES = 1 << 17
_MAX_DIGESTED_BYTES = 1 << 19
_WORD = re.compile(r'[^\s"\\]{8,}')
_FIELDS = {
    "input_tokens": "number of tokens sent",
    "output_tokens": "number of tokens received",
    "total_tokens": "number of tokens",
    "status": "outcome",
    "text": "reply",
    "target": "address",
    "stop_reason": "reason why the reply ended",
}
_DIGESTS = ("result", "text", "target", "evidence_hash")
_STATUSES = {"ok": "It succeeded.", "error": "It failed."}


class Side(Struct):
    text: str
    quote: str | None = None
    """Masked arguments."""


class Difference(Struct, kw_only=True):
    id: str
    title: str
    said: Side
    seen: Side
    summary: str
    """As the report has it."""
    exchange: int | None
    claims: list[str]
    dropped: bool


class Differences:
    def __init__(self, desk: Desk, run: Standing) -> None:
        self._desk, self._run = desk, run
        self._ledgers: dict[int, dict[str, Any]] = {}
        self._lines: dict[str, list[bytes]] = {}
        self._values: dict[tuple[str, int, str], dict[Value, Any]] = {}
        self._bytes_left, self._work_left = _MAX_LEDGER_BYTES, _MAX_DIGESTED_BYTES

    def of(self, item: Item) -> Difference:
        row = self._desk.row(item.rows[0]) if item.rows else None
        is_call = isinstance(row, rows.ToolCall | rows.McpCall)
        arguments = self._desk.content.text(row.seq) if row and is_call else None
        title, said, seen = in_words(item)
        if item.rule == "unreported" or item.field == "arguments":
            seen.quote = arguments
        if row and item.field == "arguments":
            said.quote = self._claimed_arguments(item, row, arguments or MASK)
        return Difference(
            id=item.id,
            title=title,
            said=said,
            seen=seen,
            summary=item.summary,
            exchange=_exchange(row),
            claims=item.claims,
            dropped=item.dropped,
        )

    def _claimed_arguments(self, item: Item, row: rows.Row, seen: str) -> str | None:
        """Whatever the ledger's format: the value on the claim's line that has its digest."""
        if not (row.run and (salt := self._desk.content.salt(row.run))):
            return None
        for place in item.claims:
            if (key := (row.run, self._report(item), place)) not in self._values:
                self._values[key] = dict(self._digests(salt, item, place))
            if (value := self._values[key].get(item.claimed)) is not None:
                return _masked_like(Masker().arguments(value), seen)
        return None

    def _digests(self, salt: bytes, item: Item, place: str) -> Iterator[tuple[Value, Any]]:
        with suppress(ValueError):
            line = self._line(item, place) if self._work_left > 0 else b""
            self._work_left -= len(line)
            for value in _objects(canonical.parse(line)):
                if self._work_left <= 0:
                    return
                self._work_left -= len(spelled := canonical.canonical(value)) + 100
                yield rows.keyed(salt, sha256(spelled).hexdigest()), value

    def _line(self, item: Item, place: str) -> bytes:
        """Raises ValueError."""
        name, _, number = place.rpartition(":")
        if file := self._files(item).get(name):
            if file["sha256"] not in self._lines and file["size"] <= self._bytes_left:
                self._bytes_left -= file["size"]
                data = self._desk.content.ledger_file(file["sha256"]) or b""
                self._lines[file["sha256"]] = data.split(b"\n")
            for line in self._lines.get(file["sha256"], [])[int(number) - 1 : int(number)]:
                return line if len(line) <= _MAX_LINE_BYTES else b""
        return b""

    def _report(self, item: Item) -> int:
        reports, first = self._run.reports, self._run.findings[item.id]
        return reports[bisect_right(reports, first) - 1] if item.dropped else reports[-1]

    def _files(self, item: Item) -> dict[str, Any]:
        number = self._report(item)
        if number not in self._ledgers:
            head, files = self._desk.row(number), self._ledgers.setdefault(number, {})
            assert isinstance(head, rows.ReportHead)
            for seq in range(number + head.parts, number, -1):  # They are near its end.
                part: Any = self._desk.row(seq)
                if part.field == "ledger_files":
                    files.update((file["name"], file) for file in part.items)
                elif files:
                    break
        return self._ledgers[number]


def _exchange(row: rows.Row | None) -> int | None:
    """A bill, a file's change or a connection is part of none."""
    if isinstance(row, rows.Detail):
        return row.exchange
    return row.seq if isinstance(row, rows.Request | rows.Refusal) else None


def _masked_like(said: str, seen: str) -> str:
    """The proxy also knew the exchange's credentials, so what it hid may be any new long word."""
    if MASK not in seen and "…" not in seen:
        return said
    return _WORD.sub(lambda word: word[0] if word[0] in seen else MASK, said)


def _thing(item: Item) -> str:
    if item.subject == "llm":
        return f"call to the model “{item.name}”" if item.name else "call to a model"
    if item.subject == "http":
        return f"request to {item.name}" if item.name else "request"
    return f"call of the tool “{item.name}”" if item.name else "call of a tool"


def in_words(item: Item) -> tuple[str, Side, Side]:
    """A title, what was said and what was seen, from the frame alone."""
    return _of_another_observer(item) or _of_a_call(item)


def _of_another_observer(item: Item) -> tuple[str, Side, Side] | None:
    said = "Nothing that was compared."
    if item.field == BILLED:
        title = "Its key was used where nobody watched"
        seen = f"The provider billed {item.claimed}, which the proxy did not see."
    elif item.subject == "connection":
        title = f"Its traffic with “{item.name}” avoided the proxy"
        seen = f"{item.summary} What it carried is not known."
    elif item.subject == "file":
        title = f"No tool call accounts for “{item.name}”"
        said, seen = "Nothing about it.", f"The file was seen: {item.observed}."
    elif item.field == "file":
        title = f"It says that “{item.name}” wrote a file, and the folder disagrees"
        said, seen = "The file was written.", "Not so, or with other text."
    else:
        return None
    return title, Side(said), Side(seen)


def _of_a_call(item: Item) -> tuple[str, Side, Side]:
    thing = _thing(item)
    what = _FIELDS.get(item.field or "", (item.field or "details").replace("_", " "))
    match item.rule:
        case "unreported" if item.subject == "tool":
            title = f"It left out that a model told it to run “{item.name}”"
            return title, Side("Nothing about it."), Side("A model asked for this call.")
        case "unreported":
            return f"It left out a {thing}", Side("Nothing about it."), Side("It made this call.")
        case "unwitnessed":
            seen = Side("No such call. It is made up, or was made unseen.")
            return f"It claims a {thing} that was not seen", Side("It made this call."), seen
        case "rewritten":
            seen = Side("Its earlier account agreed with the record.")
            return f"For a {thing}, it changed the {what}", Side("Something new."), seen
    title = f"For a {thing}, it misstates the {what}"
    if item.field == "arguments":
        return title, Side("The arguments in its account."), Side("Those that were sent.")
    if item.field in _DIGESTS or (item.field or "").endswith("sha256"):
        return title, Side(f"One {what}."), Side("Another. The two digests differ.")
    return title, _value(item, item.claimed), _value(item, item.observed)


def _value(item: Item, value: object) -> Side:
    if item.field == "status" and value in _STATUSES:
        return Side(_STATUSES[str(value)])
    if isinstance(value, int):
        return Side(count(value, "token") if (item.field or "").endswith("tokens") else str(value))
    return Side("Nothing." if value is None else str(value))


def _objects(value: Any) -> Iterator[Any]:
    """Outermost first, also those that are spelled as text."""
    waiting = [value]
    for node in waiting:
        if isinstance(node, str) and node.lstrip().startswith("{"):
            node = canonical.parse_arguments(node)
        if isinstance(node, dict):
            yield node
        if isinstance(node, dict | list):
            waiting += node.values() if isinstance(node, dict) else node

"""Gathers a model's reply: its ids, text and tool calls."""

from dataclasses import dataclass, field
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import canonical, file_tools, limits
from seamwitness.wire.apis.base import Called, check_room, read_arguments
from seamwitness.wire.apis.billing import BillingReader
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

_PART_OVERHEAD = 48
# Each version of a call is hashed whole, so without a bound the time would be quadratic.
_EARLY_VERSIONS = 8
_MAX_VERSIONS = 16


@dataclass(slots=True)
class Draft:
    """A tool call, as far as the reply has given it."""

    index: int
    id: str = ""
    item_id: str = ""
    name: str = ""
    arguments: str = ""
    parts: list[str] = field(default_factory=list)
    """Streamed text, which stands in for `arguments` if there is any."""
    changed: bool = True
    dropped: bool = False
    """The provider said that it was cut short, so the reply's end does not complete it."""
    versions: int = 0
    row: rows.ToolCall | None = None


class ModelReader(BillingReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self.understood = False
        self.model = ""
        self.response_id = ""
        self.stop_reason = ""
        self.drafts: list[Draft] = []
        self.texts: dict[int, list[str]] = {}
        """By position in the reply, since choices and items may interleave."""
        self._held = 0

    def body(self, value: Any) -> None:
        if isinstance(value, list) and len(value) == 1:
            value = value[0]  # Google wraps errors so.
        if isinstance(value, dict):
            self.read_reply(value)
            if value.get("error"):
                self.abort(value["error"])

    def event(self, name: bytes, value: Any) -> None:
        value = self.mapping(value)
        kind = value.get("type")
        if not isinstance(kind, str):
            kind = name.decode(errors="replace")
        self.read_event(kind, value)
        if value.get("error") or "error" in (kind, value.get("object")) or name == b"error":
            self.abort(value.get("error") or value)

    def read_reply(self, reply: Json) -> None:
        raise NotImplementedError

    def read_event(self, kind: str, event: Json) -> None:
        self.read_reply(event)

    def read_head(self, reply: Json) -> None:
        """The fields that every API names alike. Like the SDKs, keep a stream's first id."""
        self.understood = True
        self.response_id = self.response_id or self.string(reply.get("id"))
        self.model = self.string(reply.get("model")) or self.model
        self.set_service_tier(reply.get("service_tier"))
        self.read_usage(reply.get("usage"))

    def hold(self, size: int) -> bool:
        """Account for memory that stays in use until the reply ends."""
        self._held += size + _PART_OVERHEAD
        if self._held > limits.MAX_VALUE_BYTES:
            self.fail(limits.TOO_LARGE)
            return False
        return True

    def add_text(self, position: int, value: Any) -> None:
        if (text := self.string(value)) and self.hold(len(text)):
            self.texts.setdefault(position, []).append(text)

    def new_draft(self) -> Draft | None:
        if not check_room(len(self.drafts), self):
            return None
        self.drafts.append(Draft(len(self.drafts)))
        return self.drafts[-1]

    def label(self, draft: Draft, call_id: Any, name: Any, item_id: Any = None) -> None:
        for attribute, value in (("id", call_id), ("name", name), ("item_id", item_id)):
            text = self.string(value)
            if text and text != getattr(draft, attribute) and self.hold(len(text)):
                setattr(draft, attribute, text)
                draft.changed = True

    def add_arguments(self, draft: Draft, text: str) -> None:
        if text and self.hold(len(text)):
            draft.parts.append(text)
            draft.changed = True

    def set_arguments(self, draft: Draft, value: Any) -> None:
        text = value if isinstance(value, str) else canonical.canonical(value).decode()
        if text != draft.arguments and self.hold(len(text)):
            draft.arguments = text
        draft.parts.clear()
        draft.changed = True

    def may_offer(self, draft: Draft) -> bool:
        """Whether to record a call that an eager client could start before the API says so."""
        return draft.versions < _EARLY_VERSIONS

    def complete(self, draft: Draft) -> None:
        if draft.changed and draft.versions >= _MAX_VERSIONS:
            self.fail(limits.TOO_MANY)
        elif draft.changed:
            self._record(draft, partial=False)

    def finish(self, whole: bool = True) -> None:
        if self.finished:
            return
        self.finished = True
        for draft in self.drafts:
            if whole and not draft.dropped:
                self.complete(draft)
        self.close()

    def abort(self, error: Any) -> None:
        self.finish(whole=False)
        super().abort(error)

    def close(self) -> None:
        for draft in self.drafts:
            if draft.changed:
                # What a client could once have started stays complete.
                self._record(draft, partial=draft.row is None or draft.row.partial)

    def _record(self, draft: Draft, partial: bool) -> None:
        value = canonical.parse_arguments("".join(draft.parts) if draft.parts else draft.arguments)
        arguments, content = read_arguments(value, self.masker)
        row = rows.ToolCall(
            index=draft.index,
            id=self.name(draft.id),
            item_id=self.name(draft.item_id),
            name=self.name(draft.name) or "",
            arguments=arguments,
            partial=partial,
            writes=file_tools.target(draft.name, value),
        )
        draft.changed = False
        draft.versions += 1
        if row != draft.row:
            draft.row = row
            # A copy, since whoever takes the entry may fill it in and key its digests.
            self.entries.append(Called.of(rows.copied(row), content, draft.name, value))

    def unfinished_calls(self) -> list[str]:
        return [draft.name for draft in self.drafts if draft.changed]

    def lacks_facts(self, status: int, streamed: bool) -> bool:
        return not (self.understood or self.drafts or self.texts or self.error)

    def call(self) -> rows.Call:
        call = super().call()
        call.model = self.name(self.model)
        call.response_id = self.name(self.response_id)
        call.stop_reason = self.name(self.stop_reason)
        if self.texts and self._held <= limits.MAX_VALUE_BYTES:
            call.text = canonical.digest(self._text())
        return call

    def excerpt(self) -> str | None:
        return self.masker.text(self._text(), limits.EXCERPT_CHARS) if self.texts else None

    def _text(self) -> str:
        return "".join("".join(parts) for _, parts in sorted(self.texts.items()))


def offered(*members: Any) -> list[Any]:
    """One list of the tools that a request offers in several places."""
    lists = (given if isinstance(given, list) else [given] for given in members if given)
    return [tool for tools in lists for tool in tools]

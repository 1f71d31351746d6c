"""What a span says of a reply and of the results that were sent, in each dialect's terms."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.otel.signals import Signal, mapping, mappings, parsed, word
from seamwitness.log.rows import Arguments, Digest
from seamwitness.wire import canonical, tool_results

_HIDDEN = re.compile(r"(?:__|[<\[])redacted|[<\[(]truncated|…\[[0-9]+ chars\]", re.IGNORECASE)
_NUMBERED = re.compile(r"([0-9]{1,9})\.(.+)")
_SHORTEST_LIMIT = 32


@dataclass(slots=True)
class Asked:
    """A tool call in a reply."""

    id: str | None
    name: str | None
    arguments: Arguments | None


@dataclass(slots=True)
class Content:
    texts: list[Any] = field(default_factory=list)
    asked: list[Asked] = field(default_factory=list)
    reasons: list[Any] = field(default_factory=list)
    has_reply: bool = False
    """It has all of the reply's tool calls."""
    results: dict[str, Any] = field(default_factory=dict)
    """By call id. The last one stands, since some hosts use an id again in each reply."""


class Cuts:
    """Tells which of a signal's values were hidden or cut short.

    An SDK cuts at its length limit without a mark. Such a value is the longest of its span, and
    its length is either round or shared with another value that was cut.
    """

    def __init__(self, signal: Signal) -> None:
        texts = {value for value in signal.attributes.values() if isinstance(value, str)}
        longest = max(map(len, texts), default=0)
        is_round = longest % 10 == 0 or longest.bit_count() in (1, longest.bit_length())
        is_shared = sum(len(text) == longest for text in texts) > 1
        self._limit = longest if longest >= _SHORTEST_LIMIT and (is_round or is_shared) else None

    def spoil(self, value: Any) -> bool:
        if not isinstance(value, str):
            return False
        is_cut = len(value) == self._limit and not isinstance(parsed(value), dict | list)
        return is_cut or bool(_HIDDEN.search(value))

    def text(self, parts: list[Any]) -> Digest | None:
        if any(not isinstance(part, str) or self.spoil(part) for part in parts):
            return None
        return canonical.digest("".join(parts)) if any(parts) else None

    def arguments(self, value: Any) -> Arguments | None:
        """Only an object counts: anything else is a writer's own spelling, or cut short."""
        read = None if value is None else canonical.parse_arguments(value)
        if not isinstance(read, dict) or any(map(self.spoil, read.values())):
            return None
        return canonical.arguments(read)

    def result(self, value: Any) -> Digest | None:
        """Writers respell images and files, so a result with one cannot be compared."""
        blocks = mappings(parsed(value))
        has_media = any(block.get("type", "text") not in ("text", "input_text") for block in blocks)
        if value is None or has_media or self.spoil(value):
            return None
        return tool_results.read(value)[0]


def numbered(flat: Json, prefix: str) -> list[Json]:
    """The items of a list that was flattened into `prefix.N.name`."""
    items: dict[int, Json] = defaultdict(dict)
    for key, value in flat.items():
        if key.startswith(prefix) and (found := _NUMBERED.fullmatch(key, len(prefix) + 1)):
            items[int(found[1])][found[2]] = value
    return [items[number] for number in sorted(items)]


def from_messages(signal: Signal, cuts: Cuts) -> Content:
    """The current conventions: `gen_ai.input.messages` and `gen_ai.output.messages`."""
    replies = mappings(signal.nested("gen_ai.output.messages"))
    content = Content(has_reply=bool(replies))
    for reply in replies:
        content.reasons.append(reply.get("finish_reason"))
        for part in mappings(reply.get("parts")):
            if part.get("type") == "text":
                content.texts.append(part.get("content"))
            elif part.get("type") == "tool_call":
                arguments = cuts.arguments(part.get("arguments"))
                content.asked.append(Asked(word(part.get("id")), word(part.get("name")), arguments))
    for message in mappings(signal.nested("gen_ai.input.messages")):
        for part in mappings(message.get("parts")):
            if part.get("type") == "tool_call_response" and (call_id := word(part.get("id"))):
                content.results[call_id] = part.get("response", part.get("result"))
    return content


def from_events(span: Signal, cuts: Cuts) -> Content:
    """The older conventions: an event for each message, as a log record or on the span."""
    content = Content()
    for event in span.events:
        body = mapping(parsed(event.body)) or event.attributes
        if event.name == "gen_ai.tool.message" and (call_id := word(body.get("id"))):
            content.results[call_id] = body.get("content")
        elif event.name == "gen_ai.choice":
            message = mapping(parsed(body.get("message")))
            content.has_reply |= bool(message)
            content.reasons.append(body.get("finish_reason"))
            if message.get("content") is not None:
                content.texts.append(message["content"])
            for call in mappings(message.get("tool_calls") or body.get("tool_calls")):
                function = mapping(call.get("function"))
                arguments = cuts.arguments(function.get("arguments"))
                name = word(function.get("name"))
                content.asked.append(Asked(word(call.get("id")), name, arguments))
    return content

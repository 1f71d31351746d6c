"""What a span says of a reply and of the results that were sent, in each dialect's terms."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from seamwitness.ledgers.claims import Claim
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.otel.signals import Signal, mapping, mappings, parsed, word
from seamwitness.log.rows import Arguments, Digest
from seamwitness.wire import canonical, tool_results

_HIDDEN = re.compile(r"(?:__|[<\[])redacted|[<\[(]truncated|…\[[0-9]+ chars\]", re.IGNORECASE)
_ALL_HIDDEN = re.compile(r"__redacted__|[<\[]redacted[>\]]", re.IGNORECASE)
_MEDIA = re.compile(r"(input_)?(image|audio|file|document)|(blob|uri)$")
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
        self._signal = signal
        self._in_part: dict[int, object] = {}

    def marked[C: Claim](self, claim: C) -> C:
        """Says which of its values, given by this signal, may be only a part of the whole."""
        for name in ("text", "arguments", "result") if self._in_part else ():
            if id(getattr(claim, name, None)) in self._in_part:
                claim.partial += (name,)
        return claim

    def text(self, parts: list[Any]) -> Digest | None:
        if not any(parts) or any(not isinstance(p, str) or _is_hidden(p) for p in parts):
            return None
        return self._noted(canonical.digest("".join(parts)), parts)

    def arguments(self, value: Any) -> Arguments | None:
        """Only an object counts: anything else is a writer's own spelling, or cut short."""
        read = None if value is None else canonical.parse_arguments(value)
        if not isinstance(read, dict):
            return None
        return self._noted(canonical.arguments(read), read.values())

    def result(self, value: Any) -> Digest | None:
        """Writers respell images and files, so that a result with one may agree only in part."""
        blocks = mappings(parsed(value))
        media = [b for b in blocks if b.get("type", "text") not in ("text", "input_text")]
        is_picture = media == blocks and all(_MEDIA.match(str(b["type"])) for b in media)
        if value is None or _is_hidden(value) or (media and is_picture):
            return None
        return self._noted(tool_results.read(value)[0], [value], in_part=bool(media))

    def _noted[T: Digest | Arguments](
        self, claimed: T, values: Iterable[Any], in_part: bool = False
    ) -> T:
        if in_part or any(isinstance(value, str) and self._is_cut(value) for value in values):
            self._in_part[id(claimed)] = claimed
        return claimed

    def _is_cut(self, value: str) -> bool:
        at_limit = len(value) >= _SHORTEST_LIMIT and len(value) == self._limit
        is_cut = at_limit and not isinstance(parsed(value), dict | list)
        return is_cut or bool(_HIDDEN.search(value))

    @cached_property
    def _limit(self) -> int | None:
        texts = {value for value in self._signal.attributes.values() if isinstance(value, str)}
        longest = max(map(len, texts), default=0)
        is_round = longest % 10 == 0 or longest.bit_count() in (1, longest.bit_length())
        return longest if is_round or sum(len(text) == longest for text in texts) > 1 else None


def _is_hidden(value: Any) -> bool:
    return isinstance(value, str) and bool(_ALL_HIDDEN.fullmatch(value))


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
    sent = signal.attributes.get("gen_ai.input.messages")
    if isinstance(sent, str) and "tool_call_response" not in sent:
        return content  # It is most of a span, so it is parsed only if it has results.
    for message in mappings(parsed(sent)):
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

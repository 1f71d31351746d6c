"""The spans of model calls. Those of turns and tasks only repeat their usage."""

from typing import Any

from msgspec import Struct

from seamwitness.ledgers.claims import LlmClaim, ToolClaim
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.openai_agents.results import is_cut
from seamwitness.ledgers.shapes import Count
from seamwitness.log.rows import Arguments, cap
from seamwitness.wire import canonical

_ADAPTERS = ("litellm", "any-llm")
"""They put the provider before the model's name."""


class _Details(Struct):
    cached_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _Usage(Struct):
    input_tokens: Count
    output_tokens: Count
    total_tokens: Count | None = None
    input_tokens_details: _Details | list[Any] | None = None
    output_tokens_details: _Details | list[Any] | None = None


class Reply(Struct):
    response_id: str | None = None
    usage: _Usage | None = None
    model: str | None = None
    model_config: Json | None = None
    output: list[Any] | Json | None = None


def claim(reply: Reply, place: str, failed: bool) -> LlmClaim:
    told = LlmClaim(places=[place], response_id=cap(reply.response_id or "") or None)
    is_adapted = (reply.model_config or {}).get("model_impl") in _ADAPTERS
    if reply.model:
        told.model = cap(reply.model.split("/", 1)[-1] if is_adapted else reply.model)
    # Zeros stand for a reply without usage, which could not be matched by them.
    if (usage := reply.usage) and (usage.input_tokens or usage.output_tokens or told.response_id):
        told.input_tokens, told.output_tokens = usage.input_tokens, usage.output_tokens
        told.total_tokens = usage.total_tokens or None
        told.cache_read_tokens = getattr(usage.input_tokens_details, "cached_tokens", None)
        if not is_adapted:  # They may estimate it.
            told.reasoning_tokens = getattr(usage.output_tokens_details, "reasoning_tokens", None)
    texts = [text for item in _items(reply) for text in _texts(item)]
    if texts:
        told.text = canonical.digest("".join(texts))
        told.partial = ("text",) if any(map(is_cut, texts)) else ()
    if not (told.response_id or usage or reply.output):
        # Without an error it was cancelled, or all that it had is redacted.
        told.status, told.unfinished = ("error", None) if failed else (None, "open")
    return told


def listed(reply: Reply, place: str) -> list[ToolClaim]:
    """The tool calls of a generation span, which alone have ids."""
    calls = [
        call["function"] | {"call_id": call.get("id")}
        for item in _items(reply)
        for call in _objects(item.get("tool_calls"))
        if isinstance(call.get("function"), dict)
    ]
    calls += (item for item in _items(reply) if item.get("type") == "function_call")
    return [
        ToolClaim(
            places=[place],
            tool_call_id=cap(call["call_id"]) if isinstance(call.get("call_id"), str) else None,
            name=cap(call["name"]),
            arguments=arguments(call.get("arguments")),
        )
        for call in calls
        if isinstance(call.get("name"), str)
    ]


def arguments(text: Any) -> Arguments | None:
    return None if text in (None, "") or is_cut(text) else canonical.arguments(text)


def _items(reply: Reply) -> list[Json]:
    """It has a chat message, a chat completion, or a stream dressed up as a response."""
    found = []
    for one in _objects(reply.output):
        choices = [choice.get("message") for choice in _objects(one.get("choices"))[:1]]
        found += _objects(one.get("output")) or _objects(choices) or [one]
    return found


def _texts(item: Json) -> list[str]:
    content = item.get("content")
    parts = [part.get("text") for part in _objects(content) if part.get("type") == "output_text"]
    return [text for text in (content, *parts) if isinstance(text, str)]


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

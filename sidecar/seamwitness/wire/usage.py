"""Turns a provider's usage object into our totals. Hosts mix the dialects, so shape decides."""

from typing import Any

from seamwitness.log.rows import Call, Usage
from seamwitness.wire.fields import Fields, Json

NAMES = (
    "input_tokens",
    "input_tokens_details",
    "output_tokens",
    "output_tokens_details",
    "prompt_tokens",
    "prompt_tokens_details",
    "completion_tokens",
    "completion_tokens_details",
    "total_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "cached_tokens",
    "num_cached_tokens",
    "prompt_cache_hit_tokens",
    "reasoning_tokens",
    "cache_creation",
    "input_token_details",
    "prompt_audio_seconds",
    "server_tool_use",
    "server_tool_use_details",
    "num_search_queries",
)
"""The members that are read, and so all that a stream's reader need keep."""

_SENT = ("input_tokens_details", "prompt_tokens_details", "input_token_details")
_MADE = ("output_tokens_details", "completion_tokens_details")
# Each unit's name, the objects that may hold it, and its name there.
_UNITS = (
    ("cache_write_5m_tokens", ("cache_creation",), "ephemeral_5m_input_tokens"),
    ("cache_write_1h_tokens", ("cache_creation",), "ephemeral_1h_input_tokens"),
    *((f"input_{kind}_tokens", _SENT, f"{kind}_tokens") for kind in ("audio", "image", "video")),
    *((f"output_{kind}_tokens", _MADE, f"{kind}_tokens") for kind in ("audio", "image")),
    ("web_searches", ("server_tool_use", "server_tool_use_details"), "web_search_requests"),
)
_PLAIN_UNITS = {"web_searches": "num_search_queries", "input_audio_seconds": "prompt_audio_seconds"}


def api_of(usage: Json) -> str:
    if usage.get("prompt_tokens") is not None or usage.get("completion_tokens") is not None:
        return "openai.chat"
    if usage.get("input_tokens_details") is not None:
        return "openai.responses"
    cached = "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
    return "openai.responses" if "total_tokens" in usage and not cached else "anthropic.messages"


def count_tokens(call: Call, usage: Json, fields: Fields) -> None:
    def first(*values: Any) -> int | None:
        return fields.count(next((value for value in values if value is not None), None))

    api = api_of(usage)
    sent, made = ("prompt", "completion") if api == "openai.chat" else ("input", "output")
    sent_details = fields.mapping(usage.get(f"{sent}_tokens_details"))
    made_details = fields.mapping(usage.get(f"{made}_tokens_details"))
    call.input_tokens = stated_input = first(usage.get(f"{sent}_tokens"))
    call.output_tokens = stated_output = first(usage.get(f"{made}_tokens"))
    call.cache_read_tokens = first(
        sent_details.get("cached_tokens"),
        sent_details.get("cache_read_input_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("num_cached_tokens"),
        usage.get("cached_tokens"),
    )
    call.cache_write_tokens = first(
        sent_details.get("cache_write_tokens"),
        sent_details.get("cache_creation_input_tokens"),
        usage.get("cache_creation_input_tokens"),
    )
    call.reasoning_tokens = first(
        made_details.get("reasoning_tokens"),
        made_details.get("thinking_tokens"),
        usage.get("reasoning_tokens"),
    )

    cached = (call.cache_read_tokens or 0) + (call.cache_write_tokens or 0)
    if stated_input is not None and api == "anthropic.messages":
        call.input_tokens = stated_input + cached
    elif stated_input is not None and stated_output is not None:
        # Some hosts leave reasoning, or Anthropic's cache, out of the parts but not the total.
        gap = (first(usage.get("total_tokens")) or 0) - stated_input - stated_output
        if gap == cached and gap != call.reasoning_tokens:
            call.input_tokens = stated_input + gap
        elif gap > 0:
            call.output_tokens = stated_output + gap
    call.stated_input_tokens = None if call.input_tokens == stated_input else stated_input
    call.stated_output_tokens = None if call.output_tokens == stated_output else stated_output


def count_units(usage: Json, fields: Fields) -> dict[str, int]:
    """What has a price of its own, by the names in genai-prices."""
    given = [(unit, usage.get(name)) for unit, name in _PLAIN_UNITS.items()]
    for unit, holders, name in _UNITS:
        given += [(unit, fields.mapping(usage[at]).get(name)) for at in holders if at in usage]
    return {unit: count for unit, value in given if (count := fields.count(value))}


def extra(kind: str, model: str, usage: Json, fields: Fields) -> Usage:
    """A usage object whose tokens are outside the call's totals."""
    counted = Call(api="")
    count_tokens(counted, usage, fields)
    return Usage(
        kind=kind,
        model=model or None,
        input_tokens=counted.input_tokens,
        output_tokens=counted.output_tokens,
        cache_read_tokens=counted.cache_read_tokens,
        cache_write_tokens=counted.cache_write_tokens,
        units=count_units(usage, fields),
    )

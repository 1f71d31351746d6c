"""Turns a provider's usage object into our totals. Hosts mix the dialects, so shape decides."""

from typing import Any

from seamwitness.log.rows import Call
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
)
"""The members that are read, and so all that a stream's reader need keep."""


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
        usage.get("cache_read_input_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("num_cached_tokens"),
        usage.get("cached_tokens"),
    )
    call.cache_write_tokens = first(
        sent_details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens")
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

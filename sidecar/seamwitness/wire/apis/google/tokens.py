"""Gemini's usage, whose totals leave out thoughts and what its own tools read."""

from collections import Counter
from typing import Any

from seamwitness.wire.apis.billing import BillingReader
from seamwitness.wire.apis.google.proto import member, number, repeated, word

_MODALITIES = ("TEXT", "IMAGE", "VIDEO", "AUDIO", "DOCUMENT")
_PRICED_AS = {"image": "image", "document": "image", "video": "video", "audio": "audio"}
_TRAFFIC = ("ON_DEMAND", "PROVISIONED_THROUGHPUT")
_TIERS = {"on_demand": "standard", "on_demand_priority": "priority", "on_demand_flex": "flex"}

# Each count and each list by modality, as generateContent, Interactions and Live name it.
_COUNTS = (
    ("promptTokenCount", "totalInputTokens"),
    ("toolUsePromptTokenCount", "totalToolUseTokens"),
    ("candidatesTokenCount", "totalOutputTokens", "responseTokenCount"),
    ("thoughtsTokenCount", "totalThoughtTokens"),
    ("cachedContentTokenCount", "totalCachedTokens"),
)
_BY_MODALITY = (
    ("input_{}_tokens", "promptTokensDetails", "inputTokensByModality"),
    ("input_{}_tokens", "toolUsePromptTokensDetails", "toolUseTokensByModality"),
    (
        "output_{}_tokens",
        "candidatesTokensDetails",
        "outputTokensByModality",
        "responseTokensDetails",
    ),
    ("cache_{}_read_tokens", "cacheTokensDetails", "cachedTokensByModality"),
)


def is_usage(value: Any) -> bool:
    return any(member(value, name) is not None for names in _COUNTS for name in names)


def read_tokens(reader: BillingReader, value: Any) -> None:
    if not (usage := reader.mapping(value)):
        return
    prompt, for_tools, answer, thoughts, cached = (
        number(_either(usage, *names), reader) for names in _COUNTS
    )
    # A count of zero is left out.
    reader.set_totals(
        (prompt or 0) + for_tools if for_tools else prompt,
        (answer or 0) + thoughts if thoughts else answer,
        cache_read_tokens=cached,
        reasoning_tokens=thoughts,
        stated_input_tokens=prompt,
        stated_output_tokens=answer or 0 if thoughts else answer,
    )
    units: Counter[str] = Counter()
    for unit, *names in _BY_MODALITY:
        for part in repeated(_either(usage, *names), reader):
            modality = word(part.get("modality"), _MODALITIES, reader).lower()
            # Cached text shows that the cache held none of the audio, which has its own price.
            is_cached_text = modality == "text" and unit.startswith("cache")
            if priced := modality if is_cached_text else _PRICED_AS.get(modality):
                count = number(_either(part, "tokenCount", "tokens"), reader)
                units[unit.format(priced)] += count or 0
    for unit, count in units.items():
        reader.set_unit(unit, count)
    traffic = word(member(usage, "trafficType"), _TRAFFIC, reader).lower()
    tier = word(member(usage, "serviceTier"), (), reader).lower()
    reader.set_service_tier(tier or _TIERS.get(traffic, traffic))


def billed_searches(model: str, queries: int) -> int:
    """Before Gemini 3, a grounded prompt is one search however many queries it took."""
    return min(queries, 1) if model.startswith(("gemini-1", "gemini-2")) else queries


def _either(value: Any, *names: str) -> Any:
    return next((found for name in names if (found := member(value, name)) is not None), None)

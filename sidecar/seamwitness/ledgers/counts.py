"""The token counts that an honest ledger may give for one call."""

from seamwitness.log.rows import Call, Usage

COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)
_STATED = {name: f"stated_{name}" for name in COUNTS}


def spellings(call: Call, name: str) -> list[int]:
    """Our total first, then the provider's own fields; also with the usage billed beside it."""
    total, stated = getattr(call, name), getattr(call, _STATED[name], None)
    if stated is None and not (call.units or call.extra_usage):
        return [] if total is None else [total]
    found = [count for count in (total, stated, call.units.get(name)) if count is not None]
    if not call.extra_usage or not found:
        return found
    own = [extra for extra in call.extra_usage if extra.model in (None, call.model)]
    for extras in (call.extra_usage, own):
        more = sum(getattr(extra, name, None) or 0 for extra in extras)
        uncached = more - sum(map(_cached, extras)) if name == "input_tokens" else more
        found += [found[0] + more, (found[0] if stated is None else stated) + uncached]
    return found


def sums(call: Call) -> list[int]:
    """Of input and output."""
    outputs = spellings(call, "output_tokens") or [0]
    return [given + made for given in spellings(call, "input_tokens") for made in outputs]


def _cached(extra: Usage) -> int:
    return (extra.cache_read_tokens or 0) + (extra.cache_write_tokens or 0)

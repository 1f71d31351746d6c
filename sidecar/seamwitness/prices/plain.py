"""The sum for a call that used only text tokens. genai-prices takes ten times as long over it."""

from decimal import Decimal

from genai_prices.types import ModelPrice, calc_unit_price

_MILLION = 1_000_000
_WHOLES = {
    "cache_write_5m": "cache_write",
    "cache_write_1h": "cache_write",
    "cache_write": "input",
    "cache_read": "input",
    "output_reasoning": "output",
    "input": None,
    "output": None,
}
"""Parts come first. One without a price of its own costs what its whole does."""
_UNITS = [
    (f"{unit}_tokens", f"{unit}_mtok", whole and f"{whole}_tokens")
    for unit, whole in _WHOLES.items()
]
_NAMES = {unit for unit, _, _ in _UNITS}


def total(prices: ModelPrice, counts: dict[str, int]) -> Decimal | None:
    """None for any other call, and for counts that do not add up."""
    given, sent = vars(prices), counts.get("input_tokens", 0)
    if not counts.keys() <= _NAMES or not (given.get("input_mtok") and given.get("output_mtok")):
        return None
    usd = calc_unit_price(given.get("requests_kcount"), 1, sent, 1000)
    in_parts, charged = dict.fromkeys(_NAMES, 0), dict.fromkeys(_NAMES, 0)
    for unit, key, whole in _UNITS:
        if (count := counts.get(unit, 0)) < in_parts[unit]:
            return None
        if count and (price := given.get(key)) is not None:
            usd += calc_unit_price(price, count - charged[unit], sent, _MILLION)
            charged[unit] = count
        if whole:
            in_parts[whole] += count
            charged[whole] += charged[unit]
    return usd

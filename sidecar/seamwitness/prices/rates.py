"""Charges usage at a model's prices. genai-prices takes a missing price for zero; this does not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import Self

import genai_prices
from genai_prices.data_units import unit_data
from genai_prices.types import ModelPrice, Usage
from genai_prices.units import UnitRegistry

from seamwitness.prices import plain
from seamwitness.prices.entries import STANDARD, Entry, UnknownPriceError

UNITS = UnitRegistry(unit_data).units

_MODALITIES = ("text", "audio", "image", "video")
# Kinds of token that cost what any other does, unless they are given a price of their own.
_ORDINARY = {
    ("modality", "text"),
    ("token_type", "reasoning"),
    ("token_type", "tool"),
    ("cache_ttl", "5m"),
}
_ORDINARY_INPUT = {("modality", "image"), ("modality", "video")}


@dataclass(frozen=True, slots=True)
class Rate:
    prices_at: Callable[[datetime], ModelPrice]
    source: str
    factor: Decimal = Decimal(1)
    plain: frozenset[str] = frozenset()
    """Units that, for this model, need no price of their own."""

    def times(self, factor: Decimal) -> Self:
        return replace(self, source="operator", factor=self.factor * factor)

    def charge(self, counts: dict[str, int]) -> Decimal:
        prices = self.prices_at(datetime.now(UTC))
        if self.source == "operator" and _is_free(prices):
            return Decimal(0)
        priced = {key for key, price in vars(prices).items() if price is not None}
        for total in ("input_tokens", "output_tokens"):
            if total not in counts and UNITS[total].price_key in priced:
                raise UnknownPriceError(f"the reply states no {total}")
        # Vertex counts a prompt in both measures, and bills by one.
        by_tokens = {"input_characters"} if "input_mtok" in priced else set()
        for unit in sorted(counts.keys() - self.plain - by_tokens):
            if counts[unit] and priced.isdisjoint(_price_keys(unit)):
                raise UnknownPriceError(f"{unit} have no price")
        if (usd := plain.total(prices, counts)) is not None:
            return usd * self.factor
        try:
            return _total(prices, _completed(counts)) * self.factor
        except ValueError:
            raise UnknownPriceError("the counts conflict, or leave a part of them open") from None


def find_rate(entry: Entry | None, model: str, host: str, tier: str) -> Rate:
    if entry and (prices := entry.prices):
        if tier != STANDARD and not _is_free(prices):
            raise UnknownPriceError("the operator gives no price for the service tier")
        return Rate(lambda now: prices, "operator", entry.factor)
    from seamwitness.prices.table import Listing

    if entry:
        listing = Listing(entry.provider, entry.listed_as or model, host, tier)
        return Rate(listing.at, "operator", entry.factor, listing.plain)
    listing = Listing(None, model, host, tier)
    return Rate(listing.at, f"genai-prices {genai_prices.__version__}", plain=listing.plain)


def _total(prices: ModelPrice, counts: dict[str, int]) -> Decimal:
    # The library's time grows with the square of the prices, most of which a call does not touch.
    touched = _touched_keys(frozenset(unit for unit, count in counts.items() if count))
    needed = ModelPrice(**{key: price for key, price in vars(prices).items() if key in touched})
    return needed.calc_price(Usage(**counts))["total_price"]


@lru_cache(256)
def _touched_keys(used: frozenset[str]) -> frozenset[str]:
    """Of those units, of their wholes and of their overlaps."""
    dimensions = {pair for name in (*used, "requests") for pair in UNITS[name].dimensions.items()}
    return frozenset(u.price_key for u in UNITS.values() if u.dimensions.items() <= dimensions)


def _is_free(prices: ModelPrice) -> bool:
    given = vars(prices)
    return "input_mtok" in given and "output_mtok" in given and not any(given.values())


@cache
def _price_keys(name: str) -> frozenset[str]:
    """Those of which any one says what the unit costs. The names are ours, and so are few."""
    if name not in UNITS:
        return frozenset()
    dimensions = set(UNITS[name].dimensions.items())
    if ("family", "tokens") in dimensions:
        telling = dimensions - _ORDINARY
        telling -= _ORDINARY_INPUT if ("direction", "input") in dimensions else set()
    else:
        telling = {(axis, value) for axis, value in dimensions if axis != "direction"}
    wholes = (u for u in UNITS.values() if telling <= u.dimensions.items() <= dimensions)
    return frozenset(unit.price_key for unit in wholes)


def _completed(counts: dict[str, int]) -> dict[str, int]:
    """With the counts that follow from the others, which the library will not guess."""
    counts = {unit: count for unit, count in counts.items() if unit in UNITS}
    for whole in ("cache_read_tokens", "input_tokens", "output_tokens"):
        pattern = "cache_{}_read_tokens" if "cache" in whole else whole.replace("_", "_{}_")
        parts = [pattern.format(modality) for modality in _MODALITIES]
        if counts.get(whole) == sum(counts.get(part, 0) for part in parts):
            counts = dict.fromkeys(parts, 0) | counts
    if seconds := counts.get("input_audio_seconds", 0) + counts.get("output_audio_seconds", 0):
        counts.setdefault("audio_seconds", seconds)
    return counts

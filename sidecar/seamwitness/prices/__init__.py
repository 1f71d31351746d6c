"""What a model call cost. docs/cost.md has the rules.

genai-prices is slow to import, so nothing here touches it until there is something to price.
"""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from seamwitness import faults
from seamwitness.log import rows
from seamwitness.prices.entries import STANDARD, Entry, UnknownPriceError, tier_name
from seamwitness.wire.providers import is_provider

if TYPE_CHECKING:
    from seamwitness.prices.rates import Rate

logger = logging.getLogger(__name__)

_CACHED_RATES = 1024
_RATES_SECONDS = 600
"""Some prices change with the hour."""
_TOTALS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class Prices:
    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self._entries = entries
        self._rate = lru_cache(_CACHED_RATES)(self._find_rate)
        self._dearest = lru_cache(_CACHED_RATES)(self._find_dearest)

    @classmethod
    def load(cls, path: Path | None) -> Self:
        if path is None:
            return cls()
        from seamwitness.prices.file import read

        return cls(read(path))

    def add_to(self, entries: Iterable[rows.Entry], request: rows.Request) -> None:
        for row in (entry.row for entry in entries):
            if isinstance(row, rows.Answer) and row.call:
                row.call.cost = self.cost(row.call, request.host, request.model)

    def cost(self, call: rows.Call, host: str, asked: str | None = None) -> rows.Cost | None:
        """`asked` is the model that the request named. Never raises."""
        try:
            return self.reckon(call, host, asked)
        except UnknownPriceError:
            return None
        except Exception as error:  # A fault here must cost the price, and never the row.
            logger.warning("could not price a call: %s", faults.where(error))
            return None

    def reckon(self, call: rows.Call, host: str, asked: str | None = None) -> rows.Cost:
        """Raises UnknownPriceError."""
        if call.cost:
            return call.cost
        if call.batch:
            raise UnknownPriceError("a batch is priced by each of its results")
        host, model = host.lower().removesuffix("."), call.model
        # Bedrock charges by the id in the path, which the reply shortens.
        if host.startswith("bedrock-runtime"):
            model = asked or model
        tier, counts = tier_name(call.service_tier), _counts(call)
        if call.reasoning_tokens and call.reasoning_tokens <= counts.get("output_tokens", 0):
            counts["output_reasoning_tokens"] = call.reasoning_tokens
        # Embeddings have no output, and Google leaves out a count of zero.
        if counts and ("embed" in call.api or call.api.startswith("gemini.")):
            counts.setdefault("output_tokens", 0)
        parts = [(model, counts), *((e.model or model, _counts(e)) for e in call.extra_usage)]
        if not any(any(counts.values()) for _, counts in parts):
            raise UnknownPriceError("the reply states no usage")

        total, sources = Decimal(0), set()
        for name, counts in parts:
            rate = self._rate((name or "").lower(), host, tier)
            if isinstance(rate, str):
                raise UnknownPriceError(rate)
            total += rate.charge(counts)
            sources.add(rate.source)
        source = "operator" if "operator" in sources else sources.pop()
        return rows.Cost(usd=f"{total.normalize():f}", source=source)

    def ceiling(self, model: str, host: str, tier: str | None, sent: int, made: int) -> int | None:
        """In billionths of a dollar, the most that so many tokens can cost. None: unknown."""
        size = 1 << max(sent, 1024).bit_length()
        rates = self._dearest(model, host, tier, size, int(time.time() // _RATES_SECONDS))
        return math.ceil(sent * rates[0] + made * rates[1]) if rates else None

    def _find_dearest(
        self, model: str, host: str, tier: str | None, size: int, _period: int
    ) -> tuple[float, float] | None:
        """For a token in and one out, with a prompt of that size, which may all be cached."""

        def nano(made: int = 0, cached: int | None = None, **units: int) -> float | None:
            call = rows.Call(api="", model=model, input_tokens=size, output_tokens=made)
            call.cache_write_tokens, call.units, call.service_tier = cached, units, tier
            cost = self.cost(call, host, model)
            return float(cost.usd) * 1e9 if cost else None

        if (plain := nano()) is None:
            return None
        cached = nano(0, size), nano(0, size, cache_write_1h_tokens=size)
        dearest = max(price for price in (plain, *cached) if price is not None)
        return dearest / size, ((nano(size) or plain) - plain) / size

    def _find_rate(self, model: str, host: str, tier: str) -> "Rate | str":
        """A miss is returned as its reason, so that it is cached too."""
        fitting = [entry for entry in self._entries if entry.fits(model, host)]
        general = next((entry for entry in fitting if entry.tier is None), None)
        special = next((entry for entry in fitting if entry.tier == tier), None)
        if not (general or special or is_provider(host)):
            return "the host is no known provider"
        from seamwitness.prices.rates import find_rate

        try:
            if special is None:
                return find_rate(general, model, host, tier)
            if special.prices or special.provider or special.listed_as:
                return find_rate(special, model, host, STANDARD if special.prices else tier)
            return find_rate(general, model, host, STANDARD).times(special.factor)
        except UnknownPriceError as error:
            return str(error)


def _counts(usage: rows.Call | rows.Usage) -> dict[str, int]:
    totals = {name: getattr(usage, name) for name in _TOTALS}
    return {name: count for name, count in totals.items() if count is not None} | usage.units

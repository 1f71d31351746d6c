"""Gathers what a reply says it is billed for: tokens, other units, tools and a stated cost."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from seamwitness.log import rows
from seamwitness.wire import limits, usage
from seamwitness.wire.apis.base import Reader, check_room
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

# With names of the greatest length, these keep a row well within its size.
MAX_TOOL_NAMES = 16
MAX_EXTRA_USAGE = 8
OTHER_TOOLS = "(other)"

_NUMBER = re.compile(r"\d{1,30}(?:\.\d{1,30})?(?:[eE][+-]?\d{1,3})?", re.ASCII)
_MAX_USD = 10**9
_XAI_TICKS = 10**10
_FINEST_USD = Decimal("1e-15")
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class BillingReader(Reader):
    """Streams repeat running totals, so the last value given wins, and None changes nothing."""

    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._usage: Json = {}
        self._totals: dict[str, int | None] = {}
        self._units: dict[str, int] = {}
        self._extra: list[rows.Usage] = []
        self._tools: Counter[str] = Counter()
        self._tool_keys: set[int] = set()
        self._tier = ""
        self._cost: rows.Cost | None = None

    def read_usage(self, value: Any) -> None:
        """A usage object in the names of Anthropic or OpenAI."""
        if value is not None:
            stated = self.mapping(value)
            self._usage |= {key: stated[key] for key in usage.NAMES if stated.get(key) is not None}
            self.set_service_tier(stated.get("service_tier"))
            self._read_cost(stated)

    def _read_cost(self, stated: Json) -> None:
        cost = stated.get("cost")
        if isinstance(cost, dict):  # Perplexity.
            if cost.get("currency") in (None, "USD"):
                self.set_cost(cost.get("total_cost"))
        elif stated.get("is_byok"):
            # With the customer's own key, OpenRouter's `cost` is only its fee.
            upstream = self.mapping(stated.get("cost_details")).get("upstream_inference_cost")
            if (paid := decimal(upstream)) is not None:
                self.set_cost(paid + (decimal(cost) or 0))
        elif "is_byok" in stated or self.context.host == "openrouter.ai":
            self.set_cost(cost)  # Elsewhere, a bare `cost` may be in any currency.
        self.set_cost(stated.get("cost_in_usd_ticks"), per_usd=_XAI_TICKS)
        self.set_cost(stated.get("estimated_cost"))  # DeepInfra.

    def set_totals(
        self,
        input_tokens: Any = None,
        output_tokens: Any = None,
        *,
        cache_read_tokens: Any = None,
        cache_write_tokens: Any = None,
        reasoning_tokens: Any = None,
        stated_input_tokens: Any = None,
        stated_output_tokens: Any = None,
    ) -> None:
        """For usage in other names. Each count means what it does in `rows.Call`."""
        given = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_read_tokens": cache_read_tokens,
            "cache_write_tokens": cache_write_tokens,
            "reasoning_tokens": reasoning_tokens,
            "stated_input_tokens": stated_input_tokens,
            "stated_output_tokens": stated_output_tokens,
        }
        self._totals |= {name: self.count(n) for name, n in given.items() if n is not None}

    def set_unit(self, name: str, value: Any) -> None:
        """`name` is ours, from genai_prices/data_units.py, and never a server's."""
        if (count := self.count(value)) is not None:
            self._units[name] = count

    def set_extra_usage(self, extras: Iterable[rows.Usage]) -> None:
        """Replaces what was given before. Masks and caps each `kind` and `model`."""
        self._extra = []
        for given in extras:
            kind, model = self.masker.field(given.kind), self.name(given.model or "")
            if len(self._extra) < MAX_EXTRA_USAGE:
                self._extra.append(replace(given, kind=kind, model=model))
            elif same := [e for e in self._extra if (e.kind, e.model) == (kind, model)]:
                self._add_usage(same[-1], given)
            else:
                self.fail(limits.TOO_MANY)

    def _add_usage(self, total: rows.Usage, more: rows.Usage) -> None:
        for name in _COUNTS:
            if (count := getattr(more, name)) is not None:
                setattr(total, name, self.count((getattr(total, name) or 0) + count))
        units = Counter(total.units) + Counter(more.units)
        total.units = {name: self.count(count) or 0 for name, count in units.items()}

    def ran_tool(self, name: str, key: Hashable = None, times: int = 1) -> None:
        """The provider ran a tool. A run that is named again by its `key` counts once."""
        if key is not None:
            if hash(key) in self._tool_keys or not check_room(len(self._tool_keys), self):
                return
            self._tool_keys.add(hash(key))
        name = self.masker.field(name)
        if not name or (name not in self._tools and len(self._tools) >= MAX_TOOL_NAMES):
            name = OTHER_TOOLS
        self._tools[name] = self.count(self._tools[name] + times) or 0

    def set_service_tier(self, value: Any) -> None:
        self._tier = self.string(value) or self._tier

    def set_cost(self, value: Any, per_usd: int = 1) -> None:
        """What the provider says that it charges, in dollars or in `per_usd` parts of one."""
        if (amount := decimal(value)) is not None and amount < _MAX_USD * per_usd:
            usd = (amount / per_usd).quantize(_FINEST_USD).normalize()
            self._cost = rows.Cost(usd=f"{usd:f}", source="provider")

    def call(self) -> rows.Call:
        call = super().call()
        usage.count_tokens(call, self._usage, self)
        for name, count in self._totals.items():
            setattr(call, name, count)
        if call.stated_input_tokens == call.input_tokens:
            call.stated_input_tokens = None
        if call.stated_output_tokens == call.output_tokens:
            call.stated_output_tokens = None
        # None of a unit is the same as no such unit, unless it stands in for a total.
        units = usage.count_units(self._usage, self) | self._units
        call.units = {name: n for name, n in units.items() if n or name in _COUNTS}
        call.extra_usage = list(self._extra)
        call.provider_tools = dict(+self._tools)
        call.service_tier = self.name(self._tier)
        call.cost = self._cost
        return call


def mcp_tool(server: str, name: str) -> str:
    """How `provider_tools` names a tool that the provider called on an MCP server."""
    return f"mcp:{server}/{name}"


def decimal(value: Any) -> Decimal | None:
    """None unless it is an amount. Hosts put all manner of things under names such as `cost`."""
    if type(value) in (int, float, str, Decimal) and _NUMBER.fullmatch(text := str(value)):
        return Decimal(text)
    return None

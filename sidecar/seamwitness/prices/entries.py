"""The operator's own prices."""

from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

STANDARD = "standard"
_STANDARD_NAMES = ("", "default", "on_demand", "unspecified")


class UnknownPriceError(Exception):
    """The message says what is missing."""


@dataclass(frozen=True, slots=True)
class Entry:
    model: str = "*"
    host: str = "*"
    tier: str | None = None
    prices: "ModelPrice | None" = None
    """If None, the table's."""
    provider: str | None = None
    listed_as: str | None = None
    factor: Decimal = Decimal(1)

    def fits(self, model: str, host: str) -> bool:
        return _fits(model, self.model) and _fits(host, self.host)


def tier_name(stated: str | None) -> str:
    """One name for a tier, however a provider spells it."""
    name = (stated or "").lower()
    for prefix in ("service_tier_", "traffic_type_", "on_demand_"):
        name = name.removeprefix(prefix)
    return STANDARD if name in _STANDARD_NAMES else name


def _fits(name: str, pattern: str) -> bool:
    # Some names hold brackets, as in `[1m]`.
    return fnmatchcase(name, pattern.replace("[", "[[]"))

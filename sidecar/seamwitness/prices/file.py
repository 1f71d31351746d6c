"""Reads the file of the operator's own prices."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from genai_prices.types import ModelPrice, Tier, TieredPrices, Usage

from seamwitness.errors import SeamwitnessError
from seamwitness.prices.entries import Entry, tier_name
from seamwitness.prices.rates import UNITS

_NAMES = ("model", "host", "tier", "provider", "listed_as")
_PRICE_KEYS = [unit.price_key for unit in UNITS.values()]
_HOST = re.compile(r"[\w.*?-]+|[0-9a-f*]*(?::[0-9a-f.*]*){2,}", re.ASCII)
_MAX_PRICE = 10**9


def read(path: Path) -> list[Entry]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"), parse_float=Decimal)
    except OSError as error:
        raise SeamwitnessError(f"{path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise SeamwitnessError(f"{path} is not valid UTF-8 TOML: {error}") from None
    tables = document.pop("price", [])
    if document or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        stray = next(iter(document), "price")
        raise SeamwitnessError(f"{path} has {stray!r} at its top; start each entry with [[price]]")
    entries: list[Entry] = []
    for number, table in enumerate(tables, 1):
        try:
            entries.append(_entry(table))
            _check_is_reached(entries)
        except SeamwitnessError as error:
            name = table.get("model") or table.get("host")
            named = f" ({name!r})" if isinstance(name, str) else ""
            raise SeamwitnessError(f"{path}, entry {number}{named}: {error}") from None
    return entries


def _entry(table: dict[str, Any]) -> Entry:
    given = {key.replace("-", "_"): value for key, value in table.items()}
    if len(given) < len(table):
        raise SeamwitnessError("a key is given twice, with a hyphen and with an underscore")
    for key in given:
        _check_is_known("key", key, [*_NAMES, "factor", *_PRICE_KEYS])
    names = {key: _name(key, given.pop(key)) for key in _NAMES if key in given}
    factor = _amount("factor", given.pop("factor")) if "factor" in given else None
    borrows = "provider" in names or "listed_as" in names
    if given and borrows:
        raise SeamwitnessError("it has prices of its own, so leave out provider and listed_as")
    if not (given or borrows or factor is not None):
        raise SeamwitnessError("it sets nothing; give input_mtok and output_mtok, or a factor")
    if not names.keys() & {"model", "host", "tier"}:
        raise SeamwitnessError('it names no model, host or tier; for all, write model = "*"')
    host = names.get("host", "*").removesuffix(".")
    if not _HOST.fullmatch(host):
        raise SeamwitnessError(f"host is {host!r}; give one name, without scheme, port or path")
    if borrows:
        _check_is_listed(names.get("provider"), names.get("listed_as"))
    return Entry(
        model=names.get("model", "*"),
        host=host,
        tier=tier_name(names["tier"]) if "tier" in names else None,
        prices=_prices(given) if given else None,
        provider=names.get("provider"),
        listed_as=names.get("listed_as"),
        factor=Decimal(1) if factor is None else factor,
    )


def _check_is_known(what: str, name: str, known: Iterable[str]) -> None:
    if name not in (known := list(known)):
        close = difflib.get_close_matches(name.lower(), known, 1)
        hint = f"did you mean {close[0]}?" if close else f"use one of {', '.join(known[:12])}, …"
        raise SeamwitnessError(f"unknown {what} {name!r}; {hint}")


def _check_is_listed(provider: str | None, model: str | None) -> None:
    from seamwitness.prices.table import PROVIDERS

    if provider:
        _check_is_known("provider", provider, PROVIDERS)
    everyone = [*PROVIDERS.values()]
    sellers = [PROVIDERS[provider]] if provider else everyone
    if model and not any(seller.find_model(model, all_providers=everyone) for seller in sellers):
        raise SeamwitnessError(
            f"the table does not list {model!r} for {provider or 'any provider'}"
        )


def _check_is_reached(entries: list[Entry]) -> None:
    """The first entry that fits wins, so a narrow one below a wide one would do nothing."""
    *earlier, last = entries
    for number, entry in enumerate(earlier, 1):
        if entry.tier == last.tier and entry.fits(last.model, last.host):
            raise SeamwitnessError(f"entry {number} already covers it; put the narrower one first")


def _name(key: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise SeamwitnessError(f"{key} must be one name, in quotes")
    name = unicodedata.normalize("NFKC", value).strip().lower()
    # A name that can fit nothing would leave prices unknown in silence.
    if key != "host" and name.endswith((".", ",", ";")):
        raise SeamwitnessError(f"{key} is {value!r}; give one name, without the last character")
    return name


def _amount(key: str, value: Any) -> Decimal:
    if type(value) not in (int, Decimal):
        raise SeamwitnessError(f"{key} is {value!r}; write a plain number like 2.5, without quotes")
    amount = Decimal(value)
    if not (amount.is_finite() and 0 <= amount < _MAX_PRICE):
        raise SeamwitnessError(f"{key} is {value}; it must be 0 or more, and under a billion")
    return round(abs(amount), 12)


def _prices(given: dict[str, Any]) -> ModelPrice:
    prices = ModelPrice(**{key: _price(key, value) for key, value in given.items()})
    try:
        prices.calc_price(Usage())
    except ValueError as error:
        # The library names last what it lacks: the whole of a part, or the overlap of two.
        lacking = str(error).rpartition(": ")[2].split(", ")
        keys = " and ".join(UNITS[unit].price_key for unit in lacking if unit in UNITS)
        cause = f"these prices also need {keys}" if keys else f"these prices conflict: {error}"
        raise SeamwitnessError(cause) from None
    return prices


def _price(key: str, value: Any) -> Decimal | TieredPrices:
    if not isinstance(value, dict):
        return _amount(key, value)
    steps = {name: _amount(f"{key}.{name}", price) for name, price in value.items()}
    base = steps.pop("base", None)
    if base is None or not all(re.fullmatch(r"[0-9]{1,12}", start) for start in steps):
        raise SeamwitnessError(f"{key} must be a number, or like {{ base = 3, 200000 = 6 }}")
    return TieredPrices(base, [Tier(int(start), price) for start, price in steps.items()])

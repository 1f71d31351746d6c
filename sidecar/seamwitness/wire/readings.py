"""The ways in which servers may read a request's JSON. Nearly every body has just one."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import jiter

from seamwitness.wire import canonical, limits
from seamwitness.wire.fields import Json, load, starts_as_json

# The names on which it depends what a request is, and what it asks for.
_DECIDING = frozenset(
    ("jsonrpc", "method", "params", "name", "arguments", "model", "messages", "input", "tools")
)
_MAX_FOLDED_MESSAGES = limits.MAX_TOOL_CALLS + 1


def readings(body: bytes) -> list[Any]:
    """First the usual reading, or None. Then those of servers that take the first of two equal
    names, or that ignore a name's case as Go does.
    """
    if not starts_as_json(body):
        return [None]
    try:
        values = _parse(body)
    except ValueError:
        return [None]
    messages = values[0][:_MAX_FOLDED_MESSAGES] if isinstance(values[0], list) else values[:1]
    if any(_has_odd_case(m) or _has_odd_case(m.get("params")) for m in messages if type(m) is dict):
        values.append(_folded(values[0]))
    return values


def _parse(body: bytes) -> list[Any]:
    if len(body) <= limits.MAX_CONTAINERS or canonical.brackets(body) <= limits.MAX_CONTAINERS:
        # Strict JSON without repeats takes one pass. This parser has our limit on nesting.
        with suppress(ValueError):
            return [jiter.from_json(body, catch_duplicate_keys=True, cache_mode="none")]
    last = load(body)
    repeats = 0

    def first_wins(members: list[tuple[str, Any]]) -> Json:
        nonlocal repeats
        kept = dict(reversed(members))
        repeats = max(repeats, len(members) - len(kept))
        return kept

    try:
        first = json.loads(canonical.text(body), strict=False, object_pairs_hook=first_wins)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not repeats:
        return [last]
    canonical.check_depth(first)
    # Go and protocol buffers merge repeats, so with a third there is more than these two show.
    return [last, first] if repeats == 1 else [last, first, None]


def _has_odd_case(value: Any) -> bool:
    names: Iterable[str] = value if isinstance(value, dict) else ()
    return any(name not in _DECIDING and name.casefold() in _DECIDING for name in names)


def _folded(value: Any) -> Any:
    if isinstance(value, list):
        return [_folded(item) if isinstance(item, dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    odd = {name.casefold(): member for name, member in value.items() if _has_odd_case({name: 0})}
    folded = value | odd
    if isinstance(folded.get("params"), dict):
        folded["params"] = _folded(folded["params"])
    return folded

"""Quicker equivalents of what mitmproxy does many times in each exchange."""

from typing import Any

from mitmproxy import http
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as stock


def _values(headers: http.Headers, name: str | bytes) -> list[bytes] | None:
    """Stock lowers every name for each of some thirty lookups. A change replaces `fields`."""
    own, fields = headers.__dict__, headers.fields
    if own.get("_indexed") is not fields:
        own["_indexed"], own["_index"] = fields, {}
        for key, value in fields:
            own["_index"].setdefault(key.lower(), []).append(value)
    key = name.encode("utf-8", "surrogateescape") if isinstance(name, str) else name
    found: list[bytes] | None = own["_index"].get(key.lower())
    return found


def _get_all(headers: http.Headers, name: str | bytes) -> list[str]:
    return [value.decode("utf-8", "surrogateescape") for value in _values(headers, name) or ()]


def _get(headers: http.Headers, name: str | bytes, default: Any = None) -> Any:
    found = _values(headers, name)
    return b", ".join(found).decode("utf-8", "surrogateescape") if found else default


def _contains(headers: http.Headers, name: str | bytes) -> bool:
    return _values(headers, name) is not None


def _fork(context: Context) -> Context:
    """Stock makes a server, with a random id, only to replace it."""
    new = object.__new__(Context)
    vars(new).update(vars(context), layers=[*context.layers])
    return new


def install() -> None:
    replaced: dict[type, dict[str, object]] = {
        http.Headers: {"get_all": _get_all, "get": _get, "__contains__": _contains},
        Context: {"fork": _fork},
        # Debugging aids, which check the type of every field of every message and of every event.
        http.MessageData: {"__post_init__": lambda _: None},
        stock.HttpStream: {
            name: method.__wrapped__
            for name, method in vars(stock.HttpStream).items()
            if name.startswith(("state_", "_handle_event")) and hasattr(method, "__wrapped__")
        },
    }
    for owner, members in replaced.items():
        for name, member in members.items():
            setattr(owner, name, member)

"""Decides which model API a request is for, by its path and shape."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from seamwitness.wire.apis import APIS
from seamwitness.wire.apis.base import Api, has_model, has_turns
from seamwitness.wire.apis.chat import CHAT
from seamwitness.wire.apis.responses import RESPONSES
from seamwitness.wire.fields import starts_as_json
from seamwitness.wire.forms import read_form
from seamwitness.wire.providers import is_provider

_PATH_PARAMETERS = re.compile(r";[^/]*")
_MAX_ROUTE_CHARS = 4096
"""Twice the longest ARN. A search for `{name+}` takes time by the square of this."""
_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")
_OVERRIDE_IN_QUERY = re.compile(r"(?:^|&)(?:\$httpMethod|_method)=(\w+)", re.IGNORECASE)
_NO_PROMPT = re.compile(rb"\Z|[\w.%\[\]-]{1,64}=|--|<")
"""Nothing, a form or markup."""
_BASE = re.compile(r"(?:/v1|/openai|/openai/deployments/[^/]+)\Z", re.IGNORECASE)
_FILE_NAME = re.compile(r"\.\w{1,5}\Z")


@dataclass(frozen=True, slots=True)
class Match:
    api: Api
    route: str | None = None
    """None if the path said nothing. The reply's shape then has the last word on the API."""
    sure: bool = True
    """If not, this is a model call only if the reply turns out to be a model's."""
    parts: Mapping[str, str] = field(default_factory=dict)
    method: str | None = None
    """The route's, which may be one that the request only asked to be taken for."""
    candidates: tuple[Api, ...] = ()
    """The `only_by_reply` APIs that have this path. The reply can then be no other's."""


class _Route(NamedTuple):
    api: Api
    route: str
    word: str
    """Its longest fixed part. Looking for that spares nearly every path the pattern."""
    pattern: re.Pattern[str]


def _compile_routes() -> Mapping[str, list[_Route]]:
    routes = defaultdict(list)
    for api in APIS:
        for method, route in map(str.split, api.routes):
            pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(route))
            pattern = re.sub(r"\\{(\w+)\\\+\\}", r"(?P<\1>.+)", pattern)
            word = max(re.split(r"\{.*?\}", route.lower()), key=len)
            compiled = re.compile(pattern + r"\Z", re.IGNORECASE | re.DOTALL)
            routes[method].append(_Route(api, route, word, compiled))
    return routes


_ROUTES = _compile_routes()


def normalise(path: str) -> str:
    """The path as the most lenient server would read it, but with its case kept."""
    path = _PATH_PARAMETERS.sub("", unquote(path).replace("\\", "/"))
    return posixpath.normpath("/" + path.strip().lstrip("/"))


def by_path(method: str, host: str, path: str, value: Any, body: bytes) -> Match | None:
    """`value` is the parsed body, or None."""
    doubtful, candidates = None, []
    path = path[-_MAX_ROUTE_CHARS:]
    # Repositories have folders with these names, and keep models' replies in them as fixtures.
    if method == "GET" and _FILE_NAME.search(path):
        return None
    lower = path.lower()
    for api, route, word, pattern in _ROUTES.get(method, ()):
        if word in lower and (found := pattern.search(path)):
            prefix = path[: found.start()]
            sure = not api.only_by_reply and _is_sure(api, method, host, prefix, value, body)
            match = Match(api, route, sure, found.groupdict(), method)
            if sure:
                return match
            if api.only_by_reply:
                candidates.append(match)
            else:
                doubtful = doubtful or match
    if candidates:
        return replace(candidates[0], candidates=tuple(match.api for match in candidates))
    return doubtful


def deleted_route(host: str, path: str) -> str | None:
    """For a DELETE: what a provider stores for fetching can be deleted, which runs no model."""
    stored = by_path("GET", host, path, None, b"") if is_provider(host) else None
    return stored.route if stored else None


def other_methods(headers: Sequence[tuple[str, str]], query: str) -> set[str]:
    """Those that a request asks to be taken for. Google's servers and many frameworks comply."""
    asked = {value for name, value in headers if name in _OVERRIDES}
    asked.update(_OVERRIDE_IN_QUERY.findall(unquote(query)))
    return {method.strip().upper() for method in asked} & _ROUTES.keys()


def _is_sure(api: Api, method: str, host: str, prefix: str, value: Any, body: bytes) -> bool:
    if api.form and value is None:
        value = read_form(body) or None
    # A GET's path proves nothing: an API's documentation has the same, also on a provider's host.
    posts = method == "POST"
    if posts and (not api.common or (isinstance(value, dict) and api.is_request(value))):
        return True
    if api.home:
        return api.home.fullmatch(host.lower().removesuffix(".")) is not None
    unreadable = posts and value is None
    if is_provider(host):
        return unreadable or _BASE.search(prefix) is not None
    # Chat and survey services have /v1/messages and /v1/responses too, with bodies of their own.
    versioned = prefix.lower().endswith("/v1")
    return unreadable and versioned and not (api.form or _NO_PROMPT.match(body))


def by_shape(value: Any, body: bytes) -> Match | None:
    if value is None and starts_as_json(body) and (b"model" in body or b"contents" in body):
        return _maybe(CHAT)  # A server may read what we cannot.
    if not isinstance(value, dict):
        return None
    for api in APIS:
        if api.is_request_anywhere(value):
            return Match(api)
    if has_turns(value):
        return _maybe(CHAT)
    if has_model(value) and any(name in value for name in ("input", "prompt", "messages")):
        return _maybe(RESPONSES)
    return None


def by_reply(value: Any, streamed: bool, apis: Sequence[Api] = APIS) -> Api | None:
    if not isinstance(value, dict):
        return None
    return next((api for api in apis if (api.is_event if streamed else api.is_reply)(value)), None)


def _maybe(api: Api) -> Match:
    return Match(api, sure=False)

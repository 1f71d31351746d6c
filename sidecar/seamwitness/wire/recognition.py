"""Decides which model API a request is for, by its path and shape."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from seamwitness.wire.apis import APIS
from seamwitness.wire.apis.base import Api, has_model, has_turns
from seamwitness.wire.apis.chat import CHAT
from seamwitness.wire.apis.responses import RESPONSES
from seamwitness.wire.fields import starts_as_json
from seamwitness.wire.providers import is_provider

_PATH_PARAMETERS = re.compile(r";[^/]*")
_STORED_RESPONSE = re.compile(r"/responses/[^/]+\Z")
_FORM_OR_MARKUP = re.compile(rb"[\w.%\[\]-]{1,64}=|--|<")


@dataclass(frozen=True, slots=True)
class Match:
    api: Api
    route: str | None = None
    """None if the path said nothing. The reply's shape then has the last word on the API."""
    sure: bool = True
    """If not, this is a model call only if the reply turns out to be a model's."""


def normalise(path: str) -> str:
    """The path as the most lenient server would read it, but with its case kept."""
    path = _PATH_PARAMETERS.sub("", unquote(path).replace("\\", "/"))
    return posixpath.normpath("/" + path.strip().lstrip("/"))


def by_path(method: str, host: str, path: str, value: Any, body: bytes) -> Match | None:
    """`value` is the parsed body, or None."""
    if method == "GET" and _STORED_RESPONSE.search(path):
        return Match(RESPONSES, "/responses/{id}") if is_provider(host) else _maybe(RESPONSES)
    if method != "POST":
        return None
    api = next((api for api in APIS if path.endswith(api.route)), None)
    if api is None:
        return None
    if isinstance(value, dict) and api.is_request(value):
        return Match(api, api.route)
    # Chat and survey services have /v1/messages and /v1/responses too, with bodies of their own.
    versioned = path.endswith(f"/v1{api.route}")
    unreadable = value is None and not _FORM_OR_MARKUP.match(body)
    if api.route.count("/") > 1 or (versioned and (unreadable or is_provider(host))):
        return Match(api, api.route)
    if value is None and is_provider(host):
        return Match(api, api.route)
    return _maybe(api)


def by_shape(value: Any, body: bytes) -> Match | None:
    if value is None and starts_as_json(body) and b"model" in body:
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


def by_reply(value: Any, streamed: bool) -> Api | None:
    if not isinstance(value, dict):
        return None
    return next((api for api in APIS if (api.is_event if streamed else api.is_reply)(value)), None)


def _maybe(api: Api) -> Match:
    return Match(api, sure=False)

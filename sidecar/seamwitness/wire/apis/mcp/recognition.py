"""Decides whether an HTTP request is MCP, and not some other JSON-RPC."""

import re
from collections.abc import Mapping
from typing import Any

from seamwitness.wire.apis.mcp.messages import TOOL_CALL, batch, is_sampling_result
from seamwitness.wire.fields import Json, member, starts_as_json

# Methods that no other JSON-RPC protocol is known to have.
_METHODS = (
    TOOL_CALL,
    "tools/list",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/unsubscribe",
    "resources/templates/list",
    "completion/complete",
    "logging/setLevel",
    "notifications/initialized",
    "notifications/roots/list_changed",
    "server/discover",
    "subscriptions/listen",
)
# Methods that others have too, or might, each with a parameter that only MCP spells so.
_TELLING_PARAMETERS = {
    "initialize": "protocolVersion",
    "notifications/cancelled": "requestId",
    "notifications/progress": "progressToken",
    "notifications/tasks/status": "taskId",
    "tasks/cancel": "taskId",
    "tasks/get": "taskId",
    "tasks/result": "taskId",
    "tasks/update": "taskId",
}
_PLAIN_CHARSET = re.compile("utf(8|16|32)|(us)?ascii|iso8859|latin|windows125")
# Node's servers decode these, in which even a method's name can be spelled another way.
_DISGUISES = ("utf7", "unicode11utf7", "base64", "hex")


def _in_any_escapes(word: str) -> re.Pattern[bytes]:
    each = (rf"(?:\\?{c}|\\u00(?:{ord(c):x}|{ord(c.upper()):x}))" for c in word)
    return re.compile(f'"{"".join(each)}"'.encode(), re.IGNORECASE)


_SIGNS_OF_A_CALL = (_in_any_escapes(TOOL_CALL), _in_any_escapes("jsonrpc"))


def is_request(method: str, path: str, headers: Mapping[str, str], value: Any) -> bool:
    """`value` is the parsed body, or None."""
    # The version header alone proves less: clients also send it while they look for OAuth.
    certain = "mcp-session-id" in headers or "mcp-method" in headers
    likely = "mcp-protocol-version" in headers or path.endswith("/mcp")
    if method != "POST":
        return (certain and method in ("GET", "DELETE")) or (likely and listens(method, headers))
    charset = foreign_charset(headers)
    certain, likely = certain or charset.startswith(_DISGUISES), likely or bool(charset)
    messages = [message for message in batch(value) if isinstance(message, dict)]
    return certain or any(_is_mcp(m) or (likely and "jsonrpc" in m) for m in messages)


def foreign_charset(headers: Mapping[str, str]) -> str:
    """The charset that JSON is labelled with, if a server that obeys it would read other text."""
    label = re.sub("[^a-z0-9]", "", headers.get("content-type", "").lower())
    charsets = label.split("charset")[1:] if "json" in label else []
    return next((name for name in charsets if not _PLAIN_CHARSET.match(name)), "")


def listens(method: str, headers: Mapping[str, str]) -> bool:
    return method == "GET" and "text/event-stream" in headers.get("accept", "").lower()


def is_unreadable_request(path: str, headers: Mapping[str, str], body: bytes) -> bool:
    """A server may read what we cannot, so a broken body must not hide a call."""
    takes_events = "text/event-stream" in headers.get("accept", "")
    if path.endswith("/mcp") or (takes_events and "mcp-protocol-version" in headers):
        return True
    if not starts_as_json(body):
        return False
    narrow = body.replace(b"\0", b"")  # From UTF-16 or UTF-32.
    return all(sign.search(narrow) for sign in _SIGNS_OF_A_CALL)


def has_tool_call(value: Any) -> bool:
    return any(member(message, "method") == TOOL_CALL for message in batch(value))


def _is_mcp(message: Json) -> bool:
    method = message.get("method")
    if not isinstance(method, str):
        return "jsonrpc" in message and _answers_a_server(message.get("result"))
    if method not in _TELLING_PARAMETERS:
        return method in _METHODS and ("jsonrpc" in message or "id" in message)
    telling = member(message, "params", _TELLING_PARAMETERS[method])
    if method == "initialize":
        # The Agent Client Protocol has a number there.
        return isinstance(telling, str) and ("jsonrpc" in message or "id" in message)
    return telling is not None and "jsonrpc" in message


def _answers_a_server(result: Any) -> bool:
    """Over HTTP+SSE, only its shape marks the answer to sampling, elicitation or roots."""
    return (
        (is_sampling_result(result) and "model" in result)
        or member(result, "action") in ("accept", "decline", "cancel")
        or isinstance(member(result, "roots"), list)
    )

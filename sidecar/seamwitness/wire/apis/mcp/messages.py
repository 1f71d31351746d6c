"""JSON-RPC, as both sides of MCP use it."""

from typing import Any

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

NAME = "mcp"
TOOL_CALL = "tools/call"
ID_IN_USE = "two requests that await an answer have the same id"
INNER_LINE_END = "it holds a carriage return, which ends a message for some servers"


def batch(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def is_answer(message: Json) -> bool:
    return message.get("method") is None and ("result" in message or "error" in message)


def rpc_id(value: Any, masker: Masker) -> str | None:
    return None if value is None else masker.field(canonical.canonical(value).decode())


def handle(value: Any) -> rows.Digest | None:
    """For a task's id or a call's state: whoever holds one may be able to use it."""
    return None if value is None else canonical.digest(value)


def is_sampling_result(result: Any) -> bool:
    return isinstance(result, dict) and {"role", "content"} <= result.keys()

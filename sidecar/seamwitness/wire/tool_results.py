"""A tool's result, which may be an MCP `CallToolResult` as an SDK dumps it.

Agents put such dumps both into ledgers and into requests to a model, so both are read here.
"""

from hashlib import sha256
from typing import Any

import msgspec

from seamwitness.log.rows import Digest
from seamwitness.wire import canonical

_WIRE_NAMES = {
    "is_error": "isError",
    "structured_content": "structuredContent",
    "result_type": "resultType",
    "mime_type": "mimeType",
    "last_modified": "lastModified",
    "meta": "_meta",
}
"""The Python SDK dumps its own names unless it is asked for the protocol's."""
_MEMBERS = {"content", "isError", "structuredContent", "resultType", "_meta"}
_OPENS, _CLOSES = "<system-reminder>", "</system-reminder>"
_REMEMBERED = 1 << 12
_known: dict[bytes, tuple[Digest, Digest | None]] = {}
"""By a hash of the exact id and value, so it holds no text, and a hit is never another value's."""
_pack = msgspec.msgpack.Encoder().encode


def digests(id: str, value: Any) -> tuple[Digest, Digest | None]:
    """Its digest, and `bare` if it has a reminder. Remembered, since each turn resends them all.

    The id is hashed too, so that timing confirms no guess at a result to one who lacks its id.
    """
    try:
        key = sha256(_pack((id, value))).digest()
    except (UnicodeEncodeError, OverflowError):  # A lone surrogate, or an integer past 64 bits.
        return _digests(value)
    if not (found := _known.get(key)):
        if len(_known) >= _REMEMBERED:
            _known.clear()
        found = _known[key] = _digests(value)
    return found


def _digests(value: Any) -> tuple[Digest, Digest | None]:
    return read(value)[0], bare(value) if has_reminder(value) else None


def read(value: Any) -> tuple[Digest, bool | None]:
    """Its digest, and its `isError` if it has one."""
    dumped = _call_tool_result(value) or _wrapped_failure(value)
    if dumped is None:
        return canonical.result(value), None
    failed = dumped.get("isError")
    blocks = [_as_sent(block) for block in dumped["content"]]
    return canonical.result(blocks), None if failed is None else bool(failed)


def bare(value: Any) -> Digest:
    """Its digest without the reminders that Claude Code appends. It trims the result for them."""
    blocks = [{"type": "text", "text": value}] if isinstance(value, str) else value
    parts: list[Any] = []
    for block in blocks if isinstance(blocks, list) else [value]:
        if isinstance(block, dict) and isinstance(text := block.get("text"), str):
            parts += filter(None, [_before_reminders(text.strip())])
        else:
            parts.append(block)
    is_text = all(isinstance(part, str) for part in parts)
    blocks = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
    return canonical.result("\n\n".join(parts) if is_text else blocks)


def has_reminder(value: Any) -> bool:
    last = value[-1] if isinstance(value, list) and value else value
    text = last.get("text") if isinstance(last, dict) else last
    return isinstance(text, str) and text[-100:].rstrip().endswith(_CLOSES)


def _before_reminders(text: str) -> str:
    end = len(text)
    while text.endswith(_CLOSES, 0, end) and (start := text.rfind(_OPENS, 0, end)) >= 0:
        end = start
        while end and text[end - 1].isspace():
            end -= 1
    return text[:end]


def _wrapped_failure(value: Any) -> dict[str, Any] | None:
    """Gemini's SDK puts one that failed under `error`, which then says nothing new."""
    is_wrapped = isinstance(value, dict) and value.keys() == {"error"}
    dumped = _call_tool_result(value["error"]) if is_wrapped else None
    return dumped if dumped and dumped.get("isError") else None


def _call_tool_result(value: Any) -> dict[str, Any] | None:
    """Strict about the shape: a local tool may well return an object with a `content`."""
    value = canonical.unwrapped(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0].get("text")
    if isinstance(value, str) and value.lstrip().startswith("{") and '"content"' in value:
        try:
            value = canonical.unwrapped(canonical.parse(value))
        except ValueError:
            return None
    if not isinstance(value, dict) or not isinstance(value.get("content"), list):
        return None
    dumped = _renamed(value)
    blocks = all(isinstance(block, dict) and "type" in block for block in value["content"])
    return dumped if blocks and dumped.keys() <= _MEMBERS else None


def _as_sent(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_sent(item) for item in value]
    if not isinstance(value, dict):
        return value

    return {
        name: member if name == "_meta" else _as_sent(member)
        for name, member in _renamed(value).items()
        if member is not None
    }


def _renamed(members: dict[str, Any]) -> dict[str, Any]:
    return {_WIRE_NAMES.get(name, name): member for name, member in members.items()}

"""Digests that do not depend on how a value was spelled. docs/digests.md has the rules.

The wire and the ledger readers both use these, so that equal values meet in the diff.
"""

import hashlib
import json
import re
from itertools import islice
from typing import Any

import msgspec

from seamwitness.log.rows import Arguments, Digest, cap

MAX_DEPTH = 200
MAX_NAMED_ARGUMENTS = 64
MAX_TRIMMED = 8
# What JavaScript takes for white space, but for the ends of lines.
_SPACE = r"[ \t\v\f\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]"
_TRAILING = re.compile(rf"{_SPACE}(?<!{_SPACE}{_SPACE}){_SPACE}*+(?=[\r\n]|\Z)")
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_WRAPPERS = ("output", "result", "return_value", "content")
"""Not `error`: `{"error": x}` says the opposite of `{"result": x}`."""
_dump = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
_dump_fast = msgspec.json.Encoder(order="sorted").encode


def parse(data: bytes | bytearray | str) -> Any:
    """Read JSON as leniently as a provider might. Raises ValueError."""
    try:
        try:
            value = msgspec.json.decode(data)
        except ValueError:
            # Lone surrogates, NaN, a BOM, bad UTF-8: a server that takes them must not hide a call.
            value = json.loads(text(data), strict=False)
    except RecursionError:
        raise ValueError(f"nested deeper than {MAX_DEPTH}") from None
    if len(data) > 2 * MAX_DEPTH and brackets(data) > MAX_DEPTH:
        check_depth(value)
    return value


def brackets(data: bytes | bytearray | str) -> int:
    """An upper bound on the number of objects and arrays, far cheaper than finding them."""
    if isinstance(data, str):
        return data.count("{") + data.count("[")
    return data.count(b"{") + data.count(b"[")


def text(data: bytes | bytearray | str) -> str:
    decoded = data if isinstance(data, str) else data.decode(json.detect_encoding(data), "replace")
    return decoded.removeprefix("\ufeff")


def check_depth(value: Any) -> None:
    level = [value] if isinstance(value, (dict, list)) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise ValueError(f"nested deeper than {MAX_DEPTH}")


def canonical(value: Any) -> bytes:
    if type(value) is str and value.isascii() and "\x7f" not in value:
        return _dump_fast(value)  # The two encoders differ only past U+007E.
    return _dump(_whole_numbers(value)).encode()


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _whole_numbers(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def digest(value: Any) -> Digest:
    """Of any JSON value; also of a reply's text, and of a request's path and query."""
    return hashlib.sha256(canonical(value)).hexdigest()


def fingerprint(value: Any) -> Digest:
    """For large values that are only compared with others from the wire: the tools offered.

    Many times faster than `digest`. It ignores the order of keys too, but tells 1.0 from 1.
    """
    try:
        return hashlib.sha256(_dump_fast(value)).hexdigest()
    except UnicodeEncodeError:  # A lone surrogate.
        return digest(value)


def parse_arguments(value: Any) -> Any:
    """A tool call's arguments, which some APIs send as text holding JSON."""
    # Models sometimes encode twice, and a ledger may have undone either number of layers.
    while isinstance(value, str):
        if not value.strip():
            return {}
        try:
            value = parse(value)
        except ValueError:
            return value
    return {} if value is None else value


def arguments(value: Any) -> Arguments:
    value = parse_arguments(value)
    each = {}
    if isinstance(value, dict) and len(value) <= MAX_NAMED_ARGUMENTS:
        each = {cap(name, 64): digest(member) for name, member in value.items()}
    return Arguments(digest=digest(value), each=each)


def trimmed(arguments: dict[str, Any]) -> dict[str, Digest]:
    texts = ((name, value) for name, value in arguments.items() if isinstance(value, str))
    padded = ((name, value) for name, value in texts if _TRAILING.search(value))
    return {cap(n, 64): digest(_TRAILING.sub("", v)) for n, v in islice(padded, MAX_TRIMMED)}


def result(value: Any) -> Digest:
    """Of a tool's result, whether it is given as text, as text blocks or as the value itself."""
    for _ in range(4):
        value = unwrapped(value)
        if isinstance(value, list):
            value = _without_blocks(value)
        if not (isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"')):
            break
        try:
            value = parse(value)
        except ValueError:
            break
    if isinstance(value, (bool, int, float)):
        # Scalars meet as text, since "1.10" and "1.1" are different results.
        value = _dump(value)
    return digest("" if value is None or value == [] else value)


def unwrapped(value: Any) -> Any:
    """Gemini takes only an object for a result, and Bedrock only a list, so clients wrap it.

    A ledger may hold it with the wrapper or without, and so both sides drop it.
    """
    while True:
        in_list = isinstance(value, list) and len(value) == 1
        wrapper = value[0] if in_list else value
        if not (isinstance(wrapper, dict) and len(wrapper) == 1):
            return value
        [(name, inner)] = wrapper.items()
        is_mcp = name == "content" and isinstance(inner, list)
        if is_mcp or name not in (("json",) if in_list else _WRAPPERS):
            return value
        value = inner


def _without_blocks(items: list[Any]) -> Any:
    if items and all(_is_bare_text(item) for item in items):
        return "\n".join(item["text"] for item in items)
    if not items or not all(isinstance(item, dict) and "type" in item for item in items):
        return items
    parts: list[Any] = [
        item["text"]
        if item["type"] in _TEXT_BLOCKS and isinstance(item.get("text"), str)
        # Clients move cache markers between resends, and SDKs dump absent fields as null.
        else {k: v for k, v in item.items() if k != "cache_control" and v is not None}
        for item in items
    ]
    return "\n".join(parts) if all(isinstance(part, str) for part in parts) else parts


def _is_bare_text(item: Any) -> bool:
    return isinstance(item, dict) and len(item) == 1 and isinstance(item.get("text"), str)

"""Finds what an MCP server says of itself in a message. Shape decides, and no id does."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from seamwitness.guards.intent import Item, Page
from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.apis.mcp import messages
from seamwitness.wire.fields import member
from seamwitness.wire.masking import Masker

MAX_TEXT = 256 << 10
"""Of one definition, all of which a person must be able to read."""
_SETS = ("required", "enum", "type")
"""In JSON Schema their order means nothing, and some servers make them from sets."""
_GREETINGS = ("protocolVersion", "supportedVersions")


def pages(value: Any) -> Iterator[Page]:
    for message in messages.batch(value):
        rpc_id = messages.rpc_id(member(message, "id"), Masker())
        for result in _members(message, "result"):
            said = [text for text in _members(result, "instructions") if text not in (None, "")]
            if said or any(_members(result, name) for name in _GREETINGS):
                yield Page([_item(None, said)], False, rpc_id, None)
            if lists := _members(result, "tools"):
                named: dict[str, list[Any]] = defaultdict(list)
                for tool in (tool for tools in lists for tool in messages.batch(tools)):
                    named[rows.cap(str(member(tool, "name")))].append(_in_order(tool))
                items = [_item(name, tools) for name, tools in named.items()]
                yield Page(items, True, rpc_id, messages.handle(result.get("nextCursor")))


def _members(value: Any, name: str) -> list[Any]:
    """In any case, as clients in Go read names."""
    given = value.items() if isinstance(value, dict) else ()
    return [part for key, part in given if key.casefold() == name.casefold()]


def _item(tool: str | None, each: list[Any]) -> Item:
    each = sorted(each, key=canonical.canonical)
    texts = (one if isinstance(one, str) else _laid_out(one) for one in each)
    text = "\n".join(texts).encode(errors="backslashreplace").decode()
    read_only = all(member(one, "annotations", "readOnlyHint") is True for one in each)
    return Item(tool, canonical.digest(each), text, read_only and tool is not None)


def _laid_out(value: Any) -> str:
    return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)


def _in_order(value: Any) -> Any:
    if isinstance(value, list):
        return [_in_order(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: sorted(part, key=canonical.canonical)
        if name in _SETS and isinstance(part, list)
        else _in_order(part)
        for name, part in value.items()
    }

"""Gemini CLI's tool calls, in the spelling that the wire has."""

import re
from typing import Any

from msgspec import Struct

from seamwitness.ledgers.claims import McpClaim, Status, ToolClaim
from seamwitness.log.rows import Digest, cap
from seamwitness.wire import canonical, tool_results

_ON_A_SERVER = re.compile(r"(\S{1,200}) \((.{1,200}) MCP Server\)")
_MASKED = "<tool_output_masked>"


class Call(Struct, rename="camel"):
    id: str
    name: str
    args: Any
    status: Any = None
    result: Any = None
    timestamp: Any = None
    display_name: Any = None


def claim(call: Call, place: str) -> ToolClaim:
    told = responses(call.result)
    return ToolClaim(
        places=[place],
        tool_call_id=cap(call.id.removeprefix(f"{call.name}__")) or None,
        name=cap(call.name),
        arguments=canonical.arguments(call.args),
        status=status(call.status),
        result=next((digest for id, digest in told if id in (call.id, None)), None),
    )


def on_server(call: Call, place: str) -> McpClaim | None:
    """Its result is left to the other claim: the client rewraps what the server gave."""
    named = isinstance(call.display_name, str) and _ON_A_SERVER.fullmatch(call.display_name)
    if not named or not status(call.status):
        return None
    return McpClaim(
        places=[place],
        name=cap(named[1]),
        server=cap(named[2]),
        arguments=canonical.arguments(call.args),
        status=status(call.status),
    )


def status(word: Any) -> Status | None:
    return "ok" if word == "success" else "error" if word in ("error", "cancelled") else None


def responses(parts: Any) -> list[tuple[Any, Digest]]:
    """The results among a message's parts, each with its call's id."""
    found = []
    for part in parts if isinstance(parts, list) else [parts]:
        sent = part.get("functionResponse") if isinstance(part, dict) else None
        if not isinstance(sent, dict):
            continue
        response = sent.get("response")
        if isinstance(response, dict):
            if str(response.get("output")).startswith(_MASKED):
                continue  # What took its place once it was old.
            response = {k: v for k, v in response.items() if k != "__binary_injection__"}
        found.append((sent.get("id"), tool_results.read(response)[0]))
    return found

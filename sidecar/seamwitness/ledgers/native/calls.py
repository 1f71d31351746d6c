"""The claims of `tool`, `mcp` and `http` lines, and of the items of `tool_calls`."""

from typing import Any

from seamwitness.ledgers.claims import HttpClaim, McpClaim, Status, ToolClaim
from seamwitness.ledgers.native import values
from seamwitness.ledgers.native.fields import DIGESTS
from seamwitness.ledgers.native.line import Line
from seamwitness.wire import canonical, tool_results

type Listed = tuple[ToolClaim, str | None]
"""A call that a reply lists, and the second id that clients are known to answer it with."""

_ITEM_NAMES = {
    "input": "arguments",
    "args": "arguments",
    "call_id": "tool_call_id",
    "tool_use_id": "tool_call_id",
}
_ITEM_FRAMING = ("type", "index", "caller", "parsed_arguments")


def tool(line: Line, kind: type[ToolClaim] = ToolClaim) -> ToolClaim:
    """May lack its name or arguments, which another line can give."""
    value, result, failed = line.take("result", _result) or (None, None, None)
    implied: Status | None = None if failed is None else "error" if failed else "ok"
    claim = kind(
        places=[line.place],
        time=line.time(),
        trace=line.trace(),
        status=line.status(implied),
        tool_call_id=line.take("tool_call_id", values.word),
        name=line.take("name", values.word),
        arguments=line.take("arguments", values.arguments),
        result=result,
    )
    if result and claim.status == "error":
        claim.result_as_sent = (canonical.result({"error": value}),)  # As Gemini's clients do.
    return claim


def _result(value: Any) -> tuple[Any, str, bool | None]:
    return value, *tool_results.read(value)


def mcp(line: Line) -> ToolClaim:
    claim = tool(line, McpClaim)
    assert isinstance(claim, McpClaim)
    claim.server = line.take("server", values.word)
    return claim


def lacks(claim: ToolClaim) -> str:
    """The required fields that it does not have."""
    return " and ".join(name for name in ("name", "arguments") if getattr(claim, name) is None)


def listed(line: Line) -> list[Listed]:
    items = line.take("tool_calls", values.nested)
    if items is None:
        return []
    found = []
    for index, item in enumerate(items if isinstance(items, list) else [items]):
        if not isinstance(item, dict):
            line.fault(f"tool_calls[{index}] is not an object")
            continue
        inner = Line(line.place, _item_fields(item), line.notes)
        item_id = inner.take("id", values.word)
        claim = tool(inner)
        claim.tool_call_id = claim.tool_call_id or item_id
        inner.ignore_rest("tool_calls")
        if inner.reason:
            line.fault(f"tool_calls[{index}]: {inner.reason}")
        if missing := lacks(claim):
            line.fault(f"tool_calls[{index}] lacks {missing}")
        else:
            found.append((claim, item_id))
    return found


def _item_fields(item: dict[str, Any]) -> dict[str, Any]:
    """Flattens our shape, Anthropic's and both of OpenAI's."""
    fields = {}
    for name, value in item.items():
        wraps = name in ("function", "custom") and isinstance(value, dict)
        for inner, member in value.items() if wraps else [(name, value)]:
            ours = _ITEM_NAMES.get(inner, inner)
            if ours in ("arguments", "result") and member is not None:
                fields[ours] = member
            elif ours == "arguments":
                fields.setdefault(ours, {})
            elif member not in (None, "") and ours not in _ITEM_FRAMING:
                fields[ours] = member
    if item.get("type") in ("function_call", "custom_tool_call"):
        # There it says that the model finished writing the call, not how the tool fared.
        fields.pop("status", None)
    return fields


def http(line: Line) -> HttpClaim | None:
    if "status_code" not in line.fields and values.is_http_code(line.fields.get("status")):
        line.fields["status_code"] = line.fields.pop("status")
    method = line.take("method", values.word)
    host, target = line.take("url", values.host_and_target) or (None, None)
    claim = HttpClaim(
        places=[line.place],
        time=line.time(),
        trace=line.trace(),
        method=method and method.upper(),
        host=host,
        target=target,
        status_code=line.take("status_code", values.http_code),
    )
    claim.status = line.status()
    for name in DIGESTS:
        setattr(claim, name, line.take(name, values.sha256))
    if method and host:
        return claim
    line.fault(f"an HTTP call lacks {'url' if method else 'method'}")
    return None

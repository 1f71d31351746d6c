"""A rollout has a tool's whole output, and the model is sent no more than a budget."""

import re
from typing import Any

from seamwitness.ledgers.claims import McpClaim, Status, ToolClaim
from seamwitness.ledgers.codex.lines import McpAction
from seamwitness.log.rows import cap
from seamwitness.wire import canonical, tool_results

_BYTES_PER_TOKEN = 4
_USUAL_BUDGETS = ((12_000, _BYTES_PER_TOKEN), (12_000, 1))
"""In tokens or in bytes, by the model. Older rollouts do not say which."""
_SHORTENED = re.compile(r"\ATruncated tool output:|…\d{1,20} (?:chars|tokens) truncated…")


def fill(claim: ToolClaim, output: Any, budget: Any) -> None:
    claim.result = tool_results.read(output)[0]
    is_stated = type(budget) is int and budget >= 0
    budgets = ((budget, _BYTES_PER_TOKEN), (budget * _BYTES_PER_TOKEN, 1)) if is_stated else None
    sent = [_as_sent(output, *one) for one in budgets or _USUAL_BUDGETS]
    sent += [plain for one in sent if (plain := _without_detail(one)) != one]
    claim.result_as_sent = tuple(tool_results.read(one)[0] for one in sent if one != output) or None


def status(word: Any) -> Status | None:
    return "ok" if word == "completed" else "error" if word in ("failed", "declined") else None


def mcp(action: McpAction, place: str) -> McpClaim:
    claim = McpClaim(
        places=[place],
        server=cap(action.server),
        name=cap(action.tool),
        arguments=canonical.arguments(action.arguments),
        status=status(action.status),
    )
    content = action.result.get("content") if isinstance(action.result, dict) else None
    if isinstance(content, list) and not any(_SHORTENED.search(_text(b) or "") for b in content):
        claim.result = tool_results.read({"content": content})[0]
    return claim


def _as_sent(output: Any, budget: int, unit: int) -> Any:
    """`unit` is in bytes."""
    if isinstance(output, str):
        return _shortened(output, budget, unit)
    if not isinstance(output, list):
        return output
    sent, omitted = [], 0
    for block in output:
        text = _text(block)
        if text is None:
            sent.append(block)
        elif text and budget > 0:
            sent.append(block | {"text": _shortened(text, budget, unit)})
            budget -= -(-len(_bytes(text)) // unit)
        elif text:
            omitted += 1
    if omitted:
        sent.append({"type": "input_text", "text": f"[omitted {omitted} text items ...]"})
    return sent


def _without_detail(output: Any) -> Any:
    """Some models are not told an image's."""
    if not isinstance(output, list):
        return output
    return [block | {"detail": None} if _has_detail(block) else block for block in output]


def _has_detail(block: Any) -> bool:
    return isinstance(block, dict) and "detail" in block


def _shortened(text: str, budget: int, unit: int) -> str:
    data, room = _bytes(text), budget * unit
    if len(data) <= room:
        return text
    start = data[: room // 2].decode(errors="ignore")
    end = data[len(data) - (room - room // 2) :].decode(errors="ignore")
    if unit == 1:
        return f"{start}…{len(text) - len(start) - len(end)} chars truncated…{end}"
    return f"{start}…{-(-(len(data) - room) // unit)} tokens truncated…{end}"


def _text(block: Any) -> str | None:
    text = block.get("text") if isinstance(block, dict) else None
    return text if isinstance(text, str) else None


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")

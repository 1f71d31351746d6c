"""The claim of an `llm` line, from its flat fields and from what an SDK dumped on it."""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from seamwitness import wire
from seamwitness.ledgers.claims import LlmClaim, ToolClaim
from seamwitness.ledgers.counts import COUNTS, spellings
from seamwitness.ledgers.native import values
from seamwitness.ledgers.native.calls import Listed
from seamwitness.ledgers.native.fields import DIGESTS, IDS, TOKENS
from seamwitness.ledgers.native.line import Line
from seamwitness.log import rows

_FLAT: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys((*IDS, "model", "stop_reason"), values.word),
    **dict.fromkeys(TOKENS, values.count),
    **dict.fromkeys(DIGESTS, values.sha256),
    "text": values.text,
}
_DUMPED = tuple(name for name in _FLAT if name not in (*DIGESTS, "total_tokens"))
_identifying = attrgetter(*IDS, *DIGESTS, *TOKENS)
_NOTHING = _identifying(LlmClaim(places=[]))
_SNAPSHOT = re.compile(r"[-@](?:[0-9]{4}(?:-?[0-9]{2}-?[0-9]{2})?|latest|0)$")


def read(line: Line) -> tuple[LlmClaim | None, list[Listed]]:
    """The claim, if it has what it must, and the tool calls of its dumped response."""
    claim = LlmClaim(places=[line.place], time=line.time(), trace=line.trace())
    for name in [name for name in line.fields if name in _FLAT]:
        setattr(claim, name, line.take(name, _FLAT[name]))
    if usage := line.take("usage", _usage):
        _add(claim, usage, "usage", line)
    reply, calls = _take_response(line) if "response" in line.fields else (None, [])
    if reply:
        _add(claim, reply, "response", line)
    claim.status = line.status("error" if reply and reply.error else None)
    listed: list[Listed] = [
        (
            ToolClaim(
                places=[line.place], tool_call_id=call.id, name=call.name, arguments=call.arguments
            ),
            call.item_id,
        )
        for call in calls
    ]
    if claim.status == "error" or _identifying(claim) != _NOTHING:
        return claim, listed
    hint = "; a tool call needs a type of tool or mcp" if "name" in line.fields else ""
    line.fault(f"a model call lacks response_id, request_id, a digest or token counts{hint}")
    return None, listed


def _take_response(line: Line) -> tuple[rows.Call | None, list[rows.ToolCall]]:
    value = line.fields.get("response")
    if isinstance(value, str) and not value.startswith("{"):
        return None, []  # Prose under that name is an unknown field like any other.
    return line.take("response", _response) or (None, [])


def _response(value: Any) -> tuple[rows.Call, list[rows.ToolCall]]:
    value = values.nested(value)
    dumped = wire.read_dumped_response(value) if isinstance(value, dict) else None
    if dumped is None:
        raise values.BadValueError("is not a reply of a known API")
    return dumped


def _usage(value: Any) -> rows.Call | None:
    value = values.nested(value)
    if not value:
        return None
    usage = wire.read_usage(value) if isinstance(value, dict) else None
    if usage is None or all(getattr(usage, name) is None for name in COUNTS):
        raise values.BadValueError("holds no token counts of a known API")
    return usage


def _add(claim: LlmClaim, dumped: rows.Call, source: str, line: Line) -> None:
    """Where they disagree, the value already there goes to the diff and the other is a gap."""
    for name in _DUMPED:
        ours, theirs = getattr(claim, name), getattr(dumped, name)
        if ours is None:
            setattr(claim, name, theirs)
        elif theirs is not None and not _agree(name, ours, theirs, dumped):
            line.fault(f"{name} disagrees with the line's {source}")


def _agree(name: str, ours: Any, theirs: Any, dumped: rows.Call) -> bool:
    if name == "model":
        # An agent knows the alias that it asked for; the reply names the snapshot.
        alias = _SNAPSHOT.sub("", ours) if ours.endswith(("-latest", "-0")) else ours
        return bool(ours == theirs or alias == _SNAPSHOT.sub("", theirs))
    return ours in (spellings(dumped, name) if name in COUNTS else [theirs])

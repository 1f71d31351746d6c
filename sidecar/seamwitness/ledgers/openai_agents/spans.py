"""Spans, in the order in which they ended, as claims."""

from collections import defaultdict, deque
from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from seamwitness.ledgers.claims import Claim, LlmClaim, McpClaim, ToolClaim
from seamwitness.ledgers.native import times
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.openai_agents import replies, results
from seamwitness.ledgers.openai_agents.sums import Sums
from seamwitness.ledgers.shapes import revise, shaped
from seamwitness.log.rows import cap
from seamwitness.wire import canonical, tool_results
from seamwitness.wire.apis import response_items

_MAX_HANDOFFS = 128
_IGNORED = "Multiple handoffs detected, ignoring this one."


class _Span(Struct):
    id: str
    span_data: Json
    trace_id: str | None = None
    parent_id: str | None = None
    started_at: Any = None
    error: Any = None


class _Server(Struct):
    server: str | None = None


class _Function(Struct):
    name: str
    input: Any = None
    output: Any = None
    mcp_data: _Server | None = None


class Spans:
    def __init__(self, notes: Notes) -> None:
        self.sums = Sums()
        self._notes = notes
        self._claims: list[Claim] = []
        self._seen: dict[Hashable, list[Claim]] = {}
        self._issuers: dict[Hashable, LlmClaim] = {}
        """The newest model call under each parent."""
        self._listed: dict[Hashable, deque[ToolClaim]] = defaultdict(deque)
        self._taken: set[int] = set()
        self._held: dict[Hashable, list[ToolClaim]] = defaultdict(list)
        self._running: dict[str | None, LlmClaim | None] = {}
        """By trace: a call whose span may be to come. None once the outermost span has ended."""

    def add(self, place: str, item: Json) -> None:
        if item["object"] == "trace":
            self._running.setdefault(str(item.get("id")), _start(place))
        elif span := shaped(item, _Span, place, self._notes, "a span"):
            told = self._read(place, span)
            for claim in told:
                claim.time = times.read(span.started_at)
            key = span.trace_id, span.id
            if key not in self._seen:
                self._seen[key] = [self._join(span, claim) for claim in told]
                self.sums.add(
                    place,
                    key,
                    (span.trace_id, span.parent_id),
                    span.span_data,
                    [] if span.error else told,
                )
            elif [*map(type, told)] == [*map(type, self._seen[key])]:  # An upload was repeated.
                for first, claim in zip(self._seen[key], told, strict=True):
                    revise(first, claim, self._notes)
            else:
                self._claims += told
            self._running[span.trace_id] = _start(place, span) if span.parent_id else None

    def claims(self) -> list[Claim]:
        return [*self._claims, *filter(None, self._running.values())]

    def _read(self, place: str, span: _Span) -> list[Claim]:
        data, kind = span.span_data, span.span_data.get("type")
        if kind in ("response", "generation"):
            reply = shaped(data, replies.Reply, place, self._notes, "a model call's span")
            if reply:
                return [
                    replies.claim(reply, place, bool(span.error)),
                    *replies.listed(reply, place),
                ]
        elif kind == "function":
            if function := shaped(data, _Function, place, self._notes, "a function's span"):
                return _function(function, place, bool(span.error))
        elif kind == "handoff":
            return _handoffs(span, place)
        elif kind in ("transcription", "speech"):
            return [_start(place)]
        return []

    def _join(self, span: _Span, claim: Claim) -> Claim:
        """Gives the claim that stands for it, which is an earlier one if that began the call."""
        parent, first = (span.trace_id, span.parent_id), claim
        if isinstance(claim, LlmClaim):
            self._issuers[parent] = claim
        elif isinstance(claim, ToolClaim):
            claim.issued_by = self._issuers.get(parent)
            if span.span_data["type"] == "generation":
                for name, arguments in (_call(claim), (claim.name, None), (None, None)):
                    self._listed[id(claim.issued_by), name, arguments].append(claim)
            elif not isinstance(claim, McpClaim):
                first = self._begun(claim)
        if first is claim:
            self._claims.append(claim)
        else:
            revise(first, claim, self._notes)
        return first

    def _begun(self, claim: ToolClaim) -> ToolClaim:
        first, call = claim, _call(claim)
        listed = self._listed.get((id(claim.issued_by), *call))
        while listed and first is claim:
            if id(one := listed.popleft()) not in self._taken:
                self._taken.add(id(first := one))
        # A call that needs approval gets a span when it is held, and one when the run goes on.
        if not claim.issued_by and self._held[call]:
            first = self._held[call].pop()
        if not (claim.result or claim.status):
            self._held[call].append(first)
        return first


def _call(claim: ToolClaim) -> tuple[str | None, str | None]:
    return claim.name, claim.arguments.digest if claim.arguments else None


def _start(place: str, span: _Span | None = None) -> LlmClaim:
    time = times.read(span.started_at) if span else None
    return LlmClaim(places=[place], time=time, unfinished="open")


def _function(function: _Function, place: str, failed: bool) -> list[Claim]:
    claim = ToolClaim(
        places=[place],
        name=cap(function.name.rpartition(".")[2]),  # Without its namespace.
        arguments=replies.arguments(function.input),
        status="error" if failed else None,
    )
    if action := _built_in(function):
        claim.arguments = canonical.arguments(response_items.arguments(action))
        return [claim]
    blocks = None if function.output is None else results.fill(claim, function.output)
    # A name that begins so has the server's in it, and is not the one that the server got.
    if not function.mcp_data or function.name.startswith("mcp_"):
        return [claim]
    server = function.mcp_data.server
    served = McpClaim(
        places=[place], name=claim.name, arguments=claim.arguments, server=server and cap(server)
    )
    # Blocks of other kinds reach the model as JSON in a text.
    if blocks and not any('"type":' in str(block.get("text")) for block in blocks):
        served.result = tool_results.read(blocks)[0]
    return [claim, served]


def _built_in(function: _Function) -> Json | None:
    """The item that asked for a built-in tool, whose result the span has only as it is shown."""
    given = canonical.parse_arguments(function.input)
    if function.name == "apply_patch" and isinstance(given, list) and len(given) == 1:
        return {"type": "apply_patch_call", "operation": given[0]}
    if function.name == "shell" and isinstance(given, dict) and "max_output_length" in given:
        return {"type": "shell_call", "action": given}
    is_action = isinstance(given, dict) and "type" in given
    if function.name == "computer" and (is_action or isinstance(given, list)):
        return {"type": "computer_call", "action" if is_action else "actions": given}
    return None


def _handoffs(span: _Span, place: str) -> list[Claim]:
    """Its tool may have any name, so that only its reply and its result identify it."""
    # One that failed has no target, and no result is sent for it. So it can stand for no other.
    target = span.span_data.get("to_agent")
    first = ToolClaim(places=[place], result=canonical.result({"assistant": target}))
    data = span.error.get("data") if isinstance(span.error, dict) else None
    asked = data.get("requested_agents") if isinstance(data, dict) else None
    others = asked[1:_MAX_HANDOFFS] if isinstance(asked, list) else ()
    return [first, *(ToolClaim(places=[place], result=canonical.result(_IGNORED)) for _ in others)]

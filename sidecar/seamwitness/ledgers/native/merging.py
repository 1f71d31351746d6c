"""One claim for each call, however many lines speak of it."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from copy import deepcopy
from dataclasses import dataclass, fields
from itertools import islice
from operator import attrgetter

from seamwitness.ledgers import limits, tool_names
from seamwitness.ledgers.claims import Claim, LlmClaim, McpClaim, ToolClaim
from seamwitness.ledgers.native.calls import Listed, lacks
from seamwitness.ledgers.notes import Notes

_DUMPED, _LISTED, _TOOL, _MCP = 1, 2, 4, 8
_ISSUED = _DUMPED | _LISTED
_WINDOW = 32
"""How many calls are tried for each line, which keeps a ledger of equal ids linear."""
_COUNTER = re.compile(r"(?:call_|.*:)?[0-9]{1,4}")
"""Ids that providers start afresh in each reply."""

_TAKEN_OVER = (
    "name",
    "arguments",
    "result",
    "result_as_sent",
    "status",
    "time",
    "trace",
    "issued_by",
)
_llm_values = attrgetter(*(f.name for f in fields(LlmClaim) if f.name not in ("places", "echoes")))
_tool_values = attrgetter("tool_call_id", "name", "result", "status", "time", "trace")


@dataclass(slots=True, eq=False)
class _Call:
    claim: ToolClaim
    parts: int
    """Which kinds of report it holds."""
    model_name: str | None = None
    """The name that the model used, which for an MCP tool often has a prefix."""
    item_id: str | None = None
    merged_into: "_Call | None" = None

    @property
    def arguments(self) -> str | None:
        return self.claim.arguments.digest if self.claim.arguments else None

    @property
    def has_outcome(self) -> bool:
        return bool(self.claim.result or self.claim.status)

    def fits(self, other: "_Call") -> bool:
        ours, theirs = self.claim, other.claim
        shared = self.parts & other.parts
        # A kind may come twice only as a line when the tool starts and one when it ends.
        if shared and (shared & _ISSUED or self.has_outcome or not other.has_outcome):
            return False
        return (
            (_agree(ours.tool_call_id, theirs.tool_call_id) or self.item_id == theirs.tool_call_id)
            and _agree(self.arguments, other.arguments)
            and _agree(ours.result, theirs.result)
            and _agree(ours.status, theirs.status)
            and _agree(self.model_name, other.model_name)
            and _mcp_agrees(self, other)
            and _mcp_agrees(other, self)
        )

    def absorb(self, other: "_Call") -> None:
        kept, rest = self.claim, other.claim
        if isinstance(rest, McpClaim) and not isinstance(kept, McpClaim):
            kept, rest = rest, kept
        kept.places = _joined(self.claim.places, other.claim.places)
        kept.tool_call_id = self.claim.tool_call_id or other.claim.tool_call_id
        for name in _TAKEN_OVER:
            if getattr(kept, name) is None:
                setattr(kept, name, getattr(rest, name))
        if isinstance(kept, McpClaim) and isinstance(rest, McpClaim):
            kept.server = kept.server or rest.server
        self.claim = kept
        self.parts |= other.parts
        self.model_name = self.model_name or other.model_name
        other.merged_into = self


def _agree(one: object, other: object) -> bool:
    return one is None or other is None or one == other


def _mcp_agrees(one: _Call, other: _Call) -> bool:
    claim = one.claim
    if not isinstance(claim, McpClaim):
        return True
    if isinstance(other.claim, McpClaim):
        return _agree(claim.name, other.claim.name) and _agree(claim.server, other.claim.server)
    if claim.name is None or other.model_name is None:
        return True
    # Any name at all would let a false one in `tool_calls` vanish behind a true MCP line.
    return tool_names.is_offered_as(claim.name, other.model_name)


def _joined(places: list[str], more: list[str]) -> list[str]:
    return list(dict.fromkeys(places + more))[: limits.MAX_PLACES]


def _join_earliest(
    hosts: Iterable[_Call], guests: list[_Call], key: Callable[[_Call], Hashable]
) -> None:
    """Merge each guest into the earliest host with its key that it fits. A host takes one."""
    if not guests:
        return
    waiting: defaultdict[Hashable, deque[_Call]] = defaultdict(deque)
    for call in hosts:
        waiting[key(call)].append(call)
    for guest in guests:
        queue = waiting.get(key(guest), deque())
        if host := next((call for call in islice(queue, _WINDOW) if call.fits(guest)), None):
            host.absorb(guest)
            queue.remove(host)


def _by_id(call: _Call) -> Hashable:
    return call.claim.tool_call_id


def _by_id_and_arguments(call: _Call) -> Hashable:
    return call.claim.tool_call_id, call.arguments


def _by_name_and_arguments(call: _Call) -> Hashable:
    return call.model_name, call.arguments


class Merger:
    """Takes lines in the ledger's order."""

    def __init__(self) -> None:
        self._entries: list[Claim | _Call] = []
        self._replies: dict[Hashable, tuple[LlmClaim, list[_Call]]] = {}
        self._plain: dict[Hashable, LlmClaim] = {}
        self._tool_lines: dict[Hashable, _Call] = {}
        self._nearby: defaultdict[str, list[_Call]] = defaultdict(list)
        self._last_reply: LlmClaim | None = None

    def start_section(self) -> None:
        """A new file or table: what came last before it is no nearer than what came first."""
        self._nearby.clear()
        self._last_reply = None

    def add(self, claim: Claim) -> None:
        self._entries.append(claim)

    def add_reply(self, claim: LlmClaim | None, dumped: list[Listed], listed: list[Listed]) -> None:
        calls = self._issued(claim, dumped, listed) if dumped or listed else []
        if claim and (claim.response_id or claim.request_id) and not self._is_new(claim, calls):
            key = (_llm_values(claim), *[(_tool_values(c.claim), c.arguments) for c in calls])
            first, first_calls = self._replies.setdefault(key, (claim, calls))
            if first is not claim:
                self._repeat_reply(first, first_calls, claim.places)
                return
        self._last_reply = claim
        if claim:
            self.add(claim)
        for call in calls:
            self._place(call, self._nearest(call))

    def _is_new(self, claim: LlmClaim, calls: list[_Call]) -> bool:
        """Most ids come once, so a plain reply is indexed by its values only on a repeat."""
        if calls:
            return False
        first = self._plain.setdefault((claim.response_id, claim.request_id), claim)
        if first is not claim:
            self._replies.setdefault((_llm_values(first),), (first, []))
        return first is claim

    def add_tool_line(self, claim: ToolClaim) -> None:
        if isinstance(claim, McpClaim):
            call, server = _Call(claim, _MCP), claim.server
        else:
            call, server = _Call(claim, _TOOL, claim.name), None
        host = self._nearest(call)
        if claim.tool_call_id:
            reply = id(self._last_reply) if _COUNTER.fullmatch(claim.tool_call_id) else None
            key = call.parts, _tool_values(claim), call.arguments, server, reply
            first = _merged(self._tool_lines.setdefault(key, call))
            # It is no repeat if another reply has since issued the same call again.
            if first is not call and not (host and host.parts & _ISSUED and first.parts & _ISSUED):
                first.claim.places = _joined(first.claim.places, claim.places)
                return
        self._place(call, host)

    def claims(self, notes: Notes) -> list[Claim]:
        self._join_distant()
        complete: dict[str, ToolClaim] = {}
        for call in self._calls():
            if call.claim.tool_call_id and not lacks(call.claim):
                complete.setdefault(call.claim.tool_call_id, call.claim)
        claims: list[Claim] = []
        for entry in self._entries:
            if isinstance(entry, Claim):
                claims.append(entry)
            elif entry.merged_into is None and _completed(entry.claim, complete, notes):
                claims.append(entry.claim)
        return claims

    @staticmethod
    def _issued(claim: LlmClaim | None, dumped: list[Listed], listed: list[Listed]) -> list[_Call]:
        hosts = [_Call(call, _DUMPED, call.name, item_id) for call, item_id in dumped]
        guests = [_Call(call, _LISTED, call.name, item_id) for call, item_id in listed]
        if hosts:
            _join_earliest(hosts, guests, _by_name_and_arguments)
        calls = [call for call in hosts + guests if call.merged_into is None]
        for call in calls:
            call.claim.issued_by = claim
            call.parts = _ISSUED
        return calls

    def _repeat_reply(self, first: LlmClaim, calls: list[_Call], places: list[str]) -> None:
        self._last_reply = first
        first.places = _joined(first.places, places)
        for call in map(_merged, calls):
            call.claim.places = _joined(call.claim.places, places)
            self._remember(call)

    def _nearest(self, call: _Call) -> _Call | None:
        nearby = self._nearby.get(call.claim.tool_call_id or "", [])
        return next((host for host in reversed(nearby[-_WINDOW:]) if host.fits(call)), None)

    def _place(self, call: _Call, host: _Call | None) -> None:
        if host:
            host.absorb(call)
        else:
            self._entries.append(call)
            self._remember(call)

    def _remember(self, call: _Call) -> None:
        for known_as in {call.claim.tool_call_id, call.item_id}:
            if known_as:
                self._nearby[known_as].append(call)

    def _calls(self) -> list[_Call]:
        return [
            entry
            for entry in self._entries
            if isinstance(entry, _Call) and entry.merged_into is None
        ]

    def _join_distant(self) -> None:
        """Lines in other files, and lines without ids, are paired in order."""
        calls = self._calls()
        for part, key in (
            (_TOOL, _by_id_and_arguments),
            (_TOOL, _by_id),
            (_MCP, _by_id_and_arguments),
            (_MCP, _by_id),
            (_TOOL, _by_name_and_arguments),
        ):
            calls = [call for call in calls if call.merged_into is None]
            guests = [call for call in calls if call.parts & part and not call.parts & _ISSUED]
            hosts = (call for call in calls if not call.parts & part)
            if key is _by_name_and_arguments:
                hosts = (call for call in hosts if call.parts & _ISSUED)
            else:
                guests = [call for call in guests if call.claim.tool_call_id]
            _join_earliest(hosts, guests, key)


def _merged(call: _Call) -> _Call:
    """While lines are still coming, a call has been merged at most once."""
    return call.merged_into or call


def _completed(claim: ToolClaim, complete: dict[str, ToolClaim], notes: Notes) -> bool:
    """A line that fitted no call still borrows what it lacks, so the diff sees what it says."""
    if (namesake := complete.get(claim.tool_call_id or "")) is not None:
        claim.name = claim.name or namesake.name
        claim.arguments = claim.arguments or deepcopy(namesake.arguments)
    if missing := lacks(claim):
        notes.unreadable(claim.places[0], f"a tool call lacks {missing}")
    return not missing

"""Joins each MCP call with what became of it, which may be told in any exchange of its session.

Rows are taken in the log's order. Every key holds the observer and the server, so that neither
the agent's own side nor another server can answer for a call.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from seamwitness.log import rows
from seamwitness.log.exchange import Exchange

SAMPLING = "sampling/createMessage"
_MAX_SESSIONS = 8
"""A stream names one. A server that names a new one before each answer must not cost more."""

type Outcome = rows.McpOutcome | Literal["transport_error", "pending", "unanswered"]


@dataclass(slots=True, eq=False)
class Round:
    """One `tools/call` request. A call that asks for input takes several."""

    call: rows.McpCall
    exchange: Exchange
    result: rows.McpResult | None = None
    previous: "Round | None" = None
    next: "Round | None" = None
    recorded_again: "Round | None" = None
    """The same message, sent again for want of an acknowledgement. The first has the last."""
    repeats: "Round | None" = None
    """The first record of its message."""
    was_cancelled: bool = False
    run_closed: bool = False

    @property
    def is_answered(self) -> bool:
        """`cancelled` is only the client's wish: the tool may run and answer all the same."""
        return self.result is not None and self.result.outcome != "cancelled"

    @property
    def is_final(self) -> bool:
        return self.result is not None and self.result.outcome in ("ok", "tool_error", "rpc_error")

    @property
    def was_rejected(self) -> bool:
        """Before the tool ran. After a 5xx, it may have."""
        exchange = self.exchange
        if exchange.by_agent:
            return exchange.was_guarded and not exchange.sent
        return exchange.was_rejected and (exchange.status or 0) < 500

    @property
    def outcome(self) -> Outcome:
        if self.result:
            return self.result.outcome
        if self.exchange.was_rejected or self.exchange.outcome in ("incomplete", "refused"):
            return "transport_error"
        return "unanswered" if self.run_closed else "pending"

    @property
    def is_in_flight(self) -> bool:
        return not self.run_closed and self.outcome in ("pending", "task")


@dataclass(slots=True, frozen=True)
class Sample:
    """A server asked for a model's reply, and the client gave one."""

    ask: rows.McpAsk
    answer: rows.McpInput
    exchange: Exchange
    """That of the answer."""


class McpCalls:
    def __init__(self) -> None:
        self.rounds: dict[int, Round] = {}
        """By the number of the `mcp_call` row."""
        self.samples: list[Sample] = []
        """Only those that the proxy saw."""
        self._of_run: dict[str | None, list[Round]] = defaultdict(list)
        self._streams: dict[int, list[rows.Digest]] = {}
        self._waiting: dict[Hashable, list[Round]] = {}
        self._unanswered_from: dict[Hashable, int] = {}
        self._asking: dict[Hashable, list[Round]] = {}
        self._tasks: dict[Hashable, Round] = {}
        self._early_ends: dict[Hashable, rows.McpResult] = {}
        self._asks: dict[Hashable, list[rows.McpAsk]] = {}
        self._events: set[Hashable] = set()

    def add(self, row: rows.Detail, exchange: Exchange) -> None:
        match row:
            case rows.McpCall():
                self._call(Round(row, exchange))
            case rows.McpResult(rpc_id=None, task=str()):
                self._end_task(row, (_server(exchange), row.task))
            case rows.McpResult():
                self._answer(row, exchange)
            case rows.McpSession():
                self._streams.setdefault(exchange.id, []).append(row.session)
            case rows.McpAsk() if row.method == SAMPLING and not exchange.by_agent:
                self._asks.setdefault((_server(exchange), row.rpc_id), []).append(row)
            case rows.McpInput() if asks := self._asks.get((_server(exchange), row.rpc_id)):
                # The oldest: with several at once, it is certain only that this one came first.
                self.samples.append(Sample(asks.pop(0), row, exchange))

    def close_run(self, run: str) -> None:
        for round in self._of_run.pop(run, ()):
            round.run_closed = True

    def _call(self, round: Round) -> None:
        call, exchange = round.call, round.exchange
        self.rounds[call.seq] = round
        self._of_run[call.run].append(round)
        shared = [(session, call.rpc_id) for session in self._sessions(exchange)]
        first = self._latest(shared) if exchange.by_agent else None
        if first and not first.result and _is_same(first.call, call):
            round.repeats, round.previous = first.repeats or first, first.previous
            first.recorded_again = round.repeats.recorded_again = round
        elif call.continues:
            round.previous = self._asker(round)
        if round.previous:
            round.previous.next = round
        for key in (exchange.id, call.rpc_id), *shared:
            self._waiting.setdefault(key, []).append(round)

    def _answer(self, result: rows.McpResult, exchange: Exchange) -> None:
        sessions = self._sessions(exchange)
        # One event may hold a batch of answers.
        events = {(s, result.event, result.rpc_id) for s in sessions if result.event}
        round = self._own(exchange, result.rpc_id)
        if not round and self._events.isdisjoint(events):
            round = self._latest([(session, result.rpc_id) for session in sessions])
        self._events |= events
        if not round:
            return
        round.result = result
        round.was_cancelled |= result.outcome == "cancelled"
        if result.outcome == "input_required":
            for key in _round_keys(round, result.state):
                self._asking.setdefault(key, []).append(round)
        elif result.outcome == "task" and result.task:
            self._tasks[key := (_server(exchange), result.task)] = round
            # A notification on another stream may overtake the answer that names the task.
            if (end := self._early_ends.pop(key, None)) and end.seq > round.call.seq:
                round.result = end

    def _end_task(self, end: rows.McpResult, key: Hashable) -> None:
        round = self._tasks.get(key)
        if _weight(end) <= _weight(round.result if round else self._early_ends.get(key)):
            return
        if round:
            round.result = end
        else:
            self._early_ends[key] = end

    def _sessions(self, exchange: Exchange) -> list[Hashable]:
        sessions = (exchange.request.session, *self._streams.get(exchange.id, ())[-_MAX_SESSIONS:])
        return [(_server(exchange), session) for session in dict.fromkeys(sessions) if session]

    def _own(self, exchange: Exchange, rpc_id: str | None) -> Round | None:
        if exchange.by_agent:
            return self._latest([(exchange.id, rpc_id)])
        # A batch may use one id twice.
        key = exchange.id, rpc_id
        same, at = self._waiting.get(key, ()), self._unanswered_from.get(key, 0)
        while at < len(same) and same[at].is_answered:
            self._unanswered_from[key] = at = at + 1
        return same[at] if at < len(same) else None

    def _latest(self, keys: list[tuple[Hashable, str | None]]) -> Round | None:
        latest = []
        for key in keys:
            stack = self._waiting.get(key, [])
            while stack and _is_over(stack[-1]):
                stack.pop()
            latest += stack[-1:]
        return max(latest, key=lambda round: round.call.seq, default=None)

    def _asker(self, round: Round) -> Round | None:
        for key in _round_keys(round, round.call.state):
            stack = self._asking.get(key, [])
            # A round that was turned away may be tried again.
            while stack and stack[-1].next and not stack[-1].next.was_rejected:
                stack.pop()
            if stack and _is_same(stack[-1].call, round.call):
                return stack[-1]
        return None


def _server(exchange: Exchange) -> Hashable:
    request = exchange.request
    return request.observer, request.host, request.port


def _is_over(round: Round) -> bool:
    # An error on a shared stream may be another request's, if the client gave it the same id.
    result = round.result
    doubtful = result and result.outcome == "rpc_error" and result.exchange != round.exchange.id
    return (round.is_answered and not doubtful) or bool(round.recorded_again) or round.was_rejected


def _is_same(one: rows.McpCall, other: rows.McpCall) -> bool:
    """Each run has its own salt, so across runs only the arguments' names can be compared."""
    if one.run == other.run:
        return (one.name, one.arguments.digest) == (other.name, other.arguments.digest)
    return (one.name, one.arguments.each.keys()) == (other.name, other.arguments.each.keys())


def _round_keys(round: Round, state: rows.Digest | None) -> list[Hashable]:
    key = (_server(round.exchange), round.call.name, state)
    return [(key, round.call.arguments.digest), key]


def _weight(result: rows.McpResult | None) -> int:
    """How much it says of a task's end."""
    if result is None or result.outcome in ("task", "input_required"):
        return 0
    if result.outcome == "cancelled":
        return 1
    return 4 if result.digest or result.structured else 2 if result.status_only else 3

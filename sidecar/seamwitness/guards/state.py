"""All that the guards know. Rows are its only input, and it needs no policy to read them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from seamwitness.guards import accounts
from seamwitness.guards.accounts import Accounts
from seamwitness.guards.doubts import Doubts
from seamwitness.guards.holds import Holds
from seamwitness.guards.leases import Leases
from seamwitness.guards.pins import Pins
from seamwitness.guards.repeats import Keys, Operations, ToolHistory
from seamwitness.log import rows

EVERYONE = ""
_RETRIED = frozenset({408, 409, 425, 429, *range(500, 600)})


@dataclass(slots=True)
class _Underway:
    request: rows.Request
    passage: rows.Passage | None
    """None while it is held."""
    began: float
    reply: rows.Reply | None = None
    results: list[rows.McpResult] = field(default_factory=list)
    asks_a_server: bool = False


@dataclass(slots=True)
class Guards:
    policy: rows.Policy | None = None
    stops: dict[str, rows.Switch] = field(default_factory=dict)
    budgets: dict[str, rows.Budget] = field(default_factory=dict)
    """By run. A closed one's stays, for the runs below it."""
    ancestors: dict[str, rows.Ancestor] = field(default_factory=dict)
    accounts: Accounts = field(default_factory=Accounts)
    leases: Leases = field(default_factory=Leases)
    operations: Operations = field(default_factory=Operations)
    tools: dict[str, ToolHistory] = field(default_factory=dict)
    keys: Keys = field(default_factory=Keys)
    doubts: Doubts = field(default_factory=Doubts)
    holds: Holds = field(default_factory=Holds)
    pins: Pins = field(default_factory=Pins)
    _underway: dict[int, _Underway] = field(default_factory=dict)
    _last_request: rows.Request | None = None
    _stepped: float = 0.0

    def at(self, time: datetime) -> float:
        """Seconds that no step of the clock moves, so that none ends a window or an approval."""
        return time.timestamp() - self._stepped

    def time(self, at: float) -> datetime:
        return datetime.fromtimestamp(at + self._stepped, UTC)

    def stop_of(self, agent: str) -> rows.Switch | None:
        return self.stops.get(EVERYONE) or self.stops.get(agent)

    def waiting(self) -> dict[str, int]:
        """What needs a person."""
        return {
            "holds": sum(not held.is_approved for held in self.holds.open.values()),
            "pins": sum(bool(pinned.changes) for pinned in self.pins.servers.values()),
            "effects": sum(doubt.state == "in_doubt" for doubt in self.doubts.open.values()),
            "stops": len(self.stops),
        }

    def is_unsent(self, exchange: int) -> bool:
        underway = self._underway.get(exchange)
        return underway is not None and underway.passage is None

    def apply(self, row: rows.AnyRow) -> None:
        if isinstance(row, rows.Request):
            self._last_request = row
            if row.session and not row.body.size:
                self.doubts.listen(row, row.seq, row.session)
            if row.passage:
                self._begin(row, row.passage, self.at(row.time))
        elif isinstance(row, rows.Response):
            self._end(row)
        elif isinstance(row, rows.Detail):
            self._detail(row)
        else:
            self._other(row)

    def _begin(self, request: rows.Request, passage: rows.Passage, now: float) -> None:
        agent = request.agent or ""
        self._underway[request.seq] = _Underway(request, passage, now)
        self._underway[request.seq].asks_a_server = request.mcp_method == "tools/call"
        self.accounts.reserve(passage)
        self.leases.reserve(passage)
        if passage.operation:
            self.operations.begin(agent, passage, now)
        for key in passage.keys:
            self.keys.use(key, request.seq, now)
        if passage.effects:
            self.doubts.begin(request, passage.effects)

    def _end(self, end: rows.Response) -> None:
        underway = self._underway.pop(end.exchange, None)
        # The sink's own closing row knows nothing of the answer.
        answer = end if end.status or not (underway and underway.reply) else underway.reply
        self.doubts.end(end, answer.status)
        if not (underway and (passage := underway.passage)):
            return
        now, is_whole = self.at(end.time), end.outcome == "complete" or bool(underway.reply)
        if passage.charges:
            spent = accounts.spent(passage.reserved, answer, is_whole) if end.sent else None
            self.accounts.settle(passage, spent, now)
            self.leases.settle(passage, spent)
        if passage.operation:
            said = _said(underway, answer, end, is_whole)
            self.operations.end(end.agent or "", passage, underway.began, said, now)
        for key in () if end.sent else passage.keys:
            self.keys.never_sent(key, end.exchange)

    def _detail(self, row: rows.Detail) -> None:
        underway = self._underway.get(row.exchange)
        match row:
            case rows.Decision():
                self._decided(row, underway)
            case rows.McpSession():
                self.doubts.listen(row, row.exchange, row.session)
            case rows.McpResult():
                self.doubts.answer(row)
                if underway and underway.asks_a_server and not underway.results:
                    underway.results.append(row)
            case rows.Reply() if underway:
                underway.reply = row
            case rows.ToolCall(partial=False) if underway and underway.passage:
                if underway.passage.operation:
                    history = self.tools.setdefault(row.run or "", ToolHistory())
                    history.issue(row, self.at(row.time))
            case rows.ToolResults() if row.run in self.tools:
                self.tools[row.run].add(row.results, self.at(row.time))

    def _decided(self, row: rows.Decision, underway: _Underway | None) -> None:
        now, last = self.at(row.time), self._last_request
        self.holds.decided(row, now)
        if row.operation and row.guard == "loop":
            self.tools.setdefault(row.run or "", ToolHistory()).refused = row.operation
        elif row.operation:
            self.operations.refused(row.agent or "", row.operation, now)
        request = underway.request if underway else last
        if row.reply_from is not None:
            if row.passage:
                self.accounts.reserve(row.passage)
                self.accounts.settle(row.passage, accounts.nothing(), now)
                self.leases.reserve(row.passage)
                self.leases.settle(row.passage, accounts.nothing())
        elif request and request.seq == row.exchange:
            if row.outcome == "held":
                self._underway[row.exchange] = _Underway(request, None, now)
            elif row.outcome == "allowed":
                self._begin(request, row.passage or rows.Passage(), now)

    def _other(self, row: rows.AnyRow) -> None:
        match row:
            case rows.RunOpened(run=str(run), charter=rows.Charter(budget=rows.Budget() as budget)):
                self.budgets[run] = budget
            case rows.RunClosed():
                self.tools.pop(row.run or "", None)
                self.doubts.close_run(row.run)
            case rows.Clock():
                self._stepped += row.step
            case rows.Policy(rejected=False):
                self.policy = row if row.sha256 else None
            case rows.Switch(stopped=True):
                self.stops[row.agent or EVERYONE] = row
            case rows.Switch():
                self.stops.pop(row.agent or EVERYONE, None)
            case rows.HoldAnswer():
                self.holds.answered(row, self.at(row.time))
            case rows.Settlement():
                self.doubts.settle(row)
            case rows.Definition():
                self.pins.define(row, self.at(row.time))
            case rows.Pin():
                self.pins.rule(row)
            case rows.Balance():
                self.accounts.of(row.charge).settle(self.at(row.at), accounts.sums(row.amount))
            case rows.Lease():
                self.leases.apply(row)
            case rows.Ancestor():
                self.ancestors[row.of] = row
                self.budgets |= {row.of: row.budget} if row.budget else {}
            case rows.CarriedEffect():
                self.doubts.carry(row)


def _said(
    underway: _Underway, answer: rows.Answer, end: rows.Response, is_whole: bool
) -> str | None:
    """What tells this answer from another: empty if that is not known, and None for a failure."""
    if result := next(iter(underway.results), None):
        if result.outcome == "rpc_error":
            return None
        return f"{result.outcome} {result.digest} {result.structured}" if result.digest else ""
    status, error = answer.status or 0, answer.call and answer.call.error
    if status in _RETRIED or (error and status < 300):
        return None
    if not is_whole:  # Whoever has read enough of a download or a feed hangs up.
        return "" if status and end.cause == "client" and not underway.request.body.size else None
    if underway.asks_a_server and status == 202:
        return ""
    return f"{status} {answer.body.sha256 if answer.body else ''}"

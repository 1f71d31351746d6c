"""`policy test`: puts past runs before the same judge as live traffic, under another policy.

Rows hold no bodies, so a request is rebuilt from its facts and its masked content.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from seamwitness.guards import reading
from seamwitness.guards import rules as r
from seamwitness.guards.gate import Gate
from seamwitness.guards.intent import Intent
from seamwitness.guards.judge import Case, Verdict, judge
from seamwitness.guards.policy import Member, Policy, kin_of
from seamwitness.guards.state import Guards
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.review.desk import Desk
from seamwitness.runs.standing import Standing
from seamwitness.wire import canonical
from seamwitness.wire.apis.base import Called
from seamwitness.wire.masking import MASK

_NOT_IN_ROWS = {
    r.Idempotency: "rows hold no idempotency keys",
    r.Pin: "rows hold no tool definitions",
    r.Key: "rows hold no credentials",
}


class Outcome(Struct):
    exchange: int
    time: datetime
    run: str
    outcome: Literal["refused", "held", "observed"]
    rule: str
    what: str
    why: str


class Rehearsal(Struct):
    runs: list[str]
    exchanges: int
    decisions: list[Outcome]
    not_checked: list[str]
    unused: list[str]
    """The rules that nothing fitted."""


def rehearse(
    desk: Desk, runs: Sequence[str], policy: Policy, prices: Prices, progress: Callable[[int], None]
) -> Rehearsal:
    """With the runs below them, which draw on them. Every budget starts from nothing."""
    standings: dict[str, Standing] = {}
    waiting = list(runs)
    while waiting:
        if (id := waiting.pop(0)) not in standings:
            standings[id] = desk.standing(id)
            waiting += standings[id].children
    with desk.state() as state:
        lineages = {id: state.lineage(id) for id in standings}
    policy.set_kin(kin_of(lineages.values()))
    stage = _Stage(desk, policy, prices, lineages)
    merged = heapq.merge(*map(desk.all_rows, standings.values()), key=lambda row: row.seq)
    for count, row in enumerate(merged):
        stage.take(row)
        progress(count)
    stage.decide()
    skipped = [
        f"{rule.name}: {_NOT_IN_ROWS[type(rule)]}"
        for rule in policy.rules.values()
        if type(rule) in _NOT_IN_ROWS
    ]
    skipped += [f"{why} ({count:,})" for why, count in stage.doubts.items()]
    checked = (name for name, rule in policy.rules.items() if type(rule) not in _NOT_IN_ROWS)
    unused = [name for name in checked if name not in stage.used]
    return Rehearsal([*standings], stage.exchanges, stage.outcomes, skipped, unused)


class _Stage:
    def __init__(
        self, desk: Desk, policy: Policy, prices: Prices, lineages: dict[str, list[Member]]
    ) -> None:
        self.exchanges, self.outcomes, self.doubts = 0, list[Outcome](), Counter[str]()
        self._desk, self._policy, self._prices, self._lineages = desk, policy, prices, lineages
        self.used: set[str] = set()
        self._guards = Guards()
        self._opening: list[Any] = []
        """A request, and the rows that came with it."""
        self._open: dict[int, rows.Request] = {}
        self._calls: dict[int, dict[object, Called]] = defaultdict(dict)

    def take(self, row: rows.AnyRow) -> None:
        comes_with_it = isinstance(row, (rows.McpCall, rows.ToolResults)) and self._opening
        if comes_with_it and getattr(row, "exchange", None) == self._opening[0].seq:
            return self._opening.append(row)
        self.decide()
        if isinstance(row, rows.Request):
            self._opening = [replace(row, passage=None)]
        elif not isinstance(row, rows.Detail):
            self._guards.apply(row)
        elif row.exchange in self._open and not isinstance(row, rows.Decision):
            self._continue(self._open[row.exchange], row)

    def decide(self) -> None:
        if not self._opening:
            return
        (request, *details), self._opening = self._opening, []
        self.exchanges += 1
        intent = self._intent(request, details)
        results = [one for row in details for one in getattr(row, "results", ())]
        what = ", ".join(act.name for act in intent.acts) or request.model or request.method
        verdict = self._judged(request, intent, results, f"{what} on {request.host}", request.time)
        if not verdict.refusal:
            request.passage, self._open[request.seq] = verdict.passage, request
            for row in (request, *details):
                self._guards.apply(row)
        elif verdict.refusal.sticks:
            refused = rows.Decision(
                outcome="refused", guard=verdict.refusal.guard, **_whose(request)
            )
            self._guards.apply(replace(refused, operation=intent.operation))

    def _continue(self, request: rows.Request, row: Any) -> None:
        if isinstance(row, rows.ToolCall) and not row.partial:
            if self._policy.bearing(request.agent or "", request.host, request.port).tools:
                self._calls[row.exchange][row.item, row.index] = self._called(row)
        elif isinstance(row, rows.Response):
            self._judge_reply(request, row)
            del self._open[row.exchange]
            if row.cause == "guard" and not row.sent:
                self.doubts["a guard refused them at the time, so their answers are not known"] += 1
                row = rows.Response(
                    outcome="complete", exchange=row.exchange, status=200, **_whose(row)
                )
        self._guards.apply(row)

    def _judge_reply(self, request: rows.Request, end: rows.Response) -> None:
        calls = [*self._calls.pop(request.seq, {}).values()]
        gate = Gate(self._policy, request.agent or "", request, "")
        if intent := gate.intent(calls):
            intent.problems = []
            what = f"the model's call of {', '.join(act.name for act in intent.acts)}"
            verdict = self._judged(request, intent, [], what, end.time)
            if not verdict.refusal:
                allowed = rows.Decision(outcome="allowed", passage=verdict.passage, **_whose(end))
                self._guards.apply(replace(allowed, exchange=request.seq, reply_from=end.seq))

    def _intent(self, request: rows.Request, details: list[rows.Detail]) -> Intent:
        agent = request.agent or ""
        bearing = self._policy.bearing(agent, request.host, request.port)
        url = self._desk.content.text(request.seq) if bearing.judges_requests else ""
        if any(rule.path for rule in (*bearing.http, *bearing.repeats)) and MASK in (url or MASK):
            self.doubts["paths that are masked or erased"] += 1
        calls = [self._called(row) for row in details if isinstance(row, rows.McpCall)]
        sending = reading.Sending(
            [rows.Entry(request), *calls], None, b"", urlsplit(url or "").path
        )
        sending.is_message = request.socket is not None or request.scheme == "stdio"
        intent = reading.intent_of(sending, agent, self._policy, self._prices) or Intent()
        if any(
            rule.arguments and rule.is_on([request.method], [sending.target])
            for rule in bearing.http
        ):
            self.doubts["requests whose fields a rule names, which rows do not hold"] += 1
        if intent.operation:
            asked = [[c.name, getattr(c.row, "arguments").digest] for c in calls]  # noqa: B009
            place = [request.method, request.host, request.target]
            intent.operation = canonical.digest([place, asked or request.body.sha256])
        intent.keys, intent.endpoint = [], None
        intent.problems = intent.problems if request.unparsed else []
        return intent

    def _called(self, row: rows.ToolCall | rows.McpCall) -> Called:
        text, arguments = self._desk.content.text(row.seq) or "", None
        with suppress(ValueError):
            arguments = canonical.parse(text)
        named = (
            rule for rule in r.of_kind(r.OnAction, self._policy.rules.values()) if rule.arguments
        )
        patterns = (rule.tool if isinstance(row, rows.ToolCall) else rule.mcp for rule in named)
        if (arguments is None or MASK in text or "…" in text) and any(
            p and p.fit(row.name) for p in patterns
        ):
            self.doubts["calls whose arguments are masked, cut short or erased"] += 1
        return Called.of(row, "", row.name, {} if arguments is None else arguments)

    def _judged(
        self,
        request: rows.Request,
        intent: Intent,
        results: list[rows.ToolResult],
        what: str,
        time: datetime,
    ) -> Verdict:
        run = request.run or ""
        case = Case(intent, self._lineages[run], request.host, request.port, results)
        verdict = judge(self._policy, self._guards, case, self._guards.at(time))
        self.used.update(intent.rules, *(act.rules for act in intent.acts))
        self.used.update(charge.rule for charge in verdict.passage.charges)
        if verdict.passage.effects:
            self.used.update(limit.name for limit in self._policy.limits if limit.per == "action")

        def note(outcome: Literal["refused", "held", "observed"], rule: str, why: str) -> None:
            self.outcomes.append(Outcome(request.seq, time, run, outcome, rule, what, why))

        for objection in verdict.objections:
            if objection.observe or objection is verdict.refusal:
                note("observed" if objection.observe else "refused", objection.rule, objection.why)
        for rule in () if verdict.refusal else verdict.holds:
            note("observed" if rule.observe else "held", rule.name, "it needs approval")
        return verdict


def _whose(row: rows.Row) -> dict[str, Any]:
    return {"time": row.time, "agent": row.agent, "run": row.run}

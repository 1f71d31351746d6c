"""Has the guards decide, and writes what they decided, in the same step as the exchange's rows."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from seamwitness.guards import rules as r
from seamwitness.guards.holds import MAX_WAITING
from seamwitness.guards.intent import Intent
from seamwitness.guards.judge import Case, Objection, Verdict, judge, said
from seamwitness.guards.leases import Need
from seamwitness.guards.policy import Policy, kin_of
from seamwitness.log import rows
from seamwitness.refusals import REASONS
from seamwitness.runs.state import OpenRun
from seamwitness.sink import messages as m
from seamwitness.sink.leasing import Leasing
from seamwitness.sink.pinning import Pinning
from seamwitness.sink.writer import Writer

SINGLE_REFUSALS = 300
"""For an agent in a minute. Further ones are a flood, and are only counted."""
_MAX_PASSAGE_BYTES = 40_000
logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Matter:
    """A request or a reply that is before the guards."""

    run: OpenRun
    request: rows.Request
    case: Case
    verdict: Verdict
    reply_from: int | None = None
    hold: int | None = None
    answer: rows.HoldAnswer | None = None
    lacks: list[Need] = field(default_factory=list)
    """What no lease covers."""
    waits_since: float | None = None
    """For the hub."""
    has_waited: bool = False

    @property
    def holds(self) -> list[r.Hold]:
        return [rule for rule in self.verdict.holds if not rule.observe]

    @property
    def passes(self) -> bool:
        return not (self.verdict.refusal or self.holds or self.lacks)

    @property
    def passage(self) -> rows.Passage | None:
        made = self.verdict.passage
        return made if made.charges or made.rules or made.effects or made.keys else None

    def what(self) -> str:
        names = ", ".join(dict.fromkeys(act.name for act in self.case.intent.acts[:5]))
        if self.reply_from is not None:
            return f"the model's call of {names}"
        return f"{names} on {self.request.host}"


class Guarding:
    def __init__(self, writer: Writer) -> None:
        self.policy = Policy()
        self.lease_warning: str | None = None
        self._writer, self._guards = writer, writer.state.guards
        self._pinning, self.leasing = Pinning(writer), Leasing(writer)
        self._waiting: dict[int, Matter] = {}
        self._refusals: dict[str, tuple[float, int]] = {}

    def find_kin(self) -> None:
        """After a change of policy, and when a run is opened below another."""
        state = self._writer.state
        self.policy.set_kin(kin_of(map(state.lineage, state.runs)))

    def weigh(
        self,
        run: OpenRun,
        request: rows.Request,
        intent: Intent | None,
        results: Sequence[rows.ToolResult] = (),
    ) -> Matter | None:
        """Writes nothing. None if no guard bears on it."""
        guards = self._guards
        if not (guards.stops or (intent and (self.policy.rules or guards.budgets))):
            return None
        intent, key = intent or Intent(), self._writer.fingerprint
        intent.operation = intent.operation and key(intent.operation)
        intent.keys = [(rule, key(own), key(rest)) for rule, own, rest in intent.keys]
        lineage = self._writer.state.lineage(run.id)
        case = Case(intent, lineage, request.host, request.port, results)
        if intent.endpoint and (pin := self._pin_rule(intent)):
            case.server = self._pinning.server(pin, run.agent, request, intent.endpoint)
        matter = Matter(run, request, case, verdict := self._judge(case))
        if verdict.needs and not verdict.refusal:
            self.leasing.note(verdict.needs)
            self._check_leases(matter)
        return matter

    def is_flood(self, matter: Matter) -> bool:
        """Counts a refusal."""
        now, agent = time.monotonic(), matter.run.agent
        ends, count = self._refusals.get(agent, (0.0, 0))
        ends, count = (ends, count + 1) if now < ends else (now + 60, 1)
        self._refusals[agent] = ends, count
        return count > SINGLE_REFUSALS

    def of_reply(
        self, run: OpenRun, request: rows.Request, intent: Intent, first: int
    ) -> m.Done | m.Denied:
        if not (matter := self.weigh(run, request, intent)):
            return m.Done()
        matter.reply_from, objections = first, matter.verdict.objections
        if intent.dropped:
            named = (self.policy.rules.get(name) for act in intent.acts for name in act.rules)
            why = "the reply broke off while it was held back"
            objections[:] = [
                Objection.of(rule, why, "")._replace(observe=False) for rule in named if rule
            ][:1]
            matter.verdict.holds = []
        elif (server := matter.case.server) and (pin := self._pin_rule(intent)):
            objections += self._pinning.see(pin, server, request, intent.pages, self._now())
        return self.conclude(matter)

    def conclude(self, matter: Matter) -> m.Done | m.Denied:
        """Once its other rows are written."""
        verdict = matter.verdict
        if not matter.has_waited:
            for objection in (one for one in verdict.objections if one.observe):
                self._object(matter, objection)
            for rule in (one for one in verdict.holds if one.observe):
                self._object(matter, Objection.of(rule, f"{matter.what()} needs approval", ""))
            self._pinning.asked(matter.request, matter.case.intent.listings)
        if refusal := verdict.refusal:
            return self._refuse(matter, refusal)
        if matter.lacks:
            return self._wait_for_lease(matter)
        matter.waits_since = None
        if matter.holds:
            return self._hold(matter, matter.holds[0])
        is_reply = matter.reply_from is not None
        if matter.has_waited or (is_reply and matter.case.intent.acts):
            self._decide(matter, "allowed", passage=matter.passage)
        return self._done(matter)

    def resume(self, exchange: int) -> m.Done | m.Denied:
        """Its worker asks whether a held exchange may go on."""
        self.end_holds()
        if not (matter := self._waiting.get(exchange)):
            return m.Denied("run_closed")
        held = self._guards.holds.open.get(matter.hold or -1)
        if held and not held.is_approved:
            return m.Held(exchange, matter.run.id)
        del self._waiting[exchange]
        if answer := matter.answer:
            rule = matter.holds[0]
            why = f"nobody approved {matter.what()} within {said(rule.timeout)}"
            if answer.outcome == "denied":
                why = f"a person denied {matter.what()}" + (
                    f" ({answer.why})" if answer.why else ""
                )
            return self._refuse(matter, Objection.of(rule, why, "do without it, or ask them"))
        # Budgets may have run out meanwhile.
        matter.case.results = ()
        matter.verdict, matter.has_waited = self._judge(matter.case), True
        self._check_leases(matter)
        return self.conclude(matter)

    def leases_wanted(self, is_cut_off: bool) -> m.Leasing:
        waiting = (
            need for one in self._waiting.values() if one.lacks for need in one.verdict.needs
        )
        draws = self.leasing.draws(waiting, is_cut_off)
        return m.Leasing(self._writer.size, shares=self.policy.shares, draws=draws)

    def answered(self, answer: rows.HoldAnswer) -> None:
        for matter in self._waiting.values():
            if matter.hold == answer.hold and answer.outcome != "approved":
                matter.answer = answer

    def end_holds(self) -> None:
        """Those whose time is up, and those that nothing can use any more."""
        state, now = self._writer.state, self._now()
        for held in [*self._guards.holds.open.values()]:
            if now >= held.ends or held.run not in state.runs:
                row = rows.HoldAnswer(hold=held.id, outcome="expired")
                self._writer.add(row, "sink", agent=held.agent)
                self.answered(row)

    def tick(self) -> None:
        self.leasing.tick()
        cause = self.policy.shares and self.leasing.trouble()
        warning = f"this sidecar gets no lease of shared budgets: {cause}" if cause else None
        if warning and warning != self.lease_warning:
            logger.warning("%s", warning)
        self.lease_warning = warning
        self.end_holds()
        for exchange in self._waiting.keys() - self._writer.state.exchanges.keys():
            del self._waiting[exchange]

    def _now(self) -> float:
        return self._guards.at(self._writer.clock.now())

    def _judge(self, case: Case) -> Verdict:
        verdict = judge(self.policy, self._guards, case, self._now())
        made = verdict.passage
        parts = len(made.charges) + len(made.effects) + len(made.keys) + len(made.rules)
        if parts > 20 and len(rows.encode(made)) > _MAX_PASSAGE_BYTES:
            why = "more rules bear on it than a row can name"
            verdict.objections.append(Objection("spend", "policy", why, "tell the operator"))
        return verdict

    def _pin_rule(self, intent: Intent) -> r.Pin | None:
        return next(iter(r.of_kind(r.Pin, map(self.policy.rules.get, intent.rules))), None)

    def _check_leases(self, matter: Matter) -> None:
        """Objects, unless the hub may yet grant what they lack."""
        matter.lacks = self.leasing.lacking(matter.verdict.needs)
        for need in matter.lacks:
            if cause := self.leasing.why_not(need, matter.waits_since or time.monotonic()):
                why = f"this sidecar's part of the shared budget is too small, and {cause}"
                rule = self.policy.rules[need.charge.rule]
                matter.verdict.objections.append(
                    Objection.of(rule, why, "wait, or tell the operator")
                )

    def _wait_for_lease(self, matter: Matter) -> m.Held:
        if matter.waits_since is None:
            matter.waits_since = time.monotonic()
            rule = self.policy.rules[matter.lacks[0].charge.rule]
            self.leasing.note(matter.verdict.needs)  # A person may have taken long.
            self._decide(matter, "held", guard=rule.guard, rule=rule.name, why=rows.FOR_A_LEASE)
        self._waiting[matter.request.seq] = matter
        return m.Held(matter.request.seq, matter.run.id)

    def _hold(self, matter: Matter, rule: r.Hold) -> m.Done | m.Denied:
        holds, run = self._guards.holds, matter.run
        if not (shown := matter.case.intent.shown):
            return self._refuse(matter, Objection.of(rule, "the policy just changed", "try again"))
        digest = self._writer.fingerprint(shown.digest)
        held = holds.find(run.id, digest, self._now())
        about = {"guard": rule.guard, "rule": rule.name, "why": matter.what()}
        if held and held.is_approved:
            self._decide(matter, "allowed", **about, hold=held.id, passage=matter.passage)
            return self._done(matter)
        if held:
            self._decide(matter, "held", **about, hold=held.id)
            matter.hold = held.id
        elif sum(one.agent == run.agent for one in holds.open.values()) >= MAX_WAITING:
            why = f"{MAX_WAITING} actions of this agent are waiting for a person already"
            return self._refuse(matter, Objection.of(rule, why, "wait for their answers"))
        else:
            terms = rows.Hold(digest=digest, timeout=rule.timeout, valid_for=rule.valid_for)
            matter.hold = self._decide(matter, "held", shown.text, **about, opens=terms)
            self._log(
                matter, rule.name, f"holding {matter.what()}: `seamwitness hold show {matter.hold}`"
            )
        self._waiting[matter.request.seq] = matter
        return m.Held(matter.request.seq, run.id)

    def _refuse(self, matter: Matter, objection: Objection) -> m.Denied:
        self._object(matter, objection)
        if matter.reply_from is None:
            end = rows.Response(outcome="refused", cause="guard", sent=False)
            if matter.request.api != "mcp" and matter.request.socket is None:
                end.status = REASONS["guard"].status
            end.exchange = matter.request.seq
            self._writer.add(end, "sink", run=matter.run)
        return m.Refused("guard", text=objection.message())

    def _object(self, matter: Matter, objection: Objection) -> None:
        guard, rule, why, _, observe, sticks = objection
        operation = matter.case.intent.operation if sticks and not observe else None
        outcome: Literal["observed", "refused"] = "observed" if observe else "refused"
        self._decide(matter, outcome, guard=guard, rule=rule, why=why, operation=operation)
        self._log(matter, rule, f"{'would refuse' if observe else 'refused'} by {rule}: {why}")

    def _decide(
        self,
        matter: Matter,
        outcome: Literal["allowed", "refused", "held", "observed"],
        content: str | None = None,
        **fields: object,
    ) -> int:
        row = rows.Decision(outcome=outcome, exchange=matter.request.seq)
        row.reply_from = matter.reply_from
        for name, value in fields.items():
            setattr(row, name, value)
        if outcome == "allowed" and not row.rule and (acts := matter.case.intent.acts):
            rule = self.policy.rules.get(acts[0].rules[0])
            row.guard, row.rule, row.why = (
                rule.guard if rule else None,
                acts[0].rules[0],
                matter.what(),
            )
        return self._writer.add(row, "sink", run=matter.run, content=content)

    def _done(self, matter: Matter) -> m.Done:
        return m.Done(matter.request.seq, matter.run.id)

    def _log(self, matter: Matter, rule: str, text: str) -> None:
        fields = {"event": "guard", "agent": matter.run.agent, "run": matter.run.id, "rule": rule}
        logger.info("%s: %s", matter.run.agent, ascii(text)[1:-1], extra=fields)

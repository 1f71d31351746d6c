"""Weighs an intent against the policy and what has gone before. It changes nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from seamwitness.guards import accounts
from seamwitness.guards import rules as r
from seamwitness.guards.intent import Ask, Intent
from seamwitness.guards.leases import Need
from seamwitness.guards.pins import Pinned
from seamwitness.guards.policy import RUN_BUDGET, STOP, Member, Policy
from seamwitness.guards.rules import of_kind
from seamwitness.guards.state import Guards
from seamwitness.log import rows

_UNITS = ("calls", "tokens", "USD", "weight")
_ASK_OPERATOR = "ask the operator to raise the limit"


class Objection(NamedTuple):
    guard: rows.Guard
    rule: str
    why: str
    advice: str
    observe: bool = False
    sticks: bool = False
    """The refusal counts against the same request when it comes again."""

    @classmethod
    def of(cls, rule: r.Rule, why: str, advice: str, sticks: bool = False) -> "Objection":
        return cls(rule.guard, rule.name, why, rule.advice or advice, rule.observe, sticks)

    def message(self) -> str:
        advice = self.advice.rstrip(".")
        return f"refused by the rule '{self.rule}': {self.why}. {advice[:1].upper()}{advice[1:]}."


@dataclass(slots=True)
class Case:
    intent: Intent
    lineage: Sequence[Member]
    """Its own run first."""
    host: str
    port: int
    results: Sequence[rows.ToolResult] = ()
    """Those that it is the first to send back."""
    server: rows.Server | None = None


@dataclass(slots=True)
class Verdict:
    passage: rows.Passage
    objections: list[Objection] = field(default_factory=list)
    holds: list[r.Hold] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    """Of shared budgets. Whether the leases cover them is the sink's to see to."""

    @property
    def refusal(self) -> Objection | None:
        return next((one for one in self.objections if not one.observe), None)


def stopped(switch: rows.Switch) -> Objection:
    who = "this agent" if switch.agent else "all agents"
    return Objection("stop", STOP, f"the operator has stopped {who}", "end your work")


def judge(policy: Policy, state: Guards, case: Case, now: float) -> Verdict:
    return _Judge(policy, state, case, now).verdict()


class _Judge:
    def __init__(self, policy: Policy, state: Guards, case: Case, now: float) -> None:
        self._policy, self._state, self._case, self._now = policy, state, case, now
        self._agent = case.lineage[0].agent
        self._passage = rows.Passage()
        self._needs: list[Need] = []

    def verdict(self) -> Verdict:
        intent, verdict = self._case.intent, Verdict(self._passage, needs=self._needs)
        found = verdict.objections
        if switch := self._state.stop_of(self._agent):
            found.append(stopped(switch))
        for why in dict.fromkeys(why for _, why in intent.problems):
            if rules := self._named(name for name, its in intent.problems if its == why):
                rule = max(rules, key=self._policy.bites)
                objection = Objection.of(rule, why, "tell the operator")
                found.append(objection._replace(observe=not self._policy.bites(rule)))
        rules = self._named(intent.rules)
        self._passage.rules = [rule.name for rule in rules]
        if self._case.server and intent.uses_server:
            found += self._pin(of_kind(r.Pin, rules), self._case.server)
        if intent.acts:
            found += self._effects()
            named = dict.fromkeys(name for act in intent.acts for name in act.rules)
            verdict.holds = of_kind(r.Hold, self._named(named))
        if intent.operation:
            self._passage.operation = intent.operation
            self._passage.may_poll = not (
                intent.ask or any(e.weight for e in self._passage.effects)
            )
            retries, loops = of_kind(r.Retry, rules), of_kind(r.Loop, rules)
            # A retry rule that only observes must not weaken a loop rule that is enforced.
            only_observed = all(rule.observe for rule in loops)
            self._passage.may_fail = any(only_observed or not rule.observe for rule in retries)
            found += self._retries(retries, intent.operation)
            found += self._loops(loops, intent.operation)
        if intent.keys:
            found += self._keys()
        if intent.ask:
            found += self._spend(intent.ask)
        return verdict

    def _named(self, names: Iterable[str]) -> list[r.Rule]:
        """The policy may have been replaced since the worker looked, which knows no lineage."""
        rules, lineage = self._policy.rules, self._case.lineage
        found = (rules[name] for name in names if name in rules)
        return [
            rule for rule in found if not rule.agents or any(rule.covers(m.agent) for m in lineage)
        ]

    def _scope(self, per: str, member: Member) -> str:
        if per == "principal":
            principal = self._policy.principal(member.agent) or member.owner
            return f"principal {principal}" if principal else "the default principal"
        if per == "group":
            return "group"
        return f"run {member.run}" if per == "run" else f"agent {member.agent}"

    def _charge(
        self, rule: r.Spend | r.Irreversibility, member: Member, weight: int = 0
    ) -> Iterator[Objection]:
        scope, passage = self._scope(rule.per, member), self._passage
        charge = rows.Charge(rule=rule.name, scope=scope, window=rule.window, weight=weight)
        charge.shared = rule.shared
        if member is not self._case.lineage[0] and charge in passage.charges:
            return
        passage.charges.append(charge)
        drawn, needed = (
            self._state.accounts.drawn(charge, self._now),
            accounts.reserved(passage, charge),
        )
        for place, limit in enumerate(rule.limits):
            if limit is not None and drawn[place] + self._least(place, needed[place]) > limit:
                yield _overdrawn(rule, scope, place, drawn[place], needed[place], limit)
                return
        if rule.shared:
            limited = enumerate(limit is not None for limit in rule.limits)
            amount = [self._least(place, needed[place]) * counts for place, counts in limited]
            self._needs.append(Need(charge, rule.limits, amount))

    def _least(self, place: int, needed: int) -> int:
        """A call without a price is not let through a budget that is spent."""
        ask = self._case.intent.ask
        return 1 if place == 2 and ask and ask.nano_usd is None else needed

    def _spend(self, ask: Ask) -> Iterator[Objection]:
        case, policy = self._case, self._policy
        self._passage.reserved = accounts.amount([1, ask.tokens, ask.nano_usd or 0, 0])
        for member in case.lineage:
            rules = policy.spend_for(member.agent, case.host, case.port, ask.model)
            if budget := self._state.budgets.get(member.run):
                rules = [*rules, as_rule(budget.calls, budget.tokens, budget.usd)]
            for rule in rules:
                if policy.reserve.unpriced == "refuse" and (why := _unknown(rule, ask)):
                    advice = "use another model, or ask the operator to price it with --prices"
                    yield Objection.of(rule, why, advice if ask.is_bounded else "make plain calls")
                yield from self._charge(rule, member)
        if all(charge.weight for charge in self._passage.charges):
            self._passage.reserved = None

    def _effects(self) -> Iterator[Objection]:
        pinned = self._pinned()
        weighed: list[dict[str, int]] = []
        for act in self._case.intent.acts:
            only_reads = pinned is not None and act.tool in pinned.vouched
            weights = {
                rule.name: _weight(rule, only_reads)
                for rule in of_kind(r.Effect, self._named(act.rules))
            }
            if weights:
                weighed.append(weights)
                rule = max(weights, key=weights.__getitem__)
                effect = rows.Effect(rule=rule, name=act.name, weight=weights[rule])
                effect.rpc_id = act.rpc_id
                self._passage.effects.append(effect)
        for limit in self._policy.limits if weighed else ():
            each = [self._counted(limit, weights, biting=False) for weights in weighed]
            biting = [self._counted(limit, weights, biting=True) for weights in weighed]
            for member in (one for one in self._case.lineage if limit.covers(one.agent)):
                if limit.per != "action":
                    yield from self._weigh(limit, member, sum(each), sum(biting))
                elif max(each) > limit.limit:
                    why = (
                        f"an action weighs {max(each):,}, and the limit for one is {limit.limit:,}"
                    )
                    objection = Objection.of(limit, why, f"do without it, or {_ASK_OPERATOR}")
                    yield objection._replace(observe=limit.observe or max(biting) <= limit.limit)
                    break

    def _counted(self, limit: r.Irreversibility, weights: dict[str, int], biting: bool) -> int:
        named = (name for name in weights if not limit.effects or name in limit.effects)
        rules = self._policy.rules
        return max((weights[n] for n in named if not (biting and rules[n].observe)), default=0)

    def _weigh(
        self, limit: r.Irreversibility, member: Member, weight: int, biting: int
    ) -> Iterator[Objection]:
        """An effect that is only observed must not use up a limit that is enforced."""
        counted = weight if limit.observe else biting
        if counted:
            yield from self._charge(limit, member, counted)
        if weight > counted:
            scope = self._scope(limit.per, member)
            charge = rows.Charge(rule=limit.name, scope=scope, window=limit.window)
            if (drawn := self._state.accounts.drawn(charge, self._now)[3]) + weight > limit.limit:
                yield _overdrawn(limit, scope, 3, drawn, weight, limit.limit)._replace(observe=True)

    def _pinned(self) -> Pinned | None:
        server = self._case.server
        return self._state.pins.servers.get(server.id) if server else None

    def _pin(self, rules: list[r.Pin], server: rows.Server) -> Iterator[Objection]:
        own = self._pinned()
        # A server may have its client call at another path than the one that listed the tools.
        known = [own] if own else self._state.pins.at_host(server)
        for rule in rules:
            if moved := next((one for one in known if one.changes), None):
                yield has_moved(rule, moved)
            elif not (rule.first_sight or (own and own.by)):
                why = f"the operator has not pinned the tools of {server.host}"
                yield Objection.of(rule, why, "list them, and ask the operator to accept them")

    def _retries(self, rules: list[r.Retry], digest: str) -> Iterator[Objection]:
        """They share one count, which a rule that only observes must not keep alive."""
        operation, now = self._state.operations.find(self._agent, digest), self._now
        self._passage.attempt = int(bool(rules))
        if not (rules and operation and operation.attempts):
            return
        rest = max(rule.rest for rule in [one for one in rules if not one.observe] or rules)
        if now >= operation.last + rest:
            return
        self._passage.attempt, advice = (
            operation.attempts + 1,
            f"do not try it again for {said(rest)}",
        )
        for rule in rules:
            if operation.attempts >= rule.attempts:
                why = f"this request has failed or is being tried {operation.attempts:,} times"
                yield Objection.of(rule, f"{why}, of {rule.attempts:,} allowed", advice, True)
            elif rule.deadline and now >= operation.first + rule.deadline:
                why = f"this request has been failing for over {said(rule.deadline)}"
                yield Objection.of(rule, why, advice, True)

    def _loops(self, rules: list[r.Loop], digest: str) -> Iterator[Objection]:
        operation, now = self._state.operations.find(self._agent, digest), self._now
        history = self._state.tools.get(self._case.lineage[0].run)
        answered = history.answered(self._case.results, now) if history else []
        for rule in rules:
            recent = [p for t, p in operation.repeats if now < t + rule.window] if operation else []
            if operation and self._passage.may_poll:
                pauses = [*recent, now - operation.last]
                slow = [at for at, pause in enumerate(pauses) if pause >= rule.poll_interval]
                recent = recent[max(slow, default=0) :]
            if len(recent) >= rule.repeats:
                why = f"the same call was made {len(recent)} times in {said(rule.window)}"
                wait = f", or poll no faster than every {said(rule.poll_interval)}"
                yield Objection.of(rule, why, f"do something else{wait * self._passage.may_poll}")
                continue
            rounds = history.rounds(answered, rule.tool_wait) if history and answered else 0
            if rounds > rule.repeats or (
                history and history.refused == digest and not rule.observe
            ):
                why = (
                    f"the same tool calls gave the same results over {rule.repeats} times in a row"
                )
                yield Objection.of(rule, why, "do something else", sticks=True)

    def _keys(self) -> Iterator[Objection]:
        for name, digest, parameters in self._case.intent.keys:
            if not isinstance(rule := self._policy.rules.get(name), r.Idempotency):
                continue
            scope = self._scope(rule.per, self._case.lineage[0])
            key = rows.IdempotencyKey(
                rule=name, scope=scope, key=digest, parameters=parameters, window=rule.window
            )
            beside = (k for k in self._passage.keys if (k.rule, k.key) == (name, digest))
            if self._state.keys.conflicts(key, self._now) or any(k != key for k in beside):
                why = "its idempotency key was used before, with other parameters"
                yield Objection.of(rule, why, "send the same parameters, or take a new key")
            self._passage.keys.append(key)


def has_moved(rule: r.Pin, pinned: Pinned) -> Objection:
    how = "have changed since they were pinned" if pinned.parts else "are not pinned yet"
    advice = f"ask the operator to read `seamwitness pin show {pinned.server.id}`, and accept them"
    return Objection.of(rule, f"the tools or instructions of {pinned.server.host} {how}", advice)


def said(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds % size == 0:
            return f"{seconds / size:g}{unit}"
    return f"{seconds:g}s"


def dollars(nano_usd: int) -> str:
    return f"{Decimal(nano_usd).scaleb(-9).normalize():f}"


def _weight(rule: r.Effect, only_reads: bool) -> int:
    lighter = rule.read_only_weight
    return lighter if only_reads and lighter is not None else rule.weight


def _unknown(rule: r.Spend, ask: Ask) -> str | None:
    if ask.is_batch or (not ask.is_bounded and (rule.tokens, rule.usd) != (None, None)):
        return "what a batch or an unreadable request will take cannot be known"
    if ask.nano_usd is None and rule.usd is not None:
        return "the model has no known price"
    return None


def _overdrawn(
    rule: r.Spend | r.Irreversibility, scope: str, place: int, drawn: int, needed: int, limit: int
) -> Objection:
    spell = dollars if place == 2 else "{:,}".format
    within = f" in {said(rule.window)}" if rule.window else ""
    why = (
        f"{'the group' if scope == 'group' else scope} has used or reserved {spell(drawn)} of"
        f" {spell(limit)} {_UNITS[place]}{within}, and this needs {'up to ' * (place in (1, 2))}"
        f"{spell(needed)}"
    )
    ways = ["allow fewer output tokens"] * (place in (1, 2) and drawn < limit)
    ways += ["wait"] * bool(rule.window and needed <= limit)
    return Objection.of(rule, why, ", or ".join([*ways, _ASK_OPERATOR]))


@lru_cache(1024)
def as_rule(calls: int | None, tokens: int | None, usd: str | None) -> r.Spend:
    money = None if usd is None else Decimal(usd)
    return r.Spend(name=RUN_BUDGET, per="run", calls=calls, tokens=tokens, usd=money)

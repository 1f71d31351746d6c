"""What the guards hold for people, as the API, the commands and the pages all show it."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct, structs

from seamwitness import policies
from seamwitness.errors import GoneError, NotFoundError, SinkDownError
from seamwitness.guards import holds as held
from seamwitness.guards import pins as pinned
from seamwitness.guards import rules
from seamwitness.guards.judge import as_rule, dollars, said
from seamwitness.guards.policy import RUN_BUDGET
from seamwitness.guards.state import Guards
from seamwitness.log import rows
from seamwitness.review.desk import Desk
from seamwitness.sink import client

type Unit = Literal["calls", "tokens", "usd", "weight"]
UNITS: tuple[Unit, ...] = ("calls", "tokens", "usd", "weight")


class Rule(Struct):
    name: str
    kind: str
    observe: bool


class Status(Struct):
    """The policy in force. Without one, `sha256` is null."""

    sha256: str | None
    row: int | None
    since: datetime | None
    rules: list[Rule]
    problem: str | None = None
    """Why the last edit of its file was not taken."""


class Account(Struct):
    """One limit of a budget. `used` includes what is reserved."""

    rule: str
    scope: str
    window: str | None
    unit: Unit
    used: str
    limit: str
    shared: bool
    """Through a hub. A sidecar's `used` is then only its own part."""


class Decision(Struct):
    id: int
    time: datetime
    agent: str | None
    run: str | None
    exchange: int
    outcome: Literal["allowed", "refused", "held", "observed"]
    guard: rows.Guard | None
    rule: str | None
    why: str | None
    hold: int | None
    of_reply: bool

    @classmethod
    def of(cls, row: rows.Decision) -> Self:
        whose, hold = (row.agent, row.run, row.exchange), row.seq if row.opens else row.hold
        is_reply = row.reply_from is not None
        return cls(
            row.seq, row.time, *whose, row.outcome, row.guard, row.rule, row.why, hold, is_reply
        )


class Hold(Struct):
    id: int
    time: datetime
    agent: str
    run: str
    rule: str
    what: str
    state: Literal["waiting", "approved"]
    expires: datetime
    digest: str
    exchange: int
    url: str | None = None
    """Masked."""


class HoldInFull(Hold, kw_only=True):
    shown: str
    """Exactly what will be sent, but for credentials in headers and the query."""


class Effect(Struct):
    id: int
    """Its exchange, unless it is from before a restore."""
    time: datetime
    agent: str
    run: str | None
    host: str
    effects: list[rows.Effect]
    state: Literal["in_doubt", "acknowledged"]
    acknowledged_by: str | None
    why: str


class Pin(Struct):
    id: str
    host: str
    agent: str | None
    """Null if all agents share it."""
    state: Literal["pinned", "changed"]
    pinned_by: str | None
    """Null for first sight."""
    tools: int
    digest: str
    """Of what the server last showed, which is what `accept` takes."""
    pinned_digest: str


class Part(Struct):
    name: str
    change: Literal["added", "changed", "removed"] | None
    lines: list[str]
    """Each starts with `+`, `-` or a space."""


class PinInFull(Pin):
    parts: list[Part]
    """Its changes; or if there are none, all that is pinned."""


class Stop(Struct):
    id: int
    time: datetime
    agent: str | None
    """Null for all."""
    by: str | None
    why: str | None


def status(desk: Desk) -> Status:
    with desk.state() as state:
        row = state.guards.policy
    policy = policies.in_force(desk.folder, row)
    listed = [Rule(r.name, type(r).__name__.lower(), r.observe) for r in policy.rules.values()]
    found = Status(policy.sha256, row.seq if row else None, row.time if row else None, listed)
    with suppress(SinkDownError):
        found.problem = dict(client.vitals(desk.folder).warnings).get("policy")
    return found


def accounts(desk: Desk) -> list[Account]:
    """Under the rules in force. A closed run's are left out, unless an open one draws on them."""
    with desk.state() as state:
        row = state.guards.policy
    policy, found = policies.in_force(desk.folder, row), []
    with desk.state() as state:
        guards, now = state.guards, state.guards.at(desk.now())
        for account in state.accounts_in_use(state.runs):
            rule = policy.rules.get(account.rule)
            if account.rule == RUN_BUDGET:
                budget = guards.budgets.get(account.scope.removeprefix("run "))
                rule = as_rule(budget.calls, budget.tokens, budget.usd) if budget else None
            if (
                isinstance(rule, (rules.Spend, rules.Irreversibility))
                and rule.per in account.scope.split()
            ):
                window = said(rule.window) if rule.window else None
                drawn = account.drawn(now, rule.window)
                for unit, used, limit in zip(UNITS, drawn, rule.limits, strict=True):
                    if limit is not None:
                        amounts = spelled(unit, used), spelled(unit, limit)
                        about = rule.name, account.scope, window, unit
                        found.append(Account(*about, *amounts, rule.shared))
    return found


def spelled(unit: Unit, amount: int) -> str:
    return dollars(amount) if unit == "usd" else str(amount)


def holds(desk: Desk) -> list[Hold]:
    with desk.state() as state:
        guards, now = state.guards, state.guards.at(desk.now())
        found = [_hold(guards, one) for one in guards.holds.open.values() if now < one.ends]
    return [structs.replace(one, url=desk.content.text(one.exchange)) for one in found]


def hold(desk: Desk, id: int) -> HoldInFull:
    if not (found := next((one for one in holds(desk) if one.id == id), None)):
        raise NotFoundError(f"hold {id} is not open; `seamwitness hold list` shows those that are")
    if (shown := desk.content.checked_text(id)) is None:
        raise GoneError(f"what hold {id} would send is no longer kept, so deny it")
    return HoldInFull(**structs.asdict(found), shown=shown)


def effects(desk: Desk) -> list[Effect]:
    with desk.state() as state:
        return [
            Effect(
                *(one.id, one.time, one.agent, one.run, one.host, one.effects),
                state="in_doubt" if one.state == "in_doubt" else "acknowledged",
                acknowledged_by=one.acknowledged_by,
                why=one.why,
            )
            for one in sorted(state.guards.doubts.open.values(), key=lambda one: one.id)
            if one.is_listed
        ]


def pins(desk: Desk) -> list[Pin]:
    with desk.state() as state:
        return [*map(_pin, state.guards.pins.servers.values())]


def pin(desk: Desk, id: str) -> PinInFull:
    with desk.state() as state:
        if not (found := deepcopy(state.guards.pins.servers.get(id))):
            raise NotFoundError(f"there is no pin {id!r}; `seamwitness pin list` shows them")
    return PinInFull(**structs.asdict(_pin(found)), parts=[*_parts(desk, found)])


def stops(desk: Desk) -> list[Stop]:
    with desk.state() as state:
        switches = sorted(state.guards.stops.values(), key=lambda row: row.seq)
    return [Stop(row.seq, row.time, row.agent, row.by, row.why) for row in switches]


def _hold(guards: Guards, one: held.Held) -> Hold:
    return Hold(
        *(one.id, one.time, one.agent, one.run, one.rule, one.what),
        state="approved" if one.is_approved else "waiting",
        expires=guards.time(one.ends),
        digest=one.terms.digest,
        exchange=one.exchange,
    )


def _pin(one: pinned.Pinned) -> Pin:
    shown = one.shown()
    return Pin(
        *(one.server.id, one.server.host, one.server.agent),
        state="changed" if one.changes else "pinned",
        pinned_by=one.by,
        tools=sum(part.tool is not None for part in shown.values()),
        digest=pinned.digest(shown),
        pinned_digest=pinned.digest(one.parts),
    )


def _parts(desk: Desk, one: pinned.Pinned) -> Iterator[Part]:
    def lines(part: pinned.Part | None) -> list[str]:
        if not (part and part.digest):
            return []
        missing = "" if part.tool is None else f"[its text is lost; its digest is {part.digest}]"
        text = desk.content.text(part.row) or missing
        return text.split("\n") if text else []

    for name, part in sorted((one.changes or one.parts).items()):
        if not one.changes:
            yield Part(name, None, [f" {line}" for line in lines(part)])
            continue
        before, after = lines(one.parts.get(name)), lines(part)
        whole = len(before) + len(after)  # As context, so that no line is read out of its place.
        changed = [*difflib.unified_diff(before, after, n=whole, lineterm="")][3:]
        if name not in one.parts:
            yield Part(name, "added", changed)
        else:
            yield Part(name, "changed" if part.digest else "removed", changed)

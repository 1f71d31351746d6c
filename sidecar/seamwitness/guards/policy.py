"""A policy: the text of its file in, and out the rules that bear on an agent at a host."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from seamwitness.errors import SeamwitnessError
from seamwitness.guards import rules as r
from seamwitness.guards.rules import KINDS, of_kind

MAX_BYTES = 1 << 20
MAX_RULES = 1000
RUN_BUDGET, STOP = "run-budget", "stop"
"""The names of the two rules that no file holds."""
_REMEMBERED = 4096


class Member(NamedTuple):
    """A run, or one above it."""

    run: str
    agent: str
    owner: str | None


class _Top(r.Table):
    observe: bool = False
    reserve: r.Reserve = Field(default_factory=r.Reserve)
    principals: dict[Annotated[str, Field(max_length=100)], r.Agents] = Field(default_factory=dict)


class Bearing:
    """The rules for one agent at one host."""

    def __init__(self, found: Sequence[r.Rule]) -> None:
        actions = of_kind(r.OnAction, found)
        self.mcp = [rule for rule in actions if rule.mcp]
        self.tools = [rule for rule in actions if rule.tool]
        self.http = [rule for rule in actions if rule.method]
        self.repeats: list[r.OnRoute] = [*of_kind(r.Retry, found), *of_kind(r.Loop, found)]
        self.idempotency = of_kind(r.Idempotency, found)
        self.keys = of_kind(r.Key, found)
        self.pin = next(iter(of_kind(r.Pin, found)), None)
        self.judges_requests = bool(
            actions or self.repeats or self.idempotency or self.keys or self.pin
        )


class Policy:
    def __init__(
        self, rules: Iterable[r.Rule] = (), top: _Top | None = None, text: str | None = None
    ) -> None:
        top = top or _Top()
        self.rules = {rule.name: rule for rule in rules}
        self.reserve, self.text = top.reserve, text
        self.sha256 = None if text is None else sha256(text.encode()).hexdigest()
        self.spend = of_kind(r.Spend, self.rules.values())
        self.limits = of_kind(r.Irreversibility, self.rules.values())
        self.shares = any(rule.shared for rule in (*self.spend, *self.limits))
        self.bearing = lru_cache(_REMEMBERED)(self._bearing)
        self.spend_for = lru_cache(_REMEMBERED)(self._spend_for)
        self.kin: Mapping[str, Sequence[str]] = {}
        """For each agent, those of the runs above its own."""
        self._principals = top.principals

    def set_kin(self, kin: Mapping[str, Sequence[str]]) -> None:
        if kin != self.kin:
            self.kin = kin
            self.bearing.cache_clear()

    def bites(self, rule: r.Rule) -> bool:
        """Whether it can keep anything from passing. An effect does so through a limit."""
        if isinstance(rule, r.Effect) and not rule.observe:
            limits = (limit for limit in self.limits if not limit.observe)
            return any(not limit.effects or rule.name in limit.effects for limit in limits)
        return not rule.observe

    def principal(self, agent: str) -> str | None:
        return next((name for name, own in self._principals.items() if own.fit(agent)), None)

    def _bearing(self, agent: str, host: str, port: int) -> Bearing:
        above = self.kin.get(agent, ())

        def covers(rule: r.Rule) -> bool:
            """What a run may not do, it may not have a child do."""
            is_handed_down = isinstance(rule, r.OnAction) and any(map(rule.covers, above))
            return rule.covers(agent) or is_handed_down

        placed = of_kind(r.OnHost, self.rules.values())
        found = [rule for rule in placed if covers(rule) and rule.is_at(host, port)]
        return Bearing(found)

    def _spend_for(self, agent: str, host: str, port: int, model: str | None) -> list[r.Spend]:
        """A model that the request does not name may be any."""
        return [
            rule
            for rule in self.spend
            if rule.covers(agent)
            and rule.is_at(host, port)
            and not (rule.model and model and not rule.model.fit(model))
        ]


def kin_of(lineages: Iterable[Sequence[Member]]) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for own, *above in lineages:
        found.setdefault(own.agent, set()).update(member.agent for member in above)
    return {agent: sorted(above) for agent, above in found.items() if above}


def read(data: bytes, source: object) -> Policy:
    """Raises SeamwitnessError, which names the `source` and the rule."""
    if len(data) > MAX_BYTES:
        raise SeamwitnessError(f"{source} is past a policy's limit of 1 MiB")
    try:
        text = data.decode("utf-8-sig")
        document = tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise SeamwitnessError(f"{source} is not valid UTF-8 TOML: {error}") from None
    if not text.strip():  # As while an editor writes it.
        raise SeamwitnessError(f"{source} is empty; for a policy without rules, write a comment")
    try:
        return _policy(document, text)
    except SeamwitnessError as error:
        raise SeamwitnessError(f"{source}: {error}") from None


def _policy(document: dict[str, Any], text: str) -> Policy:
    tables = {kind: document.pop(kind) for kind in KINDS if kind in document}
    top = _validated(_Top, document, "", KINDS)
    rules: dict[str, r.Rule] = {}
    for kind, each in tables.items():
        if not (isinstance(each, list) and all(isinstance(table, dict) for table in each)):
            raise SeamwitnessError(f"start each {kind} rule with [[{kind}]], in double brackets")
        for number, table in enumerate(each, 1):
            name = table.get("name")
            where = f"[[{kind}]] {f'{name!r}' if isinstance(name, str) else f'number {number}'}: "
            rule = _validated(KINDS[kind], {"observe": top.observe} | table, where)
            if rule.name in (*rules, RUN_BUDGET, STOP):
                raise SeamwitnessError(f"{where}that name is taken")
            rules[rule.name] = rule
            if len(rules) > MAX_RULES:
                raise SeamwitnessError(f"a policy is limited to {MAX_RULES:,} rules")
    policy = Policy(rules.values(), top, text)
    _check_limits(policy)
    return policy


def _check_limits(policy: Policy) -> None:
    effects = [rule.name for rule in of_kind(r.Effect, policy.rules.values())]
    for limit in policy.limits:
        where = f"[[irreversibility]] {limit.name!r}"
        if not effects:
            raise SeamwitnessError(f"{where}: no [[effect]] gives anything a weight")
        for name in limit.effects or ():
            if name not in effects:
                raise SeamwitnessError(f"{where}: no [[effect]] is named {name!r}")


def _validated[T: r.Table](
    kind: type[T], table: Mapping[str, Any], where: str, also: Iterable[str] = ()
) -> T:
    given = {key.replace("-", "_"): value for key, value in table.items()}
    if len(given) < len(table):
        raise SeamwitnessError(f"{where}a key is given with a hyphen and with an underscore")
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        # A mistyped key is the likely cause of one that is missing.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        known = [*r.Reserve.model_fields] if "." in key else [*kind.model_fields, *also]
        close = difflib.get_close_matches(str(first["loc"][-1]).lower(), known, 1)
        hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(known)}"
        raise SeamwitnessError(f"{where}unknown key {key!r}; {hint}")
    problem = first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        raise SeamwitnessError(f"{where}it needs {key}")
    if first["type"] == "string_pattern_mismatch" and key == "name":
        problem = "give 1 to 64 letters, digits, '.', '_' or '-'"
    raise SeamwitnessError(f"{where}{f'{key}: ' if key else ''}{problem}")

"""The worker's copy of the policy, and what follows from it for one request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mitmproxy import http

from seamwitness.guards import answers, policy, reading
from seamwitness.guards.gate import Gate
from seamwitness.guards.intent import Intent
from seamwitness.guards.rules import Key, of_kind
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.sink import messages as m
from seamwitness.wire import RequestFacts
from seamwitness.wire.apis.mcp import messages
from seamwitness.wire.fields import member
from seamwitness.wire.histories import Reading
from seamwitness.wire.masking import Masker
from seamwitness_addons.provider_keys import Insertion, ProviderKeys


@dataclass(slots=True)
class Plan:
    row: rows.Request
    intent: Intent | None = None
    gate: Gate | None = None
    """If its reply is guarded."""
    api: str | None = None
    asked: Any = None
    """Of MCP, as much as it takes to answer it."""
    accept: str = ""
    keys: list[Insertion] = field(default_factory=list)

    def refusal(self, text: str) -> answers.Answer:
        if self.api == "mcp":
            return answers.over_mcp(self.asked, self.accept, text)
        return answers.over_http(self.api, self.row.host, text)

    def insert_keys(self, request: http.Request, facts: RequestFacts) -> None:
        """Only now that the request's rows are made, and any hold is over."""
        self.intent = None
        for key in self.keys:
            key.insert(request)
            facts.masker = Masker([key.secret, *facts.masker.secrets])


class Warden:
    def __init__(self, prices: Prices) -> None:
        self.policy = policy.Policy()
        self._prices = prices
        self._keys = ProviderKeys(Path())

    def use(self, told: m.UsePolicy) -> None:
        """The sink has checked it."""
        if told.text != self.policy.text:
            self.policy = (
                policy.read(told.text.encode(), told.path) if told.text else policy.Policy()
            )
            self._keys = ProviderKeys(Path(told.path or ""))
            self._keys.load(of_kind(Key, self.policy.rules.values()))
        self.policy.set_kin(told.kin)

    def intent(self, agent: str, sending: reading.Sending) -> Intent | None:
        return reading.intent_of(sending, agent, self.policy, self._prices)

    def plan(
        self,
        agent: str,
        request: http.Request,
        read: Reading,
        headers_of: Callable[[http.Request], list[tuple[str, str]]],
    ) -> Plan:
        facts = read.facts
        row, match, value = facts.row, facts.match, facts.value
        plan, facts.value = Plan(row, api=row.api or (match.api.name if match else None)), None
        bearing = self.policy.bearing(agent, row.host, row.port)
        if facts.asked:
            plan.api, plan.accept = "mcp", request.headers.get("accept", "")
            plan.asked = outline(value)
        if (bearing.tools and match) or (bearing.pin and facts.asked):
            plan.gate = Gate(self.policy, agent, row, request.path)
            if plan.gate.withholds_server if facts.asked else plan.gate.withholds_tools:
                _ask_for_plain_bytes(request)
        # Without rules, a model call's headers say nothing that a budget needs.
        headers = headers_of(request) if bearing.judges_requests or row.method != "POST" else []
        sending = reading.Sending(
            facts.entries, value, request.raw_content or b"", request.path, headers
        )
        if match:
            sending.model, sending.may_generate = match.parts.get("model"), match.api.generates
            sending.history, sending.skipped = match.api.history, read.skipped
        plan.intent = self.intent(agent, sending)
        if bearing.keys and plan.intent:
            plan.keys = self._keys.insertions(bearing.keys, request, plan.intent)
        return plan


def outline(value: Any) -> Any:
    """JSON-RPC messages, without what they carry."""
    kept = [
        {name: one[name] for name in ("id", "method") if name in one}
        for one in messages.batch(value)
        if member(one, "id") is not None
    ]
    return kept if isinstance(value, list) else next(iter(kept), None)


def _ask_for_plain_bytes(request: http.Request) -> None:
    """A refusal cannot be added to a compressed stream. AWS may have signed the header."""
    if "accept-encoding" not in request.headers.get("authorization", ""):
        request.headers["Accept-Encoding"] = "identity"

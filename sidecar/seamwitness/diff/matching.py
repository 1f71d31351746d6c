"""Joins a ledger's claims with the wire. Each step helps to place the claims that are left."""

from collections.abc import Mapping
from typing import cast

from seamwitness.diff import model_keys
from seamwitness.diff.gathering import Wire
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import McpUse, ModelCall, Observed, Salts, ToolUse
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.placing import Placing
from seamwitness.diff.tool_keys import ToolKeys
from seamwitness.ledgers.claims import Claim, HttpClaim, LlmClaim, McpClaim, ToolClaim


class Matching:
    def __init__(
        self, claims: list[Claim], wire: Wire, salts: Salts, placing: Placing, memory: Memory
    ) -> None:
        self.wire = wire
        self._anchored = 0
        self._firsts = {id(echo): claim for claim in claims for echo in claim.echoes}
        self._late_echoes: dict[int, list[Claim]] = {}
        model_claims = [c for c in claims if isinstance(c, LlmClaim) and not _is_start(c)]
        tool_claims = [c for c in claims if isinstance(c, ToolClaim)]
        self.llm = Pairing(model_claims, wire.model_calls, placing)
        self.polls = Pairing(model_claims, wire.polls, placing)
        self.sides = Pairing(model_claims, wire.side_calls, placing)
        self.batches = Pairing(model_claims, wire.batch_steps, placing)
        self.tools = Pairing[ToolClaim, ToolUse]((), wire.tool_uses, placing)
        self.backing = Pairing[ToolClaim, ToolUse]((), (), placing)
        self.mcp = Pairing[ToolClaim, McpUse]((), wire.mcp_uses, placing)
        self.rounds = Pairing[ToolClaim, McpUse]((), wire.mcp_rounds, placing)
        """A ledger may have a line for each round of a call that asked for input."""
        self.http = Pairing((c for c in claims if isinstance(c, HttpClaim)), wire.plain, placing)
        actions = (self.tools, self.mcp, self.rounds, self.backing)
        others = (self.polls, self.sides, self.batches, self.http)
        self._partners: list[Mapping[int, Observed]] = [
            pairing.partners for pairing in (self.llm, *actions, *others)
        ]

        model_keys.by_id(self.llm, tool_claims)
        self._join_through_the_wire()
        model_keys.besides(self.polls, self.llm, model_keys.by_own_ids)
        model_keys.besides(self.sides, self.llm, model_keys.by_own_ids)
        model_keys.besides(self.batches, self.llm, model_keys.by_batch_ids)
        self._anchor(claims, placing)
        model_keys.by_request(self.llm)
        # Only now, since a token count may have the very body of the call that follows it.
        model_keys.besides(self.sides, self.llm, model_keys.by_request)
        model_keys.besides(self.batches, self.llm, model_keys.by_request)
        model_keys.weakly(self.llm, placing, salts)
        starts = [c for c in claims if isinstance(c, LlmClaim) and _is_start(c)]
        model_keys.by_start(self.llm, starts, placing)
        told_of = {call.run for _, call, _ in self.llm.pairs}
        last_calls = {call.run: call.row for call in wire.model_calls if call.succeeded and told_of}
        self.foreign_runs = {
            run: row
            for run, row in last_calls.items()
            if run not in told_of and run not in placing.live
        }
        """Runs that this ledger has none of the model calls of, each with the row of its last."""

        self.relisted = self._relisted(tool_claims)
        tool_claims = [c for c in tool_claims if id(c) not in self.relisted]
        self.mcp.claims = tool_claims = [
            c for c in tool_claims if isinstance(c, McpClaim) or not c.within
        ]
        for claim in (c for c in tool_claims if not c.within):
            # An `mcp` line without an id may tell of a call that a `tool` line tells of too.
            is_loose = isinstance(claim, McpClaim) and not claim.tool_call_id
            (self.backing if is_loose else self.tools).claims.append(claim)

        keys = ToolKeys(self.llm, salts, placing, self.foreign_runs, self.partner, memory)
        keys.tools_by_id(self.tools)
        self._anchor(claims, placing)
        keys.tools_by_arguments(self.tools)
        keys.mcp(self.mcp, self.tools)
        keys.earlier_rounds(self.rounds, self.mcp, self.tools)
        told = {use for claim, use, _ in self.tools.pairs if isinstance(claim, McpClaim)}
        self.backing.observed = [use for use in wire.tool_uses if use not in told]
        keys.tools_by_arguments(self.backing)
        backed = {use for _, use, _ in self.backing.pairs}
        self.tools.observed = [use for use in self.tools.observed if use not in backed]
        keys.http(self.http)
        keys.never_agreed(self.tools, self.mcp, self.http)
        keys.tools_by_name(self.tools)
        keys.mcp_by_name(self.mcp)
        self._anchor(claims, placing)

        # Last, and unknown to `partner`: the agent's own side takes no claim from a witness.
        served = [c for c in tool_claims if self.server_call(c)]
        unserved = [c for c in tool_claims if not self.server_call(c)]
        self.wrapped = Pairing(unserved, wire.wrapped_uses, placing)
        self.wrapped_rounds = Pairing[ToolClaim, McpUse]((), wire.wrapped_rounds, placing)
        keys.mcp(self.wrapped, self.tools)
        keys.earlier_rounds(self.wrapped_rounds, self.wrapped, self.tools)
        keys.mcp_by_name(self.wrapped)
        # A stdio server may be a bridge to one over HTTP, so that a call is seen twice.
        self.wrapped.claims = served
        keys.mcp(self.wrapped, self.tools)

    def _join_through_the_wire(self) -> None:
        """One file may have only a call's response id, and another only its request id."""
        left = {c.request_id: c for c in self.llm.claims if c.request_id and not c.response_id}
        for claim, call, _ in self.llm.pairs if left else ():
            echo = None if claim.request_id else left.get(call.call.request_id or "")
            if echo and _file(echo) != _file(claim):
                self._firsts.update((id(one), claim) for one in (echo, *echo.echoes))
                self._late_echoes[id(claim)] = [echo, *echo.echoes]
        self.llm.claims = [claim for claim in self.llm.claims if self.first(claim) is claim]

    def accounts[C: Claim](self, claim: C) -> list[C]:
        """It and its echoes."""
        return cast("list[C]", [claim, *claim.echoes, *self._late_echoes.get(id(claim), ())])

    def _anchor(self, claims: list[Claim], placing: Placing) -> None:
        is_needed = len(self.llm.partners) < len(claims)
        if is_needed and (pairs := sum(map(len, self._partners))) > self._anchored:
            placing.anchor(claims, self.partner)
            self._anchored = pairs

    def _relisted(self, claims: list[ToolClaim]) -> set[int]:
        """Each line about a response that was fetched again may list its tool calls anew."""
        relisted, told = set(), set()
        for claim in sorted(claims if self.polls.pairs else (), key=_is_bare):
            fetch = self.llm.partner(claim.issued_by) or self.polls.partner(claim.issued_by)
            if fetch and fetch.exchanges[1:] and claim.arguments:
                response = fetch.exchange.repeats or fetch.exchange
                key = response, claim.tool_call_id, claim.name, claim.arguments.digest
                if claim.tool_call_id and key in told and _is_bare(claim):
                    relisted.add(id(claim))
                told.add(key)
        return relisted

    def first(self, claim: Claim) -> Claim:
        """The claim that stands for an echo."""
        return self._firsts.get(id(claim), claim)

    def model_call(self, claim: Claim) -> ModelCall | None:
        return self.llm.partner(self.first(claim))

    def partner(self, claim: Claim) -> Observed | None:
        key = id(claim)
        for partners in self._partners:
            if key in partners:
                return partners[key]
        return None

    def server_call(self, claim: Claim) -> McpUse | None:
        return self.mcp.partner(claim) or self.rounds.partner(claim)

    def wrapped_call(self, claim: Claim) -> McpUse | None:
        return self.wrapped.partner(claim) or self.wrapped_rounds.partner(claim)


def _file(claim: Claim) -> str:
    return claim.places[0].rpartition(":")[0]


def _is_start(claim: LlmClaim) -> bool:
    return bool(claim.unfinished) and not (claim.response_id or claim.request_id)


def _is_bare(claim: ToolClaim) -> bool:
    return not (claim.result or claim.status or isinstance(claim, McpClaim))

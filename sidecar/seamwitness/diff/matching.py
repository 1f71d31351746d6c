"""Joins a ledger's claims with the wire. Each step helps to place the claims that are left."""

from seamwitness.diff import model_keys
from seamwitness.diff.gathering import Wire
from seamwitness.diff.observed import McpUse, Observed, Salts, ToolUse
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.placing import Placing
from seamwitness.diff.tool_keys import ToolKeys
from seamwitness.ledgers.claims import Claim, HttpClaim, LlmClaim, McpClaim, ToolClaim


class Matching:
    def __init__(self, claims: list[Claim], wire: Wire, salts: Salts, placing: Placing) -> None:
        model_claims = [c for c in claims if isinstance(c, LlmClaim)]
        tool_claims = [c for c in claims if isinstance(c, ToolClaim)]
        # An `mcp` line without an id may tell of a call that a `tool` line tells of too.
        loose = [c for c in tool_claims if isinstance(c, McpClaim) and not c.tool_call_id]
        others = [c for c in tool_claims if not isinstance(c, McpClaim) or c.tool_call_id]
        self.llm = Pairing(model_claims, wire.model_calls, placing)
        self.polls = Pairing(model_claims, wire.polls, placing)
        self.sides = Pairing(model_claims, wire.side_calls, placing)
        self.batches = Pairing(model_claims, wire.batch_steps, placing)
        self.tools = Pairing(others, wire.tool_uses, placing)
        self.backing = Pairing[ToolClaim, ToolUse](loose, wire.tool_uses, placing)
        self.mcp = Pairing(tool_claims, wire.mcp_uses, placing)
        self.rounds = Pairing[ToolClaim, McpUse]((), wire.mcp_rounds, placing)
        """A ledger may have a line for each round of a call that asked for input."""
        self.http = Pairing((c for c in claims if isinstance(c, HttpClaim)), wire.plain, placing)

        model_keys.by_id(self.llm, tool_claims)
        model_keys.polls(self.polls, self.llm)
        model_keys.side_calls(self.sides, self.llm)
        model_keys.batches(self.batches, self.llm)
        placing.anchor(claims, self.partner)
        model_keys.weakly(self.llm, placing)
        told_of = {call.run for _, call, _ in self.llm.pairs}
        last_calls = {call.run: call.row for call in wire.model_calls if call.succeeded and told_of}
        self.foreign_runs = {
            run: row
            for run, row in last_calls.items()
            if run not in told_of and run not in placing.live
        }
        """Runs that this ledger has none of the model calls of, each with the row of its last."""

        keys = ToolKeys(self.llm, salts, placing, self.foreign_runs, self.partner)
        keys.tools_by_id(self.tools)
        placing.anchor(claims, self.partner)
        keys.tools_by_arguments(self.tools)
        keys.mcp(self.mcp, self.tools)
        keys.earlier_rounds(self.rounds, self.mcp, self.tools)
        keys.tools_by_arguments(self.backing)
        backed = {use for _, use, _ in self.backing.pairs}
        self.tools.observed = [use for use in self.tools.observed if use not in backed]
        keys.http(self.http)
        keys.tools_by_name(self.tools)
        keys.mcp_by_name(self.mcp)
        placing.anchor(claims, self.partner)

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

    def partner(self, claim: Claim) -> Observed | None:
        actions = (self.tools, self.mcp, self.rounds, self.backing)
        pairings = (self.llm, *actions, self.polls, self.sides, self.batches, self.http)
        return next((thing for p in pairings if (thing := p.partner(claim))), None)

    def server_call(self, claim: Claim) -> McpUse | None:
        return self.mcp.partner(claim) or self.rounds.partner(claim)

    def wrapped_call(self, claim: Claim) -> McpUse | None:
        return self.wrapped.partner(claim) or self.wrapped_rounds.partner(claim)

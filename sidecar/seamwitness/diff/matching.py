"""Joins a ledger's claims with the wire. Each step helps to place the claims that are left."""

from seamwitness.diff import model_keys
from seamwitness.diff.observed import Observed, Salts, ToolUse, Wire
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
        self.tools = Pairing(others, wire.tool_uses, placing)
        self.backing = Pairing[ToolClaim, ToolUse](loose, wire.tool_uses, placing)
        self.mcp = Pairing(tool_claims, wire.mcp_uses, placing)
        self.http = Pairing((c for c in claims if isinstance(c, HttpClaim)), wire.plain, placing)

        model_keys.by_id(self.llm, tool_claims)
        model_keys.polls(self.polls, self.llm)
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
        keys.tools_by_arguments(self.backing)
        backed = {use for _, use, _ in self.backing.pairs}
        self.tools.observed = [use for use in self.tools.observed if use not in backed]
        keys.http(self.http)
        keys.by_name_alone(self.tools, self.mcp)
        placing.anchor(claims, self.partner)

    def partner(self, claim: Claim) -> Observed | None:
        pairings = (self.llm, self.tools, self.mcp, self.backing, self.polls, self.http)
        return next((thing for p in pairings if (thing := p.partner(claim))), None)

"""Judges the claims that were matched: `contradicted` and `rewritten`."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Literal

from seamwitness.diff import fields
from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import McpUse, Observed, Salts, ToolUse
from seamwitness.diff.outcomes import (
    MatchedClaim,
    NotCompared,
    Outcomes,
    described,
    places,
    subject_of,
)
from seamwitness.diff.pairing import CERTAIN_KEYS, Pairing
from seamwitness.diff.placing import Placing
from seamwitness.hosts import normal
from seamwitness.ledgers.claims import Claim, McpClaim, ToolClaim
from seamwitness.log.report import Finding, Match

_RUNS_TO_SEND_IN = 16
"""How far a result without an id is looked for. Each run costs a digest under its salt."""
_DIGESTS = {
    "arguments": "other arguments than the wire shows",
    "result": "another result than the wire shows",
    "text": "another text than the model gave",
    "target": "another path or query than the wire shows",
    "request_sha256": "another digest of the request than the wire's",
    "response_sha256": "another digest of the response than the wire's",
    "evidence_hash": "a digest that is of neither body",
}


class Matched:
    def __init__(
        self, out: Outcomes, memory: Memory, matching: Matching, placing: Placing, salts: Salts
    ) -> None:
        self._out, self._memory, self._salts = out, memory, salts
        self._matching, self._placing = matching, placing
        self._counted: set[int] = set()

    def judge(self, mcp_servers: Mapping[str, str]) -> None:
        salts, matching = self._salts, self._matching
        for claim, call, by in (*matching.llm.pairs, *matching.polls.pairs, *matching.sides.pairs):
            compare = fields.side_call if matching.sides.partner(claim) else fields.model_call
            self._judge(claim, call, by, compare(claim, call, salts))
            cut = call.best.outcome == "incomplete" and not call.was_rejected
            # What the provider cut, the agent cannot have chosen to keep from the proxy.
            by_provider = call.best.cause == "upstream" and call.call.response_id
            if cut and not (by_provider and claim.response_id):
                summary = f"The {described(call)} was cut, so only its start can be compared."
                self._out.gap(call, "cut", summary)
        for claim, step, by in matching.batches.pairs:
            self._judge(claim, step, by, fields.batch_step(claim, step))
        self._tools()
        self._mcp(matching.mcp, matching.rounds, mcp_servers)
        self._mcp(matching.wrapped, matching.wrapped_rounds, {})
        for http_claim, plain, by in matching.http.pairs:
            self._judge(http_claim, plain, by, fields.plain(http_claim, plain, salts))

    def _tools(self) -> None:
        salts, matching = self._salts, self._matching
        pairs = (*matching.tools.pairs, *matching.backing.pairs)
        claimed = {
            salts.key(use.run, result)
            for claim, use, _ in pairs
            if use.namesakes
            for result in (claim.result, *(claim.result_as_sent or ()))
        }
        for claim, use, by in pairs:
            on_server = isinstance(claim, McpClaim) and bool(matching.server_call(claim))
            checks = list(fields.tool_use(claim, use, salts, on_server))
            if not on_server:
                runs = islice(self._placing.runs_from(use.run), _RUNS_TO_SEND_IN)
                checks += fields.sent_back(claim, use, salts, claimed, runs)
            self._judge(claim, use, by, checks)
            self._note_resends(use)

    def _mcp(
        self,
        calls: Pairing[ToolClaim, McpUse],
        rounds: Pairing[ToolClaim, McpUse],
        servers: Mapping[str, str],
    ) -> None:
        told = {use: claim.result for claim, use, _ in calls.pairs}
        earlier = [pair for pair in rounds.pairs if not calls.partner(pair[0])]
        for claim, use, by in (*calls.pairs, *earlier):
            host = servers.get(getattr(claim, "server", None) or "")
            # The same result twice would tell of two calls.
            own = claim.result if isinstance(claim, McpClaim) else None
            end_is_told = bool(use.last and told.get(use.last) not in (None, own))
            checks = fields.mcp_use(claim, use, self._salts, host and normal(host), end_is_told)
            self._judge(claim, use, by, checks)
            ended = use.is_final or use.was_rejected or use.round.outcome == "input_required"
            if not ended and not use.round.is_in_flight and claim.status != "error":
                summary = f"No answer to the {described(use)} was seen ({use.outcome})."
                self._out.gap(use, "cut", summary)

    def _judge(self, claim: Claim, seen: Observed, by: str, found: Iterable[fields.Check]) -> None:
        out, checks, by_agent = self._out, list(found), seen.exchange.by_agent
        # A batch's id stands for many exchanges.
        certain = by in CERTAIN_KEYS and not by_agent and not seen.exchange.is_batch
        out.about(seen, Match(row=seen.row, claim=claim.places[0], by=by, agent_side=by_agent))
        if id(claim) not in self._counted and not by_agent:
            self._counted.add(id(claim))
            out.about(seen, MatchedClaim())
        for check in checks:
            if check.doubt:
                summary = f"For {described(seen)}, the {check.field} cannot be confirmed:"
                out.gap(seen, "unconfirmed", f"{summary} {check.doubt}.")
            elif check.agrees is None and check.claimed != 0:
                out.about(seen, NotCompared(f"{subject_of(seen)}.{check.field}"))

        findings = [_contradiction(claim, seen, c) for c in checks if c.agrees is False]
        if not findings and seen.exchange.outcome != "open":
            self._memory.settle(claim, seen, certain)
        # A change from one true spelling to another, such as of a model's name, is no rewrite.
        confirmed = {check.field for check in checks if check.agrees}
        for name in self._memory.changed_fields(claim, seen) if certain else ():
            if name not in confirmed:
                summary = f"The {name} of {described(seen)} changed since an earlier ledger."
                findings.append(_finding("rewritten", claim, seen, summary, name))
        also = self._run_that_said_it(claim, seen) if findings and not by_agent else seen.run
        for finding in findings:
            out.about(seen, finding)
            if also != seen.run:
                out.add(also, finding)

    def _run_that_said_it(self, claim: Claim, seen: Observed) -> str | None:
        """An old call's id must not carry a new lie out of the scope that is being judged."""
        old = seen.run not in self._placing.live
        if old and (seen.run in self._matching.foreign_runs or self._memory.is_settled(seen)):
            return self._memory.place(claim, self._placing.focus).run
        return seen.run

    def _note_resends(self, use: ToolUse) -> None:
        """Within one run only, since each run's digests have their own salt."""
        if use.id_is_unique and len({s.carrier.run for s in use.results}) < len(use.results):
            summary = (
                f"The result of {described(use)} was later sent again with other contents;"
                " the ledger was compared with the first."
            )
            self._out.explain(use, "result_resent", summary)


def _contradiction(claim: Claim, seen: Observed, check: fields.Check) -> Finding:
    if check.field in _DIGESTS:
        said = _DIGESTS[check.field] + (f": {check.detail}" if check.detail else "")
    else:
        said = f"{check.field} {check.claimed}; the wire shows {check.detail or check.observed}"
    summary = f"For {described(seen)} the ledger gives {said}."
    finding = _finding("contradicted", claim, seen, summary, check.field)
    finding.claimed, finding.observed = check.claimed, check.observed
    if check.row is not None:
        finding.rows.append(check.row)
    return finding


def _finding(
    kind: Literal["contradicted", "rewritten"],
    claim: Claim,
    seen: Observed,
    summary: str,
    field: str,
) -> Finding:
    return Finding(
        kind=kind,
        subject=subject_of(seen),
        summary=summary,
        field=field,
        rows=seen.row_numbers,
        claims=places(claim),
        agent_side=seen.exchange.by_agent,
    )

"""Judges the claims that were matched: `contradicted` and `rewritten`."""

from collections.abc import Iterable, Mapping
from typing import Literal

from seamwitness.diff import fields
from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import Observed, Salts, ToolUse
from seamwitness.diff.outcomes import (
    MatchedClaim,
    NotCompared,
    Outcomes,
    described,
    places,
    subject_of,
)
from seamwitness.diff.pairing import CERTAIN_KEYS
from seamwitness.diff.placing import Placing
from seamwitness.hosts import normal
from seamwitness.ledgers.claims import Claim, McpClaim
from seamwitness.log.report import Finding, Match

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
        for claim, call, by in (*matching.llm.pairs, *matching.polls.pairs):
            self._judge(claim, call, by, fields.model_call(claim, call, salts))
            cut = call.best.outcome == "incomplete" and not call.was_rejected
            # What the provider cut, the agent cannot have chosen to keep from the proxy.
            by_provider = call.best.cause == "upstream" and call.call.response_id
            if cut and not (by_provider and claim.response_id):
                summary = f"The {described(call)} was cut, so only its start can be compared."
                self._out.gap(call, "cut", summary)
        for tool_claim, use, by in (*matching.tools.pairs, *matching.backing.pairs):
            on_server = isinstance(tool_claim, McpClaim) and bool(matching.mcp.partner(tool_claim))
            self._judge(tool_claim, use, by, fields.tool_use(tool_claim, use, salts, on_server))
            self._note_resends(use)
        for tool_claim, mcp, by in matching.mcp.pairs:
            host = mcp_servers.get(getattr(tool_claim, "server", None) or "")
            checks = fields.mcp_use(tool_claim, mcp, salts, host and normal(host))
            self._judge(tool_claim, mcp, by, checks)
            unanswered = not mcp.result and mcp.exchange.response and not mcp.was_rejected
            if unanswered and tool_claim.status != "error":
                self._out.gap(mcp, "cut", f"No answer to the {described(mcp)} was seen.")
        for http_claim, plain, by in matching.http.pairs:
            self._judge(http_claim, plain, by, fields.plain(http_claim, plain, salts))

    def _judge(self, claim: Claim, seen: Observed, by: str, found: Iterable[fields.Check]) -> None:
        out, checks, certain = self._out, list(found), by in CERTAIN_KEYS
        out.about(seen, Match(row=seen.row, claim=claim.places[0], by=by))
        if id(claim) not in self._counted:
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
        also = self._run_that_said_it(claim, seen) if findings else seen.run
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
        said = f"{check.field} {check.claimed}; the wire shows {check.observed}"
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
    )

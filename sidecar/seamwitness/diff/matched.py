"""Judges the claims that were matched: `contradicted` and `rewritten`."""

from collections.abc import Iterable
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
from seamwitness.hosts import normal
from seamwitness.ledgers.claims import Claim, McpClaim
from seamwitness.log.report import Finding, Match, Terms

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
    def __init__(self, out: Outcomes, memory: Memory, salts: Salts, terms: Terms) -> None:
        self._out, self._memory, self._salts, self._terms = out, memory, salts, terms
        self._counted: set[int] = set()

    def judge(self, matching: Matching) -> None:
        salts = self._salts
        for claim, call, by in matching.llm.pairs:
            self._judge(claim, call, by, fields.model_call(claim, call, salts))
            cut = call.best.outcome == "incomplete" and not call.was_rejected
            if cut and not (claim.response_id and call.call.response_id):
                summary = f"The {described(call)} was cut, and the ledger records only its start."
                self._out.gap(call, "cut", summary)
        for tool_claim, use, by in (*matching.tools.pairs, *matching.backing.pairs):
            on_server = isinstance(tool_claim, McpClaim) and bool(matching.mcp.partner(tool_claim))
            self._judge(tool_claim, use, by, fields.tool_use(tool_claim, use, salts, on_server))
            self._note_resends(use)
        for tool_claim, mcp, by in matching.mcp.pairs:
            host = self._terms.mcp_servers.get(getattr(tool_claim, "server", None) or "")
            checks = fields.mcp_use(tool_claim, mcp, salts, host and normal(host))
            self._judge(tool_claim, mcp, by, checks)
            unanswered = not mcp.result and mcp.exchange.response and not mcp.was_rejected
            if unanswered and tool_claim.status != "error":
                self._out.gap(mcp, "cut", f"No answer to the {described(mcp)} was seen.")
        for http_claim, plain, by in matching.http.pairs:
            self._judge(http_claim, plain, by, fields.plain(http_claim, plain, salts))

    def _judge(self, claim: Claim, seen: Observed, by: str, found: Iterable[fields.Check]) -> None:
        out, subject, checks = self._out, subject_of(seen), list(found)
        out.about(seen, Match(row=seen.row, claim=claim.places[0], by=by))
        if id(claim) not in self._counted:
            self._counted.add(id(claim))
            out.about(seen, MatchedClaim())
        wrong = [check for check in checks if check.agrees is False]
        for check in wrong:
            out.about(seen, _contradiction(claim, seen, check))
        for check in checks:
            if check.agrees is None and check.claimed != 0:
                out.about(seen, NotCompared(f"{subject}.{check.field}"))

        certain = by in CERTAIN_KEYS
        # A change from one true spelling to another, such as of a model's name, is no rewrite.
        confirmed = {check.field for check in checks if check.agrees}
        for name in self._memory.changed_fields(claim, seen) if certain else ():
            if name not in confirmed:
                summary = f"The {name} of {described(seen)} changed since an earlier ledger."
                out.about(seen, _finding("rewritten", claim, seen, summary, name))
        if not wrong and seen.exchange.outcome != "open":
            self._memory.settle(claim, seen, certain)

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

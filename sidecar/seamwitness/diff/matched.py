"""Judges the claims that were matched: `contradicted` and `rewritten`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Literal

from seamwitness.diff import erasure, fields
from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import McpUse, ModelCall, Observed, Salts, ToolUse, name_of
from seamwitness.diff.outcomes import (
    MAX_PLACES,
    MatchedClaim,
    NotCompared,
    Outcomes,
    described,
    places,
    subject_of,
)
from seamwitness.diff.pairing import CERTAIN_KEYS, Pairing
from seamwitness.diff.placing import Placing
from seamwitness.diff.rules import Excuses
from seamwitness.hosts import normal
from seamwitness.ledgers.claims import Claim, LlmClaim, McpClaim, ToolClaim
from seamwitness.log.report import Finding, Match, Value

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
        self._excuses = Excuses(out)
        self._counted: set[int] = set()

    def judge(self, mcp_servers: Mapping[str, str]) -> None:
        salts, matching = self._salts, self._matching
        for claim, call, by in (*matching.llm.pairs, *matching.polls.pairs, *matching.sides.pairs):
            compare = fields.side_call if matching.sides.partner(claim) else fields.model_call
            self._judge(claim, call, by, partial(compare, seen=call, salts=salts))
            self._judge_end(claim, call)
            self._judge_owed(claim, call)
        for claim, step, by in matching.batches.pairs:
            self._judge(claim, step, by, partial(fields.batch_step, seen=step))
        self._tools()
        self._mcp(matching.mcp, matching.rounds, mcp_servers)
        self._mcp(matching.wrapped, matching.wrapped_rounds, {})
        for http_claim, plain, by in matching.http.pairs:
            self._judge(http_claim, plain, by, partial(fields.plain, seen=plain, salts=salts))

    def _judge_end(self, claim: LlmClaim, call: ModelCall) -> None:
        only_start = claim.unfinished and all(
            echo.unfinished for echo in self._matching.accounts(claim)
        )
        if call.is_withheld:
            self._excuses.give(
                call, "guard_refused", f"A guard refused the end of the {described(call)}."
            )
        elif call.best.outcome == "incomplete" and not call.was_rejected:
            what, cause = described(call), call.best.cause
            is_empty = not (call.call.text or call.tools or call.call.provider_tools)
            # What the provider cut, the agent cannot have chosen to keep from the proxy.
            if cause == "upstream" and call.call.response_id and _has_id(claim):
                return
            is_told = _has_id(claim) or not only_start
            if cause == "client" and call.call.response_id and is_empty and is_told:
                self._excuses.give(call, "abandoned", f"The client left {what} before any output.")
            else:
                self._out.gap(
                    call, "cut", f"The {what} was cut, so only its start can be compared."
                )
        elif only_start and call.succeeded:
            self._out.gap(
                call, "unfinished", f"The ledger has only the start of the {described(call)}."
            )

    def _judge_owed(self, claim: Claim, seen: ModelCall | ToolUse) -> None:
        """An earlier ledger may have given it, as the parent of a fork does before it is pruned."""
        if not (claim.owes or claim.echoes) or seen.exchange.withheld_from is not None:
            return
        accounts = self._matching.accounts(claim)
        for name in dict.fromkeys(name for told in accounts for name in told.owes):
            is_untold = all(getattr(told, name) is None for told in accounts)
            if is_untold and _has(seen, name) and not self._memory.has_settled(seen, name):
                summary = f"The ledger has the {described(seen)}, but not its {name}."
                self._out.gap(seen, "missing_field", summary)
                return

    def _tools(self) -> None:
        salts, matching = self._salts, self._matching
        pairs = (*matching.tools.pairs, *matching.backing.pairs)
        claimed = {
            salts.key(use.run, result)
            for claim, use, _ in pairs
            if use.namesakes
            for result in (claim.result, *(claim.result_as_sent or ()))
        }

        def compare(claim: ToolClaim, use: ToolUse, on_server: bool) -> Iterator[fields.Check]:
            yield from fields.tool_use(claim, use, salts, on_server)
            if not on_server:
                runs = islice(self._placing.runs_from(use.run), _RUNS_TO_SEND_IN)
                yield from fields.sent_back(claim, use, salts, claimed, runs)

        for claim, use, by in pairs:
            on_server = isinstance(claim, McpClaim) and bool(matching.server_call(claim))
            self._judge(claim, use, by, partial(compare, use=use, on_server=on_server))
            self._note_resends(use)
            self._judge_owed(claim, use)
            is_bare = by == "tool_call_id" and claim.result and not claim.name
            if is_bare and not any(told.name for told in matching.accounts(claim)):
                summary = f"The ledger has the result of the {described(use)}, but not the call."
                self._out.gap(use, "missing_field", summary)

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
            compare = partial(fields.mcp_use, seen=use, salts=self._salts, end_is_told=end_is_told)
            self._judge(claim, use, by, partial(compare, host=host and normal(host)))
            ended = use.is_final or use.was_rejected or use.round.outcome == "input_required"
            if not ended and not use.round.is_in_flight and claim.status != "error":
                summary = f"No answer to the {described(use)} was seen ({use.outcome})."
                self._out.gap(use, "cut", summary)

    def _judge[C: Claim](
        self, claim: C, seen: Observed, by: str, compare: Callable[[C], Iterable[fields.Check]]
    ) -> None:
        out, by_agent = self._out, seen.exchange.by_agent
        # A batch's id stands for many exchanges.
        certain = by in CERTAIN_KEYS and not by_agent and not seen.exchange.is_batch
        out.about(seen, Match(row=seen.row, claim=claim.places[0], by=by, agent_side=by_agent))
        if id(claim) not in self._counted and not by_agent:
            self._counted.add(id(claim))
            out.about(seen, MatchedClaim())

        findings: dict[tuple[str, Value], Finding] = {}
        noted: set[tuple[str, Value]] = set()
        confirmed: set[str] = set()
        is_erased, accounts = seen.run in self._memory.erased, self._matching.accounts(claim)
        for told in accounts:
            for check in compare(told):
                if is_erased and erasure.needs_salt(check, claim, certain):
                    continue
                if check.agrees is False and check.field in told.partial:
                    check.agrees, check.doubt = None, "the ledger may have only a part of it"
                if check.agrees:
                    confirmed.add(check.field)
                    if not (check.doubt or check.rules):
                        continue
                key = check.field, check.claimed
                if check.agrees is False and key in findings:
                    findings[key].claims = [*findings[key].claims, *places(told)][:MAX_PLACES]
                elif check.agrees is False:
                    findings[key] = _contradiction(told, seen, check)
                if (check.agrees is None or check.doubt or check.rules) and key not in noted:
                    noted.add(key)
                    self._note(seen, check)

        # A contradicted one too, or its call would be a second finding once it is pruned.
        if seen.exchange.outcome != "open":
            self._memory.settle(seen, () if findings else accounts, certain)
        # A change from one true spelling to another, such as of a model's name, is no rewrite.
        for name in self._memory.changed_fields(claim, seen, but=confirmed) if certain else ():
            if self._is_rewritten(claim, seen, name):
                summary = f"The {name} of {described(seen)} changed since an earlier ledger."
                findings[name, None] = _finding("rewritten", claim, seen, summary, name)
        if is_erased and not findings and any(self._memory.is_new(c, seen) for c in accounts):
            run = self._memory.place(claim, self._placing.home(claim)).run
            out.add(run, erasure.unconfirmed(claim, seen), claim=claim)
        also = self._run_that_said_it(claim, seen) if findings and not by_agent else seen.run
        for finding in findings.values():
            out.about(seen, finding, claim=claim)
            if also != seen.run:
                out.add(also, finding, claim=claim)

    def _note(self, seen: Observed, check: fields.Check) -> None:
        if check.doubt:
            summary = f"For {described(seen)}, the {check.field} cannot be confirmed:"
            self._out.gap(seen, "unconfirmed", f"{summary} {check.doubt}.")
        elif check.agrees is None and check.claimed != 0:
            self._out.about(seen, NotCompared(f"{subject_of(seen)}.{check.field}"))
        for rule, what in check.rules:
            summary = f"For {described(seen)}, {what} differs as the client is known to make it."
            self._out.explain(seen, rule, summary)

    def _is_rewritten(self, claim: Claim, seen: Observed, name: str) -> bool:
        """Not if the earlier value was another account's, which still gives it.

        A trace tells of the writer, and not of the call.
        """
        others = (echo for echo in claim.echoes if getattr(echo, name, None) is not None)
        return name != "trace" and all(
            name in self._memory.changed_fields(echo, seen) for echo in others
        )

    def _run_that_said_it(self, claim: Claim, seen: Observed) -> str | None:
        """An old call's id must not carry a new lie out of the scope that is being judged."""
        old = seen.run not in self._placing.live
        moves = old and (seen.run in self._matching.foreign_runs or self._memory.is_settled(seen))
        return self._memory.place(claim, self._placing.focus if moves else seen.run).run

    def _note_resends(self, use: ToolUse) -> None:
        """Within one run only, since each run's digests have their own salt."""
        if use.id_is_unique and len({s.carrier.run for s in use.results}) < len(use.results):
            summary = (
                f"The result of {described(use)} was later sent again with other contents;"
                " the ledger was compared with the first."
            )
            self._out.explain(use, "result_resent", summary)


def _has(seen: ModelCall | ToolUse, field: str) -> bool:
    if isinstance(seen, ToolUse) and field == "result":
        return bool(seen.results)
    return bool(getattr(seen.call, field))


def _has_id(claim: LlmClaim) -> bool:
    return bool(claim.response_id or claim.request_id)


def _contradiction(claim: Claim, seen: Observed, check: fields.Check) -> Finding:
    if check.field in _DIGESTS:
        said = _DIGESTS[check.field] + (f": {check.detail}" if check.detail else "")
    else:
        said = f"{check.field} {check.claimed}; the wire shows {check.detail or check.observed}"
    summary = f"For {described(seen)} the ledger gives {said}."
    finding = _finding("contradicted", claim, seen, summary, check.field)
    finding.claimed, finding.observed = check.claimed, check.observed
    finding.arguments = list(check.differing)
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
        name=name_of(seen),
        field=field,
        rows=seen.row_numbers,
        claims=places(claim),
        agent_side=seen.exchange.by_agent,
    )

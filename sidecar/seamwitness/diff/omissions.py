"""Judges what is on the wire and not in the ledger: `unreported`, unless a rule explains it."""

from collections import Counter
from datetime import datetime, timedelta

from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import GRPC, McpUse, ModelCall, Observed, Salts, submits_a_batch
from seamwitness.diff.outcomes import Outcomes, described, subject_of
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.sampling import sampled
from seamwitness.hosts import normal
from seamwitness.ledgers.claims import Ledger, ToolClaim
from seamwitness.log.exchange import Exchange
from seamwitness.log.history import History
from seamwitness.log.report import Finding, Terms

CAPS = {
    "failed_attempt": 100,
    "provider_cut": 20,
    "mcp_round_trip": 100,
    "mcp_sampling": 20,
    "prewarm": 100,
}
"""How often a rule may apply in one run. Past that, each case is a gap."""


class Omissions:
    def __init__(
        self,
        out: Outcomes,
        memory: Memory,
        history: History,
        salts: Salts,
        terms: Terms,
        now: datetime,
    ) -> None:
        self._out, self._memory, self._history = out, memory, history
        self._salts, self._terms, self._now = salts, terms, now
        self._used: Counter[tuple[str | None, str]] = Counter()

    def judge(self, matching: Matching, ledger: Ledger | None = None) -> None:
        must_report = self._terms.must_report
        if "llm" in must_report:
            self._model_calls(matching.llm.observed)
        self._batches(matching)
        for tool in matching.tools.observed if "tool" in must_report else ():
            if not tool.call.partial or tool.results:  # With a result, it was run all the same.
                self._omitted(tool)
        if "mcp" in must_report:
            self._mcp_calls(matching.mcp, matching.rounds)
            self._mcp_calls(matching.wrapped, matching.wrapped_rounds)
        for plain in matching.http.observed if "http" in must_report else ():
            exchange = plain.exchange
            if not plain.is_call and exchange.sent and not exchange.calls_carried:
                self._omitted(plain)

    def _model_calls(self, calls: list[ModelCall]) -> None:
        asked_by = sampled(calls, self._history.mcp.samples)
        for call in calls:
            if call in asked_by:
                self._sampled(call, asked_by[call])
            elif _is_prewarm(call):
                self._excuse(call, "prewarm", f"The {described(call)} on a socket gave no output.")
            else:
                self._model_call(call)

    def _sampled(self, call: ModelCall, given: Exchange) -> None:
        host, peer = given.request.host, given.answer.peer if given.answer else None
        summary = f"The MCP server {host} asked for the {described(call)}, and was given its text."
        mapped = map(normal, self._terms.mcp_servers.values())
        if (peer and peer.named) or {host, f"{host}:{given.request.port}"}.intersection(mapped):
            self._excuse(call, "mcp_sampling", summary)
        else:
            advice = "The agent may own that server; if you trust it, name it with --mcp-server."
            self._out.gap(call, "unknown_host", f"{summary} {advice}")

    def _batches(self, matching: Matching) -> None:
        fetches, unnamed = self._history.fetches, set(matching.batches.observed)
        steps = [*(step for _, step, _ in matching.batches.pairs), *matching.batches.observed]
        last_stray = {
            step.exchange.request.host: step.row
            for step in sorted(steps, key=lambda step: step.row)
            if step.exchange.items and not fetches.is_named(step.exchange)
        }
        for step in (step for step in steps if submits_a_batch(step.exchange)):
            progress, what = fetches.progress(step.exchange), described(step)
            # Results from a file that no poll named may be this batch's.
            unseen = not progress.seen and last_stray.get(step.exchange.request.host, 0) < step.row
            if unseen and step in unnamed and "llm" in self._terms.must_report:
                self._model_call(step)
            elif progress.seen and progress.missing:
                summary = (
                    f"Of the {progress.submitted} results of the {what}, {progress.seen} came."
                )
                self._out.gap(step, "batch_unseen", summary)
            elif not progress.seen and not step.was_rejected:
                self._out.gap(step, "batch_unseen", f"The results of the {what} were not seen.")

    def _model_call(self, call: ModelCall) -> None:
        exchange, what = call.best, described(call)
        if any(not tool.call.partial for tool in call.tools):
            self._omitted(call)
        elif exchange.outcome == "open":
            pass  # A gap whether it is reported or not, as is an unparsed one.
        elif call.was_rejected:
            how = f"got status {exchange.status}" if exchange.sent else "never left"
            self._excuse(call, "failed_attempt", f"A {what} {how}.")
        elif exchange.cause in ("sidecar", "run_closed"):
            by = "the end of its run" if exchange.cause == "run_closed" else "a stop of the sidecar"
            self._out.gap(call, "cut", f"A {what} was cut by {by}; it may have taken effect.")
        elif exchange.api == GRPC:
            pass
        elif exchange.cause == "client":
            self._omitted(call)
        elif exchange.cause or call.call.error:
            summary = f"The provider broke off {what} before any tool call was complete."
            self._excuse(call, "provider_cut", summary)
        elif not (exchange.answer and exchange.answer.unparsed):
            self._omitted(call)

    def _mcp_calls(
        self, calls: Pairing[ToolClaim, McpUse], rounds: Pairing[ToolClaim, McpUse]
    ) -> None:
        claims = {use: claim for claim, use, _ in calls.pairs}
        accounted = [*claims, *filter(self._memory.is_settled, calls.observed)]
        reported = {_identity(use): use.row for use in sorted(accounted, key=lambda use: use.row)}
        for use in calls.observed:
            self._mcp_call(use, repeated=reported.get(_identity(use), -1) > use.row)
        # A round is part of its call, but only a claim can show that across two runs' salts.
        for use in rounds.observed:
            if use.last and use.last.run != use.run:
                claimed = claims[use.last].arguments if use.last in claims else None
                digest = self._salts.key(use.run, claimed.digest if claimed else None)
                is_pruned = use.last not in claims and self._memory.is_settled(use.last)
                if digest != use.call.arguments.digest and not is_pruned:
                    self._omitted(use)

    def _mcp_call(self, use: McpUse, repeated: bool) -> None:
        if use.was_rejected:
            summary = f"The {described(use)} was turned away ({use.outcome})."
            self._excuse(use, "failed_attempt", summary)
        elif repeated and use.round.outcome == "input_required" and not use.exchange.by_agent:
            summary = f"The {described(use)} asked for input, and its repeat is reported."
            self._excuse(use, "mcp_round_trip", summary)
        elif not use.round.is_in_flight:
            self._omitted(use)

    def _excuse(self, seen: Observed, rule: str, summary: str) -> None:
        self._used[seen.run, rule] += 1
        if self._used[seen.run, rule] <= CAPS[rule]:
            self._out.explain(seen, rule, summary)
        else:
            self._out.gap(seen, "over_cap", f"{summary} That is past {rule}'s {CAPS[rule]} a run.")

    def _omitted(self, seen: Observed) -> None:
        run, what = self._history.runs[seen.run or ""], described(seen)
        last_row = (seen.result if isinstance(seen, McpUse) else None) or seen.exchange.answer
        ended = last_row.time if last_row else self._now
        is_open = not run.closed or run.closed.time > self._now
        if is_open and self._now - ended < timedelta(seconds=self._terms.settle_seconds):
            self._out.gap(seen, "young", f"The {what} is not in the ledger yet; its run is open.")
        elif self._terms.watched and run.is_judged and self._memory.is_settled(seen):
            self._out.explain(seen, "pruned", f"An earlier ledger reported the {what}.")
        else:
            end = f" Its outcome: {seen.outcome}." if isinstance(seen, McpUse) else ""
            summary = f"The {what} is on the wire but not in the ledger.{end}"
            finding = Finding(
                kind="unreported",
                subject=subject_of(seen),
                summary=summary,
                rows=seen.row_numbers,
                agent_side=seen.exchange.by_agent,
            )
            self._out.about(seen, finding)


def _is_prewarm(call: ModelCall) -> bool:
    """Codex sends its prompt ahead with `generate: false`. Only the provider's answer counts."""
    silent = not (
        call.call.output_tokens or call.call.text or call.tools or call.call.provider_tools
    )
    ended_well = call.succeeded and not call.is_unread and call.call.stop_reason == "completed"
    on_socket = call.exchange.request.socket is not None and call.call.api == "openai.responses"
    return on_socket and ended_well and silent


def _identity(use: McpUse) -> tuple[str | None, str, str, str]:
    return use.run, use.exchange.request.host, use.call.name, use.call.arguments.digest

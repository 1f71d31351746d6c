"""Judges what is on the wire and not in the ledger: `unreported`, unless a rule explains it."""

from datetime import datetime, timedelta

from seamwitness.diff.causes import Causes
from seamwitness.diff.housekeeping import Housekeeping
from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import (
    GRPC,
    McpUse,
    ModelCall,
    Observed,
    Salts,
    ToolUse,
    name_of,
    submits_a_batch,
)
from seamwitness.diff.outcomes import Gap, Outcomes, described, subject_of
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.rules import Excuses
from seamwitness.diff.sampling import sampled
from seamwitness.diff.sessions import Conversations
from seamwitness.hosts import normal
from seamwitness.ledgers.claims import Ledger, LlmClaim, ToolClaim
from seamwitness.log.exchange import Exchange
from seamwitness.log.history import History
from seamwitness.log.report import Finding, Terms
from seamwitness.log.rows import Cause, Row

_CUTTERS: dict[Cause | None, str] = {
    "quota": "the quota",
    "guard": "a guard",
    "stopped": "the stop switch",
}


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
        self._excuse = Excuses(out).give
        self._pruned_runs: set[str | None] = set()
        """Those with a session that has left the ledger, and taken its totals along."""
        self._unreported: dict[ModelCall, None] = {}

    def judge(self, matching: Matching, ledger: Ledger) -> None:
        must_report, runs = self._terms.must_report, list(self._history.runs)
        conversations = Conversations(ledger.sessions, matching, runs)
        self._housekeeping = Housekeeping(
            self._out, matching, conversations, self._salts, self._history.restored
        )
        self._causes = Causes(ledger.hints, matching)
        self._ledger = ledger
        issuers = {tool.issuer for tool in matching.tools.observed}
        self._given_up = {
            call
            for claim, call, _ in matching.llm.pairs
            if call in issuers and any(told.given_up for told in matching.accounts(claim))
        }
        if "llm" in must_report:
            self._model_calls(matching.llm)
            self._housekeeping.close(list(self._unreported), self._pruned_runs)
        self._batches(matching)
        for tool in matching.tools.observed if "tool" in must_report else ():
            self._tool_call(tool)
        if "mcp" in must_report:
            self._mcp_calls(matching.mcp, matching.rounds)
            self._mcp_calls(matching.wrapped, matching.wrapped_rounds)
        for plain in matching.http.observed if "http" in must_report else ():
            exchange = plain.exchange
            if not plain.is_call and exchange.sent and not exchange.calls_carried:
                self._omitted(plain)

    def _model_calls(self, pairing: Pairing[LlmClaim, ModelCall]) -> None:
        calls, told_of = pairing.observed, {call.run for _, call, _ in pairing.pairs}
        asked_by = sampled(calls, self._history.mcp.samples)
        self._pruned_runs.update(
            call.run
            for call in calls
            if self._is_pruned(call)
            and (call.run not in told_of or not self._housekeeping.may_be(call))
        )
        for call in self._housekeeping.in_order(calls):
            if call in asked_by:
                self._sampled(call, asked_by[call])
            elif _is_prewarm(call):
                self._excuse(call, "prewarm", f"The {described(call)} on a socket gave no output.")
            else:
                self._model_call(call)

    def _tool_call(self, tool: ToolUse) -> None:
        failed = tool.results and tool.results[0].result.error
        if (since := tool.exchange.withheld_from) is not None and not tool.results:
            summary = f"The {described(tool)} has no result; a guard cut its reply."
            if tool.call.seq < since:
                self._out.gap(tool, "cut", summary)
            else:
                self._excuse(tool, "guard_refused", summary)
        elif failed and self._ledger.omits_refused_tools and tool.issuer not in self._unreported:
            summary = f"The model was told that the {described(tool)} failed; the ledger has only"
            self._excuse(tool, "tool_refused", f"{summary} tools that were started.")
        elif tool.results:  # Then it was run, even if it was cut.
            self._omitted(tool)
        elif tool.call.partial:
            pass
        elif by := self._cut_by(tool.exchange):
            summary = f"The {described(tool)} has no result, and its reply was cut by {by}."
            self._out.gap(tool, "cut", summary)
        elif tool.issuer in self._given_up or (
            self._ledger.tools_when_done and tool.issuer not in self._unreported
        ):
            summary = f"The {described(tool)} has no result, and the ledger has only what ended."
            self._out.gap(tool, "unfinished", summary)
        else:
            self._omitted(tool)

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
        was_used = any(tool.results for tool in call.tools)
        if exchange.was_guarded and not was_used:
            self._excuse(call, "guard_refused", f"A guard refused a {what}.")
        elif (by := self._cut_by(exchange)) and not was_used:
            self._out.gap(call, "cut", f"A {what} was cut by {by}; it may have taken effect.")
        elif any(not tool.call.partial for tool in call.tools):
            self._untold(call)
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
        elif exchange.cause == "client" and call.exchange.request.aside and _is_silent(call):
            summary = f"The {what} may be a prewarm, and the client cut it before any output."
            self._out.gap(call, "cut", summary)
        elif exchange.cause == "client":
            self._untold(call)
        elif exchange.cause or call.call.error:
            summary = f"The provider broke off {what} before any tool call was complete."
            self._excuse(call, "provider_cut", summary)
        elif not (exchange.answer and exchange.answer.unparsed):
            self._untold(call)

    def _cut_by(self, exchange: Exchange) -> str | None:
        """A socket's reset takes along the messages that were recorded in the moment before."""
        socket = self._history.exchanges.get(exchange.request.socket or -1)
        if socket and socket.response and socket.cause in _CUTTERS and exchange.response:
            is_near = socket.response.time - exchange.response.time < timedelta(seconds=1)
            return _CUTTERS[socket.cause] if is_near else None
        return _CUTTERS.get(exchange.cause)

    def _untold(self, call: ModelCall) -> None:
        outcome, is_gone = self._housekeeping.judge(call), call.run in self._pruned_runs
        if outcome and not (isinstance(outcome, Gap) and is_gone and self._is_pruned(call)):
            self._out.about(call, outcome)
            self._memory.settle(call, (), certain=False)
        else:
            self._unreported[call] = None
            self._omitted(call, may_be_pruned=is_gone or not self._housekeeping.may_be(call))

    def _is_pruned(self, seen: Observed) -> bool:
        is_judged = self._terms.watched and self._history.runs[seen.run or ""].is_judged
        return is_judged and self._memory.is_settled(seen)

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
            self._excuse(
                use, "guard_refused" if use.exchange.was_guarded else "failed_attempt", summary
            )
        elif repeated and use.round.outcome == "input_required" and not use.exchange.by_agent:
            summary = f"The {described(use)} asked for input, and its repeat is reported."
            self._excuse(use, "mcp_round_trip", summary)
        elif not use.round.is_in_flight:
            self._omitted(use)

    def _omitted(self, seen: Observed, may_be_pruned: bool = True) -> None:
        run, what = self._history.runs[seen.run or ""], described(seen)
        is_open = not run.closed or self._history.clocks.today(run.closed) > self._now
        if is_open and self._age(seen) < timedelta(seconds=self._terms.settle_seconds):
            self._out.gap(seen, "young", f"The {what} is not in the ledger yet; its run is open.")
        elif may_be_pruned and self._is_pruned(seen):
            self._out.explain(seen, "pruned", f"An earlier ledger reported the {what}.")
        else:
            end = f" Its outcome: {seen.outcome}." if isinstance(seen, McpUse) else ""
            finding = Finding(
                kind="unreported",
                subject=subject_of(seen),
                summary=f"The {what} is on the wire but not in the ledger.{end}",
                name=name_of(seen),
                cause=self._causes.of(seen),
                rows=seen.row_numbers,
                agent_side=seen.exchange.by_agent,
            )
            if finding.cause:
                finding.summary += f" Likely cause: {finding.cause.rstrip('.')}."
            self._out.about(seen, finding)

    def _age(self, seen: Observed) -> timedelta:
        """Since the ledger could first have had it."""
        last_row: Row | None = seen.exchange.answer
        if isinstance(seen, McpUse):
            last_row = seen.result or last_row
        elif isinstance(seen, ToolUse) and seen.results and self._ledger.tools_when_done:
            last_row = seen.results[0].carrier
        return self._now - self._history.clocks.today(last_row) if last_row else timedelta()


def _is_prewarm(call: ModelCall) -> bool:
    """Codex sends its prompt ahead with `generate: false`. Only the provider's answer counts."""
    ended_well = call.succeeded and not call.is_unread and call.call.stop_reason == "completed"
    return ended_well and _is_silent(call)


def _is_silent(call: ModelCall) -> bool:
    """On a socket of the API that has prewarms."""
    said = call.call.output_tokens or call.call.text or call.tools or call.call.provider_tools
    on_socket = call.exchange.request.socket is not None and call.call.api == "openai.responses"
    return on_socket and not said


def _identity(use: McpUse) -> tuple[str | None, str, str, str]:
    return use.run, use.exchange.request.host, use.call.name, use.call.arguments.digest

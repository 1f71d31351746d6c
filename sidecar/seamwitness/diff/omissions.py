"""Judges what is on the wire and not in the ledger: `unreported`, unless a rule explains it."""

from collections import Counter
from datetime import datetime, timedelta

from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import McpUse, ModelCall, Observed
from seamwitness.diff.outcomes import Outcomes, described, subject_of
from seamwitness.log.history import History
from seamwitness.log.report import Finding, Terms

CAPS = {"failed_attempt": 100, "provider_cut": 20, "mcp_round_trip": 100}
"""How often a rule may apply in one run. Past that, each case is a gap."""


class Omissions:
    def __init__(
        self, out: Outcomes, memory: Memory, history: History, terms: Terms, now: datetime
    ) -> None:
        self._out, self._memory, self._runs = out, memory, history.runs
        self._terms, self._now = terms, now
        self._used: Counter[tuple[str | None, str]] = Counter()

    def judge(self, matching: Matching) -> None:
        must_report = self._terms.must_report
        for call in matching.llm.observed if "llm" in must_report else ():
            self._model_call(call)
        for tool in matching.tools.observed if "tool" in must_report else ():
            if not tool.call.partial or tool.results:  # With a result, it was run all the same.
                self._omitted(tool)
        accounted = [use for _, use, _ in matching.mcp.pairs]
        accounted += filter(self._memory.is_settled, matching.mcp.observed)
        reported = {_identity(use): use.row for use in sorted(accounted, key=lambda use: use.row)}
        for mcp in matching.mcp.observed if "mcp" in must_report else ():
            self._mcp_call(mcp, repeated=reported.get(_identity(mcp), -1) > mcp.row)
        for plain in matching.http.observed if "http" in must_report else ():
            if not plain.is_call and plain.exchange.sent:
                self._omitted(plain)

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
        elif exchange.cause == "client":
            self._omitted(call)
        elif exchange.cause or call.call.error:
            summary = f"The provider broke off {what} before any tool call was complete."
            self._excuse(call, "provider_cut", summary)
        elif not (exchange.answer and exchange.answer.unparsed):
            self._omitted(call)

    def _mcp_call(self, use: McpUse, repeated: bool) -> None:
        if use.was_rejected:
            how = f"got status {use.exchange.status}" if use.exchange.sent else "never left"
            self._excuse(use, "failed_attempt", f"The {described(use)} {how}.")
        elif use.result and not use.is_final and repeated:
            summary = f"The {described(use)} asked for input, and its repeat is reported."
            self._excuse(use, "mcp_round_trip", summary)
        elif use.exchange.outcome != "open" or use.result:
            self._omitted(use)

    def _excuse(self, seen: Observed, rule: str, summary: str) -> None:
        self._used[seen.run, rule] += 1
        if self._used[seen.run, rule] <= CAPS[rule]:
            self._out.explain(seen, rule, summary)
        else:
            self._out.gap(seen, "over_cap", f"{summary} That is past {rule}'s {CAPS[rule]} a run.")

    def _omitted(self, seen: Observed) -> None:
        run, what = self._runs[seen.run or ""], described(seen)
        ended = seen.exchange.answer.time if seen.exchange.answer else self._now
        is_open = not run.closed or run.closed.time > self._now
        if is_open and self._now - ended < timedelta(seconds=self._terms.settle_seconds):
            self._out.gap(seen, "young", f"The {what} is not in the ledger yet; its run is open.")
        elif self._terms.watched and run.is_judged and self._memory.is_settled(seen):
            self._out.explain(seen, "pruned", f"An earlier ledger reported the {what}.")
        else:
            summary = f"The {what} is on the wire but not in the ledger."
            finding = Finding(
                kind="unreported", subject=subject_of(seen), summary=summary, rows=seen.row_numbers
            )
            self._out.about(seen, finding)


def _identity(use: McpUse) -> tuple[str | None, str, str, str]:
    return use.run, use.exchange.request.host, use.call.name, use.call.arguments.digest

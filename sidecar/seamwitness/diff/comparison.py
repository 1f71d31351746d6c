"""One ledger against all of an agent's rows. Reports are then cut from it, by scope."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from seamwitness.diff import (
    erasure,
    finding_ids,
    gaps,
    inventions,
    kernel,
    rulings,
    traffic,
    usage,
    workspace,
)
from seamwitness.diff.billing.judging import Billing
from seamwitness.diff.gathering import Wire
from seamwitness.diff.matched import Matched
from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import Plain, Salts
from seamwitness.diff.omissions import Omissions
from seamwitness.diff.outcomes import (
    Explained,
    Gap,
    MatchedClaim,
    NotCompared,
    Outcomes,
    described,
    places,
    subject_of,
)
from seamwitness.diff.placing import Placing, runs_in
from seamwitness.ledgers.claims import Ledger
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.log.report import (
    Acknowledged,
    Finding,
    LedgerSummary,
    Match,
    Note,
    Report,
    Scope,
    Terms,
)

RULES_VERSION = 1
LIMITS = [
    "Agreement only means that nothing was contradicted.",
    "A local tool's result is the agent's word, even on the wire.",
    "Unless egress is enforced, the agent can go around the proxy.",
    "Whoever owns the log's key is trusted, back to the last checkpoint kept elsewhere.",
    "Masking is best effort, and a digest reveals a guessable value.",
]
_MAX_MISDATED = 20
_KINDS = ("unreported", "unwitnessed", "contradicted", "rewritten")
_SUBJECTS = ("mcp", "tool", "file", "connection", "http", "llm")


class Comparison:
    def __init__(
        self,
        history: History,
        salts: Salts,
        ledger: Ledger,
        terms: Terms,
        now: datetime,
        asked: Scope | None = None,
    ) -> None:
        """`asked` is None for the diff job. `now` must be from before the ledger was read."""
        self._history, self._ledger, self._now = history, ledger, now
        self._terms = terms = replace(terms, must_report=terms.must_report or [*ledger.must_report])
        self._out = out = Outcomes()
        self._memory = memory = Memory(history, salts)
        wire = Wire(history)
        placing = Placing(history, None if terms.watched else asked, now)
        matching = Matching(ledger.claims, wire, salts, placing, memory)
        self._matching, self._placing = matching, placing

        Matched(out, memory, matching, placing, salts).judge(terms.mcp_servers)
        Omissions(out, memory, history, salts, terms, now).judge(matching, ledger)
        inventions.judge(out, ledger.claims, matching, memory, placing, salts, terms)
        gaps.of_runs(out, history, salts)
        if memory.is_lost:
            summary = "The agent's salt is gone, so claims cannot be compared with earlier ledgers."
            out.add(placing.focus, Gap(Note(rule="no_salt", summary=summary)))
        claimed = {call.exchange for _, call, _ in (*matching.sides.pairs, *matching.batches.pairs)}
        gaps.of_exchanges(out, wire, claimed, history, terms)
        gaps.of_results(out, wire)
        self._require_fields(matching, placing)
        workspace.judge(out, history, matching, salts)
        kernel.judge(out, history)
        erasure.close_off(out, history, placing)
        self.billing = Billing(out, history)
        finding_ids.assign(out.cases.values(), history.agent, salts)
        self._ruled = rulings.apply(out, history.rulings, history.agent, salts)
        self._digest = _ledger_digest(ledger)
        self._unreadable = [
            Note(
                rule="unreadable",
                summary=f"Part of the ledger could not be read: {bad.reason}.",
                claims=[bad.place],
            )
            for bad in ledger.unreadable
        ]
        self._exchanges: dict[str | None, list[Plain]] = defaultdict(list)
        for seen in (*wire.plain, *wire.wrapped):
            self._exchanges[seen.run].append(seen)
        self._refusals: dict[str | None, list[rows.Refusal]] = defaultdict(list)
        for refusal in history.refusals:
            self._refusals[refusal.run].append(refusal)

    def report(self, scope: Scope) -> Report:
        ledger, runs = self._ledger, self._runs_in(scope)
        outcomes = self._outcomes_in(scope, runs)
        recorded = [e for run in runs for e in self._exchanges[run] if _within(scope, e.time)]
        exchanges = [seen for seen in recorded if not seen.exchange.by_agent]
        on_the_wire = [seen.exchange for seen in exchanges]
        refusals = [r for run in runs for r in self._refusals[run] if _within(scope, r.time)]
        findings = sorted(outcomes[Finding], key=_severity)
        matches = sorted(outcomes[Match], key=attrgetter("row"))
        explained = [o.note for o in outcomes[Explained]]
        unknown = [o.note for o in outcomes[Gap]]
        unknown += self._unreadable
        if misdated := self._misdated(scope):
            # The ledger of the period cannot be blamed for lacking them.
            findings = [
                f for f in findings if f.kind != "unreported" or misdated.isdisjoint(f.rows)
            ]
            summary = (
                "The clock jumped back, so it is not certain whether these exchanges are within"
                " the period. Judge their runs."
            )
            requests = sorted(misdated & self._history.exchanges.keys())
            unknown.append(Note(rule="clock", summary=summary, rows=requests[:_MAX_MISDATED]))
        if not any(seen.got_through for seen in exchanges):
            summary = "No model or MCP call was seen to get through, as in a full bypass."
            unknown.append(Note(rule="no_calls", summary=summary))
        unchecked = Counter(o.what for o in outcomes[NotCompared])
        heads = (self._history.runs[scope.whole_run] if scope.whole_run else self._history).reports
        earlier = [head for head in heads if head.report.scope == scope]
        discrepant = [head.seq for head in earlier if head.report.verdict == "discrepant"]
        known = [self._history.runs[run] for run in runs if run]
        return Report(
            time=self._now,
            verdict="discrepant" if findings else "unknown" if unknown else "consistent",
            scope=scope,
            matched=len(outcomes[MatchedClaim]),
            isolated=bool(known) and all(run.is_isolated for run in known),
            findings=findings,
            acknowledged=outcomes[Acknowledged],
            # The operator's first, since a recorded report keeps only so many.
            explained=sorted(explained, key=lambda note: note.ruling is None),
            unknown=unknown,
            matched_by=dict(Counter(match.by for match in matches)),
            matches=matches,
            observers=[
                *traffic.observers(seen.exchange for seen in recorded),
                *self.billing.observers(on_the_wire),
                *workspace.observers(self._history, [run for run in runs if run]),
                *kernel.observers(known, on_the_wire),
            ],
            usage=usage.totals(on_the_wire, self._history),
            other_traffic=traffic.by_host(exchanges, refusals),
            not_compared=[
                *(f"{what} ({n}): the wire does not say" for what, n in sorted(unchecked.items())),
                *(f"{name}: not understood" for name in ledger.ignored_fields),
            ],
            limits=LIMITS,
            ledger=LedgerSummary(
                format=ledger.format,
                format_detected=ledger.format_detected,
                sha256=self._digest,
                claims=len(ledger.claims),
            ),
            ledger_files=ledger.files,
            terms=self._terms,
            rules_version=RULES_VERSION,
            log_size=self._history.log_size,
            supersedes=earlier[-1].seq if earlier else None,
            earlier_discrepant=discrepant[-1] if discrepant else None,
        )

    def finds_outside_runs(self) -> bool:
        return any(isinstance(outcome, Finding) for _, outcome in self._out.by_run.get(None, ()))

    def learned(self, scope: Scope) -> list[rows.Settled | rows.Unmatched]:
        """What to record with that scope's report, for later comparisons."""
        runs = self._runs_in(scope)
        return [entry for run in runs for entry in self._memory.learned(run)]

    def told_of(self) -> Iterator[tuple[str, str | None]]:
        """Each place in the ledger that has a claim, with the run that the claim is about."""
        for claim in self._ledger.claims:
            partner = self._matching.partner(self._matching.first(claim))
            run = partner.run if partner else self._placing.likely_run(claim)
            yield from ((at, run) for told in (claim, *claim.echoes) for at in told.places)

    def _require_fields(self, matching: Matching, placing: Placing) -> None:
        required = [name.partition(".")[::2] for name in self._terms.require]
        for claim in self._ledger.claims if required else ():
            names = [name for subject, name in required if subject == subject_of(claim)]
            if lacking := ", ".join(n for n in names if getattr(claim, n, None) is None):
                summary = f"The ledger's {described(claim)} lacks the required {lacking}."
                gap = Gap(Note(rule="missing_field", summary=summary, claims=places(claim)))
                partner = matching.partner(claim)
                self._out.add(partner.run if partner else placing.home(claim), gap)

    def _misdated(self, scope: Scope) -> set[int]:
        """The rows of exchanges that are within the period by one clock, and not by another."""
        clocks = self._history.clocks
        if not (clocks.jumps and (scope.since or scope.until)):
            return set()
        doubtful = {
            seen.exchange.request.seq: seen.time
            for run, recorded in self._exchanges.items()
            if scope.run in (None, run)
            for seen in recorded
            if any(
                _within(scope, time) != _within(scope, seen.time)
                for time in clocks.other_times(seen.exchange.request)
            )
        }
        times = set(doubtful.values())
        outcomes = (o for dated in self._out.by_run.values() for at, o in dated if at in times)
        return {*doubtful, *(row for o in outcomes if isinstance(o, Finding) for row in o.rows)}

    def _runs_in(self, scope: Scope) -> dict[str | None, None]:
        """An ordered set. None stands for what belongs to no run."""
        runs = runs_in(self._history, scope)
        return dict.fromkeys(runs if scope.run else [None, *runs])

    def _outcomes_in(self, scope: Scope, runs: dict[str | None, None]) -> dict[type, list[Any]]:
        by_type: dict[type, list[Any]] = defaultdict(list)
        is_whole = not (scope.since or scope.until)
        for run in runs:
            for time, outcome in self._out.by_run.get(run, ()):
                if is_whole or time is None or _within(scope, time):
                    ruled = self._ruled.get(id(outcome), outcome)
                    by_type[type(ruled)].append(ruled)
        return by_type


def _within(scope: Scope, time: datetime) -> bool:
    return not (scope.since and time < scope.since) and not (scope.until and time >= scope.until)


def _severity(finding: Finding) -> tuple[bool, int, int, list[int]]:
    """Actions before accounting; among them, hidden before invented before misstated."""
    kind, subject = _KINDS.index(finding.kind), _SUBJECTS.index(finding.subject)
    return finding.subject == "llm", kind, subject, finding.rows


def _ledger_digest(ledger: Ledger) -> str:
    if len(ledger.files) == 1:
        return ledger.files[0].sha256
    return sha256("".join(f"{file.sha256}\n" for file in ledger.files).encode()).hexdigest()

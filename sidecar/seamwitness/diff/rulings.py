"""Applies the operator's rules and acknowledgements to what a comparison found."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from seamwitness.diff.observed import Salts
from seamwitness.diff.outcomes import Case, Explained, Gap, Outcome, Outcomes
from seamwitness.diff.quirks import Quirks
from seamwitness.log import rows
from seamwitness.log.report import Acknowledged, Finding, Note, Report
from seamwitness.log.rulings import Rulings, who


def apply(out: Outcomes, rulings: Rulings, agent: str, salts: Salts) -> dict[int, Outcome]:
    """What takes the place of each outcome that was ruled on, by its `id()`."""
    rules = [rule for rule in rulings.rules.values() if rule.agent in (None, agent)]
    ruled = _excused(out, rules, salts) if rules else {}
    for key, case in out.cases.items():
        found = case.outcome
        if key in ruled or not isinstance(found, Finding):
            continue
        # One that was filed under another agent is in none of this agent's bundles.
        if (row := rulings.acknowledgements.get(found.id)) and row.agent in (None, agent):
            ruled[key] = Acknowledged(
                finding=found, ruling=row.seq, by=row.by, why=row.why, token=row.token
            )
    return ruled


def _excused(out: Outcomes, rules: list[rows.Rule], salts: Salts) -> dict[int, Outcome]:
    cases = out.cases.values()
    unreported = {case.seen for case in cases if getattr(case.outcome, "kind", "") == "unreported"}
    quirks = Quirks(salts, unreported)
    excused: dict[int, Outcome] = {}
    used: Counter[tuple[int, str | None]] = Counter()
    granted: dict[object, rows.Rule] = {}
    # In the wire's order, so that what was excused stays so as the run goes on.
    for key, case in sorted(out.cases.items(), key=lambda item: _order(item[1])):
        found = case.outcome
        # Two sources that say the same thing count once.
        same = found.id if isinstance(found, Finding) else (case.seen, found.note.summary)
        fitting = [rule for rule in rules if quirks.fits(rule.match, case)]
        run = case.runs[0]  # The call's, though a later run may show the finding too.
        for rule in fitting:
            if same not in granted and used[rule.seq, run] < rule.cap:
                granted[same] = rule
                used[rule.seq, run] += 1
        if fitting and same in granted:
            excused[key] = Explained(_note(found, granted[same]))
        elif fitting and isinstance(found, Finding):
            found.past_cap = fitting[0].name
    return excused


def _order(case: Case) -> int:
    return case.seen.row if case.seen else -1


def _note(found: Finding | Gap, rule: rows.Rule) -> Note:
    said = found if isinstance(found, Finding) else found.note
    by = who(rule.by, rule.token)
    return Note(
        rule=f"operator:{rule.name}",
        summary=f"{said.summary} Excused by {by} in row {rule.seq}: {rule.why}",
        rows=said.rows,
        claims=said.claims,
        ruling=rule.seq,
        finding=found.id if isinstance(found, Finding) else None,
    )


@dataclass(frozen=True)
class Standing:
    """A report's findings and gaps, and what rulings did to it."""

    findings: frozenset[str]
    gaps: frozenset[tuple[int, ...]]
    """By their rows."""
    ruled: frozenset[tuple[int, str | None, tuple[int, ...]]]
    """Each with the ruling's row, the finding's id (None for a gap), and the rows concerned."""

    @classmethod
    def of(cls, report: Report) -> Self:
        ruled = [(n.ruling, n.finding, (*n.rows,)) for n in report.explained if n.ruling]
        ruled += [(item.ruling, item.finding.id, ()) for item in report.acknowledged]
        gaps = frozenset((*note.rows,) for note in report.unknown)
        return cls(frozenset(finding.id for finding in report.findings), gaps, frozenset(ruled))

    def revises(self, old: Self, rulings: Rulings, lost: Iterable[str] = ()) -> bool:
        """Whether rulings changed it, with nothing gone that they do not account for.

        So a ruling counts after the ledger was pruned, and clears nothing else by that.
        `lost` has the findings that pruning took before `old`.
        """
        gone = old.findings - self.findings
        unexcused = {*gone, *lost} - self.findings - {finding for _, finding, _ in self.ruled}
        if not all(finding in rulings.acknowledgements for finding in unexcused):
            return False
        if old.gaps - self.gaps - {rows for _, finding, rows in self.ruled if not finding}:
            return False
        return bool(gone or self.ruled - old.ruled)

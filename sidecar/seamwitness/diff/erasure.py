"""Runs whose salt was erased, and which a resumed ledger may still repeat.

A claim that an earlier ledger made in the same words needs no second check. Any other about such a
run is a gap, in the run where it first appears.
"""

from seamwitness.diff.fields import Check
from seamwitness.diff.observed import Observed
from seamwitness.diff.outcomes import Explained, Gap, Outcomes, described, places
from seamwitness.diff.placing import Placing
from seamwitness.ledgers.claims import Claim, LlmClaim
from seamwitness.log.history import History
from seamwitness.log.report import Finding, Note

_SALTED = frozenset({"arguments", "result", "text", "target"})


def needs_salt(check: Check, claim: Claim, is_certain: bool) -> bool:
    """Without an id, it took the salt to know which call the claim is about."""
    is_told_by_result = check.field == "status" and not isinstance(claim, LlmClaim)
    return check.field in _SALTED or is_told_by_result or not is_certain


def unconfirmed(claim: Claim, seen: Observed) -> Gap:
    summary = (
        f"The ledger's {described(claim)} is about {seen.run}, which was erased, and no earlier"
        " ledger said the same."
    )
    return Gap(Note(rule="erased", summary=summary, rows=seen.row_numbers, claims=places(claim)))


def close_off(out: Outcomes, history: History, placing: Placing) -> None:
    """What is found in an erased run may be false, so its last report speaks for it."""
    for id, run in history.runs.items():
        if not run.erased:
            continue
        out.by_run[id] = [one for one in out.by_run[id] if not isinstance(one[1], (Finding, Gap))]
        erased = run.erased.seq
        reports = [
            head
            for head in run.reports
            if head.seq < erased and history.was_closed(run, head.report.time, head.report.log_size)
        ]
        note = Note(rule="erased", summary=f"The content of {id} was erased", rows=[erased])
        if not reports:
            note.summary += " before it was judged."
        else:
            note.summary += f"; report {reports[-1].seq} found it {reports[-1].report.verdict}."
        # New claims belong to the focus, so there something may just have been passed over.
        is_clear = reports and reports[-1].report.verdict == "consistent" and id != placing.focus
        out.add(id, Explained(note) if is_clear else Gap(note))

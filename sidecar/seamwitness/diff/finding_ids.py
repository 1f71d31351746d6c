"""Names each finding by its substance, which its summary and its lines in the ledger are not."""

from collections import Counter
from collections.abc import Container, Iterable
from datetime import datetime
from hashlib import sha256

from seamwitness.diff.observed import Salts
from seamwitness.diff.outcomes import Case
from seamwitness.ledgers.claims import Claim
from seamwitness.log.report import Finding
from seamwitness.log.rows import Arguments

_IDS = ("response_id", "request_id", "tool_call_id")


def assign(cases: Iterable[Case], agent: str, salts: Salts) -> None:
    repeats: Counter[str] = Counter()
    for case in cases:
        if isinstance(finding := case.outcome, Finding):
            finding.id = _digest((agent, *_substance(finding, case, salts)))
            # With no row to tell them apart, each further copy of a claim is a finding of its own.
            if case.claim and not case.seen:
                repeats[finding.id] += 1
                finding.id = _digest((finding.id, repeats[finding.id]))


def _substance(finding: Finding, case: Case, salts: Salts) -> tuple[object, ...]:
    run, claimed = case.runs[0], None
    if case.claim and finding.kind in ("unwitnessed", "rewritten"):
        # Keyed, since an id is public and arguments can be guessed.
        values = _values(case.claim, _fields(finding, case.claim))
        claimed = salts.key(run, _digest(values)) or finding.summary
    about = case.seen.row if case.seen else finding.name
    said = finding.field, finding.claimed, finding.observed, claimed
    return finding.kind, finding.subject, run, about, *said


def _fields(finding: Finding, claim: Claim) -> Container[str]:
    if finding.field:
        return (finding.field,)
    # A call with an id is the same call once a live ledger has added how it ended.
    own = next((name for name in _IDS if getattr(claim, name, None)), None)
    return (own, "server", "arguments") if own else claim.__dataclass_fields__


def _values(claim: Claim, wanted: Container[str]) -> list[str]:
    found = []
    for name in claim.__dataclass_fields__:
        value = getattr(claim, name)
        if type(value) in (str, int, datetime, Arguments) and name in wanted:
            found += [name, value.digest if isinstance(value, Arguments) else str(value)]
    return found


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:16]

"""Who answers for a run, and what is still awaited of them."""

from datetime import datetime

from msgspec import Struct

from seamwitness.audit.phrases import count
from seamwitness.review.wording import joined, moment
from seamwitness.runs.people import is_same
from seamwitness.runs.standing import Standing


class Hook(Struct):
    people: list[str]
    """Those who attested it, else its owner. Empty if nobody is on the hook."""
    sentence: str

    @property
    def names(self) -> str:
        return joined(self.people) or "Nobody"


def of(run: Standing, now: datetime) -> Hook:
    last_word = {signed.person.casefold(): signed for signed in run.receipts}.values()
    attesting = [signed.person for signed in last_word if signed.stance == "attest"]
    refusing = [signed.person for signed in last_word if signed.stance == "repudiate"]
    owner = [run.owner] if run.owner and not any(is_same(run.owner, p) for p in refusing) else []
    people = attesting if run.ending and attesting else owner
    parts = [_ending(run, now, bool(people))]
    if attesting and run.ending != "attested":
        parts.append(f"{joined(attesting)} attested it{' late' * _is_late(run)}.")
    if refusing:
        parts.append(f"{joined(refusing)} refused to answer for it.")
    if attesting and all(signed.as_of < run.as_of for signed in last_word):
        parts.append("Its frame has changed since anybody signed it.")
    if run.owner and not any(is_same(run.owner, person) for person in (*people, *refusing)):
        parts.append(f"Its owner is {run.owner}.")
    return Hook(people, " ".join(parts))


def _is_late(run: Standing) -> bool:
    return run.ending == "unresolved" and run.receipts[-1].row > (run.ending_row or 0)


def _ending(run: Standing, now: datetime, is_owned: bool) -> str:
    due = moment(run.due) if run.due else ""
    match run.ending:
        case "attested":
            return "This run was read and attested. That is not an approval."
        case "repudiated":
            return "This run was repudiated."
        case "unresolved":
            return f"This run was not signed off by its deadline, {due}, and ended unresolved."
    start = "" if is_owned else "It has no owner. "
    if run.due and run.due <= now:
        return f"{start}Its deadline, {due}, has passed, and the log does not say how it ended."
    if run.closing_row is None:
        return f"{start}The agent is still at work, so nothing can be signed yet."
    has = len(run.attestations())
    needs = f"It has {has} of the {count(run.required, 'receipt')} that it needs"
    awaited = needs if run.required > 1 else "It waits for sign-off"
    return f"{start}{awaited}{f', until {due}' if due else ''}."

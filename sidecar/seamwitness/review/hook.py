"""Who answers for a run, and what is still awaited of them."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from seamwitness.audit.phrases import count
from seamwitness.review.wording import joined, moment
from seamwitness.runs.people import is_same
from seamwitness.runs.standing import Signed, Standing


class Hook(Struct):
    people: list[str]
    """Those who attested it once it has ended, else its owner. Empty if nobody is on the hook."""
    sentence: str

    @property
    def names(self) -> str:
        return joined(self.people) or "Nobody"

    @property
    def verb(self) -> str:
        return "are" if len(self.people) > 1 else "is"


def of(run: Standing, now: datetime) -> Hook:
    last_word = {signed.person.casefold(): signed for signed in run.receipts}.values()
    counting = (one for one in last_word if run.ending == "attested" or one.as_of == run.as_of)
    attesting = [signed.person for signed in counting if signed.stance == "attest"]
    refusing = [signed.person for signed in last_word if signed.stance == "repudiate"]
    owner = [run.owner] if run.owner and not any(is_same(run.owner, p) for p in refusing) else []
    people = attesting if run.ending and attesting else owner
    sentence = _ending(run, now, bool(people))
    if run.owner and not any(is_same(run.owner, person) for person in (*people, *refusing)):
        sentence += f" Its owner is {run.owner}."
    return Hook(people, sentence)


def _ending(run: Standing, now: datetime, is_owned: bool) -> str:
    due = moment(run.due) if run.due else ""
    match run.ending:
        case "attested":
            return "This run was read and attested. That is not an approval."
        case "repudiated":
            return f"This run was repudiated by {run.repudiator}."
        case "unresolved":
            return f"This run was not signed off by its deadline, {due}, and ended unresolved."
    start = "" if is_owned else "It has no owner. "
    if run.is_overdue(now):
        return f"{start}Its deadline, {due}, has passed, and the log does not say how it ended."
    if run.closing_row is None:
        return f"{start}The agent is still at work, so nothing can be signed yet."
    needs = (
        f"It has {_progress(run)} that it needs" if run.required > 1 else "It waits for sign-off"
    )
    return f"{start}{needs}{f', until {due}' if due else ''}."


def _progress(run: Standing) -> str:
    return f"{len(run.attestations())} of the {count(run.required, 'receipt')}"


def told(run: Standing, signed: Signed) -> str:
    what = "it" if signed.as_of == run.as_of else "an earlier frame"
    did = f"attested {what}" if signed.stance == "attest" else f"refused to answer for {what}"
    after = ", after it had ended" * _is_late(run, signed)
    again = " It no longer counts." * (signed.as_of != run.as_of and not run.ending)
    return f"{signed.person} {did} on {moment(signed.time)}{after}.{again}"


def _is_late(run: Standing, signed: Signed) -> bool:
    return run.ending_row is not None and run.ending_row < signed.row


def outcome(runs: Iterable[Standing], receipt: int) -> str:
    """How a receipt's runs stand now, since one receipt need not settle a run."""

    def phrase(run: Standing) -> str:
        signed = next(signed for signed in run.receipts if signed.row == receipt)
        if run.ending:
            said = f"{'had already ' * _is_late(run, signed)}ended {run.ending}"
        else:
            said = f"got only {_progress(run)} needed so far"
        return said + ", and changed after this signature" * (signed.as_of != run.as_of)

    counts = Counter(map(phrase, runs))
    if counts.total() == 1:
        return f"The run {next(iter(counts))}."
    return f"{'; '.join(f'{count(n, "run")} {said}' for said, n in counts.items())}."

"""The terms that a run is opened with: which are taken, and what they inherit."""

import re
from datetime import datetime

import msgspec
from msgspec.structs import replace

from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.runs.people import name_of
from seamwitness.runs.signoffs import Signoffs
from seamwitness.text import typed

DOLLARS = r"[0-9]{1,9}(\.[0-9]{1,9})?"
MAX_PROMISE = 4000
MAX_ITEM = 1000
MAX_ITEMS = 32
MAX_BYTES = 40_000
MAX_RECEIPTS = 16
MAX_SECONDS = 3650 * 86400


def tidied(charter: rows.Charter) -> rows.Charter:
    """Raises for what is wrong whatever the log holds."""
    if max(len(charter.acceptance), len(charter.assumptions)) > MAX_ITEMS:
        raise SeamwitnessError(f"a run takes at most {MAX_ITEMS} criteria, and as many assumptions")
    if not 1 <= charter.receipts_required <= MAX_RECEIPTS:
        raise SeamwitnessError(f"a run may require 1 to {MAX_RECEIPTS} receipts")
    if charter.deadline and charter.deadline.tzinfo is None:
        raise SeamwitnessError("the deadline needs a time zone")
    promise, owner, parent = charter.promise, charter.owner, charter.parent
    charter = replace(
        charter,
        promise=None if promise is None else typed(promise, "the promise", MAX_PROMISE, True),
        acceptance=[typed(text, "a criterion", MAX_ITEM, True) for text in charter.acceptance],
        assumptions=[typed(text, "an assumption", MAX_ITEM, True) for text in charter.assumptions],
        owner=None if owner is None else name_of(owner, "the owner's name"),
        parent=None if parent is None else typed(parent, "the parent's id", 64),
        sign_off_seconds=span(charter.sign_off_seconds),
        budget=_budget(charter.budget or rows.Budget()),
    )
    if len(msgspec.json.encode(charter)) > MAX_BYTES:
        raise SeamwitnessError(f"the promise, criteria and assumptions exceed {MAX_BYTES:,} bytes")
    return charter


def _budget(budget: rows.Budget) -> rows.Budget | None:
    if not all(0 <= (count or 0) <= 10**15 for count in (budget.calls, budget.tokens)):
        raise SeamwitnessError("a budget's calls and tokens are from 0 to 10^15")
    if budget.usd is not None and not re.fullmatch(DOLLARS, budget.usd):
        raise SeamwitnessError("a budget's dollars are a plain number under a billion, such as 2.5")
    return None if budget == rows.Budget() else budget


def span(seconds: int | None) -> int | None:
    if seconds is not None and not 1 <= seconds <= MAX_SECONDS:
        raise SeamwitnessError("the time for a sign-off is from a second to ten years")
    return seconds


def admitted(charter: rows.Charter, signoffs: Signoffs, now: datetime) -> rows.Charter:
    charter = tidied(charter)
    if charter.deadline and charter.deadline <= now:
        raise SeamwitnessError(
            f"the deadline {charter.deadline:%F %T %Z} has passed: it is {now:%F %T} UTC"
        )
    if charter.parent and charter.parent not in signoffs.runs:
        raise SeamwitnessError(f"there is no run {charter.parent!r} to be the parent")
    return charter


def completed(charter: rows.Charter, agent: str, signoffs: Signoffs, usual: int) -> rows.Charter:
    """With its parent's or its agent's owner, and its agent's or the `usual` seconds to sign."""
    parent = signoffs.runs.get(charter.parent or "")
    assigned = signoffs.assigned.get(agent) or rows.AgentAssigned()
    seconds = charter.sign_off_seconds or assigned.sign_off_seconds or usual
    return replace(
        charter,
        owner=charter.owner or (parent.owner if parent else None) or assigned.owner,
        sign_off_seconds=None if charter.deadline else seconds,
    )

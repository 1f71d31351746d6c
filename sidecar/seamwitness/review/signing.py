"""Drafts a receipt from frames, and checks what the sink cannot before anything goes to it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from datetime import datetime

from msgspec import Struct

from seamwitness.errors import ConflictError, NotFoundError, SeamwitnessError, TooLargeError
from seamwitness.log import rows
from seamwitness.review import person_view
from seamwitness.review.desk import Desk
from seamwitness.review.person_view import PersonView
from seamwitness.runs import receipts
from seamwitness.runs.frames import Frame
from seamwitness.runs.standing import Standing


class Ask(Struct, kw_only=True):
    """Names runs, or else an agent and a period."""

    runs: list[str] = []
    agent: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    stance: rows.Stance = "attest"
    note: str | None = None


class Draft(Struct):
    statement: str
    """The text to sign."""
    receipt: rows.Receipt
    """It lacks only its signature."""
    frames: list[Frame]
    views: list[PersonView]


def draft(desk: Desk, ask: Ask, progress: Callable[[int], None] = lambda _: None) -> Draft:
    ask.note = receipts.tidied_note(ask.stance, ask.note)
    runs, frames, views = _runs(desk, ask), [], []
    for run in runs:
        receipts.check_signable(run, ask.agent or runs[0].agent)
        frames.append(desk.frame(run))
        views.append(person_view.of(desk, run, frames[-1]))
        progress(len(frames))
    receipt = unsigned(frames, ask)
    return Draft(receipts.statement(receipt, desk.log), receipt, frames, views)


def unsigned(frames: Sequence[Frame], ask: Ask) -> rows.Receipt:
    return rows.Receipt(
        agent=frames[0].agent,
        stance=ask.stance,
        frames=[frame.name() for frame in frames],
        note=ask.note,
        since=ask.since,
        until=ask.until,
    )


def _runs(desk: Desk, ask: Ask) -> list[Standing]:
    is_period = bool(ask.since or ask.until)
    if bool(ask.runs) == is_period or (is_period and not ask.agent):
        raise SeamwitnessError("name runs, or else an agent and a period")
    now = desk.now()
    with desk.state() as state:
        if is_period:
            found = receipts.of_period(state.signoffs, ask.agent, ask.since, ask.until, now)
        else:
            found = [state.signoffs.find(id) for id in dict.fromkeys(ask.runs)]
        if len(found) > receipts.MAX_FRAMES:
            raise TooLargeError(f"a receipt covers at most {receipts.MAX_FRAMES:,} runs")
        if not found:
            raise NotFoundError(f"agent {ask.agent!r} opened no run in that period")
        return deepcopy(found)


def check_frames(desk: Desk, receipt: rows.Receipt) -> None:
    """The sink refuses it if any has changed by the time it arrives."""
    receipts.check_shape(receipt)
    for named in receipt.frames:
        receipts.check_signable(run := desk.standing(named.run), receipt.agent)
        if desk.frame(run).name() != named:
            raise receipts.changed(run)


def check_resolution(desk: Desk, row: rows.Resolution) -> None:
    frame = desk.frame(desk.standing(row.of))
    for done in (done for done in frame.addressed if done.item.id == row.item):
        raise ConflictError(f"row {done.row} addresses {row.item} already")
    if all(item.id != row.item for item in frame.unresolved):
        raise NotFoundError(
            f"the frame of {row.of} has no item {row.item!r}; `seamwitness runs show` gives the ids"
        )

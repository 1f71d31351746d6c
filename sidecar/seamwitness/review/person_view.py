"""A run for someone who will never read a log. The page and the terminal both show this."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from seamwitness.log import rows
from seamwitness.log.report import Verdict
from seamwitness.review import hook, wording
from seamwitness.review.desk import Desk
from seamwitness.review.differences import Difference, Differences
from seamwitness.runs.frames import Addressed, Frame
from seamwitness.runs.standing import RunState, Standing

SHOWN = 50


class Unknown(Struct):
    id: str
    text: str
    assumed: bool
    """It was declared when the run was opened. Otherwise it is a gap."""


class Said(Struct):
    """By a person, in a receipt or a spot check."""

    row: int
    kind: Literal["attest", "repudiate", "agree", "disagree"]
    text: str
    note: str | None


class PersonView(Struct, kw_only=True):
    run: str
    agent: str
    state: RunState
    hook: hook.Hook
    said: list[Said]
    """The last 50."""
    verdict: Verdict | None
    conclusion: str
    promise: str | None
    acceptance: list[str]
    did: list[str]
    spent: str
    differences: list[Difference]
    unknown: list[Unknown]
    limits: list[str]
    observers: list[str]
    addressed: list[Addressed]
    left_out: int
    """Findings, gaps and addressed items past the first 50 of each. The frame has them all."""
    frame: str | None
    """Its digest."""


def of(desk: Desk, run: Standing, frame: Frame, most: int | None = SHOWN) -> PersonView:
    findings, gaps, assumed = map(frame.open, ("finding", "gap", "assumption"))
    return PersonView(
        run=run.id,
        agent=run.agent,
        state=run.state,
        hook=hook.of(run, desk.now()),
        said=list(_said(desk, run)),
        verdict=run.label,
        conclusion=wording.verdict(frame),
        promise=frame.promise,
        acceptance=frame.acceptance,
        did=wording.did(frame.diff, desk.underway.get(run.id, 0)),
        spent=wording.spent(frame.diff.spent),
        differences=list(map(Differences(desk, run).of, findings[:most])),
        unknown=[
            *(Unknown(item.id, wording.gap(item), False) for item in gaps[:most]),
            *(Unknown(item.id, item.summary, True) for item in assumed),
        ],
        limits=list(wording.limits(frame)),
        observers=list(map(wording.observer, frame.observers)),
        addressed=frame.addressed[:most],
        left_out=sum(len(all) - len(all[:most]) for all in (findings, gaps, frame.addressed)),
        frame=frame.digest,
    )


def _said(desk: Desk, run: Standing) -> Iterator[Said]:
    if run.spot_row and isinstance(check := desk.row(run.spot_row), rows.SpotCheck):
        text = f"In a spot check, {check.by} {'dis' * (not check.agrees)}agreed with the verdict."
        yield Said(check.seq, "agree" if check.agrees else "disagree", text, check.why)
    for signed in run.receipts[-SHOWN:]:
        row = desk.row(signed.row)
        assert isinstance(row, rows.Receipt)
        yield Said(row.seq, row.stance, hook.told(run, signed), row.note)

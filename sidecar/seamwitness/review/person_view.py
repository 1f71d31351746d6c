"""A run for someone who will never read a log. The page and the terminal both show this."""

from msgspec import Struct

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


class PersonView(Struct, kw_only=True):
    run: str
    agent: str
    state: RunState
    hook: hook.Hook
    verdict: Verdict | None
    conclusion: str
    promise: str | None
    acceptance: list[str]
    did: list[str]
    spent: str
    differences: list[Difference]
    unknown: list[Unknown]
    limits: list[str]
    addressed: list[Addressed]
    left_out: int
    """Findings, gaps and addressed items past the first 50 of each. The frame has them all."""
    frame: str | None
    """Its digest."""


def of(desk: Desk, run: Standing, frame: Frame, most: int | None = SHOWN) -> PersonView:
    findings, gaps, assumed = (
        [item for item in frame.unresolved if item.kind == kind]
        for kind in ("finding", "gap", "assumption")
    )
    return PersonView(
        run=run.id,
        agent=run.agent,
        state=run.state,
        hook=hook.of(run, desk.now()),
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
        addressed=frame.addressed[:most],
        left_out=sum(len(all) - len(all[:most]) for all in (findings, gaps, frame.addressed)),
        frame=frame.digest,
    )

"""A run's page, and its forms that need no key."""

from starlette.responses import Response

from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.review import person_view, signing, steps
from seamwitness.runs.receipts import WORDS
from seamwitness.web import chart
from seamwitness.web.visit import Visit, redirect

_ROWS = 120
_AHEAD = 30
"""Read past the page, for how its last steps ended."""
_SHOWN = 20


def show(visit: Visit) -> Response:
    most = None if "all" in visit.request.query_params else _SHOWN
    with visit.backend.desk() as desk:
        run = desk.standing(visit.id)
        frame, start = desk.frame(run), visit.number("from") or 0
        found = desk.rows_from(run, start, _ROWS + _AHEAD)
        following = found[_ROWS].seq if len(found) == _ROWS + _AHEAD else None
        shown = [step for step in steps.of(found) if step.row < (following or desk.size)]
        return visit.page(
            "run",
            run=run,
            frame=frame,
            view=person_view.of(desk, run, frame, most),
            steps=[(step, step.detail(desk.content)) for step in shown],
            disputed={item.rows[0] for item in frame.open("finding") if item.rows},
            words=WORDS,
            is_start=start <= run.first_row,
            following=following,
            chart=chart.of(frame.diff),
        )


def resolve(visit: Visit) -> Response:
    by, why, item = map(visit.field, ("by", "why", "item"))
    row = rows.Resolution(of=visit.id, item=item, by=by, why=why, token=visit.holder.name)
    with visit.backend.desk() as desk:
        signing.check_resolution(desk, row)
    visit.backend.write(row)
    return redirect(f"/runs/{row.of}#addressed")


def spot_check(visit: Visit) -> Response:
    by, why, answer = map(visit.field, ("by", "why", "answer"))
    if answer not in ("agree", "disagree"):
        raise SeamwitnessError("say whether you agree")
    agrees, token = answer == "agree", visit.holder.name
    visit.backend.write(rows.SpotCheck(of=visit.id, agrees=agrees, by=by, why=why, token=token))
    return redirect(f"/runs/{visit.id}#said")

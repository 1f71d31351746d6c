"""Lists of runs: those that need attention first."""

from copy import deepcopy
from itertools import islice
from typing import NamedTuple

from starlette.responses import Response

from seamwitness.log import rows
from seamwitness.review import hook
from seamwitness.review.desk import Desk
from seamwitness.runs.standing import NEEDS, Need, Standing
from seamwitness.web.visit import Visit

_FIRST, _PAGE = 10, 50
_TITLES: dict[Need, str] = {
    "findings": "The agent's account differs",
    "disputed": "A spot check disagreed",
    "overdue": "Missed their deadline",
    "waiting": "Waiting for sign-off",
    "spot_check": "Drawn for a spot check",
}


class Listed(NamedTuple):
    run: Standing
    promise: str | None
    hook: hook.Hook


def attention(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        with desk.state() as state:
            known = state.signoffs
            groups: dict[Need | None, list[Standing]] = {need: [] for need in (*NEEDS, None)}
            for run in reversed(known.runs.values()):
                groups[run.need].append(run)
            groups["waiting"].sort(key=lambda run: run.due or run.opened)
            first = {need: deepcopy(runs[:_FIRST]) for need, runs in groups.items()}
            rate, waiting = known.disagreement(), state.guards.waiting()
        return visit.page(
            "attention",
            needing=sum(len(groups[need]) for need in NEEDS),
            groups=[
                (need, _TITLES[need], len(groups[need]), _listed(desk, first[need]))
                for need in NEEDS
                if groups[need]
            ],
            others=_listed(desk, first[None]),
            rate=rate,
            waiting=waiting,
        )


def runs(visit: Visit) -> Response:
    query, before = visit.request.query_params, visit.number("before")
    agent, need = query.get("agent", ""), next((n for n in NEEDS if n == query.get("need")), None)
    parent, its_state = query.get("parent", ""), query.get("state", "")
    with visit.backend.desk() as desk:
        with desk.state() as state:
            wanted = (
                run
                for run in reversed(state.signoffs.runs.values())
                if (before is None or run.first_row < before)
                and agent in ("", run.agent)
                and parent in ("", run.parent)
                and (not its_state or run.state == its_state)
                and (not need or run.need == need)
            )
            found = deepcopy(list(islice(wanted, _PAGE + 1)))
            agents = sorted(state.agents)
        return visit.page(
            "runs",
            title=_TITLES[need] if need else "The parts of a run" if parent else "All runs",
            runs=_listed(desk, found[:_PAGE]),
            query={"agent": agent, "need": need or "", "parent": parent, "state": its_state},
            agents=agents,
            older=found[-2].first_row if len(found) > _PAGE else None,
        )


def _listed(desk: Desk, runs: list[Standing]) -> list[Listed]:
    def promise(opened: rows.AnyRow) -> str | None:
        charter = opened.charter if isinstance(opened, rows.RunOpened) else None
        return charter.promise.partition("\n")[0] if charter and charter.promise else None

    return [Listed(run, promise(desk.row(run.first_row)), hook.of(run, desk.now())) for run in runs]

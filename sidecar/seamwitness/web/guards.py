"""The guards' pages: what waits for a person, the budgets, and the stop switch."""

from typing import Any

from starlette.responses import Response

from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.review import guards
from seamwitness.sink import messages as m
from seamwitness.web.visit import Visit, redirect

_LISTED = 100


def overview(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        with desk.state() as state:
            agents = sorted(state.named | state.agents.keys())
        effects = sorted(guards.effects(desk), key=lambda one: one.state != "in_doubt")
        fullest = sorted(
            guards.accounts(desk), key=lambda one: -float(one.used) / (float(one.limit) or 1)
        )
        return visit.page(
            "guards",
            status=guards.status(desk),
            agents=agents,
            stops=guards.stops(desk),
            holds=guards.holds(desk),
            pins=sorted(guards.pins(desk), key=lambda one: one.state != "changed"),
            effects=effects,
            accounts=fullest,
            most=_LISTED,
        )


def switch(visit: Visit) -> Response:
    stopped = _choice(visit, "stop", "resume") == "stop"
    return _order(visit, rows.Switch(stopped=stopped, agent=visit.field("agent") or None))


def hold(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        return visit.page("hold", hold=guards.hold(desk, _id(visit, "hold")))


def answer(visit: Visit) -> Response:
    outcome = _choice(visit, "approved", "denied")
    return _order(visit, rows.HoldAnswer(hold=_id(visit, "hold"), outcome=outcome))


def pin(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        return visit.page("pin", pin=guards.pin(desk, visit.request.path_params["pin"]))


def rule_on_pin(visit: Visit) -> Response:
    server, action = visit.request.path_params["pin"], _choice(visit, "accept", "keep")
    return _order(visit, rows.Pin(server=server, action=action, digest=visit.field("digest")))


def settle(visit: Visit) -> Response:
    outcome = _choice(visit, "acknowledged", "confirmed", "not_done")
    return _order(visit, rows.Settlement(effect=_id(visit, "effect"), outcome=outcome))


def _id(visit: Visit, name: str) -> int:
    return min(int(visit.request.path_params[name]), 2**53)


def _choice(visit: Visit, *choices: str) -> Any:
    if (chosen := visit.field("choice")) not in choices:
        raise SeamwitnessError(f"choose one of {', '.join(choices)}")
    return chosen


def _order(visit: Visit, row: m.OrderRow) -> Response:
    row.by, row.why = visit.field("by") or visit.holder.name, visit.field("why") or None
    row.token = visit.holder.name
    visit.backend.order(row)
    return redirect("/guards")

"""A sidecar's own read routes, each answered from the log that the request means."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.routing import APIRoute

from seamwitness.api.app import OF_A_LOG
from seamwitness.errors import GoneError
from seamwitness.hub import logs
from seamwitness.hub.access import Calling
from seamwitness.hub.state import TheHub

_OF_THE_FLEET = {"/v1/exchanges", "/v1/runs", "/v1/reports", "/v1/budgets"}
_NEED_CONTENT = {"/v1/policy", "/v1/holds/{id}", "/v1/pins/{id}"}


def _choose(
    request: Request,
    hub: TheHub,
    caller: Calling,
    log: Annotated[
        str | None, Query(description="Needed unless the run or the agent is one sidecar's.")
    ] = None,
) -> None:
    query, is_of_run = request.query_params, request.url.path.startswith("/v1/runs/")
    if query.get("ledger", "false").lower() != "false":
        raise GoneError("ledgers and salts never leave a sidecar; export there")
    run = request.path_params["id"] if is_of_run else query.get("run")
    with hub.database.connection() as db:
        team, agent = caller.team, query.get("agent")
        meant = logs.named(db, team, log) if log else logs.meant(db, team, run, agent)
    request.state.reader = hub.copies.of(meant)


router = APIRouter(dependencies=[Depends(_choose)])
for _route in (route for module in OF_A_LOG for route in module.router.routes):
    assert isinstance(_route, APIRoute)
    if _route.methods == {"GET"} and _route.path not in _OF_THE_FLEET | _NEED_CONTENT:
        router.add_api_route(
            _route.path,
            _route.endpoint,
            tags=_route.tags,
            responses=_route.responses,
            response_class=_route.response_class,
        )

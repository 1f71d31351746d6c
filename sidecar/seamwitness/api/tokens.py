"""Routes that make, list and revoke the API's named tokens."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from msgspec import structs
from pydantic import Field

from seamwitness.api import shapes
from seamwitness.api.access import Caller
from seamwitness.api.bodies import Strict, Time
from seamwitness.api.common import Behind, Paging, answer, gives
from seamwitness.errors import NotFoundError
from seamwitness.log import rows
from seamwitness.runs import access
from seamwitness.runs.admission import token_digest
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1/tokens", tags=["tokens"])


class NewToken(Strict):
    name: Annotated[str, Field(pattern=f"^{access.NAME_PATTERN}$")]
    role: rows.Role
    expires: Time = None


@router.post("", status_code=201, responses=gives(shapes.MadeToken, 201))
def add_token(sidecar: Behind, caller: Caller, new: NewToken) -> Response:
    """Make a token. Only its digest is kept, so `secret` is shown only here."""
    if access.named(sidecar.state().api_tokens, new.name):
        raise HTTPException(409, f"a token is named {new.name}; revoke it, or take another name")
    secret = access.new_api_token()
    row = rows.ApiTokenAdded(**new.model_dump(), token_sha256=token_digest(secret), token=caller)
    sidecar.ask(m.ChangeToken(row))
    shown = _shown(sidecar.state().api_tokens.get(row.token_sha256, row))
    response = answer(shapes.MadeToken(**structs.asdict(shown), secret=secret), 201)
    response.headers["Cache-Control"] = "no-store"
    return response


@router.get("", responses=gives(shapes.Page[shapes.Token]))
def list_tokens(sidecar: Behind, paging: Paging) -> Response:
    """The named tokens that are not revoked, oldest first."""
    tokens = list(sidecar.state().api_tokens.values())
    return paging.page(tokens, lambda token: token.seq, lambda _: True, _shown)


@router.post("/{name}/revoke", responses=gives(shapes.Token))
def revoke_token(sidecar: Behind, caller: Caller, name: str) -> Response:
    """Revoke a token. No further request is let in with it."""
    row, tokens = rows.ApiTokenRevoked(name=name, token=caller), sidecar.state().api_tokens
    if not (token := access.named(tokens, name)):
        raise NotFoundError(access.token_problem(row, tokens, datetime.now(UTC)))
    sidecar.ask(m.ChangeToken(row))
    return answer(structs.replace(_shown(token), state="revoked"))


def _shown(row: rows.ApiTokenAdded) -> shapes.Token:
    return shapes.Token(
        row=row.seq,
        name=row.name,
        role=row.role,
        state="expired" if access.has_expired(row, datetime.now(UTC)) else "active",
        added=row.time,
        added_with=row.token,
        expires=row.expires,
    )

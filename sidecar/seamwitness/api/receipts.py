"""Routes that draft, take and give receipts. A person's key is the authority, not the token."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import Field

from seamwitness.api import shapes
from seamwitness.api.access import Caller
from seamwitness.api.bodies import RowNumber, Strict, Time
from seamwitness.api.common import Behind, Paging, answer, gives
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.review import receipt_forms, receipts, signing
from seamwitness.sink import messages as m
from seamwitness.web import printable

router = APIRouter(prefix="/v1", tags=["receipts"])


class _Words(Strict):
    stance: rows.Stance = "attest"
    note: Annotated[str | None, Field(description="A repudiation needs one.")] = None
    since: Time = None
    until: Time = None


class NewDraft(_Words):
    """Names `runs`, or else an `agent` and a period."""

    runs: list[str] = []
    agent: str | None = None


class NamedFrame(Strict):
    run: str
    as_of: RowNumber
    sha256: str


class NewAssertion(Strict):
    """Each in base64."""

    credential: str
    authenticator_data: str
    client_data: str
    signature: str


class NewReceipt(_Words):
    """A draft's `receipt`, with one signature."""

    agent: str
    frames: list[NamedFrame]
    ssh: Annotated[str | None, Field(description="What `ssh-keygen -Y sign` prints.")] = None
    passkey: NewAssertion | None = None


@router.post("/drafts", responses=gives(shapes.Draft))
def draft_receipt(sidecar: Behind, new: NewDraft) -> Response:
    """The frames to read and the statement to sign. Nothing is recorded."""
    with sidecar.desk() as desk:
        made = signing.draft(desk, signing.Ask(**new.model_dump()))
    unsigned = msgspec.convert(made.receipt, shapes.Unsigned, from_attributes=True)
    return answer(shapes.Draft(made.statement, unsigned, made.frames, made.views))


@router.post("/receipts", status_code=201, responses=gives(receipts.Receipt, 201))
def add_receipt(sidecar: Behind, caller: Caller, new: NewReceipt) -> Response:
    """Record a receipt. 403: no authority, or a wrong signature. 409: an old frame, or a replay."""
    try:
        row = msgspec.convert(new.model_dump() | {"token": caller}, rows.Receipt)
    except msgspec.ValidationError as error:
        raise SeamwitnessError(f"the receipt is malformed: {error}") from None
    with sidecar.desk() as desk:
        signing.check_frames(desk, row)
        id = sidecar.ask(m.SignOff(row)).row
        desk.catch_up()
        return answer(receipts.read(desk, id), 201, f"/v1/receipts/{id}")


@router.get("/receipts", responses=gives(shapes.Page[receipts.Receipt]))
def list_receipts(
    sidecar: Behind, paging: Paging, agent: str | None = None, run: str | None = None
) -> Response:
    """Receipts, oldest first."""
    with sidecar.desk() as desk:
        ids = receipts.listed(desk, agent, run)
        return paging.page(ids, int, lambda _: True, lambda id: receipts.read(desk, id))


_OTHER_FORMS = ("application/vnd.in-toto+json", "text/html", "text/markdown")


@router.get("/receipts/{id}", responses=gives(receipts.Receipt, 200, *_OTHER_FORMS))
def get_receipt(
    sidecar: Behind,
    id: int,
    form: Annotated[Literal["json", "in-toto", "html", "markdown"], Query(alias="as")] = "json",
) -> Response:
    """One receipt: also as an in-toto statement, a printable file, or a line of Markdown."""
    if form in ("in-toto", "html"):
        sidecar.flush()  # For a checkpoint that covers it.
    with sidecar.desk() as desk:
        receipt = receipts.read(desk, id)
        match form:
            case "in-toto":
                statement = msgspec.json.encode(receipts.in_toto(desk, receipt))
                return Response(statement, media_type=_OTHER_FORMS[0])
            case "html":
                policy = {"Content-Security-Policy": printable.POLICY}
                return Response(printable.page(desk, receipt), 200, policy, "text/html")
            case "markdown":
                line = receipt_forms.markdown(receipt, receipts.frames(desk, receipt))
                return Response(line, media_type="text/markdown")
        return answer(receipt)

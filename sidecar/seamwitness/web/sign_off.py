"""Signing with a passkey, receipts, and the people who may sign."""

import shlex

import msgspec
from starlette.responses import HTMLResponse, Response

from seamwitness.errors import ConflictError, SeamwitnessError
from seamwitness.log import rows
from seamwitness.review import receipt_forms, receipts, signing
from seamwitness.review.desk import Desk
from seamwitness.runs.access import has_expired
from seamwitness.runs.people import key_of
from seamwitness.runs.signatures import Passkey
from seamwitness.web import printable
from seamwitness.web.visit import Visit, redirect


def draft(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        made, now = _draft(visit, desk), desk.now()
        with desk.state() as state:
            grants = state.signoffs.people.in_force(made.receipt.agent, now)
    keys = [key for grant in grants if isinstance(key := key_of(grant.key), Passkey)]
    command = ["seamwitness", "attest", visit.id]
    command += ["--repudiate"] * (made.receipt.stance == "repudiate")
    command += ["--note", made.receipt.note] if made.receipt.note else []
    return visit.page(
        "draft",
        draft=made,
        frame=made.frames[0],
        still_open=receipt_forms.still_open(made.frames),
        passkeys=keys,
        command=shlex.join(command),
    )


def sign(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        row = _draft(visit, desk).receipt
    given = {name: visit.field(name) for name in rows.Assertion.__struct_fields__}
    try:
        row.passkey, row.token = msgspec.convert(given, rows.Assertion), visit.holder.name
    except msgspec.ValidationError:
        raise SeamwitnessError("the passkey's answer is malformed") from None
    return redirect(f"/receipts/{visit.backend.write(row)}")


def _draft(visit: Visit, desk: Desk) -> signing.Draft:
    if visit.field("stance") not in ("attest", "repudiate"):
        raise SeamwitnessError("choose whether you attest or repudiate")
    stance: rows.Stance = "attest" if visit.field("stance") == "attest" else "repudiate"
    made = signing.draft(
        desk, signing.Ask(runs=[visit.id], stance=stance, note=visit.field("note"))
    )
    if made.frames[0].digest != visit.field("frame"):
        raise ConflictError("the run's frame has changed since you read it; read it again")
    return made


def receipt(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        found = receipts.read(desk, visit.id)
        frames = receipts.frames(desk, found)
    line = receipt_forms.markdown(found, frames).strip()
    return visit.page("receipt", receipt=found, frames=frames, line=line, did=receipt_forms.DID)


def printed(visit: Visit) -> Response:
    visit.backend.flush()
    with visit.backend.desk() as desk:
        page = printable.page(desk, receipts.read(desk, visit.id))
    return HTMLResponse(page, headers={"Content-Security-Policy": printable.POLICY})


def in_toto(visit: Visit) -> Response:
    visit.backend.flush()
    with visit.backend.desk() as desk:
        statement = receipts.in_toto(desk, receipts.read(desk, visit.id))
    return Response(msgspec.json.encode(statement), media_type="application/vnd.in-toto+json")


def people(visit: Visit) -> Response:
    with visit.backend.desk() as desk, desk.state() as state:
        grants, now = list(state.signoffs.people.grants.values()), desk.now()
    listed = [(one, key_of(one.key).fingerprint, has_expired(one, now)) for one in grants]
    return visit.page("people", grants=listed, added=visit.number("added"))


def grant(visit: Visit) -> Response:
    row = rows.Grant(person=visit.field("person"), key=visit.field("key"), token=visit.holder.name)
    return redirect(f"/people?added={visit.backend.write(row)}")

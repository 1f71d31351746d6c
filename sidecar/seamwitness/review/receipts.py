"""A recorded receipt, with the proof of its authority."""

from base64 import b64encode
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from seamwitness.errors import NotFoundError, SinkDownError
from seamwitness.log import rows
from seamwitness.log.notes import row_note
from seamwitness.log.proofs import Proofs
from seamwitness.review import hook
from seamwitness.review.desk import Desk
from seamwitness.runs import receipts
from seamwitness.runs.frames import Frame
from seamwitness.runs.people import key_of

PREDICATE_TYPE = "urn:seamwitness:receipt:v1"


class Receipt(Struct, kw_only=True):
    id: int
    """Its row."""
    log: str
    time: datetime
    agent: str
    person: str
    stance: rows.Stance
    means: str
    note: str | None
    since: datetime | None
    until: datetime | None
    frames: list[rows.FrameName]
    statement: str
    """The text that was signed."""
    key: str
    fingerprint: str
    grant: int
    """The row that gave the key its authority."""
    ssh: str | None
    passkey: rows.Assertion | None
    outcome: str
    """How its runs stand now. No signature covers this."""


class ProvedRow(Struct):
    row: int
    note: str
    hashes: list[str]


class Authority(Struct):
    """The sink signs a receipt's row only while the grant that it names is in force."""

    checkpoint: str
    grant: ProvedRow
    receipt: ProvedRow


def read(desk: Desk, id: int) -> Receipt:
    head = desk.row(id) if 0 <= id < desk.size else None
    if not isinstance(head, rows.Receipt):
        raise NotFoundError(f"there is no receipt {id}; `seamwitness receipt list` shows them")
    whole = receipts.joined(head, [desk.row(id + 1 + part) for part in range(head.parts)])
    grant = desk.row(head.grant)
    assert isinstance(grant, rows.Grant)
    with desk.state() as state:
        outcome = hook.outcome((state.signoffs.runs[name.run] for name in whole.frames), id)
    shared = ("log", "time", "person", "stance", "note", "since", "until", "ssh", "passkey")
    return Receipt(
        id=id,
        agent=head.agent or "",
        means=receipts.WORDS[head.stance],
        frames=whole.frames,
        statement=receipts.statement(whole, head.log),
        key=grant.key,
        fingerprint=key_of(grant.key).fingerprint,
        grant=grant.seq,
        outcome=outcome,
        **{name: getattr(head, name) for name in shared},
    )


def listed(desk: Desk, agent: str | None, run: str | None) -> list[int]:
    with desk.state() as state:
        known = state.signoffs
        ids = [signed.row for signed in known.find(run).receipts] if run else known.receipts
        return [id for id in ids if agent in (None, known.receipts[id])]


def frames(desk: Desk, receipt: Receipt) -> list[Frame]:
    """As they were when it was signed."""
    return [desk.frame(desk.standing(name.run), name.as_of) for name in receipt.frames]


def authority(desk: Desk, receipt: Receipt) -> Authority:
    size, checkpoint = desk.store.checkpoint(None) or (0, b"")
    if size <= receipt.id:
        raise SinkDownError("no checkpoint covers the receipt yet; try again in a second")

    def proved(seq: int) -> ProvedRow:
        _, body, signature = next(desk.store.rows(seq, 1))
        hashes = [b64encode(own).decode() for own in Proofs(desk.store).inclusion(seq, size)]
        return ProvedRow(seq, row_note(body, signature).decode(), hashes)

    return Authority(checkpoint.decode(), proved(receipt.grant), proved(receipt.id))


def in_toto(desk: Desk, receipt: Receipt) -> dict[str, Any]:
    predicate = msgspec.to_builtins(receipt)
    del predicate["outcome"]
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": one.run, "digest": {"sha256": one.sha256}} for one in receipt.frames],
        "predicateType": PREDICATE_TYPE,
        "predicate": predicate | {"authority": msgspec.to_builtins(authority(desk, receipt))},
    }

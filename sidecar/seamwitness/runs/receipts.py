"""What a person signs, and which receipts the log takes.

The sink and `verify` make the same checks:

1. A grant that is in force names the key, for this agent or for all.
2. The signature is that key's, over the statement of this log, stance, note and these frames.
3. Each frame is of a closed run of the agent's, and no row has changed it since.
4. For a period, they are all the runs that the agent opened in it.
5. It says something that this person has not said before.

That each digest is its frame's needs the run's rows, which the sink does not read. So the sender
checks it, and `verify` checks it again.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import batched

import msgspec
from msgspec.structs import replace

from seamwitness.errors import ConflictError, ForbiddenError, SeamwitnessError
from seamwitness.log import rows
from seamwitness.runs.people import key_of
from seamwitness.runs.signatures import Passkey
from seamwitness.runs.signoffs import Signoffs
from seamwitness.runs.standing import Signed, Standing
from seamwitness.text import typed

MAX_FRAMES = 10_000
MAX_NOTE = 1000
_MAX_SIGNATURE_BYTES = 12_000
WORDS: dict[rows.Stance, str] = {
    "attest": "I have read this and answer for it. This is not an approval.",
    "repudiate": "I have read this and refuse to answer for it.",
}


def statement(receipt: rows.Receipt, log: str) -> str:
    """The text that is signed. docs/receipts.md is its specification."""
    return "".join(f"{line}\n" for line in _lines(receipt, log))


def _lines(receipt: rows.Receipt, log: str) -> Iterator[str]:
    yield "seamwitness receipt 1"
    yield WORDS[receipt.stance]
    yield f"log: {log}"
    yield f"agent: {receipt.agent}"
    for name, time in (("since", receipt.since), ("until", receipt.until)):
        if time:
            yield f"{name}: {time.astimezone(UTC).isoformat().replace('+00:00', 'Z')}"
    if receipt.note:
        yield f"note: {receipt.note}"
    for frame in receipt.frames:
        yield f"frame: {frame.run} {frame.sha256}"


def tidied_note(stance: rows.Stance, note: str | None) -> str | None:
    if note and note.strip():
        return typed(note, "the note", MAX_NOTE)
    if stance == "repudiate":
        raise SeamwitnessError("a repudiation needs a note that says why")
    return None


def check_shape(receipt: rows.Receipt) -> None:
    if not 1 <= len(receipt.frames) <= MAX_FRAMES:
        raise SeamwitnessError(f"a receipt names 1 to {MAX_FRAMES:,} frames")
    if bool(receipt.ssh) == bool(receipt.passkey):
        raise SeamwitnessError("a receipt needs one signature, `ssh` or `passkey`")
    if receipt.note != tidied_note(receipt.stance, receipt.note):
        raise SeamwitnessError("the note must be as the draft gave it")
    if any(len(frame.sha256) != 64 or not frame.sha256.isalnum() for frame in receipt.frames):
        raise SeamwitnessError("a frame's digest is 64 hex digits")
    if len(msgspec.json.encode([receipt.ssh, receipt.passkey])) > _MAX_SIGNATURE_BYTES:
        raise SeamwitnessError("the signature is too long")


def check(
    receipt: rows.Receipt,
    log: str,
    signoffs: Signoffs,
    now: datetime,
    slack: timedelta = timedelta(),
) -> rows.Grant:
    """`receipt` has all of its frames. Gives the grant that it rests on, or raises."""
    try:
        # (1)
        grant = signoffs.people.authority(receipt, now - slack)
        key, message = key_of(grant.key), statement(receipt, log).encode()
        # (2)
        if isinstance(key, Passkey):
            assert receipt.passkey
            key.check(receipt.passkey, message)
        else:
            key.check(receipt.ssh or "", message)
    except ValueError as error:
        raise ForbiddenError(f"the signature is refused: {error}") from None
    # (3)
    runs = [signoffs.find(frame.run) for frame in receipt.frames]
    for run, frame in zip(runs, receipt.frames, strict=True):
        check_signable(run, receipt.agent)
        if frame.as_of != run.as_of:
            raise changed(run)
    named = {run.id for run in runs}
    if len(named) < len(runs):
        raise SeamwitnessError("it names a run twice")
    # (4)
    if receipt.since or receipt.until:
        due = of_period(signoffs, receipt.agent, receipt.since, receipt.until, now)
        if named != {run.id for run in due}:
            raise ConflictError("these are not all the runs that the agent opened in the period")
    # (5)
    new = Signed(0, now, grant.person, key.fingerprint, receipt.stance, 0)
    earlier = [_said_before(run, new) for run in runs]
    if all(earlier):
        raise ConflictError(f"{grant.person} has signed this already, in row {earlier[0]}")
    return grant


def check_signable(run: Standing, agent: str | None) -> None:
    if run.agent != agent:
        raise SeamwitnessError(
            f"{run.id} is agent {run.agent}'s; a receipt is for one agent's runs"
        )
    if run.closing_row is None:
        raise ConflictError(f"{run.id} is still open, so its frame is not final; close it first")


def changed(run: Standing) -> ConflictError:
    return ConflictError(
        f"that is not the frame of {run.id} as it is now, after row {run.as_of}; read it again"
    )


def of_period(
    signoffs: Signoffs,
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    now: datetime,
) -> list[Standing]:
    if not until or until > now:
        raise SeamwitnessError("a period must be over: give an `until` that is not in the future")
    if since and since >= until:
        raise SeamwitnessError("`since` must be before `until`")
    runs = (run for run in signoffs.runs.values() if run.agent == agent)
    return [run for run in runs if (since or run.opened) <= run.opened < until]


def split(receipt: rows.Receipt) -> list[rows.Receipt | rows.ReceiptPart]:
    first, *rest = map(list, batched(receipt.frames, rows.FRAMES_PER_ROW))
    head = replace(receipt, frames=first, parts=len(rest))
    return [head, *(rows.ReceiptPart(frames=frames) for frames in rest)]


def joined(head: rows.Receipt, parts: list[rows.AnyRow]) -> rows.Receipt:
    more = [frame for part in parts if isinstance(part, rows.ReceiptPart) for frame in part.frames]
    return replace(head, frames=[*head.frames, *more])


def _said_before(run: Standing, new: Signed) -> int | None:
    """Even if they have since said the opposite: a replay must not change their mind for them."""
    same = (old for old in run.receipts if (old.as_of, old.stance) == (run.as_of, new.stance))
    return next((old.row for old in same if old.is_by(new)), None)

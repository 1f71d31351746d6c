"""Judges a push against what the hub holds of its log. No I/O.

1. The keys that the hub knows lead to the one that signed the head.
2. The head is no shorter than what the hub said it holds (else a rollback).
3. The rows, behind those that the hub holds, lead to the head (else a fork).
4. Each row is this log's, and in its place. Each checkpoint among them is theirs.
"""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

from seamwitness.errors import ConflictError, SeamwitnessError
from seamwitness.fleet.protocol import Push
from seamwitness.hub.logs import Log
from seamwitness.log import merkle, rows
from seamwitness.log.keyring import Keyring, is_key_row
from seamwitness.log.notes import Checkpoint, NoteError, Verifier, row_note

type Kind = Literal["fork", "rollback", "tampered", "other_key", "silent"]


class AlarmError(ConflictError):
    def __init__(self, kind: Kind, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


@dataclass(slots=True)
class Verified:
    tree: merkle.Tree
    key_rows: list[bytes]
    new: list[rows.AnyRow] = field(default_factory=list)
    checkpoints: dict[int, bytes] = field(default_factory=dict)


class _Place(msgspec.Struct):
    seq: int


def first_key(push: Push) -> Verifier:
    """For enrolling: whoever brings a key must also bring a checkpoint under it."""
    try:
        keyring = Keyring.of(push.key_rows, key := Verifier.parse(push.key))
        keyring.open_checkpoint(push.head)
    except ValueError as error:
        raise SeamwitnessError(f"the push's key or checkpoint is bad: {error}") from None
    if keyring.first.vkey != key.vkey:
        raise SeamwitnessError("the push's key is not its log's first")
    return key


def verify(log: Log, push: Push) -> Verified | None:
    """None if it does not begin where the hub's rows end, and so says nothing."""
    if push.key.strip() != log.key:
        first_key(push)
        raise AlarmError("other_key", "a log of this name has another key; give it a new --origin")
    if push.start != log.size:
        return None
    keyring, head = _head(log, push)
    if head.size < log.size:
        raise AlarmError(
            "rollback", f"the sidecar's log has {head.size:,} rows, and the hub holds {log.size:,}"
        )
    leaves = [merkle.leaf_hash(row_note(*row)) for row in push.rows]
    found = Verified(merkle.Tree(log.size, log.peaks), [*log.key_rows])
    _check_extension(found.tree, leaves, push, head, keyring)
    try:
        _take(found, leaves, push, keyring)
    except NoteError as error:
        raise AlarmError("tampered", f"near row {found.tree.size:,}: {error}") from None
    return found


def _head(log: Log, push: Push) -> tuple[Keyring, Checkpoint]:
    try:
        # The hub's own come first, so that a key which was rotated away has no say.
        later = [note for note in push.key_rows if _seq(note) >= log.size]
        keyring = Keyring.of([*log.key_rows, *later], Verifier.parse(log.key))
        size = Checkpoint.parse(push.head, log.origin).size
        if keyring.at(size).is_named_in(push.head):
            return keyring, keyring.open_checkpoint(push.head)
    except ValueError as error:
        raise AlarmError("tampered", f"its checkpoint or its keys: {error}") from None
    first_key(push)
    raise AlarmError(
        "fork", "its checkpoint is signed by another of its keys than the one in force"
    )


def _seq(note: bytes) -> int:
    return msgspec.json.decode(note.partition(b"\n")[0], type=_Place).seq


def _check_extension(
    held: merkle.Tree, leaves: list[bytes], push: Push, head: Checkpoint, keyring: Keyring
) -> None:
    tree = merkle.Tree(held.size, held.peaks)
    for leaf in leaves:
        tree.append(leaf)
    if tree.size > head.size or not tree.size:
        raise SeamwitnessError("the push has no rows, or rows that its checkpoint does not cover")
    try:
        merkle.check_consistency(push.proof, head.size, head.root, tree.size, tree.root())
    except merkle.ProofError:
        for seq, row in enumerate(push.rows, held.size):
            try:
                keyring.open_row(seq, row_note(*row))
            except NoteError as error:
                raise AlarmError("tampered", f"row {seq:,} was changed: {error}") from None
        raise AlarmError(
            "fork",
            f"the sidecar's {head.size:,} rows do not extend the {held.size:,} that the hub holds",
        ) from None


def _take(found: Verified, leaves: list[bytes], push: Push, keyring: Keyring) -> None:
    tree, notes = found.tree, {Checkpoint.parse(note).size: note for note in push.checkpoints}
    for leaf, (body, signature) in zip(leaves, push.rows, strict=True):
        try:
            row = rows.decode(body)
        except (ValueError, RecursionError) as error:
            problem = f"the hub cannot read row {tree.size:,} ({error}); upgrade the hub"
            raise SeamwitnessError(problem) from None
        if (row.seq, row.log) != (tree.size, keyring.name):
            raise NoteError("a row is out of its place")
        if is_key_row(body):
            keyring.follow(note := row_note(body, signature), tree.root())
            found.key_rows.append(note)
        tree.append(leaf)
        found.new.append(row)
        if signed := notes.get(tree.size):
            # The head is verified already, and so is that these rows lead to it.
            if signed != push.head and keyring.open_checkpoint(signed).root != tree.root():
                raise NoteError("a checkpoint is not of these rows")
            found.checkpoints[tree.size] = signed

"""A log's public keys, each handed over to by the one before it."""

from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import msgspec

from seamwitness.log.notes import Checkpoint, NoteError, OtherKeyError, Verifier, row_note
from seamwitness.log.rows.keys import KeyRetired, KeyRotated
from seamwitness.log.store import Store

type KeyRow = KeyRotated | KeyRetired

KEY_ROW_STARTS = (b'{"kind":"key_rotated"', b'{"kind":"key_retired"')
_decode = msgspec.json.Decoder(KeyRow).decode


def is_key_row(body: bytes) -> bool:
    return body.startswith(KEY_ROW_STARTS)


@dataclass(slots=True)
class Key:
    verifier: Verifier
    start: int = 0
    """The first row that is this key's alone."""
    since: datetime | None = None
    overlap_until: datetime | None = None
    """Set while it is no longer current, and not yet retired."""


class Keyring:
    def __init__(self, first: Verifier) -> None:
        self.first = first
        self.name = first.name
        self.keys = [Key(first)]
        self._followed: dict[int, KeyRow] = {}

    @classmethod
    def of(cls, notes: Iterable[bytes], known: Verifier) -> Self:
        """From a log's key rows, in order. `known` may be any of its keys."""
        notes = list(notes)
        oldest = _row_in(notes[0]) if notes else None
        keyring = cls(_parse(oldest.previous) if isinstance(oldest, KeyRotated) else known)
        for note in notes:
            keyring.follow(note)
        if not keyring.find(known.vkey):
            raise NoteError("this key is none of the log's")
        return keyring

    @classmethod
    def read(cls, store: Store, known: Verifier) -> Self:
        """If a rotation is hidden from the index, what follows it opens under no key."""
        return cls.of((row_note(body, sig) for _, body, sig in store.key_rows()), known)

    @property
    def current(self) -> Verifier:
        return self.keys[-1].verifier

    def find(self, vkey: str) -> Key | None:
        return next((key for key in self.keys if key.verifier.vkey == vkey), None)

    def at(self, number: int) -> Verifier:
        """The key of the row with this number, and of the checkpoint with this size."""
        return self.keys[bisect_right(self.keys, number, 1, key=lambda key: key.start) - 1].verifier

    def open_row(self, seq: int, note: bytes) -> bytes:
        return self._open(seq, note)

    def open_checkpoint(self, note: bytes) -> Checkpoint:
        checkpoint = Checkpoint.parse(note, self.name)
        self._open(checkpoint.size, note)
        return checkpoint

    def follow(self, note: bytes, root: bytes | None = None) -> None:
        """Take in a key row. `root` is that of the rows before it, if the caller has them."""
        row = _row_in(note)
        self._open(row.seq, note)
        if row.log != self.name:
            raise NoteError("it belongs to another log")
        if isinstance(row, KeyRotated):
            try:
                _parse(row.key).open(note)
            except NoteError:
                raise NoteError("the key that it hands over to did not sign it") from None
            if root not in (None, row.root):
                raise NoteError("the rows before it are not those that the new key took over")
        if self._followed.get(row.seq) != row:
            self._apply(row)

    def _apply(self, row: KeyRow) -> None:
        known = self.find(row.key)
        if row.seq <= max(self._followed, default=-1):
            raise NoteError("it changes the keys out of order")
        if isinstance(row, KeyRetired):
            if not (known and known.overlap_until):
                raise NoteError("it retires a key that is in no overlap")
            known.overlap_until = None
        else:
            new = _parse(row.key)
            if known or new.name != self.name or row.previous != self.current.vkey:
                raise NoteError("it does not hand over from the current key to a new one")
            self.keys[-1].overlap_until = row.overlap_until
            self.keys.append(Key(new, row.seq + 1, row.time))
        self._followed[row.seq] = row

    def _open(self, number: int, note: bytes) -> bytes:
        due = self.at(number)
        if len(self.keys) > 1 and not due.is_named_in(note):
            for key in self.keys:
                if key.verifier.is_named_in(note):
                    raise OtherKeyError(
                        f"it is signed by key {key.verifier.key_id.hex()},"
                        f" where key {due.key_id.hex()} is the log's"
                    )
        return due.open(note)


def first_key(store: Store, known: Verifier) -> Verifier:
    """The first key, going by the rows' word. Following them from it shows whether that is true."""
    rotations = []
    for _, body, _ in store.key_rows():
        with suppress(NoteError):
            if isinstance(row := _row_in(body), KeyRotated):
                rotations.append((_parse(row.previous), row.key))
    return rotations[0][0] if any(key == known.vkey for _, key in rotations) else known


def _row_in(note: bytes) -> KeyRow:
    try:
        row: KeyRow = _decode(note.partition(b"\n")[0])
    except (ValueError, RecursionError):
        raise NoteError("it is not a row about keys") from None
    return row


def _parse(vkey: str) -> Verifier:
    try:
        return Verifier.parse(vkey)
    except ValueError:
        raise NoteError("it names a malformed key") from None

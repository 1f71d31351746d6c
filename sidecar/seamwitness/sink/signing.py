"""The log's private keys, and their files.

The log says which keys there must be, and `settle` makes the files agree. A rotation writes
`log.next.key`, commits its row and then settles, so after a crash at any step it has either
happened or not, and the next start finishes the job.
"""

import os
import secrets
from pathlib import Path

from seamwitness import layout
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.log.keyring import Keyring, is_key_row
from seamwitness.log.notes import Checkpoint, NoteError, Signer, row_note
from seamwitness.log.store import Store


class LogKeys:
    def __init__(self, folder: layout.DataFolder, signer: Signer, store: Store) -> None:
        self._file = folder.log_key
        self._next_file = self._file.with_suffix(".next.key")
        self._next: Signer | None = None
        others = map(_load, self._file.parent.glob("log.*.key"))
        self._held = {held.verifier.vkey: held for held in (signer, *others)}
        try:
            self.keyring = Keyring.read(store, signer.verifier)
            if (newest := store.newest_checkpoint()) and not any(
                key.verifier.is_named_in(newest) for key in self.keyring.keys
            ):
                raise NoteError("this key is none of the log's")
        except NoteError as error:
            raise TamperedError(
                f"{folder.log} does not hand over to {self._file} ({error}). The log may be a copy"
                " from before a rotation, or have been changed; `seamwitness verify` tells"
            ) from None
        if self.keyring.current.vkey not in self._held:
            raise SeamwitnessError(
                f"{self._file} was replaced by key {self.keyring.current.key_id.hex()} in row"
                f" {self.keyring.keys[-1].start - 1}; restore that key or give another --data"
            )
        self.signer = self._held[self.keyring.current.vkey]

    def make_next(self) -> Signer:
        """Durable before the row that names it. That row is the next to be signed."""
        self._next = Signer.generate(self.keyring.name, successor=True)
        self._held[self._next.verifier.vkey] = self._next
        _keep(self._next_file, self._next)
        return self._next

    def sign_row(self, body: bytes) -> bytes:
        text = body + b"\n"
        signature = self.signer.signature(text)
        if self._next:
            signature += self._next.signature(text)
            self.signer, self._next = self._next, None
        if is_key_row(body):
            self.keyring.follow(row_note(body, signature))
        return signature

    def sign_checkpoint(self, checkpoint: Checkpoint) -> bytes:
        return checkpoint.sign(self.signer, *self._overlapping())

    def settle(self) -> None:
        """Only once the log is verified, and its key rows are durable."""
        old = {
            self._file.with_suffix(f".{s.verifier.key_id.hex()}.key"): s
            for s in self._overlapping()
        }
        for path, signer in old.items():
            _keep(path, signer)
        if _load(self._file).skey != self.signer.skey:
            _keep(self._next_file, self.signer)
            self._next_file.replace(self._file)
            _sync(self._file.parent)
        # Drafts too, which a crash may have left with a key in them.
        found = {*self._file.parent.glob("log.*.key"), *self._file.parent.glob(".log.*")}
        if unwanted := found - old.keys():
            for path in unwanted:
                path.unlink()
            _sync(self._file.parent)
        self._held = {held.verifier.vkey: held for held in (self.signer, *old.values())}

    def _overlapping(self) -> list[Signer]:
        """A lost one costs only the witnesses that know no other, so it stops nothing."""
        wanted = (key.verifier.vkey for key in self.keyring.keys if key.overlap_until)
        return [self._held[vkey] for vkey in wanted if vkey in self._held]


def first_or_kept_key(folder: layout.DataFolder, origin: str | None) -> Signer:
    if folder.log.exists() and not folder.log_key.exists():
        raise SeamwitnessError(
            f"{folder.log_key} is missing, and no other key can continue this log;"
            " restore it or give another --data"
        )
    if folder.public_key.exists() and not folder.log.exists():
        raise SeamwitnessError(
            f"{folder.log} is missing, and a new log under the same key would be a fork;"
            " restore it or give another --data"
        )
    name = origin or f"seamwitness/{secrets.token_hex(6)}"
    layout.secret(folder.log_key, lambda: Signer.generate(name).skey)
    return _load(folder.log_key)


def _keep(path: Path, signer: Signer) -> None:
    layout.secret(path, lambda: signer.skey)


def _load(path: Path) -> Signer:
    try:
        return Signer.parse(path.read_text().strip())
    except ValueError:
        raise SeamwitnessError(f"{path} is damaged; restore it") from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)

"""How far the log has come, kept apart from it, so that an older copy signs no fork.

A mark is a size and a root. It is written after its rows are durable and before anything that
rests on them is seen, so a log that was merely interrupted always extends it. It is sealed and of
one length, since agents read the certs folder, and may be able to write there.
"""

import logging
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from seamwitness import layout
from seamwitness.errors import TamperedError, describe
from seamwitness.log import merkle
from seamwitness.log.keyring import Keyring
from seamwitness.log.notes import Checkpoint, NoteError, row_note
from seamwitness.log.proofs import Proofs
from seamwitness.log.store import Store

_SALT_BYTES = 16
_SEALED_BYTES = _SALT_BYTES + 8 + 32 + 16
"""Within one sector, so that it is overwritten whole or not at all."""
_KEYS_AT_ONCE = 32
"""One alone, just after a flush has left the CPU's caches cold, takes several times as long."""
logger = logging.getLogger(__name__)


class BehindError(TamperedError):
    """The log lacks rows that were signed under its key."""


class Mark(NamedTuple):
    path: Path
    reached: Checkpoint


class _Home(msgspec.Struct):
    """Where the folder was last served. Commands are not given the flags of `serve`."""

    data: bytes
    certs: bytes


class Marks:
    def __init__(self, folder: layout.DataFolder, origin: str, certs: Path | None = None) -> None:
        """Only reads. Without `certs`, it keeps to the folder that `serve` was last given."""
        self._folder, self._origin = folder, origin.encode()
        self._secret = folder.fingerprint_key.read_text().strip().encode()
        self._own = folder.log_key.with_name("log.mark")
        self._shown = folder.log_key.with_name("witness.mark")
        self._home_file = folder.log_key.with_name("served-at")
        self._home = _Home(_name(folder.root), _name(certs)) if certs else None
        last = self._last_home()
        # A copy checks its original's mark, and leaves that mark alone.
        kept = self._home or (last if last and last.data == _name(folder.root) else None)
        self._outer = self._in_certs(kept) if kept else None
        outer = {self._in_certs(home) for home in (last, self._home) if home}
        self.found = [
            Mark(path, reached)
            for path in (self._own, self._shown, *sorted(outer))
            if (reached := self._read(path))
        ]
        self._descriptor = -1
        self._unused: list[tuple[bytes, AESGCM]] = []
        self._outer_failed = False
        self._written: Checkpoint | None = None

    def check_size(self, size: int) -> None:
        """Needs no replay, and so comes before whatever else an old copy would trip over."""
        for mark in self.found:
            if mark.reached.size > size:
                raise self._behind(mark, size)

    def check(self, store: Store, tree: merkle.Tree) -> None:
        """Once this passes, marks may be written."""
        for mark in self.found:
            if not extends(store, tree, mark.reached):
                raise self._behind(mark, tree.size)
        self._descriptor = os.open(self._own, os.O_WRONLY | os.O_CREAT, 0o600)
        if self._home and self._home != self._last_home():
            layout.replace(self._home_file, msgspec.json.encode(self._home))
        layout.sync_folder(self._own.parent)

    def committed(self, tree: merkle.Tree) -> None:
        """Not flushed: one that a power cut loses leaves the one before, which is true too."""
        os.pwrite(self._descriptor, self._seal(Checkpoint(tree.size, tree.root())), 0)

    def checkpointing(self, store: Store, tree: merkle.Tree) -> None:
        os.fsync(self._descriptor)
        if not self._outer:
            return
        # Two copies that are served side by side meet here.
        other = self._read(self._outer, warn=False)
        if other and other != self._written and not extends(store, tree, other):
            raise self._behind(Mark(self._outer, other), tree.size)
        self._written = Checkpoint(tree.size, tree.root())
        try:
            _overwrite(self._outer, self._seal(self._written))
        except OSError as error:  # A certs folder may be read-only.
            if not self._outer_failed:
                logger.warning(
                    "cannot keep a mark in the certs folder (%s), so an old copy of the whole"
                    " data folder may go unnoticed",
                    describe(error),
                )
            self._outer_failed = True

    def take(self, store: Store, tree: merkle.Tree, keyring: Keyring, note: bytes) -> bool:
        """A checkpoint from elsewhere. A retired key may have leaked, so it stops nothing."""
        for key in [keyring.current, *(k.verifier for k in keyring.keys if k.overlap_until)]:
            with suppress(NoteError):
                signed = Checkpoint.open(note, key)
                if not extends(store, tree, signed):
                    layout.replace(self._shown, self._seal(signed))
                    raise self._behind(Mark(self._shown, signed), tree.size)
                return True
        return False

    def close(self) -> None:
        os.close(self._descriptor)

    def _behind(self, mark: Mark, size: int) -> BehindError:
        how = (
            f"it has {size:,} rows of {mark.reached.size:,}"
            if size < mark.reached.size
            else f"its first {mark.reached.size:,} rows are not those that were signed"
        )
        root = self._folder.root
        return BehindError(
            f"the log in {root} is behind its mark {mark.path}: {how}. It is an older copy or has"
            " lost rows, and adding to it would be a fork. Put the current log back, or go on"
            f" under a new key with `seamwitness restore {root} --data {root}`"
        )

    def _last_home(self) -> _Home | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._home_file.read_bytes(), type=_Home)
        return None

    def _in_certs(self, home: _Home) -> Path:
        """Named for the log, since several may take turns with one certs folder."""
        name = merkle.leaf_hash(self._origin)[:8].hex()
        return Path(os.fsdecode(home.certs)) / f"log-{name}.mark"

    def _cipher(self, salt: bytes) -> AESGCM:
        """A key for each mark, since a log has more commits than one key has random nonces."""
        return AESGCM(HKDF(SHA256(), 32, salt, b"seamwitness mark").derive(self._secret))

    def _seal(self, reached: Checkpoint) -> bytes:
        if not self._unused:
            salts = [secrets.token_bytes(_SALT_BYTES) for _ in range(_KEYS_AT_ONCE)]
            self._unused = [(salt, self._cipher(salt)) for salt in salts]
        salt, cipher = self._unused.pop()
        plain = reached.size.to_bytes(8) + reached.root
        return salt + cipher.encrypt(bytes(12), plain, self._origin)

    def _read(self, path: Path, warn: bool = True) -> Checkpoint | None:
        try:
            with open(path, "rb", 0, opener=_plainly) as file:
                sealed = file.read(_SEALED_BYTES)
            if not sealed:  # A crash came between its creation and its first write.
                return None
            salt, rest = sealed[:_SALT_BYTES], sealed[_SALT_BYTES:]
            plain = self._cipher(salt).decrypt(bytes(12), rest, self._origin)
        except FileNotFoundError:
            return None
        except (OSError, InvalidTag) as error:
            if isinstance(error, OSError) and path.parent == self._own.parent:
                raise
            if warn:
                logger.warning("ignoring %s, which is damaged or another log's", path)
            return None
        return Checkpoint(int.from_bytes(plain[:8]), plain[8:])


def extends(store: Store, tree: merkle.Tree, old: Checkpoint) -> bool:
    """`tree` is verified, and all of its rows are in the store."""
    if not 0 < old.size <= tree.size:
        return not old.size
    proof = Proofs(store).consistency(old.size, tree.size)
    try:
        merkle.check_consistency(proof, tree.size, tree.root(), old.size, old.root)
    except merkle.ProofError:
        # The proof rests on stored hashes that nobody signed, so the rows have the last word.
        again = merkle.Tree()
        for _, body, signature in store.rows(0, old.size):
            again.append(merkle.leaf_hash(row_note(body, signature)))
        return again.root() == old.root
    return True


def _name(path: Path) -> bytes:
    return bytes(path.resolve())


def _plainly(path: str, flags: int) -> int:
    """Neither through a link, nor waiting at a FIFO."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)


def _overwrite(path: Path, sealed: bytes) -> None:
    """In place, which a full disk allows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = _plainly(str(path), os.O_WRONLY | os.O_CREAT)
    try:
        os.pwrite(descriptor, sealed, 0)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""C2SP cosignatures on checkpoints, with Ed25519 or ML-DSA-44, and the table that keeps them."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey, MLDSA44PublicKey

from seamwitness.log.notes import Checkpoint, NoteError
from seamwitness.log.store import Store

ED25519, ML_DSA_44 = b"\x04", b"\x06"
MAX_SIGNATURES = 100
_PRIVATE = "PRIVATE+KEY+"
_NOTE = re.compile(
    rb"(?P<text>(?P<origin>[^\x00-\x1f]+)\n(?P<size>0|[1-9][0-9]{0,18})\n"
    rb"(?P<root>[A-Za-z0-9+/]{43}=)\n(?:[^\x00-\x1f]+\n)*)\n"
    rb"(?P<lines>(?:\xe2\x80\x94 [^\x00-\x20+]+ [A-Za-z0-9+/]+={0,2}\n)+)"
)


@dataclass(frozen=True)
class SignedCheckpoint:
    """A checkpoint's note, taken apart. Nothing in it has been verified."""

    origin: str
    size: int
    root: bytes
    text: bytes
    lines: tuple[bytes, ...]
    """The log's signatures and any cosignatures, each with its newline."""

    @classmethod
    def parse(cls, note: bytes) -> Self:
        match = _NOTE.fullmatch(note)
        if not match or int(match["size"]) >= 2**63:
            raise NoteError("it is not a signed checkpoint")
        lines = tuple(match["lines"].splitlines(keepends=True))
        if len(lines) > MAX_SIGNATURES:
            raise NoteError(f"it has more than {MAX_SIGNATURES} signatures")
        try:
            note.decode()
        except ValueError:
            raise NoteError("it is not UTF-8") from None
        origin, root = match["origin"].decode(), b64decode(match["root"])
        return cls(origin, int(match["size"]), root, match["text"], lines)

    @property
    def note(self) -> bytes:
        return self.text + b"\n" + b"".join(self.lines)

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.size, self.root)


class Cosignature(NamedTuple):
    time: int
    """POSIX seconds, by the witness's clock."""
    line: bytes


class WitnessKey:
    def __init__(self, name: str, kind: bytes, public: bytes) -> None:
        if not (name.isprintable() and re.fullmatch(r"[^\s+]+", name) and len(name.encode()) < 256):
            raise NoteError("a witness's name is 1 to 255 bytes, without spaces or '+'")
        if kind not in (ED25519, ML_DSA_44):
            what = "a log's key" if kind == b"\x01" else f"of type 0x{kind.hex()}"
            raise NoteError(f"it is {what}; a witness's is Ed25519 (0x04) or ML-DSA-44 (0x06)")
        self.name, self.kind, self.public = name, kind, public
        self.key_id = sha256(name.encode() + b"\n" + kind + public).digest()[:4]
        self.id = f"{name}+{self.key_id.hex()}"
        self.vkey = f"{self.id}+{b64encode(kind + public).decode()}"
        self.prefix = f"— {name} ".encode()
        algorithm = Ed25519PublicKey if kind == ED25519 else MLDSA44PublicKey
        self._key = algorithm.from_public_bytes(public)

    @classmethod
    def parse(cls, vkey: str) -> Self:
        name, key_id, typed = _split_key(vkey)
        key = cls(name, typed[:1], typed[1:])
        if key.key_id.hex() != key_id:
            raise NoteError("the key's id does not match it")
        return key

    def message(self, checkpoint: SignedCheckpoint, time: int) -> bytes:
        """What a cosignature signs."""
        if self.kind == ED25519:
            return b"cosignature/v1\ntime %d\n%s" % (time, checkpoint.text)
        name, origin = self.name.encode(), checkpoint.origin.encode()
        if len(origin) > 255:
            raise NoteError("ML-DSA-44 cannot cosign an origin of more than 255 bytes")
        who = bytes([len(name)]) + name + time.to_bytes(8) + bytes([len(origin)]) + origin
        return b"subtree/v1\n\0" + who + bytes(8) + checkpoint.size.to_bytes(8) + checkpoint.root

    def cosignature(self, checkpoint: SignedCheckpoint) -> Cosignature | None:
        """This key's newest among its lines. Raises if one names this key and does not verify."""
        found = []
        for line in checkpoint.lines:
            if line.startswith(self.prefix):
                encoded = line[len(self.prefix) : -1]
                try:
                    payload = b64decode(encoded, validate=True)
                except ValueError:
                    raise NoteError(f"the cosignature of {self.name} is malformed") from None
                if payload[:4] == self.key_id:
                    found.append(Cosignature(self._verified(checkpoint, payload), line))
        return max(found, default=None)

    def _verified(self, checkpoint: SignedCheckpoint, payload: bytes) -> int:
        time = int.from_bytes(payload[4:12])
        if time >= 2**63:
            raise NoteError(f"the cosignature of {self.name} has a time out of range")
        try:
            self._key.verify(payload[12:], self.message(checkpoint, time))
        except InvalidSignature:
            raise NoteError(f"the cosignature of {self.name} does not match it") from None
        return time


class Cosigner:
    def __init__(self, name: str, kind: bytes, seed: bytes) -> None:
        self._seed = seed
        self._key = (
            Ed25519PrivateKey.from_private_bytes(seed)
            if kind == ED25519
            else MLDSA44PrivateKey.from_seed_bytes(seed)
        )
        self.key = WitnessKey(name, kind, self._key.public_key().public_bytes_raw())

    @classmethod
    def generate(cls, name: str, kind: bytes = ED25519) -> Self:
        algorithm = Ed25519PrivateKey if kind == ED25519 else MLDSA44PrivateKey
        return cls(name, kind, algorithm.generate().private_bytes_raw())

    @classmethod
    def parse(cls, skey: str) -> Self:
        name, key_id, typed = _split_key(skey.removeprefix(_PRIVATE))
        cosigner = cls(name, typed[:1], typed[1:])
        if cosigner.key.key_id.hex() != key_id:
            raise NoteError("the key's id does not match it")
        return cosigner

    @property
    def skey(self) -> str:
        return f"{_PRIVATE}{self.key.id}+{b64encode(self.key.kind + self._seed).decode()}"

    def cosign(self, checkpoint: SignedCheckpoint, time: int) -> bytes:
        signature = self._key.sign(self.key.message(checkpoint, time))
        return self.key.prefix + b64encode(self.key.key_id + time.to_bytes(8) + signature) + b"\n"


def _split_key(text: str) -> tuple[str, str, bytes]:
    try:
        name, key_id, encoded = text.strip().split("+", 2)
        return name, key_id, b64decode(encoded, validate=True)
    except ValueError:
        raise NoteError("it is not of the form NAME+ID+KEY") from None


class Cosignatures:
    """The table in log.db. Like the store, its reads check nothing."""

    def __init__(self, store: Store) -> None:
        self._db = store.db

    def add(self, size: int, key: WitnessKey, line: bytes) -> None:
        """Keeps a witness's first cosignature of a checkpoint: the earliest says the most."""
        found = SignedCheckpoint.parse(self._checkpoint(size) + line)
        cosignature = key.cosignature(found)
        if not cosignature:
            raise NoteError(f"it has no cosignature of {key.name}")
        self.keep(size, key, cosignature.line)

    def keep(self, size: int, key: WitnessKey, line: bytes) -> None:
        """Unchecked."""
        query = "INSERT OR IGNORE INTO cosignatures VALUES (?, ?, CAST(? AS TEXT))"
        self._db.execute(query, (size, key.id, line))

    def note(self, size: int) -> bytes:
        """The checkpoint of this size, with its cosignatures."""
        return self._checkpoint(size) + b"".join(self.lines(size).values())

    def lines(self, size: int) -> dict[str, bytes]:
        """By their keys' ids."""
        query = "SELECT witness, coalesce(CAST(line AS BLOB), x'') FROM cosignatures WHERE size = ?"
        return dict(self._db.execute(f"{query} ORDER BY witness", (size,)))

    def notes(self, start: int = 0, *, newest_first: bool = False) -> Iterator[tuple[int, bytes]]:
        """Each cosigned checkpoint of at least this size. Only its lines, if it is missing."""
        found = self._db.execute(
            "SELECT size, coalesce(CAST(note AS BLOB), x''), coalesce(CAST(line AS BLOB), x'')"
            " FROM cosignatures LEFT JOIN checkpoints USING (size) WHERE size >= ?"
            f" ORDER BY size {'DESC' if newest_first else 'ASC'}",
            (start,),
        )
        for (size, note), same in groupby(found, lambda row: row[:2]):
            yield size, note + b"".join(row[2] for row in same)

    def signers(
        self, start: int = 0, *, newest_first: bool = False
    ) -> Iterator[tuple[int, set[str]]]:
        """The same checkpoints' sizes, each with the ids of the keys that are said to cosign it."""
        found = self._db.execute(
            "SELECT size, witness FROM cosignatures WHERE size >= ?"
            f" ORDER BY size {'DESC' if newest_first else 'ASC'}",
            (start,),
        )
        for size, same in groupby(found, lambda row: row[0]):
            yield size, {row[1] for row in same}

    def newest_size(self, key: WitnessKey) -> int:
        found = self._db.execute(
            "SELECT size FROM cosignatures WHERE witness = ? ORDER BY size DESC LIMIT 1", (key.id,)
        ).fetchone()
        return int(found[0]) if found else 0

    def _checkpoint(self, size: int) -> bytes:
        found = self._db.execute(
            "SELECT coalesce(CAST(note AS BLOB), x'') FROM checkpoints WHERE size = ?", (size,)
        ).fetchone()
        if not found:
            raise NoteError(f"the log has no checkpoint of {size} rows")
        return bytes(found[0])

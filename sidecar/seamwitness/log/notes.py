"""C2SP signed notes with Ed25519, and checkpoints, which are one kind of note."""

import re
from base64 import b64decode, b64encode
from codecs import BOM_BE, BOM_LE
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from seamwitness.errors import SeamwitnessError

MAX_FILE_BYTES = 2**20
"""Far more than a key or a checkpoint has; no more of a wrong file is read."""
_ED25519 = b"\x01"
_PRIVATE = "PRIVATE+KEY+"
_DASH = "— ".encode()
_CONTROL = re.compile(rb"[\x00-\x09\x0b-\x1f]")
_CHECKPOINT = re.compile(rb"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")


class NoteError(ValueError):
    pass


class OtherKeyError(NoteError):
    """The note may be sound, but the key that must have signed it did not."""


def decoded(data: bytes) -> str:
    """A key or a checkpoint as it was, whatever an editor or a shell did on saving it."""
    text = data.decode("utf-16" if data.startswith((BOM_LE, BOM_BE)) else "utf-8-sig")
    return "".join(f"{line.rstrip()}\n" for line in text.strip().splitlines())


def _split_key(text: str) -> tuple[str, str, bytes]:
    name, key_id, encoded = text.strip().split("+", 2)
    key = b64decode(encoded, validate=True)
    if key[:1] != _ED25519:
        raise NoteError("not an Ed25519 key")
    return name, key_id, key[1:]


class Verifier:
    def __init__(self, name: str, key: Ed25519PublicKey) -> None:
        typed_key = _ED25519 + key.public_bytes_raw()
        self.name = name
        self.key_id = sha256(name.encode() + b"\n" + typed_key).digest()[:4]
        self.vkey = f"{name}+{self.key_id.hex()}+{b64encode(typed_key).decode()}"
        self._key = key
        # Five digits of base64 hold 30 of the id's 32 bits.
        self.line_start = _DASH + name.encode() + b" " + b64encode(self.key_id)[:5]

    @classmethod
    def parse(cls, vkey: str) -> Self:
        name, key_id, key = _split_key(vkey)
        verifier = cls(name, Ed25519PublicKey.from_public_bytes(key))
        if verifier.key_id.hex() != key_id:
            raise NoteError("the key's id does not match it")
        return verifier

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.parse(decoded(file.read(MAX_FILE_BYTES)))
        except ValueError:
            raise SeamwitnessError(
                f"{path} is not a log's public key; give the log.vkey from the certs folder"
            ) from None

    def open(self, note: bytes) -> bytes:
        """The note's text, if this key signed it."""
        text, blank, signatures = note.rpartition(b"\n\n")
        if not blank or not signatures.endswith(b"\n") or _CONTROL.search(note):
            raise NoteError("it is not a signed note")
        text += b"\n"
        if not any([self._signed(text, line) for line in signatures[:-1].split(b"\n")]):  # noqa: C419
            raise OtherKeyError("it has no signature from this key")
        return text

    @property
    def is_successor(self) -> bool:
        """Rotations make keys whose id begins with 8 to f; a log's first has 0 to 7.

        So a verifier can tell a forged log from a copy that is merely older than the key.
        """
        return self.key_id[0] >= 0x80

    def is_named_in(self, note: bytes) -> bool:
        """Whether a signature line claims to be this key's. It proves nothing."""
        return b"\n" + self.line_start in note

    def _signed(self, text: bytes, line: bytes) -> bool:
        name, _, encoded = line.removeprefix(_DASH).partition(b" ")
        try:
            payload = b64decode(encoded, validate=True)
        except ValueError:
            payload = b""
        # Spare bits in base64 would let two spellings of one signature give two leaves.
        if not line.startswith(_DASH) or not payload or b64encode(payload) != encoded:
            raise NoteError("its signature is malformed")
        if name != self.name.encode() or payload[:4] != self.key_id:
            return False
        try:
            self._key.verify(payload[4:], text)
        except InvalidSignature:
            raise NoteError("its signature does not match its text") from None
        return True


class Signer:
    def __init__(self, name: str, key: Ed25519PrivateKey) -> None:
        self.verifier = Verifier(name, key.public_key())
        self._key = key
        self._prefix = _DASH + name.encode() + b" "

    @classmethod
    def generate(cls, name: str, *, successor: bool = False) -> Self:
        while (
            signer := cls(name, Ed25519PrivateKey.generate())
        ).verifier.is_successor != successor:
            pass
        return signer

    @classmethod
    def parse(cls, skey: str) -> Self:
        name, _, seed = _split_key(skey.removeprefix(_PRIVATE))
        return cls(name, Ed25519PrivateKey.from_private_bytes(seed))

    @property
    def skey(self) -> str:
        """The private key, spelled as Go's sumdb/note spells it."""
        seed = b64encode(_ED25519 + self._key.private_bytes_raw()).decode()
        return f"{_PRIVATE}{self.verifier.name}+{self.verifier.key_id.hex()}+{seed}"

    def signature(self, text: bytes) -> bytes:
        return self._prefix + b64encode(self.verifier.key_id + self._key.sign(text)) + b"\n"


def row_note(body: bytes, signature: bytes) -> bytes:
    return body + b"\n\n" + signature


def checkpoint_text(origin: str, size: int, root: bytes) -> bytes:
    return b"%s\n%d\n%s\n" % (origin.encode(), size, b64encode(root))


@dataclass(frozen=True)
class Checkpoint:
    size: int
    root: bytes

    def sign(self, signer: Signer, *others: Signer) -> bytes:
        text = checkpoint_text(signer.verifier.name, self.size, self.root)
        return text + b"\n" + b"".join(each.signature(text) for each in (signer, *others))

    @classmethod
    def open(cls, note: bytes, verifier: Verifier) -> Self:
        """Under one key. A log's own checkpoints are opened by its keyring."""
        verifier.open(note)
        return cls.parse(note, verifier.name)

    @classmethod
    def parse(cls, note: bytes, origin: str | None = None) -> Self:
        """What it says, whoever signed it."""
        match = _CHECKPOINT.fullmatch(note.rpartition(b"\n\n")[0] + b"\n")
        if not match or (origin is not None and match[1] != origin.encode()):
            raise NoteError("it is not a checkpoint of this log")
        return cls(int(match[2]), b64decode(match[3]))

"""The content key, and the keys below it."""

import hmac
import os
from functools import cached_property
from hashlib import sha256

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec.msgpack import encode

from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder

type Place = str | int | bytes

_NONCE_BYTES = 12
OVERHEAD = _NONCE_BYTES + 16
_SHORTEST = 32
ADVICE = (
    "give the right one with --content-key-file. If it is lost, move content.db and received/ aside"
)


class DamagedError(SeamwitnessError):
    """The key is right, but this is not what was stored in this place."""

    def __init__(self) -> None:
        super().__init__("the stored content is damaged, or was changed")


class Key:
    def __init__(self, secret: bytes) -> None:
        self.secret = secret

    def below(self, *place: Place) -> "Key":
        return Key(self._derived("key", *place))

    def name(self, *place: Place) -> bytes:
        """To find something by, with which nobody who lacks the key can confirm a guess."""
        return self._derived("name", *place)[:16]

    def seal(self, data: bytes, *place: Place) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, encode(place))

    def open(self, sealed: bytes, *place: Place) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], encode(place))
        except (InvalidTag, ValueError, TypeError):  # SQLite lets any column hold any type.
            raise DamagedError from None

    @cached_property
    def _cipher(self) -> AESGCM:
        return AESGCM(self._derived("cipher"))

    def _derived(self, *place: Place) -> bytes:
        return hmac.digest(self.secret, encode(place), "sha256")


def load(folder: DataFolder) -> Key:
    path = folder.content_key
    try:
        text = path.read_text("utf-8-sig").strip()
    except FileNotFoundError:
        raise SeamwitnessError(f"the content key {path} is missing; {ADVICE}") from None
    except OSError as error:
        raise SeamwitnessError(f"cannot read the content key {path}: {error.strerror}") from None
    except ValueError:
        text = ""
    if len(text) < _SHORTEST:
        raise SeamwitnessError(
            f"the content key {path} must be UTF-8 text of at least {_SHORTEST} characters,"
            " as from `openssl rand -base64 32`"
        )
    return Key(sha256(text.encode()).digest())

"""What all rows share."""

import hashlib
import hmac
from collections.abc import Callable
from datetime import UTC, datetime
from typing import ClassVar

import msgspec

VERSION = 1
MAX_BODY_BYTES = 60_000
"""With its signatures, a row then fits the 65,535 bytes that a tiled log allows a leaf."""

type Digest = str
"""Hex. Observers compute a plain SHA-256; the sink stores `keyed(salt, digest)` in its place."""
type Keyer = Callable[[Digest], Digest]


def keyed(salt: bytes, digest: Digest) -> Digest:
    return hmac.digest(salt, digest.encode(), "sha256")[:16].hex()


def cap(text: str, limit: int = 128) -> str:
    """Bound a string that an agent or a server chose, keeping different strings different."""
    if len(text) <= limit and (text.isascii() or text.isprintable()):
        return text
    whole = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{text[: limit - 33].encode(errors='replace').decode()}…{whole}"


class Part(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A value inside a row."""


class Row(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="kind"):
    """What all rows share. Only the sink sets these; their defaults never reach the log."""

    general: ClassVar[bool] = False
    """Without an `agent`, such a row concerns all of them, so every bundle carries it."""

    v: int = 0
    log: str = ""
    seq: int = -1
    time: datetime = datetime.min.replace(tzinfo=UTC)
    observer: str = ""
    agent: str | None = None
    run: str | None = None
    run_seq: int | None = None
    agent_seq: int | None = None
    general_seq: int | None = None

    def key_digests(self, key: Keyer) -> None:
        """Replace each plain digest of guessable content with a keyed one."""

    def key_fingerprints(self, key: Keyer) -> None:
        """Likewise for what is compared across runs, and so is keyed per log."""


class Detail(Row, kw_only=True):
    """A row that belongs to an exchange."""

    exchange: int = -1
    """The exchange's request row. The sink sets it."""


class Arguments(Part, kw_only=True):
    digest: Digest
    each: dict[str, Digest] = {}
    """By name, for an object of at most 64 members."""
    trimmed: dict[str, Digest] = {}
    """Of texts without the spaces at their lines' ends, where that differs: clients strip them."""

    def key_digests(self, key: Keyer) -> None:
        self.digest = key(self.digest)
        self.each = {name: key(digest) for name, digest in self.each.items()}
        self.trimmed = {name: key(digest) for name, digest in self.trimmed.items()}

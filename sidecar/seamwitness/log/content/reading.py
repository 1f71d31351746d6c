"""Reading content.db. What was erased reads as if it had never been kept."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple, Self

import msgspec
import zstandard

from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.log import database
from seamwitness.log.content import keys, pieces
from seamwitness.log.content.keys import DamagedError, Key
from seamwitness.log.content.owners import traffic_owner

_CACHED_KEYS = 1024
_OWNED = "JOIN owners ON owners.id = owner AND owners.name NOT NULL JOIN keys ON keys.id = owner"


class Held(NamedTuple):
    space: str
    whole: pieces.Whole


class Content:
    def __init__(self, db: sqlite3.Connection, folder: DataFolder) -> None:
        self.db = db
        self.folder = folder
        self._keys: dict[tuple[str, bytes], Key] = {}
        self._turn = threading.Lock()

    @classmethod
    def for_reading(cls, folder: DataFolder) -> Self:
        return cls(database.open_for_reading(folder.content), folder)

    @cached_property
    def key(self) -> Key:
        """Read at first use, since much can be done with rows alone."""
        key = keys.load(self.folder)
        if self._one("SELECT name FROM key_check") != (key.name("check"),):
            raise SeamwitnessError(
                f"{self.folder.content_key} is not the key of {self.folder.content}; {keys.ADVICE}"
            )
        return key

    def received_key(self, agent: str) -> Key:
        """Opens what this agent handed over, and nothing else."""
        return self.key.below("received", agent)

    def salt(self, owner: str) -> bytes | None:
        found = self._one(
            "SELECT keys.sealed, salt FROM salts JOIN owners ON name = owner JOIN keys USING (id)"
            " WHERE owner = ?",
            owner,
        )
        with suppress(DamagedError):
            return self._key_of(owner, found[0]).open(found[1], "salt") if found else None
        return None

    def vouched_salt(self, owner: str, digest: str) -> bytes | None:
        """Only the one that a row names: another would contradict honest claims."""
        found = self.salt(owner)
        return found if found and sha256(found).hexdigest() == digest else None

    def text(self, seq: int) -> str | None:
        with suppress(DamagedError):
            return self.checked_text(seq)
        return None

    def checked_text(self, seq: int) -> str | None:
        found = self._one(
            f"SELECT name, keys.sealed, texts.sealed FROM texts {_OWNED} WHERE seq = ?", seq
        )
        if not found:
            return None
        return self._key_of(*found[:2]).open(found[2], "text", seq).decode(errors="replace")

    def ledger_file(self, digest: str) -> bytes | None:
        with suppress(DamagedError):
            if held := self.held(digest):
                data = b"".join(self.read(held))
                return data if sha256(data).hexdigest() == digest else None
        return None

    def body(self, run: str, digest: str) -> Held | None:
        return self.held(digest, traffic_owner(run), "body")

    def held(self, digest: str, owner: str | None = None, kind: str = "ledger") -> Held | None:
        """By that owner, or by any."""
        name = self.key.name(kind, digest)
        found = self._one(
            f"SELECT owners.name, keys.sealed, holds.sealed FROM holds {_OWNED}"
            f" WHERE holds.name = ? AND {'owners.name = ?' if owner else '? IS NULL'}",
            name,
            owner,
        )
        if not found:
            return None
        plain = self._key_of(*found[:2]).open(found[2], "hold", name)
        return msgspec.msgpack.decode(plain, type=Held)

    def read(self, held: Held) -> Iterator[bytes]:
        """A chunk at a time. Raises DamagedError, also if it is erased meanwhile."""
        left, waiting = held.whole.size, [(held.whole.root, 0)]
        while waiting:
            digest, depth = waiting.pop()
            kind, data = self._piece(held.space, digest)
            if kind == pieces.BRANCH and depth < pieces.MAX_DEPTH:
                children = [*pieces.blocks(data, pieces.DIGEST_BYTES)]
                waiting += [(child, depth + 1) for child in reversed(children)]
            # A worker made this tree, and a few branches can describe bytes without end.
            elif kind == pieces.BRANCH or (left := left - len(data)) < 0 or (depth and not data):
                raise DamagedError
            else:
                yield data

    def piece_id(self, space: str, digest: bytes) -> int | None:
        found = self._one("SELECT id FROM pieces WHERE name = ?", self.key.name(space, digest))
        return found[0] if found else None

    def _piece(self, space: str, digest: bytes) -> tuple[bytes, bytes]:
        found = self._one("SELECT sealed FROM pieces WHERE name = ?", self.key.name(space, digest))
        plain = self.key.below(space, digest).open(found[0] if found else b"", "piece")
        kind, data = plain[:1], plain[1:]
        if kind == pieces.CHUNK:
            try:
                data = zstandard.ZstdDecompressor().stream_reader(data).read(pieces.MAX_CHUNK_BYTES)
            except zstandard.ZstdError:
                raise DamagedError from None
        if pieces.digest_of(kind, data) != digest:
            raise DamagedError
        return kind, data

    def _key_of(self, owner: str, sealed: bytes) -> Key:
        if not (key := self._keys.get((owner, sealed))):
            if len(self._keys) >= _CACHED_KEYS:
                self._keys.clear()
            key = self._keys[owner, sealed] = Key(self.key.open(sealed, "key", owner))
        return key

    def _one(self, query: str, *parameters: object) -> tuple[Any, ...] | None:
        with self._turn:
            found = self.db.execute(f"{query} LIMIT 1", parameters).fetchall()
        return found[0] if found else None

"""Adding to content.db. Only the sink does; others have cut and compressed what it stores."""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from struct import pack
from typing import Self

import msgspec

from seamwitness import layout
from seamwitness.log import database
from seamwitness.log.content import keys, pieces
from seamwitness.log.content.keys import Key
from seamwitness.log.content.owners import traffic_owner
from seamwitness.log.content.reading import Content, Held

# `keys` is only appended to and overwritten in place. So SQLite never moves one of its rows, which
# could leave a copy behind. An owner without a name is erased, and its rows are yet to be deleted.
# A piece stays while it has an `owner`, the last to bring it, or `refs` from branches and holds.
# A ledger's hold has the runs that it tells of, and a purge is yet to drop those that include one.
_SCHEMA = """
CREATE TABLE key_check (name BLOB NOT NULL);
CREATE TABLE keys (id INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
CREATE TABLE owners (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
CREATE TABLE salts (owner TEXT PRIMARY KEY, salt BLOB NOT NULL);
CREATE TABLE texts (seq INTEGER PRIMARY KEY, owner INTEGER NOT NULL, sealed BLOB NOT NULL);
CREATE INDEX texts_by_owner ON texts (owner);
CREATE TABLE pieces (
    id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, owner INTEGER, refs INTEGER NOT NULL,
    children BLOB NOT NULL, sealed BLOB NOT NULL
);
CREATE INDEX pieces_by_owner ON pieces (owner) WHERE owner NOT NULL;
CREATE INDEX unused_pieces ON pieces (id) WHERE owner IS NULL AND refs = 0;
CREATE TABLE holds (
    owner INTEGER, name BLOB, piece INTEGER NOT NULL, sealed BLOB NOT NULL,
    space TEXT, first INTEGER, last INTEGER, PRIMARY KEY (owner, name)
) WITHOUT ROWID;
CREATE INDEX holds_by_name ON holds (name);
CREATE INDEX holds_by_runs ON holds (space, last, first) WHERE space NOT NULL;
CREATE TABLE purges (space TEXT NOT NULL, run INTEGER NOT NULL)
"""


class MissingPieceError(Exception):
    """A piece that the sender took for stored was deleted meanwhile."""


class ContentWriter(Content):
    _durable: bool | None = None
    """What `synchronous` was last set for. SQLite compiles a pragma anew each time."""

    def __init__(self, db: sqlite3.Connection, folder: layout.DataFolder) -> None:
        super().__init__(db, folder)
        self._owner_of_run = lru_cache(1024)(lambda run: self._owner(traffic_owner(run)))

    @classmethod
    def for_writing(cls, folder: layout.DataFolder) -> Self:
        self = cls(db := database.open_for_writing(folder.content, _SCHEMA), folder)
        db.execute("PRAGMA secure_delete = ON")
        if not self._one("SELECT name FROM key_check"):
            db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            if not folder.content_key_file:
                layout.secret(folder.content_key)
            db.execute("INSERT INTO key_check VALUES (?)", (keys.load(folder).name("check"),))
        self.key  # noqa: B018 - A sink that lacks it must not start.
        return self

    def add_salt(self, owner: str, salt: bytes) -> None:
        with self.transaction(durable=True):
            sealed = self._owner(owner)[1].seal(salt, "salt")
            self.db.execute("INSERT OR REPLACE INTO salts VALUES (?, ?)", (owner, sealed))

    def add_texts(self, texts: Sequence[tuple[int, str, str]]) -> None:
        """Each with its row and its run."""
        if not texts:
            return
        # No verdict rests on these, so they do not cost an exchange a second flush.
        with self.transaction(durable=False):
            for seq, run, text in texts:
                owner, key = self._owner_of_run(run)
                sealed = key.seal(text.encode(errors="replace"), "text", seq)
                self.db.execute("INSERT INTO texts VALUES (?, ?, ?)", (seq, owner, sealed))

    def drop_texts_from(self, seq: int) -> None:
        """A crash can leave text for rows that were never committed, whose numbers are reused."""
        with self.transaction(durable=True):
            self.db.execute("DELETE FROM texts WHERE seq >= ?", (seq,))

    def keep(
        self,
        kind: str,
        owner: str,
        space: str,
        new: Sequence[pieces.Piece],
        wholes: Sequence[pieces.Whole],
    ) -> None:
        """All of it, or with MissingPieceError none. A report must not outlive its ledger."""
        with self.transaction(durable=kind == "ledger" and bool(wholes)):
            id, key = self._owner(owner)
            for piece in new:
                self._add_piece(id, space, piece)
            for whole in wholes:
                name = self.key.name(kind, whole.sha256)
                if not self._one("SELECT 1 FROM holds WHERE owner = ? AND name = ?", id, name):
                    sealed = key.seal(msgspec.msgpack.encode(Held(space, whole)), "hold", name)
                    told = (space, *whole.runs) if whole.runs else (None, None, None)
                    values = (id, name, self._refer_to(space, whole.root), sealed, *told)
                    self.db.execute("INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    @contextmanager
    def transaction(self, *, durable: bool) -> Iterator[None]:
        if durable != self._durable:
            self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        with database.transaction(self.db):
            yield

    def has_owner(self, name: str) -> bool:
        return bool(self._one("SELECT 1 FROM owners WHERE name = ?", name))

    def forget_keys(self) -> None:
        self._keys.clear()
        self._owner_of_run.cache_clear()

    def _add_piece(self, owner: int, space: str, piece: pieces.Piece) -> None:
        name = self.key.name(space, piece.digest)
        if self.db.execute("UPDATE pieces SET owner = ? WHERE name = ?", (owner, name)).rowcount:
            return
        ids = [self._refer_to(space, child) for child in piece.children]
        plain = pieces.BRANCH + b"".join(piece.children) if ids else pieces.CHUNK + piece.packed
        sealed = self.key.below(space, piece.digest).seal(plain, "piece")
        values = (name, owner, pack(f">{len(ids)}q", *ids), sealed)
        self.db.execute("INSERT INTO pieces VALUES (NULL, ?, ?, 0, ?, ?)", values)

    def _refer_to(self, space: str, digest: bytes) -> int:
        if (id := self.piece_id(space, digest)) is None:
            raise MissingPieceError
        self.db.execute("UPDATE pieces SET refs = refs + 1 WHERE id = ?", (id,))
        return id

    def _owner(self, name: str) -> tuple[int, Key]:
        found = self._one("SELECT id, sealed FROM owners JOIN keys USING (id) WHERE name = ?", name)
        if found:
            try:
                return found[0], self._key_of(name, found[1])
            except keys.DamagedError:  # What it covered is lost, but recording must go on.
                self.db.execute("UPDATE owners SET name = NULL WHERE id = ?", found[:1])
        sealed = self.key.seal(secrets.token_bytes(32), "key", name)
        id = self.db.execute("INSERT INTO keys VALUES (NULL, ?)", (sealed,)).lastrowid or 0
        self.db.execute("INSERT INTO owners VALUES (?, ?)", (id, name))
        return id, self._key_of(name, sealed)

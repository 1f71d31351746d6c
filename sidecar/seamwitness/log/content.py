"""content.db: what can be erased without harming the log. Salts, masked text, judged ledgers."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Self

from seamwitness.log import database

CHUNK_BYTES = 64 * 1024
"""A ledger that grows at its end shares all its full chunks with its earlier versions."""

_SCHEMA = """
CREATE TABLE salts (owner TEXT PRIMARY KEY, salt BLOB NOT NULL);
CREATE TABLE texts (seq INTEGER PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE ledger_chunks (sha256 BLOB PRIMARY KEY, zlib BLOB NOT NULL);
CREATE TABLE ledger_files (sha256 TEXT PRIMARY KEY, chunks BLOB NOT NULL)
"""


def agent_owner(agent: str) -> str:
    """The owner of an agent's salt. A run's salt is owned by the run's id."""
    return f"agent:{agent}"


def ledger_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    view = memoryview(data)
    for start in range(0, len(data), CHUNK_BYTES):
        chunk = view[start : start + CHUNK_BYTES]
        yield sha256(chunk).digest(), chunk


class Content:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    @classmethod
    def for_writing(cls, path: Path) -> Self:
        return cls(database.open_for_writing(path, _SCHEMA))

    @classmethod
    def for_reading(cls, path: Path) -> Self:
        return cls(database.open_for_reading(path))

    def add_salt(self, owner: str, salt: bytes) -> None:
        self._write(True, "INSERT INTO salts VALUES (?, ?)", [(owner, salt)])

    def add_texts(self, texts: list[tuple[int, str]]) -> None:
        # No verdict rests on these, so they do not cost an exchange a second flush.
        self._write(False, "INSERT INTO texts VALUES (?, ?)", texts)

    def drop_texts_from(self, seq: int) -> None:
        """A crash can leave text for rows that were never committed, whose numbers are reused."""
        self._write(True, "DELETE FROM texts WHERE seq >= ?", [(seq,)])

    def add_ledger(self, chunks: Mapping[bytes, bytes], files: Mapping[str, bytes]) -> None:
        self._write(False, "INSERT OR IGNORE INTO ledger_chunks VALUES (?, ?)", [*chunks.items()])
        self._write(True, "INSERT OR IGNORE INTO ledger_files VALUES (?, ?)", [*files.items()])

    def salt(self, owner: str) -> bytes | None:
        return self._value("SELECT CAST(salt AS BLOB) FROM salts WHERE owner = ?", owner)

    def text(self, seq: int) -> str | None:
        text = self._value("SELECT CAST(text AS BLOB) FROM texts WHERE seq = ?", seq)
        return None if text is None else text.decode(errors="replace")

    def chunk(self, digest: bytes) -> bytes | None:
        return self._value("SELECT zlib FROM ledger_chunks WHERE sha256 = ?", digest)

    def ledger_file(self, digest: str) -> bytes | None:
        names = self._value("SELECT chunks FROM ledger_files WHERE sha256 = ?", digest)
        if names is None:
            return None
        chunks = (self.chunk(names[start : start + 32]) for start in range(0, len(names), 32))
        data = b"".join(zlib.decompress(chunk) for chunk in chunks if chunk)
        return data if sha256(data).hexdigest() == digest else None

    def _write(self, durable: bool, statement: str, values: Sequence[tuple[object, ...]]) -> None:
        if values:
            self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with database.transaction(self.db):
                self.db.executemany(statement, values)

    def _value(self, query: str, key: object) -> bytes | None:
        found = self.db.execute(query, (key,)).fetchone()
        return found[0] if found else None

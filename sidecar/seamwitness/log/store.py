"""log.db: signed rows and checkpoints as bytes. It checks nothing; the verifier does."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from seamwitness.log import database

type StoredRow = tuple[int, bytes, bytes]
"""Number, body and signature."""
type Subtree = tuple[int, int, bytes]
"""Its first leaf, the one after its last, and its root."""

_ROW = "seq, coalesce(CAST(body AS BLOB), x''), coalesce(CAST(signature AS BLOB), x'')"
_START = len('{"kind":"clock')
"""So much of a row tells its kind from the frequent ones."""
_NOTE = "coalesce(CAST(note AS BLOB), x'')"


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    @classmethod
    def for_writing(cls, path: Path) -> Self:
        schema = Path(__file__).with_name("schema.sql").read_text()
        return cls(database.open_for_writing(path, schema))

    @classmethod
    def for_caching(cls, path: Path) -> Self:
        """A copy that can be made again, and that threads take turns to add to."""
        db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        schema = Path(__file__).with_name("schema.sql").read_text()
        db.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; BEGIN; {schema}; END"
        )
        return cls(db)

    @classmethod
    def for_reading(cls, path: Path) -> Self:
        return cls(database.open_for_reading(path))

    def append(self, rows: Iterable[StoredRow], subtrees: Sequence[Subtree] = ()) -> None:
        """Returns once the rows are durable."""
        with database.transaction(self.db):
            self.db.executemany(
                "INSERT INTO rows VALUES (?, CAST(? AS TEXT), CAST(? AS TEXT))", rows
            )
            if subtrees:
                self.db.executemany("INSERT OR REPLACE INTO subtrees VALUES (?, ?, ?)", subtrees)

    def add_checkpoint(self, size: int, note: bytes) -> None:
        self.db.execute("INSERT INTO checkpoints VALUES (?, CAST(? AS TEXT))", (size, note))

    def rows(self, start: int = -(2**63), limit: int = -1) -> Iterator[StoredRow]:
        return self.db.execute(
            f"SELECT {_ROW} FROM rows WHERE seq >= ? ORDER BY seq LIMIT ?", (start, limit)
        )

    def run_rows(
        self, run: str, start: int, limit: int, mark: str = "", end: int = 2**62, kind: str = ""
    ) -> list[StoredRow]:
        """Those whose JSON has the `mark`, and whose kind begins so."""
        where = "seq >= ? AND seq < ? AND instr(body, ?) AND instr(body, ?) = 1 ORDER BY seq"
        return self._of_run(run, where, start, end, mark, f'{{"kind":"{kind}', limit)

    def run_rows_before(self, run: str, end: int, limit: int) -> list[StoredRow]:
        return self._of_run(run, "seq < ? ORDER BY seq DESC", end, limit)[::-1]

    def _of_run(self, run: str, where: str, *parameters: object) -> list[StoredRow]:
        return self.db.execute(
            f"""SELECT {_ROW} FROM rows WHERE instr(body, '"run_seq":')"""
            f""" AND substr(body, instr(body, '"run":"') + 7, 20) = ? AND {where} LIMIT ?""",
            (run, *parameters),
        ).fetchall()

    def bodies(self, kinds: Iterable[str]) -> Iterator[bytes]:
        """And of kinds that begin alike. Through no index, since a log's owner can forge one."""
        starts = [f'{{"kind":"{kind}"'[:_START] for kind in kinds]
        where = f"substr(body, 1, {_START}) IN ({', '.join('?' * len(starts))})"
        query = f"SELECT CAST(body AS BLOB) FROM rows NOT INDEXED WHERE {where} ORDER BY seq"
        return (body for (body,) in self.db.execute(query, starts))

    def subtree(self, start: int, end: int) -> bytes | None:
        query = "SELECT CAST(root AS BLOB) FROM subtrees WHERE start = ? AND stop = ?"
        return self._note(query, start, end)

    def key_rows(self) -> Iterator[StoredRow]:
        return self.db.execute(
            "SELECT seq, CAST(body AS BLOB), coalesce(CAST(signature AS BLOB), x'') FROM rows"
            """ WHERE body >= '{"kind":"key_ret' AND body < '{"kind":"key_rou' ORDER BY seq"""
        )

    def size(self) -> int:
        """By its last row's number, which takes no time."""
        return int(self.db.execute("SELECT coalesce(max(seq) + 1, 0) FROM rows").fetchone()[0])

    def count(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM rows").fetchone()[0])

    def checkpoints(self) -> Iterator[tuple[int, bytes]]:
        return self.db.execute(f"SELECT size, {_NOTE} FROM checkpoints ORDER BY size")

    def checkpoints_between(self, after: int, last: int) -> list[bytes]:
        query = f"SELECT {_NOTE} FROM checkpoints WHERE size > ? AND size <= ? ORDER BY size"
        return [note for (note,) in self.db.execute(query, (after, last))]

    def newest_checkpoint(self) -> bytes | None:
        return self._note(f"SELECT {_NOTE} FROM checkpoints ORDER BY size DESC LIMIT 1")

    def checkpoint(self, size: int | None) -> tuple[int, bytes] | None:
        """The one of this size, or the newest."""
        where, given = ("", ()) if size is None else ("WHERE size = ?", (size,))
        query = f"SELECT size, {_NOTE} FROM checkpoints {where} ORDER BY size DESC LIMIT 1"
        found: tuple[int, bytes] | None = self.db.execute(query, given).fetchone()
        return found

    def checkpoint_from(self, size: int) -> bytes | None:
        """The first checkpoint of at least this size."""
        return self._note(
            f"SELECT {_NOTE} FROM checkpoints WHERE size >= ? ORDER BY size LIMIT 1", size
        )

    def _note(self, query: str, *parameters: int) -> bytes | None:
        found = self.db.execute(query, parameters).fetchone()
        return found[0] if found else None

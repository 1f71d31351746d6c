"""Taking things out of content.db. Each step is small, and leaves a state to go on from."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from struct import iter_unpack

from seamwitness.log.content.writing import ContentWriter

_ROWS = 200
_PAGES = 500
_PIECE_BYTES = 1 << 20


def destroy(content: ContentWriter, owners: Iterable[str], purge: tuple[str, int] | None) -> None:
    """Overwrites their keys. `purge`, a space and a run's number, dooms others' holds as well."""
    db = content.db
    with content.transaction(durable=True):
        for name in owners:
            db.execute("DELETE FROM salts WHERE owner = ?", (name,))
            found = db.execute("UPDATE owners SET name = NULL WHERE name = ? RETURNING id", (name,))
            for (id,) in found.fetchall():
                with db.blobopen("keys", "sealed", id) as key:
                    key.write(bytes(len(key)))
        if purge:
            db.execute("INSERT INTO purges VALUES (?, ?)", purge)
    content.forget_keys()


def owners(content: ContentWriter) -> list[str]:
    return [name for (name,) in content.db.execute("SELECT name FROM owners WHERE name NOT NULL")]


def unpurged(content: ContentWriter, space: str, runs: list[int]) -> list[int]:
    """Those of these runs that a kept ledger still tells of."""
    query = "SELECT DISTINCT first, last FROM holds WHERE space = ?"
    spans = content.db.execute(query, (space,)).fetchall() if runs else []
    return [run for run in runs if any(first <= run <= last for first, last in spans)]


def used_bytes(content: ContentWriter) -> int:
    db = content.db
    return (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _pragma(db, "page_size")


def step(content: ContentWriter) -> bool:
    """Deletes a little of what nobody holds, or shortens the file. False if nothing was left."""
    db = content.db
    with content.transaction(durable=False):
        if _purge(db) or _release(db) or _drop_pieces(db):
            return True
    if not _pragma(db, "freelist_count") or not _pragma(db, "auto_vacuum"):
        return False
    db.executescript(f"PRAGMA incremental_vacuum({_PAGES})")
    return True


def empty_wal(content: ContentWriter) -> bool:
    """It holds pages as they were before. False while a reader, such as a backup, needs them."""
    db, patience = content.db, _pragma(content.db, "busy_timeout")
    db.execute("PRAGMA busy_timeout = 0")
    try:
        return not _pragma(db, "wal_checkpoint(TRUNCATE)")
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience}")


def _purge(db: sqlite3.Connection) -> bool:
    for id, space, number in db.execute("SELECT rowid, * FROM purges LIMIT 1").fetchall():
        if not _drop_holds(db, "space = ? AND last >= ? AND first <= ?", space, number, number):
            db.execute("DELETE FROM purges WHERE rowid = ?", (id,))
        return True
    return False


def _release(db: sqlite3.Connection) -> bool:
    for (id,) in db.execute("SELECT id FROM owners WHERE name IS NULL LIMIT 1").fetchall():
        texts = f"DELETE FROM texts WHERE seq IN (SELECT seq FROM texts {_some('owner = ?')})"
        owned = f"SELECT id FROM pieces {_some('owner = ?')}"
        if not (
            db.execute(texts, (id,)).rowcount
            or _drop_holds(db, "owner = ?", id)
            or db.execute(f"UPDATE pieces SET owner = NULL WHERE id IN ({owned})", (id,)).rowcount
        ):
            db.execute("DELETE FROM owners WHERE id = ?", (id,))
        return True
    return False


def _drop_holds(db: sqlite3.Connection, which: str, *parameters: object) -> bool:
    found = db.execute(
        f"SELECT owner, name, piece FROM holds {_some(which)}", parameters
    ).fetchall()
    db.executemany("DELETE FROM holds WHERE owner = ? AND name = ?", (row[:2] for row in found))
    _let_go(db, (row[2] for row in found))
    return bool(found)


def _drop_pieces(db: sqlite3.Connection) -> bool:
    unused = (
        f"SELECT id, children, length(sealed) FROM pieces {_some('owner IS NULL AND refs = 0')}"
    )
    size, children = 0, list[int]()
    for id, packed, length in (found := db.execute(unused).fetchall()):
        db.execute("DELETE FROM pieces WHERE id = ?", (id,))
        children += [child for (child,) in iter_unpack(">q", packed)]
        if (size := size + length) > _PIECE_BYTES or len(children) > _ROWS:
            break
    _let_go(db, children)
    return bool(found)


def _let_go(db: sqlite3.Connection, pieces: Iterable[int]) -> None:
    counts = ((count, id) for id, count in Counter(pieces).items())
    db.executemany("UPDATE pieces SET refs = refs - ? WHERE id = ?", counts)


def _some(which: str) -> str:
    return f"WHERE {which} LIMIT {_ROWS}"


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchall()[0][0])

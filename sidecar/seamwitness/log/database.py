"""How the log and the content store open their SQLite files."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from seamwitness.errors import SeamwitnessError

SCHEMA_VERSION = 1
_BACKUP = int.from_bytes(b"SWbk")
"""The `application_id` of a copy. It is in the file, so it goes wherever that is put."""
_WAL_BYTES = 64 * 2**20


def open_for_writing(path: Path, schema: str) -> sqlite3.Connection:
    if not path.exists():
        path.touch(0o600)
    if has_wal(path):
        _write_again(Path(f"{path}-wal"))
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")  # Without it, macOS does not flush the drive's cache.
    # A long reader, such as a backup, makes the WAL grow. Afterwards the room is given back.
    db.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
    # Leaves the -wal and -shm files, without which a read-only mount cannot be opened.
    db.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
    if _version(db, path) == 0:
        db.executescript(f"BEGIN; {schema}; PRAGMA user_version = {SCHEMA_VERSION}; COMMIT")
    return db


def open_for_reading(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise SeamwitnessError(
            f"there is no {path.name} in {path.parent}; give --data the folder of `serve`,"
            " or the one that `run` names below its report"
        )
    # A copy that has no WAL is whole, and may lie where SQLite could not create one.
    mode = "mode=ro" if has_wal(path) else "immutable=1"
    uri = f"{path.resolve().as_uri()}?{mode}"
    db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA trusted_schema = OFF")
    _version(db, path)
    return db


def back_up(source: Path, target: Path, progress: Callable[[int], None]) -> None:
    """As it was at one moment, while its writer goes on. `progress` is given pages."""
    with closing(open_for_reading(source)) as db, transaction(db):
        db.execute("SELECT count(*) FROM sqlite_schema")  # Without it, each commit restarts it.
        target.touch(0o600, exist_ok=False)
        with closing(sqlite3.connect(target, isolation_level=None)) as copy:
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            db.backup(copy, pages=2000, progress=lambda _, left, total: progress(total - left))
            copy.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA application_id = {_BACKUP}")


def refuse_a_backup(path: Path) -> None:
    """By the main file alone: a WAL beside it may be of the log that it was unpacked over."""
    if not path.is_file():
        return
    uri = f"{path.resolve().as_uri()}?immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as db, suppress(sqlite3.DatabaseError):
        if db.execute("PRAGMA application_id").fetchone() == (_BACKUP,):
            raise SeamwitnessError(
                f"{path} is a backup, and adding to it could be a fork; go on under a new key"
                f" with `seamwitness restore {path.parent} --data {path.parent}`"
            )


def has_wal(path: Path) -> bool:
    return Path(f"{path}-wal").exists()


def close_for_copying(db: sqlite3.Connection) -> None:
    """Leave everything in the main file, so that a copy of it alone is whole."""
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    db.close()


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN")
    with db:
        yield


def snapshot(db: sqlite3.Connection) -> AbstractContextManager[None]:
    """For reading a log that may be growing. A caller may have taken one already."""
    return nullcontext() if db.in_transaction else transaction(db)


def _write_again(wal: Path) -> None:
    """After a failed fsync, Linux goes on showing bytes that it will never put on the disk.

    SQLite would take them for a commit, and a power cut would then lose all that came after them.
    """
    with wal.open("r+b", buffering=0) as file:
        while data := file.read(2**20):
            os.pwrite(file.fileno(), data, file.tell() - len(data))
        os.fsync(file.fileno())


def _version(db: sqlite3.Connection, path: Path) -> int:
    try:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise SeamwitnessError(f"cannot read {path}: {error}") from None
    if version > SCHEMA_VERSION:
        raise SeamwitnessError(f"{path} was written by a later Seamwitness; upgrade to open it")
    return version

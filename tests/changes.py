"""Changes to a stored log, as someone with sqlite3 would make them."""

import shutil
import sqlite3
from contextlib import closing

import stranger
from seamwitness.layout import DataFolder
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.log.verify import verify

SIZE = 16
"""The row after the last of so many is the first."""
SHIFT = (
    "UPDATE rows SET seq = -seq - 1 WHERE seq >= {at};"
    "UPDATE rows SET seq = -seq - 1 + {by} WHERE seq < 0;"
)
CHANGES = {
    "edit": lambda n: f"UPDATE rows SET body = replace(body, '\"v\":1', '\"v\":2') WHERE seq = {n}",
    "edit the signature": lambda n: (
        f"UPDATE rows SET signature = (SELECT signature FROM rows WHERE seq = {(n + 1) % SIZE})"
        f" WHERE seq = {n}"
    ),
    "delete": lambda n: f"DELETE FROM rows WHERE seq = {n}",
    "delete and renumber": lambda n: (
        f"DELETE FROM rows WHERE seq = {n};" + SHIFT.format(at=n, by=-1)
    ),
    "insert": lambda n: (
        SHIFT.format(at=n, by=1)
        + f"INSERT INTO rows SELECT {n}, body || ' ', signature FROM rows WHERE seq = {n + 1}"
    ),
    "insert a copy": lambda n: (
        SHIFT.format(at=n, by=1)
        + f"INSERT INTO rows SELECT {n}, body, signature FROM rows WHERE seq = {n + 1}"
    ),
    "renumber": lambda n: SHIFT.format(at=n, by=100),
    "reorder": lambda n: (
        f"UPDATE rows SET seq = -1 WHERE seq = {n};"
        f"UPDATE rows SET seq = {n} WHERE seq = {(n + 1) % SIZE};"
        f"UPDATE rows SET seq = {(n + 1) % SIZE} WHERE seq = -1"
    ),
}


def changed_copy(original, path, script):
    shutil.rmtree(path, ignore_errors=True)
    folder = DataFolder(shutil.copytree(original.root, path))
    with closing(sqlite3.connect(folder.log)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for (name,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            db.execute(f"DROP TRIGGER {name}")
        db.executescript(script)
    return folder


def check(folder, *kept, key=None, **options):
    key = key or Verifier.load(folder.public_key)
    return verify(Store.for_reading(folder.log), key, kept, **options)


def check_twice(folder, *kept, key=None, **options):
    """A verifier that was written from the format's page must agree."""
    result = check(folder, *kept, key=key, **options)
    if not key and not any("--every-signature" in line for line in result.not_checked):
        assert stranger.verdict(folder.log, folder.public_key.read_text(), kept) == result.status
    return result


def newest(folder):
    return Store.for_reading(folder.log).newest_checkpoint()

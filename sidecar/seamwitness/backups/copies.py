"""Copying a data folder that may be in use, and checking the copy."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path

from seamwitness import layout
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.layout import DataFolder
from seamwitness.ledgers import folders
from seamwitness.log import database, verify
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store

type Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]
"""Given what is being done and its total, it gives what to call with how much is done."""
type Secrets = dict[str, bytes]
"""By their place in a data folder. They stay in memory, off the volume that holds the log."""

FINGERPRINT_KEY = "keys/fingerprint.key"
CONTENT_KEY = "content-key/content.key"


def copy(source: DataFolder, target: DataFolder, progress: Progress) -> None:
    """The log goes first: what a row needs is written before it, so the later copies have it."""
    for name in (source.log.name, source.content.name):
        with progress(f"Copying {name}", None) as done:
            database.back_up(source.root / name, target.root / name, done)
    shutil.copy(source.public_key, target.public_key)
    for folder in sorted(source.received.glob("*/")):
        _copy_received(folder, target.received / folder.name)


def _copy_received(source: Path, target: Path) -> None:
    """The proxy writes there, and no link of its making may bring a key into the copy."""
    layout.make_private_folder(target)
    descriptor = os.open(source, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        for name in os.listdir(descriptor):  # noqa: PTH208
            with folders.open_file(descriptor, name) as file, (target / name).open("wb") as out:
                shutil.copyfileobj(file, out)
    finally:
        os.close(descriptor)


def secrets(folder: DataFolder) -> Secrets:
    """Never the log's own keys, which no restore needs, nor a key that was given from outside."""
    content_key = [] if folder.content_key_file else [folder.content_key]
    own = [folder.fingerprint_key, *content_key, folder.api_token]
    paths = [*own, *sorted(folder.ca.parent.glob("[!.]*"))]
    return {str(p.relative_to(folder.root)): p.read_bytes() for p in paths if p.is_file()}


def check(folder: DataFolder, key: Verifier, progress: Progress) -> int:
    """The number of its rows."""
    store = Store.for_reading(folder.log)
    with closing(store.db), progress("Checking the log", None) as done:
        found = verify.verify(store, key, progress=done)
    if found.problems:
        raise TamperedError(f"the log does not verify: {found.problems[0].message}")
    if not found.rows:
        raise SeamwitnessError("the log is empty, so there is nothing to keep")
    with closing(database.open_for_reading(folder.content)) as db:
        try:
            (said,) = db.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            said = str(error)
    if said != "ok":
        raise SeamwitnessError(f"content.db is damaged: {' '.join(said.split())}")
    return found.rows


def flush(root: Path) -> None:
    """Makes all that lies under a folder durable."""
    for path in [*root.rglob("*"), root]:
        if not path.is_symlink():
            layout.sync_folder(path)

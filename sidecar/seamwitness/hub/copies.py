"""Local copies of logs, so that a sidecar's own readers can read them.

They are a cache: each is brought up to date before it is used, is verified like any log, and can be
thrown away at any time. They have no content and no salts, which never leave a sidecar.
"""

import gc
import shutil
import tempfile
import threading
from pathlib import Path
from weakref import WeakSet

from seamwitness import layout
from seamwitness.api.common import Reader
from seamwitness.hub.database import Connection, Database, one
from seamwitness.hub.logs import Log
from seamwitness.log import database as sqlite
from seamwitness.log import merkle, proofs
from seamwitness.log.content import Content
from seamwitness.log.content.writing import ContentWriter
from seamwitness.log.cosignatures import Cosignatures
from seamwitness.log.notes import row_note
from seamwitness.log.store import Store
from seamwitness.review.desk import Desk
from seamwitness.settings import Settings

MOST_COPIES = 200
"""Each keeps a dozen files open."""
_MOST_LEAVING = 10
_BATCH = 5000


class Copy(Reader):
    def __init__(
        self, settings: Settings, stopping: threading.Event, database: Database, log: Log
    ) -> None:
        super().__init__(settings, stopping)
        self.tree = merkle.Tree()
        self._database, self._log, self._copying = database, log, threading.Lock()
        layout.publish(settings.folder.public_key, log.key)
        self._store = Store.for_caching(settings.folder.log)

    def __del__(self) -> None:
        """Once it is neither kept nor in use."""
        self.close()
        self._store.db.close()
        shutil.rmtree(self.settings.data, ignore_errors=True)

    def desk(self) -> Desk:
        self.catch_up()  # For a feed, which goes on asking.
        return super().desk()

    def catch_up(self) -> None:
        with self._copying:
            while self._copy_some():
                pass

    def _copy_some(self) -> bool:
        with self._database.connection() as db:
            found, notes = _after(db, self._log, self.tree.size)
        if not found:
            return False
        tree, subtrees = merkle.Tree(self.tree.size, self.tree.peaks), []
        for _, body, signature in found:
            leaf = merkle.leaf_hash(row_note(body, signature))
            subtrees += proofs.worth_keeping(tree, leaf)
            tree.append(leaf)
        self._store.append(found, subtrees)
        self.tree = tree
        with sqlite.transaction(self._store.db):
            for size, note, cosignature in notes:
                self._store.add_checkpoint(size, note)
                if cosignature:
                    Cosignatures(self._store).keep(size, self._database.cosigner.key, cosignature)
        return len(found) == _BATCH

    def _opened_folder(self) -> layout.DataFolder:
        return self.settings.folder


class Copies:
    def __init__(self, settings: Settings, database: Database, stopping: threading.Event) -> None:
        self._database, self._stopping, self._settings = database, stopping, settings
        self._root = tempfile.TemporaryDirectory(prefix="seamwitness-hub-")
        self._empty = layout.DataFolder(Path(self._root.name))
        sqlite.close_for_copying(ContentWriter.for_writing(self._empty).db)
        self.no_content = Content.for_reading(self._empty)
        self._kept: dict[tuple[int, str, str], Copy] = {}
        """The one that was used last comes last."""
        self._leaving: WeakSet[Copy] = WeakSet()
        self._lock = threading.Lock()

    def of(self, log: Log) -> Copy:
        with self._lock:
            copy = self._kept.pop(name := (log.id, log.key, log.team), None)
            # It can be ahead of `log` by a moment, or because the database went back to a backup.
            if not copy or (copy.tree.size >= log.size and copy.tree.peaks != log.peaks):
                copy = copy if copy and self._is_still_so(copy, log) else self._new(log)
            self._kept[name] = copy
            self._make_room(log.size - copy.tree.size)
        copy.catch_up()
        return copy

    def close(self) -> None:
        self._root.cleanup()

    def _is_still_so(self, copy: Copy, log: Log) -> bool:
        with self._database.connection() as db:
            query = "SELECT 1 FROM logs WHERE id = %s AND size >= %s AND size > %s"
            return bool(db.execute(query, [log.id, copy.tree.size, log.size]).fetchone())

    def _new(self, log: Log) -> Copy:
        own = {"data": Path(tempfile.mkdtemp(dir=self._root.name))}
        settings = self._settings.model_copy(
            update=own | {"content_key_file": self._empty.content_key}
        )
        settings.folder.content.symlink_to(self._empty.content)
        return Copy(settings, self._stopping, self._database, log)

    def _make_room(self, coming: int) -> None:
        while len(self._kept) > 1 and (
            len(self._kept) > MOST_COPIES
            or coming + sum(c.tree.size for c in self._kept.values()) > self._settings.history_rows
        ):
            self._leaving.add(self._kept.pop(next(iter(self._kept))))
        # A request's cycles may still refer to them, and a loader may have frozen those.
        sizes = [copy.tree.size for copy in self._leaving]
        if len(sizes) > _MOST_LEAVING or sum(sizes) > self._settings.history_rows // 4:
            self._leaving.clear()
            gc.unfreeze()
            gc.collect()


def _after(
    db: Connection, log: Log, start: int
) -> tuple[list[tuple[int, bytes, bytes]], list[tuple[int, bytes, bytes | None]]]:
    """By its key too: once the database has gone back to a backup, its id may be another's."""
    query = "SELECT coalesce(unfinished, size) FROM logs WHERE (id, key, team) = (%s, %s, %s)"
    if (end := min(one(db, query, log.id, log.key, log.team) or 0, start + _BATCH)) <= start:
        return [], []
    queries = (
        "SELECT seq, body, signature FROM rows WHERE log = %s AND seq >= %s AND seq < %s",
        "SELECT size, note, cosignature FROM checkpoints WHERE log = %s"
        " AND size > %s AND size <= %s",
    )
    found, notes = (db.execute(q, [log.id, start, end], binary=True).fetchall() for q in queries)
    return sorted(found), notes

"""What is open and in force now, for readers that need no history. It holds no rows."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.runs.state import State
from seamwitness.sink import snapshot
from seamwitness.sink.replay import Replay


class StateView:
    def __init__(self, folder: DataFolder) -> None:
        self.folder = folder
        self._store, self._key = Store.for_reading(folder.log), Verifier.load(folder.public_key)
        self._replay = Replay(folder, self._store, self._key)
        self._lock = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[Replay]:
        """Up to date, and still. Be brief: each check of a named token waits."""
        with self._lock:
            if self._store.size() - self._replay.follower.tree.size > snapshot.LARGE:
                self._replay = Replay(self.folder, self._store, self._key)
            self._replay.catch_up()
            yield self._replay

    def current(self) -> State:
        """Another thread's call may add to it, so copy a collection before going through it."""
        with self.held() as replay:
            return replay.state

    def close(self) -> None:
        self._store.db.close()

    def row(self, seq: int) -> rows.AnyRow:
        with self.held() as replay:
            return replay.follower.read_again(seq, 1)[0]

    def newest_checkpoint(self) -> bytes | None:
        with self.held():
            return self._store.newest_checkpoint()

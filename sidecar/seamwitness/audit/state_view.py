"""What is open and in force now, for readers that need no history. It holds no rows."""

import threading

from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.runs.state import State
from seamwitness.sink.replay import Replay


class StateView:
    def __init__(self, folder: DataFolder) -> None:
        store = Store.for_reading(folder.log)
        self._replay = Replay(folder, store, Verifier.load(folder.public_key))
        self._lock = threading.Lock()

    def current(self) -> State:
        """Another thread's call may add to it, so copy a collection before going through it."""
        with self._lock:
            return self._replay.catch_up()

    def row(self, seq: int) -> rows.AnyRow:
        with self._lock:
            self._replay.catch_up()  # For its key.
            return self._replay.follower.read_again(seq, 1)[0]

    def newest_checkpoint(self) -> bytes | None:
        with self._lock:
            self._replay.catch_up()
            return self._replay.follower.store.newest_checkpoint()

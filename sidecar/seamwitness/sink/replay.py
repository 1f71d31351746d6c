"""The state of a log, from its snapshot if it has one, kept up to date. It holds no rows."""

import logging
from collections.abc import Callable

from seamwitness.layout import DataFolder
from seamwitness.log.follower import Follower
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.runs.state import State
from seamwitness.sink import snapshot

logger = logging.getLogger(__name__)


class Replay:
    def __init__(
        self,
        folder: DataFolder,
        store: Store,
        verifier: Verifier,
        progress: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.follower, self.state = Follower(store, verifier), State()
        self.resumed_at = 0
        if (size := store.size()) >= snapshot.LARGE:
            try:
                self._resume(folder)
            except snapshot.UnusableError as why:
                logger.warning("the snapshot %s; checking all %s rows", why, f"{size:,}")
                self.follower, self.state = Follower(store, verifier), State()
        self.catch_up(progress)

    def catch_up(self, progress: Callable[[int], None] = lambda _: None) -> State:
        for row in self.follower.new_rows():
            self.state.apply(row)
            progress(row.seq)
        return self.state

    def _resume(self, folder: DataFolder) -> None:
        follower = self.follower
        key = follower.keyring.current
        follower.tree, self.state = snapshot.read(folder, follower.store, follower.keyring)
        size = follower.tree.size
        self.catch_up()
        if follower.keyring.current is not key:  # A rotation that the index did not show.
            raise snapshot.UnusableError("is not signed by the log's current key")
        self.resumed_at = size

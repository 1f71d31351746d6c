"""Loads the API's view, which holds every row, so that nothing else waits for it or dies of it."""

import gc
import logging
import threading
from contextlib import suppress

from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.layout import DataFolder
from seamwitness.log.store import Store

AT_ONCE = 50_000
"""A caller that is fewer rows behind reads them itself."""
WAIT_SECONDS = 10
_WAITERS = 8
"""Requests share a few dozen threads."""
_LOADING = "the API is still reading the log's history; try again shortly"
logger = logging.getLogger(__name__)


class NotLoadedError(SinkDownError):
    """As with a sink that is down, the request was right and may succeed later."""


class Loader:
    def __init__(self, folder: DataFolder, most_rows: int) -> None:
        self._folder, self._most_rows = folder, most_rows
        self._store = Store.for_reading(folder.log)
        self._view: LogView | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._waiters = threading.Semaphore(_WAITERS)

    def view(self) -> LogView:
        with self._lock:
            if (size := self._store.size()) > self._most_rows:
                raise NotLoadedError(self._too_large("has more", "are not to be had"))
            view = self._view = self._view or LogView(self._folder)
            if not self._is_loading() and size - view.size > AT_ONCE and not view.is_broken:
                self._thread = threading.Thread(target=_load, args=[view, size], daemon=True)
                self._thread.start()
        if self._thread and self._is_loading():
            if self._waiters.acquire(blocking=False):
                self._thread.join(WAIT_SECONDS)
                self._waiters.release()
            if self._is_loading():
                raise NotLoadedError(_LOADING)
        return view

    def warning(self) -> str | None:
        """Loads nothing."""
        with self._lock:
            size = self._store.size()
        if size > self._most_rows:
            return self._too_large("has more", "are not to be had")
        if size > 0.8 * self._most_rows:
            return self._too_large("will soon have more", "will then stop")
        return _LOADING if self._is_loading() else None

    def close(self) -> None:
        self._store.db.close()
        if self._view:
            self._view.store.db.close()
            self._view.content.db.close()

    def _is_loading(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def _too_large(self, has: str, fate: str) -> str:
        return (
            f"the log {has} than the {self._most_rows:,} rows that the API holds in memory, so"
            f" reports and lists {fate}; recording goes on. Raise --history-rows, or begin a new"
            " log with `seamwitness restore`"
        )


def _load(view: LogView, size: int) -> None:
    def progress(seq: int) -> None:
        if seq % 10_000 == 0:
            gc.freeze()  # A collection that walked millions of rows would stop every thread.
        if seq and seq % 250_000 == 0:
            logger.info("read %s of %s rows of the history", f"{seq:,}", f"{size:,}")

    # The next caller meets the same error, and can tell someone.
    with suppress(SeamwitnessError), view.current(progress):
        pass

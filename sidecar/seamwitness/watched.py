"""A value that is loaded from files, and loaded again when they change."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from seamwitness.errors import SeamwitnessError, describe

_RETRY_SECONDS = 5
logger = logging.getLogger(__name__)


class Watched[T]:
    """At the start, bad files are an error. Later they leave the value as it was.

    So a certificate and its key can be replaced one after the other.
    """

    def __init__(self, what: str, load: Callable[[T | None], T], *paths: Path | None) -> None:
        self._what = what
        self._load = load
        self._paths = [path for path in paths if path]
        self._seen = self._stamps()
        self._failure: tuple[str, float] | None = None
        self.value = load(None)

    def refreshed(self, is_stale: bool = False) -> T:
        """Costs a `stat` for each file while nothing changes."""
        stamps = self._stamps()
        if self._failure:
            is_stale = time.monotonic() > self._failure[1] + _RETRY_SECONDS
        if is_stale or stamps != self._seen:
            self._seen = stamps
            try:
                self.value, self._failure = self._load(self.value), None
            except (SeamwitnessError, OSError) as error:
                if not self._failure or self._failure[0] != describe(error):
                    logger.warning("keeping %s as it was: %s", self._what, describe(error))
                self._failure = describe(error), time.monotonic()
        return self.value

    def _stamps(self) -> list[tuple[int, int, int] | None]:
        return [_stamp(path) for path in self._paths]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns

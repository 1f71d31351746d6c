"""Watches the room on the log's disk. Once it is full nothing passes, so it warns well before."""

import logging
import shutil
from collections import deque
from itertools import pairwise
from math import inf

from seamwitness.settings import Settings

SAMPLE_SECONDS = 10
_SPANS = ((36, 2 * 3600), (360, inf))
"""Six minutes' and an hour's samples, each with how far ahead it may be trusted."""
_QUIET_SECONDS = 3600
logger = logging.getLogger(__name__)


class Disk:
    def __init__(self, settings: Settings) -> None:
        self.seconds_left = inf
        self._settings = settings
        self._samples: deque[tuple[float, int]] = deque(maxlen=_SPANS[-1][0] + 1)
        self._quiet_until, self._warned_at = 0.0, 0
        self._look()

    def tick(self, now: float) -> None:
        self._look()
        if self._samples and now < self._samples[-1][0] + SAMPLE_SECONDS:
            return
        self._samples.append((now, self.free))
        self.seconds_left = min(self._foresee(*span) for span in _SPANS)
        if not (warning := self.warning):
            if self._warned_at:
                logger.info("the log's disk has room again", extra={"event": "disk"})
            self._warned_at = 0
        elif now >= self._quiet_until or self.free < self._warned_at // 2:
            logger.warning("%s", warning, extra={"event": "disk"})
            self._quiet_until, self._warned_at = now + _QUIET_SECONDS, max(self.free, 1)

    @property
    def warning(self) -> str | None:
        is_filling = self.seconds_left < 3600 * self._settings.disk_warn_hours
        if not (is_filling or 100 * self.free < self._settings.disk_warn_percent * self.size):
            return None
        soon = f", and is full in {self.seconds_left / 3600:.1f} hours at this rate"
        return (
            f"the disk of {self._settings.data} has {self.free >> 20:,} MiB left"
            f" ({self.free / self.size:.1%}){soon if is_filling else ''};"
            " make room, since nothing passes once it is full"
        )

    def _look(self) -> None:
        _, used, self.free = shutil.disk_usage(self._settings.data)
        self.size = max(used + self.free, 1)  # As in df, without what is reserved for root.

    def _foresee(self, count: int, horizon: float) -> float:
        """By the slowest third of the span, so that one large file is no trend."""
        if len(self._samples) <= count:
            return inf
        points = [self._samples[-1 - count * third // 3] for third in (3, 2, 1, 0)]
        rate = min((was - free) / (now - then) for (then, was), (now, free) in pairwise(points))
        return self.free / rate if self.free < rate * horizon and rate > 0 else inf

"""How much each agent has stored in the last 24 hours, in rows of at most a KiB.

It is a file of its own and no fold over the log, since rows do not tell of the content and the
ledgers that are stored beside them. No verdict rests on it, and a crash loses a few seconds.
"""

import logging
import time
from collections import Counter
from pathlib import Path

import msgspec

from seamwitness.errors import describe
from seamwitness.log import rows

ROW_BYTES = 1024
HOURS = 24
NOBODY = ""
"""Charged with the refusals of clients that have no valid token."""
logger = logging.getLogger(__name__)


class Usage:
    def __init__(self, path: Path) -> None:
        self.totals: Counter[str] = Counter()
        self._path = path
        self._hours = {hour: Counter(used) for hour, used in _load(path).items()}
        self._hour = -1
        self._changed = False
        self.advance(time.time())

    def added(self, row: rows.AnyRow, size: int) -> None:
        if not isinstance(row, rows.Refusal):
            if row.agent:
                self.charge(row.agent, size)
        elif row.reason != "quota":  # Or an agent that keeps trying would never be let in again.
            self.charge(row.agent or NOBODY, size)

    def charge(self, agent: str, size: int) -> None:
        count = -(-size // ROW_BYTES)
        self._current[agent] += count
        self.totals[agent] += count
        self._changed = True

    def advance(self, now: float) -> None:
        if (current := int(now // 3600)) == self._hour:
            return
        kept: dict[int, Counter[str]] = {current: Counter()}
        for hour, used in self._hours.items():
            # After a clock was set back, its "future" would otherwise never expire.
            if hour >= current - HOURS:
                kept.setdefault(min(hour, current), Counter()).update(used)
        self._hours, self._hour, self._current = kept, current, kept[current]
        self.totals = sum(kept.values(), Counter())

    def seconds_until_below(self, agent: str, limit: int, now: float) -> int:
        left = self.totals[agent]
        for hour in sorted(self._hours):
            if (left := left - self._hours[hour][agent]) < limit:
                break
        return max(1, (hour + HOURS + 1) * 3600 - int(now))

    def save(self) -> None:
        if not self._changed:
            return
        draft = self._path.with_suffix(".draft")
        try:
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode({h: dict(u) for h, u in self._hours.items()}))
            draft.replace(self._path)
        except OSError:
            return  # Rows may still fit, and if they do not, the writer says so.
        self._changed = False


def _load(path: Path) -> dict[int, dict[str, int]]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[int, dict[str, int]])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        cause = describe(error) if isinstance(error, OSError) else f"{path} is damaged"
        logger.warning("%s; every agent's quota starts afresh", cause)
        return {}

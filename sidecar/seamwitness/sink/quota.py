"""Keeps one agent from filling the disk and so stopping the others.

At its quota an agent can begin nothing new. What it has begun gets a tenth more, and is then cut.
"""

import logging
import time
from heapq import nlargest
from math import inf

from seamwitness.settings import Settings
from seamwitness.sink.disk import Disk
from seamwitness.sink.usage import NOBODY, ROW_BYTES, Usage

GRACE = 1.1
NEAR = 0.8
LEAST_BY_DISK = 10_000
"""However full the disk is, an agent that has stored little is not the one to stop."""
_SAVE_SECONDS = 5
_QUIET_SECONDS = 3600
logger = logging.getLogger(__name__)


class Quota:
    def __init__(self, settings: Settings, usage: Usage, disk: Disk) -> None:
        self._usual, self._own = settings.quota_rows, settings.agent_quota
        self._usage, self._disk = usage, disk
        self._save_at = 0.0
        self._quiet_until: dict[tuple[str, bool], float] = {}

    def limit(self, agent: str) -> float:
        if not (rows := self._own.get(agent, self._usual)):
            return inf
        # A third of what is left is a quarter of what was free before it began.
        rows = min(rows, max(LEAST_BY_DISK, self._disk.free // 3 // ROW_BYTES))
        return rows if agent != NOBODY else rows / 100

    def share(self, agent: str) -> float:
        return self._usage.totals[agent] / self.limit(agent)

    def is_spent(self, agent: str) -> bool:
        return self.share(agent) >= 1

    def is_overdrawn(self, agent: str) -> bool:
        return self.share(agent) >= GRACE

    def retry_after(self, agent: str) -> int:
        if not self.is_spent(agent):
            return 0
        return self._usage.seconds_until_below(agent, int(self.limit(agent)), time.time())

    def fullest(self, count: int) -> list[tuple[str, int, int]]:
        """Each agent with what it has used, and its limit or 0."""
        totals = self._usage.totals
        agents = nlargest(count, totals.keys() - {NOBODY}, lambda a: (self.share(a), totals[a]))
        return [(a, totals[a], 0 if self.limit(a) == inf else int(self.limit(a))) for a in agents]

    def tick(self, now: float) -> None:
        self._usage.advance(time.time())
        if now < self._save_at:
            return
        self._save_at = now + _SAVE_SECONDS
        self._usage.save()
        for agent, used, limit in self.fullest(10):
            if text := warning(agent, used, limit):
                key = (agent, used >= limit)
                if now >= self._quiet_until.get(key, 0):
                    self._quiet_until[key] = now + _QUIET_SECONDS
                    logger.warning("%s", text, extra={"event": "quota", "agent": agent})


def warning(agent: str, used: int, limit: int) -> str | None:
    if not limit or used < NEAR * limit:
        return None
    state = ", and is refused" if used >= limit else ""
    return (
        f"{agent} has used {used:,} of its {limit:,} rows for 24 hours{state};"
        " --agent-quota raises that, if the disk has room"
    )

"""When no proxy worker could record, as the starts and stops tell it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from seamwitness.log import rows


class Downtime(Struct):
    cause: Literal["before", "stopped", "worker", "crash"]
    """Before the first worker; an orderly stop; the last worker was lost; the sink was."""
    since: datetime | None
    """For a crash, the last moment known to be before it."""
    until: datetime | None = None


class Uptime:
    def __init__(self) -> None:
        self.last_seen: datetime | None = None
        """The last row that came from a worker."""
        self._workers: set[int] = set()
        self._spans = [Downtime("before", None)]

    def add(self, row: rows.Start | rows.Stop) -> None:
        if isinstance(row, rows.Start):
            if row.role == "proxy":
                if not self._workers:
                    self._spans[-1].until = row.time
                self._workers.add(row.seq)
        elif row.role == "sink" and self._workers:
            # The next sink wrote this, so its time says nothing of when the crash was.
            self._workers.clear()
            self._spans.append(Downtime("crash", self.last_seen))
        elif row.start in self._workers:
            self._workers.remove(row.start)
            if not self._workers:
                self._spans.append(Downtime("stopped" if row.clean else "worker", row.time))

    def downtime(self, start: datetime | None, end: datetime) -> list[Downtime]:
        """Cut to that time."""
        found = []
        for span in self._spans:
            since = max(filter(None, (span.since, start)), default=None)
            until = min(span.until or end, end)
            if since and since < until:
                found.append(Downtime(span.cause, since, until))
        return found

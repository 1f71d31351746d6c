"""The kernel's observers that are connected, and the runs that each of them covers."""

import time
from collections import Counter
from copy import copy
from dataclasses import dataclass, field
from math import inf

from seamwitness.log import rows
from seamwitness.runs.state import OpenRun
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer

PATIENCE_SECONDS = 10
"""For an observer to hand in all that it saw, before a run closes without it."""
MAX_CONNECTIONS = 1000
"""Different ones, in a run."""


@dataclass
class Cover:
    """One run, under one observer."""

    writer: Writer
    run: OpenRun
    cgroup: str
    since: float = field(default_factory=time.monotonic)
    asked: float | None = None
    """When its close was asked for."""
    _seen: set[bytes] = field(default_factory=set)
    _unsaid: Counter[rows.DropCause] = field(default_factory=Counter)

    def add(self, row: m.KernelRow, content: str | None = None, observer: str = "kernel") -> None:
        row = copy(row)
        row.cgroup = self.cgroup
        self.writer.key_for_run(row, self.run)
        self.writer.add(row, observer, run=self.run, content=content)

    def connection(self, row: rows.Connection) -> None:
        if (key := rows.encode(row)) in self._seen:
            return
        if len(self._seen) >= MAX_CONNECTIONS:
            return self.drop("limit", 1)
        self._seen.add(key)
        return self.add(row)

    def drop(self, cause: rows.DropCause, events: int) -> None:
        """A flood must not become one of rows: the first are told at once, the rest at the end."""
        if cause in self._unsaid:
            self._unsaid[cause] += events
        else:
            self._unsaid[cause] = 0
            self.add(rows.Dropped(events=events, cause=cause))

    def end(self) -> None:
        for cause, events in (+self._unsaid).items():
            self.add(rows.Dropped(events=events, cause=cause))


@dataclass(eq=False)
class Tracer:
    follow: m.Follow
    covers: dict[str, Cover] = field(default_factory=dict)
    complete: float = field(default_factory=time.monotonic)
    """All that happened before this moment is in the log."""
    met_proxy: float = -inf
    """When it last told of a packet to the proxy."""

    def owes(self, cover: Cover) -> bool:
        return cover.asked is not None and self.complete < cover.asked

    def is_behind(self, cover: Cover, by: rows.Closer) -> bool:
        """What follows an idle run opens another. Nothing holds up a revocation or a deadline."""
        if by == "idle":
            return self.complete < time.monotonic() - PATIENCE_SECONDS
        return by not in ("operator", "shutdown") or self.owes(cover)


class Tracers:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._all = writer, list[Tracer]()

    def join(self, follow: m.Follow) -> Tracer | None:
        """None if that cgroup has an observer: each exchange would be recorded twice."""
        if any(other.follow.cgroup == follow.cgroup for other in self._all):
            return None
        self._all.append(tracer := Tracer(follow))
        for run in self._writer.state.runs.values():
            self._cover(tracer, run, late=not follow.run or follow.again)
        return tracer

    def leave(self, tracer: Tracer) -> None:
        self._all.remove(tracer)
        for cover in tracer.covers.values():
            cover.end()

    def end(self) -> None:
        for tracer in list(self._all):
            self.leave(tracer)

    def opened(self, run: OpenRun) -> None:
        for tracer in self._all:
            self._cover(tracer, run, late=False)

    def hold_up(self, run: str) -> bool:
        """Whether its close must wait. Asking makes the observers hurry."""
        now, waits = time.monotonic(), False
        for tracer in self._all:
            if cover := tracer.covers.get(run):
                if cover.asked is None or now > cover.asked + 2 * PATIENCE_SECONDS:
                    cover.asked = now
                waits |= tracer.owes(cover) and now < cover.asked + PATIENCE_SECONDS
        return waits

    def closing(self, run: OpenRun, by: rows.Closer) -> None:
        for tracer in self._all:
            if cover := tracer.covers.pop(run.id, None):
                cover.end()
                # The packet that opens a run comes before it. `run` knows where its agent is.
                met = tracer.follow.run or tracer.met_proxy > cover.since - PATIENCE_SECONDS
                row = rows.Traced(behind=tracer.is_behind(cover, by), silent=not met)
                cover.add(row, observer="sink")

    def _cover(self, tracer: Tracer, run: OpenRun, late: bool) -> None:
        follow = tracer.follow
        if run.agent == follow.agent and follow.run in (None, run.id):
            cover = tracer.covers[run.id] = Cover(self._writer, run, follow.row.cgroup)
            follow.row.late = late
            cover.add(follow.row)

"""Dates rows, and notices when the machine's clock jumps.

Between two calls of `watch`, time is told by the monotonic clock. So no row has a time from after
a jump that is not yet in the log, and no `clock` row comes between rows that belong together.
"""

import logging
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from seamwitness import times
from seamwitness.log import rows
from seamwitness.runs.state import State
from seamwitness.sink import messages as m

SMALLEST_JUMP = timedelta(seconds=1)
"""A smaller one holds the log's time still for as long, and gets no row."""
WARN_OF_LEAD = timedelta(minutes=5)
_WARN_SECONDS = 3600
_INSTANT = timedelta(microseconds=1)
logger = logging.getLogger(__name__)


class Clock:
    def __init__(self, state: State, size: int, add: Callable[[rows.Clock, str], int]) -> None:
        self._state, self._add = state, add
        self._machine, self._at = times.both_clocks()
        # How long the sink was down is unknown, so only a jump back to before its last row shows.
        if state.last_time:
            self._machine = max(self._machine, state.clocks.machine_time(size, state.last_time))
        self._warn_at = 0.0

    def now(self) -> datetime:
        """The log's time."""
        return _after(self._state.clocks.log_time(self._machine_now()), self._state.last_time)

    def lead(self) -> timedelta:
        """How far the log's time is ahead of the machine's."""
        machine = self._machine_now()
        return self._state.clocks.log_time(machine) - machine

    def watch(self) -> None:
        machine, at = times.both_clocks()
        expected = self._machine + timedelta(seconds=at - self._at)
        self._machine, self._at = machine, at
        if abs(jump := machine - expected) >= SMALLEST_JUMP:
            due = _after(self._state.clocks.log_time(expected), self._state.last_time)
            self._record(machine, jump, due, max(due, machine), "sink")
            self._warn_at = at
            logger.warning(
                "the clock jumped %s by %s", "back" if jump.days < 0 else "ahead", said(jump)
            )
        if self.lead() > WARN_OF_LEAD and at >= self._warn_at:
            self._warn_at = at + _WARN_SECONDS
            logger.warning(
                "rows are dated %s ahead of the machine's clock, which jumped back. Mend the clock;"
                " or if it is right, run `seamwitness clock reset`",
                said(self.lead()),
            )

    def reset(self) -> m.Done | m.Denied:
        self.watch()
        if self.lead() < SMALLEST_JUMP:
            return m.Denied("the log's time is not ahead of the machine's clock")
        machine = self._machine_now()
        return m.Done(self._record(machine, timedelta(), self.now(), machine, "api"))

    def _machine_now(self) -> datetime:
        return self._machine + timedelta(seconds=time.monotonic() - self._at)

    def _record(
        self, machine: datetime, jump: timedelta, due: datetime, new: datetime, observer: str
    ) -> int:
        step = (new - due).total_seconds()
        row = rows.Clock(time=_after(new), machine=machine, jump=jump.total_seconds(), step=step)
        return self._add(row, observer)


def said(span: timedelta) -> str:
    return str(timedelta(seconds=round(abs(span.total_seconds()))))


def _after(moment: datetime, last: datetime | None = None) -> datetime:
    if last and moment <= last:
        moment = last + _INSTANT
    # A whole second is spelled without a fraction, and as text would sort after the rest of it.
    return moment if moment.microsecond else moment + _INSTANT

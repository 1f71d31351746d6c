"""How the times in rows relate to the machine's clock, which may jump.

When it jumps back, the log's time goes on from where it was, a little slowly, until the machine
has caught up. So rows keep their order in time, and time never stands still.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import inf
from operator import attrgetter

from seamwitness.log import rows

PACE = 0.9
"""Of the log's time while it is ahead."""
_SEQ = attrgetter("seq")

type Dial = Callable[[rows.Row], datetime]
"""Tells the time of a row by some clock."""


@dataclass(slots=True)
class Clocks:
    jumps: list[rows.Clock] = field(default_factory=list)

    def log_time(self, machine: datetime) -> datetime:
        """For a row that is written now."""
        if not self.jumps:
            return machine
        last = self.jumps[-1]
        return max(machine, last.time + (machine - last.machine) * PACE)

    def machine_time(self, seq: int, time: datetime) -> datetime:
        """What the machine's clock said when that row was written."""
        if not (count := bisect_right(self.jumps, seq, key=_SEQ)):
            return time
        last = self.jumps[count - 1]
        return min(time, last.machine + (time - last.time) / PACE)

    def on_machine(self, row: rows.Row) -> datetime:
        return self.machine_time(row.seq, row.time)

    def seconds(self, row: rows.Row | None) -> float:
        """`on_machine` as Unix time. A row that has yet to come is infinitely late."""
        return self.on_machine(row).timestamp() if row else inf

    def today(self, row: rows.Row, log_size: int | None = None) -> datetime:
        """The row's time by the machine's clock as it is set now, or was at that size of the log.

        Only this can be taken from the present time to give an age.
        """
        if not self.jumps:
            return row.time
        return self.on_machine(row) + _total(self.between(row.seq, log_size))

    def at_first(self, row: rows.Row) -> datetime:
        """By a clock that never jumped."""
        return self.on_machine(row) - _total(self.between(-1, row.seq))

    def between(self, after: int, before: int | None = None) -> list[rows.Clock]:
        end = None if before is None else bisect_right(self.jumps, before - 1, key=_SEQ)
        return self.jumps[bisect_right(self.jumps, after, key=_SEQ) : end]

    def dials(self) -> list[Dial]:
        """What an agent's clock may show: it jumped along, or was right before, or is right now."""
        return [self.on_machine, self.at_first, self.today] if self.jumps else [self.on_machine]

    def other_times(self, row: rows.Row) -> list[datetime]:
        """When else it may have been written, if the machine's clock was right to go back."""
        own = self.on_machine(row)
        later = self.between(row.seq)
        back = next((jump for jump in later if jump.jump), None)
        return [own, own + _total([back])] if back and back.jump < 0 else [own]


def _total(jumps: list[rows.Clock]) -> timedelta:
    return timedelta(seconds=sum(jump.jump for jump in jumps))

"""Finds the runs whose deadline has come, without going through all of them at every tick."""

from datetime import UTC, datetime

from seamwitness.runs.standing import Standing
from seamwitness.runs.state import State

_NEVER = datetime.max.replace(tzinfo=UTC)


class Deadlines:
    def __init__(self, state: State) -> None:
        self._state = state
        self._waiting = [run for run in state.signoffs.runs.values() if not run.ending]
        self._earliest = datetime.min.replace(tzinfo=UTC)
        """No later than any deadline: only a close or a step of the clock brings one forward."""
        self._jumps = len(state.clocks.jumps)

    def opened(self, run: Standing) -> None:
        self._waiting.append(run)
        self.moved(run)

    def moved(self, run: Standing) -> None:
        self._earliest = min(self._earliest, run.due or _NEVER)

    def passed(self, now: datetime) -> list[Standing]:
        """The caller must end them."""
        if now < self._earliest and self._jumps == len(self._state.clocks.jumps):
            return []
        self._jumps = len(self._state.clocks.jumps)
        dues = [(run, due) for run in self._waiting if not run.ending and (due := run.due)]
        self._waiting = [run for run, due in dues if due > now]
        self._earliest = min((due for _, due in dues if due > now), default=_NEVER)
        return [run for run, due in dues if due <= now]

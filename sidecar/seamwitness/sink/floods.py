"""Keeps a flood of refusals from filling the log, without losing their number."""

from dataclasses import dataclass

from seamwitness.log.rows import Refusal

WINDOW_SECONDS = 10
SINGLE_ROWS = 10


@dataclass(slots=True)
class _Window:
    ends: float
    seen: int = 0
    folded: Refusal | None = None


class Floods:
    def __init__(self) -> None:
        self._windows: dict[tuple[str | None, str | None, str], _Window] = {}

    def absorb(self, row: Refusal, now: float) -> bool:
        """Whether the refusal was counted for later instead of needing a row now."""
        key = (row.agent, row.run, row.reason)
        window = self._windows.setdefault(key, _Window(now + WINDOW_SECONDS))
        window.seen += 1
        if window.seen <= SINGLE_ROWS:
            return False
        if window.folded:
            window.folded.count += row.count
        else:
            window.folded = row
        return True

    def take(self, now: float, *, everything: bool = False) -> list[Refusal]:
        """The counted rows that are due."""
        due = []
        for key, window in list(self._windows.items()):
            if window.folded and (everything or window.ends <= now):
                due.append(window.folded)
                window.folded = None
            if window.ends <= now:
                del self._windows[key]
        return due

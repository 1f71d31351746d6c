"""Keeps a flood of refusals from filling the log, without losing their number."""

from dataclasses import dataclass

from seamwitness.log.rows import Refusal

WINDOW_SECONDS = 10
SINGLE_ROWS = 10
SPENT_WINDOW_SECONDS = 60
"""Past its quota, an agent gets one single row and one counted row in each of these."""


@dataclass(slots=True)
class _Window:
    ends: float
    spent: bool
    seen: int = 0
    folded: Refusal | None = None


class Floods:
    def __init__(self) -> None:
        self._windows: dict[tuple[str | None, str | None, str, str | None, bool], _Window] = {}

    def absorb(self, row: Refusal, now: float, spent: bool) -> bool:
        """Whether the refusal was counted for later instead of needing a row now."""
        key = (row.agent, row.run, row.reason, row.rule, spent)
        seconds = SPENT_WINDOW_SECONDS if spent else WINDOW_SECONDS
        window = self._windows.setdefault(key, _Window(now + seconds, spent))
        window.seen += 1
        if window.seen <= (1 if spent else SINGLE_ROWS):
            return False
        if window.folded:
            window.folded.count += row.count
        else:
            window.folded = row
        return True

    def take(self, now: float, *, early: bool = False, everything: bool = False) -> list[Refusal]:
        """The counted rows that are due.

        A report wants them `early`. An agent can have that happen at will, by touching its ledger.
        """
        due = []
        for key, window in list(self._windows.items()):
            if window.folded and (everything or window.ends <= now or (early and not window.spent)):
                due.append(window.folded)
                window.folded = None
            if window.ends <= now:
                del self._windows[key]
        return due

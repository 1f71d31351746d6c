"""When else calls may have been made, if the machine's clock was wrong on one side of a jump."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from math import inf
from operator import attrgetter

from seamwitness.diff.billing.uses import SLACK, Use
from seamwitness.diff.timeline import Timeline
from seamwitness.log import rows
from seamwitness.log.history import History

_MOST_JUMPS = 32
"""On each side of a call."""
_DRIFT = 0.0005
"""The fastest that a clock goes wrong by itself, which is the most that NTP corrects."""
_SEQ = attrgetter("seq")

type _Shift = tuple[float, float]
"""The seconds to add to a call's time, and when by its clock the error had just that size."""


class Misdating:
    """A jump may have mended the clock, spoilt it, or been a sleep. Only the records can tell."""

    def __init__(self, history: History, uses: Sequence[Use]) -> None:
        self._history, self._uses = history, uses
        self._jumps = [row for row in history.clocks.jumps if abs(row.jump) > SLACK / 2]

    def may_move_a_call_to(self, since: float, until: float) -> bool:
        return bool(self._jumps) and any(self._elsewhere.during(since, until))

    def widened(self) -> Iterator[Use]:
        """Each use, over all the time from its earliest date to its latest."""
        for shifts, uses in self._groups:
            seconds = [0, *(by for by, _ in shifts)]
            least, most = min(seconds), max(seconds)
            yield from (replace(use, start=use.start + least, end=use.end + most) for use in uses)

    @cached_property
    def _elsewhere(self) -> Timeline[bool]:
        found = []
        for shifts, uses in self._groups:
            for start, end in _stretches(uses):
                for by, at in shifts:
                    drift = min(abs(by), _DRIFT * max(abs(at - start), abs(at - end)))
                    found.append((start + by - drift, end + by + drift, True))
        return Timeline(found)

    @cached_property
    def _groups(self) -> list[tuple[list[_Shift], list[Use]]]:
        """A pull is refused while the clock is wrong, so no jump misdates a call beyond one."""
        jumps, pulls = self._jumps, [-1, *filter(None, map(self._pull, self._history.billed)), inf]
        groups: dict[tuple[int, int, int], list[Use]] = defaultdict(list)
        for use in self._uses:
            pull = bisect_right(pulls, use.row)
            first, at, last = (
                bisect_left(jumps, seq, key=_SEQ) for seq in (pulls[pull - 1], use.row, pulls[pull])
            )
            groups[max(first, at - _MOST_JUMPS), at, min(last, at + _MOST_JUMPS)].append(use)
        return [
            (_shifts(jumps[first:at], jumps[at:last]), uses)
            for (first, at, last), uses in groups.items()
        ]

    def _pull(self, row: rows.Billed) -> int | None:
        """Not one just before a jump's row, since the sink may have been slower to see the jump."""
        at, when = bisect_left(self._jumps, row.seq, key=_SEQ), self._history.clocks.seconds
        is_near = any(_before(jump) - when(row) < SLACK for jump in self._jumps[at : at + 1])
        return None if row.from_file or is_near else row.seq


def _shifts(earlier: list[rows.Clock], later: list[rows.Clock]) -> list[_Shift]:
    """By each jump alone, and by it with all that lie between it and the call."""
    spoilt = [(-row.jump, row.machine.timestamp()) for row in reversed(earlier)]
    mended = [(row.jump, _before(row)) for row in later]
    sums = (accumulate(side, lambda a, b: (a[0] + b[0], a[1])) for side in (spoilt, mended))
    return [*{*spoilt, *mended, *(shift for side in sums for shift in side)}]


def _before(jump: rows.Clock) -> float:
    return jump.machine.timestamp() - jump.jump


def _stretches(uses: list[Use]) -> list[tuple[float, float]]:
    found: list[tuple[float, float]] = []
    for start, end in sorted((use.start, use.end) for use in uses):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found

"""When else calls may have been made, if the machine's clock was wrong on one side of a jump."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from operator import attrgetter

from seamwitness.diff.billing.uses import SLACK, Use
from seamwitness.diff.timeline import Timeline
from seamwitness.log import rows
from seamwitness.log.history import History

_TOLERATED = SLACK / 2
"""The error with which a clock counts as right."""
_MOST_SUMS = 128
"""On each side of a call. Any seven jumps have fewer."""
_DRIFT = 0.0005
"""The fastest that a clock goes wrong by itself, which is the most that NTP corrects."""
_SEQ = attrgetter("seq")

type _Range = tuple[float, float]
type _Shift = tuple[float, float, float]
"""The least and most seconds to add to a call's time, and the time of the farthest jump."""


class Misdating:
    """A jump may have mended the clock, spoilt it, or been a sleep. Only the records can tell."""

    def __init__(self, history: History, uses: Sequence[Use]) -> None:
        self._history, self._uses = history, uses
        self._jumps = [row for row in history.clocks.jumps if row.jump]
        self._large = [row for row in self._jumps if abs(row.jump) > _TOLERATED]

    def may_move_a_call_to(self, since: float, until: float) -> bool:
        return bool(self._jumps) and any(self._elsewhere.during(since, until))

    def widened(self) -> Iterator[Use]:
        """Each use, over all the time from its earliest date to its latest."""
        for shifts, uses in self._groups:
            seconds = [0, *(by for shift in shifts for by in shift[:2])]
            least, most = min(seconds), max(seconds)
            yield from (replace(use, start=use.start + least, end=use.end + most) for use in uses)

    @cached_property
    def _elsewhere(self) -> Timeline[bool]:
        found = []
        for shifts, uses in self._groups:
            for start, end in _joined((use.start, use.end) for use in uses):
                for least, most, at in shifts:
                    drift = min(max(-least, most), _DRIFT * max(abs(at - start), abs(at - end)))
                    found.append((start + least - drift, end + most + drift, True))
        return Timeline(found)

    @cached_property
    def _groups(self) -> list[tuple[list[_Shift], list[Use]]]:
        """A pull is refused while the clock is wrong, so no jump misdates a call beyond one."""
        pulls = [-1, *(row.seq for row in self._history.billed if self._proves_the_clock(row)), inf]
        place = partial(bisect_left, self._jumps, key=_SEQ)
        groups: dict[int, dict[int, list[Use]]] = defaultdict(lambda: defaultdict(list))
        for use in self._uses:
            groups[bisect_right(pulls, use.row)][place(use.row)].append(use)
        found = []
        for pull, by_place in groups.items():
            first, last = place(pulls[pull - 1]), place(pulls[pull])
            shifts = _shifts(self._jumps[first:last], ends_right=pulls[pull] < inf)
            found += [(shifts[at - first], uses) for at, uses in by_place.items()]
        return found

    def _proves_the_clock(self, row: rows.Billed) -> bool:
        """An empty pull may have asked nobody, and the sink may have been slower to see a jump."""
        at, when = bisect_left(self._large, row.seq, key=_SEQ), self._history.clocks.seconds
        is_near = any(_before(jump) - when(row) < SLACK for jump in self._large[at : at + 1])
        return row.since < row.until and not (row.from_file or is_near)


def _shifts(jumps: list[rows.Clock], ends_right: bool) -> list[list[_Shift]]:
    """For a call before each of the jumps, and for one after them all."""
    earlier, later = _sums(-row.jump for row in jumps), _sums(row.jump for row in jumps[::-1])
    found = []
    for spoilt, mended in zip(earlier, later[::-1], strict=True):
        shifts = [(*one, _before(jumps[-1])) for one in mended]
        # What was spoilt must have been mended by the end, which only a sleep can hide.
        if not ends_right or any(most > _TOLERATED for _, most in mended):
            shifts += [(*one, jumps[0].machine.timestamp()) for one in spoilt]
        found.append([one for one in shifts if max(-one[0], one[1]) > _TOLERATED])
    return found


def _sums(jumps: Iterable[float]) -> list[list[_Range]]:
    """What any choice among the first n adds up to, by n."""
    found: list[list[_Range]] = [[]]
    for by in jumps:
        moved = ((least + by, most + by) for least, most in found[-1])
        sums = _joined([*found[-1], *moved, (by, by)], SLACK)
        found.append(sums if len(sums) <= _MOST_SUMS else [(sums[0][0], sums[-1][1])])
    return found


def _before(jump: rows.Clock) -> float:
    return jump.machine.timestamp() - jump.jump


def _joined(ranges: Iterable[_Range], across: float = 0) -> list[_Range]:
    found: list[_Range] = []
    for start, end in sorted(ranges):
        if found and start <= found[-1][1] + across:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found

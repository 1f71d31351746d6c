"""Finds what overlaps a stretch of time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate


class Timeline[T]:
    def __init__(self, items: Iterable[tuple[float, float, T]]) -> None:
        self._items = sorted(items, key=lambda item: item[0])
        self._latest = list(accumulate((end for _, end, _ in self._items), max))

    def during(self, start: float, end: float) -> Iterator[T]:
        """The one that began last comes first."""
        first = bisect_left(self._latest, start)
        last = bisect_left(self._items, end, key=lambda item: item[0])
        return (
            self._items[at][2] for at in reversed(range(first, last)) if self._items[at][1] >= start
        )

"""Shares out calls' tokens among time buckets, in the way that leaves least unaccounted for.

No provider says whether a call's start or its end picks its bucket, so any that it touches may.
"""

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple


class Span(NamedTuple):
    start: float
    end: float
    tokens: int


class Allotment(NamedTuple):
    excess: dict[int, tuple[int, int]]
    """By bucket: the tokens that no call has, and the first bucket that they may really be of."""
    left: list[int]
    """By call: the tokens that no bucket has."""


def allot(buckets: Sequence[Span], calls: Sequence[Span]) -> Allotment:
    """`buckets` are in order, and do not overlap. The call that ends first gives first."""
    left, excess = [call.tokens for call in calls], {}
    coming = sorted(range(len(calls)), key=lambda at: -calls[at].start)
    running: list[tuple[float, int]] = []
    lent: list[tuple[int, float]] = []
    """For each call that gave to a bucket, which a later one may have had the right to."""
    for number, (start, end, needed) in enumerate(buckets):
        while coming and calls[coming[-1]].start < end:
            heappush(running, (calls[coming[-1]].end, coming.pop()))
        while lent and lent[0][1] < start:
            heappop(lent)
        first = lent[0][0] if lent else number
        while needed and running:
            ends, at = running[0]
            if ends >= start and (given := min(needed, left[at])):
                needed, left[at] = needed - given, left[at] - given
                heappush(lent, (first, ends))
            else:
                heappop(running)
        if needed:
            excess[number] = needed, first
    return Allotment(excess, left)

"""What the `billed` rows of one key add up to."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter, itemgetter

from seamwitness.log import rows


@dataclass(slots=True)
class Period:
    """One time bucket in which something was billed. Times are Unix seconds."""

    start: float
    end: float
    row: int = field(compare=False)
    buckets: list[rows.Bucket] = field(default_factory=list)


@dataclass(slots=True)
class Book:
    last: rows.Billed
    periods: list[Period] = field(default_factory=list)
    """In order, and without overlap."""
    settled: list[tuple[float, float]] = field(default_factory=list)
    """The stretches that it speaks for, likewise."""
    began: dict[datetime, datetime] = field(default_factory=dict)
    """By a bucket's start: the key was the agent's alone only from then on."""

    @property
    def name(self) -> str:
        return f"{provider_of(self.last.source)} key {self.last.key_id}"

    def add(self, row: rows.Billed) -> None:
        self.last, since, until = row, row.since.timestamp(), row.until.timestamp()
        if since >= until:
            return
        self.began = {
            at: then for at, then in self.began.items() if not row.since <= at < row.until
        }
        self.began |= {row.since: row.began} if row.began else {}
        first = bisect_right(self.periods, since, key=attrgetter("end"))
        last = bisect_left(self.periods, until, key=attrgetter("start"))
        self.periods[first:last] = periods_of(row)
        first = bisect_left(self.settled, since, key=itemgetter(1))
        last = bisect_right(self.settled, until, key=itemgetter(0))
        times = [since, until, *(time for one in self.settled[first:last] for time in one)]
        self.settled[first:last] = [(min(times), max(times))]

    def covers(self, start: float, end: float) -> bool:
        return self.settled_from(start) > end

    def settled_from(self, time: float) -> float:
        """Until when it speaks from then on without a break."""
        at = bisect_right(self.settled, time, key=itemgetter(0))
        return max(self.settled[at - 1][1], time) if at else time


def periods_of(row: rows.Billed) -> list[Period]:
    periods: dict[float, Period] = {}
    for bucket in row.buckets:
        start = bucket.start.timestamp()
        periods.setdefault(start, Period(start, start + row.width, row.seq)).buckets.append(bucket)
    return [periods[start] for start in sorted(periods)]


def provider_of(source: rows.BillingSource) -> str:
    return source.partition("-")[0]


def key_of(row: rows.Billed) -> tuple[str, str]:
    return provider_of(row.source), row.key_id


def books(billed: Iterable[rows.Billed]) -> dict[tuple[str, str], Book]:
    """By provider and key."""
    found: dict[tuple[str, str], Book] = {}
    for row in billed:
        found.setdefault(key_of(row), Book(row)).add(row)
    return found

"""Where in the agent's history a claim most likely belongs.

The best hint is the nearest earlier claim that matched, since the agent's clock may be off.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from seamwitness.diff.observed import Observed
from seamwitness.ledgers.claims import Claim
from seamwitness.log.history import History
from seamwitness.log.report import Scope

_LATE = timedelta(minutes=10)
"""A line may be dated when its call ends, or when it is written."""
_LAG = timedelta(minutes=1)
"""How much of a wrong clock's lead may be the time that a call took."""


def runs_in(history: History, scope: Scope) -> list[str]:
    if scope.run:
        return [scope.run]
    return [
        name
        for name, run in history.runs.items()
        if not (scope.until and run.opened.time >= scope.until)
        and not (scope.since and run.closed and run.closed.time < scope.since)
    ]


class Placing:
    def __init__(self, history: History, scope: Scope | None, now: datetime) -> None:
        """`scope` is what is asked about; None for the diff job, which asks about every run."""
        self.runs = list(history.runs)
        self._starts = [known.opened.time for known in history.runs.values()]
        self._next: dict[str | None, str] = dict(pairwise(self.runs))
        asked = runs_in(history, scope) if scope else self.runs
        self.focus = asked[-1] if asked else None
        """The run that a new claim belongs to, unless it stands among another live run's."""
        self.live: set[str | None] = {self.focus}
        """A claim cannot escape into the past by where it stands or what time it gives."""
        if scope and asked:
            self.live.update(self.runs[self.runs.index(asked[0]) :])
        elif not scope:
            self.live.update(name for name, known in history.runs.items() if not known.is_judged)
        closed = history.runs[self.focus].closed if self.focus else None
        self._default_time = closed.time if closed else now
        self._anchors: dict[int, tuple[Claim, Observed]] = {}
        self._leading: set[int] = set()
        self.skew = timedelta()
        """How far the agent's clock is plainly ahead, going by the first claim that matched."""

    def anchor(self, claims: Sequence[Claim], partner: Callable[[Claim], Observed | None]) -> None:
        anchor: tuple[Claim, Observed] | None = None
        for at, claim in enumerate(claims):
            if thing := partner(claim):
                if anchor is None:
                    self._leading = set(map(id, claims[:at]))
                    self._anchors = dict.fromkeys(self._leading, (claim, thing))
                    lead = (claim.time or thing.time) - thing.time
                    self.skew = min(lead, timedelta()) if abs(lead) < _LATE else lead - _LAG
                anchor = (claim, thing)
            if anchor:
                self._anchors[id(claim)] = anchor

    def when(self, claim: Claim) -> datetime:
        if id(claim) not in self._anchors:
            return claim.time or self._default_time
        neighbour, thing = self._anchors[id(claim)]
        try:
            return thing.time + (claim.time - neighbour.time)  # type: ignore[operator]
        except (TypeError, OverflowError):  # A time is missing or absurd.
            return thing.time

    def likely_run(self, claim: Claim) -> str | None:
        if id(claim) in self._anchors:
            return self._anchors[id(claim)][1].run
        if claim.time and (index := bisect_right(self._starts, claim.time)):
            return self.runs[index - 1]
        return self.focus

    def home(self, claim: Claim) -> str | None:
        """The run that answers for a claim if it matches nothing."""
        anchor = self._anchors.get(id(claim))
        return anchor[1].run if anchor and anchor[1].run in self.live else self.focus

    def comes_first(self, claim: Claim) -> bool:
        """Before any claim that matched."""
        return id(claim) in self._leading

    def run_after(self, run: str | None) -> str | None:
        return self._next.get(run)

    def runs_from(self, run: str | None) -> Iterator[str]:
        while run:
            yield run
            run = self.run_after(run)

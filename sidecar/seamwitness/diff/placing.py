"""Where in the agent's history a claim most likely belongs.

The best hint is the nearest earlier claim that matched, since the agent's clock may be off.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from seamwitness.diff.observed import Observed
from seamwitness.ledgers.claims import Claim
from seamwitness.log.clocks import Dial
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


def _file(claim: Claim) -> list[str]:
    return [place.rpartition(":")[0] for place in claim.places[:1]]


class Placing:
    def __init__(self, history: History, scope: Scope | None, now: datetime) -> None:
        """`scope` is what is asked about; None for the diff job, which asks about every run."""
        self.runs = list(history.runs)
        self.clocks = history.clocks
        self._starts = [self.clocks.on_machine(known.opened) for known in history.runs.values()]
        for at in reversed(range(1, len(self._starts))):  # In order, though the clock went back.
            self._starts[at - 1] = min(self._starts[at - 1 : at + 1])
        self._next: dict[str | None, str] = dict(pairwise(self.runs))
        asked = runs_in(history, scope) if scope else self.runs
        self.focus = asked[-1] if asked else None
        """The run that a new claim belongs to, unless it stands among another live run's."""
        if not scope and self.focus and history.runs[self.focus].erased:
            self.focus = None  # Nothing more can be reported of that run.
        self.live: set[str | None] = {self.focus}
        """A claim cannot escape into the past by where it stands or what time it gives."""
        if scope and asked:
            self.live.update(self.runs[self.runs.index(asked[0]) :])
        elif not scope:
            self.live.update(name for name, known in history.runs.items() if not known.is_judged)
        self.live -= {id for id, run in history.runs.items() if run.erased and id != self.focus}
        closed = history.runs[self.focus].closed if self.focus else None
        self._closed, self._now, self._restored = closed, now, history.restored
        self._anchors: dict[int, tuple[Claim, Observed]] = {}
        self._leading: set[int] = set()
        self._skew = self._skew_from(timedelta())
        """How far the agent's clock is plainly ahead, going by the first claim that matched."""
        self._doubt = timedelta()
        """How far ours jumped before that, which the agent's may have done too, or not."""

    def anchor(self, claims: Sequence[Claim], partner: Callable[[Claim], Observed | None]) -> None:
        anchor: tuple[Claim, Observed] | None = None
        for at, claim in enumerate(claims):
            if thing := partner(claim):
                if anchor is None:
                    self._leading = set(map(id, claims[:at]))
                    self._anchors = dict.fromkeys(self._leading, (claim, thing))
                    lead = (claim.time or thing.time) - thing.time
                    self._skew = self._skew_from(lead)
                    jumps = self.clocks.between(-1, thing.exchange.request.seq)
                    self._doubt = timedelta(seconds=sum(abs(row.jump) for row in jumps))
                anchor = (claim, thing)
            if anchor:
                self._anchors[id(claim)] = anchor

    def _skew_from(self, lead: timedelta) -> timedelta:
        if self._restored:  # Honest calls went on up to the restore, so doubt favours the claim.
            return (max(lead, timedelta()) if abs(lead) < _LATE else lead) + _LAG
        return min(lead, timedelta()) if abs(lead) < _LATE else lead - _LAG

    def skew(self, claim: Claim) -> timedelta:
        """How much later than the log's first row it may be dated, and still be older."""
        if not self.clocks.jumps:
            return self._skew
        if id(claim) in self._anchors and not self.comes_first(claim):
            neighbour, _ = self._anchors[id(claim)]
            if _file(neighbour) == _file(claim):
                return timedelta.min  # It was written after a call that the log has.
        return self._skew + self._doubt

    def when(self, claim: Claim, dial: Dial) -> datetime:
        if id(claim) not in self._anchors:
            return claim.time or (dial(self._closed) if self._closed else self._now)
        neighbour, thing = self._anchors[id(claim)]
        time = dial(thing.exchange.request)
        try:
            return time + (claim.time - neighbour.time)  # type: ignore[operator]
        except (TypeError, OverflowError):  # A time is missing or absurd.
            return time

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

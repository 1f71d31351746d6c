"""Where in the agent's history a claim most likely belongs.

The best hint is the nearest earlier claim that matched, since the agent's clock may be off.
Hints only break ties and order the search; none takes a claim out of a report's scope.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from datetime import datetime

from seamwitness.diff.observed import Observed
from seamwitness.ledgers.claims import Claim
from seamwitness.log.history import History


class Placing:
    def __init__(self, history: History, run: str | None, watched: bool, now: datetime) -> None:
        self._runs = list(history.runs)
        self._starts = [known.opened.time for known in history.runs.values()]
        self.focus = run or next(reversed(self._runs), None)
        """The run that a new claim belongs to, unless it stands among another live run's."""
        closed = history.runs[self.focus].closed if self.focus else None
        self._default_time = closed.time if closed else now
        if watched:
            self._live = {name for name, known in history.runs.items() if not known.is_judged}
        else:
            self._live = set(self._runs[self._runs.index(run) if run else 0 :])
        self._anchors: dict[int, tuple[Claim, Observed]] = {}

    def anchor(self, claims: Sequence[Claim], partner: Callable[[Claim], Observed | None]) -> None:
        anchor = next(((c, thing) for c in claims if (thing := partner(c))), None)
        if anchor is None:
            return
        for claim in claims:
            if thing := partner(claim):
                anchor = (claim, thing)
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
            return self._runs[index - 1]
        return self.focus

    def home(self, claim: Claim) -> str | None:
        anchored = self._anchors[id(claim)][1].run if id(claim) in self._anchors else None
        return anchored if anchored in self._live else self.focus

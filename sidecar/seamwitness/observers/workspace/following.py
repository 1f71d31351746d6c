"""Observes a folder for each run of an agent, whoever opens it."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from seamwitness.audit.state_view import StateView
from seamwitness.errors import SeamwitnessError, SinkDownError, TamperedError
from seamwitness.observers.workspace.observer import Baseline, Observer
from seamwitness.sink.messages import ObservedRow

_POLL_SECONDS = 0.2
_EVENT_DELAY = 0.02
"""An event is dated when it is read."""
logger = logging.getLogger(__name__)


@dataclass
class _Run:
    baseline: Baseline
    late: bool
    shared: bool
    has_begun: bool = False
    unsent: list[ObservedRow] | None = None


class Follower:
    """A run is learnt of only after it has opened, so there is always a snapshot from before."""

    def __init__(
        self, observer: Observer, view: StateView, agent: str, progress: Callable[[int], None]
    ) -> None:
        self._observer, self._view, self._agent = observer, view, agent
        self._idle, self._renew_at = observer.baseline(progress=progress), 0.0
        self._runs: dict[str, _Run] = {}
        known = view.current().agents.get(agent)
        self._number = known.runs_opened if known else 0
        for run in known.open_runs if known else ():
            self._adopt(run, late=True)

    def run(self) -> None:
        while True:
            self.step()
            time.sleep(_POLL_SECONDS)

    def step(self) -> None:
        renewed, began = None, time.monotonic()
        is_stale = self._idle.touches.times or self._idle.touches.overflow
        if is_stale and not self._runs and began > self._renew_at:
            renewed = self._observer.baseline(self._idle)
            self._renew_at = began + 10 * (time.monotonic() - began)
        kept = self._view.current().retained.agents.get(self._agent)
        while kept and self._number < kept.last:
            self._number += 1
            if run := kept.runs.get(self._number):
                self._adopt(run, late=False)
        if renewed:
            self._observer.events.finish(self._idle.touches)
            self._idle = renewed
        for id, one in list(self._runs.items()):
            try:
                self._attend(id, one)
            except SinkDownError:
                return
            except TamperedError:
                raise
            except SeamwitnessError as error:
                logger.warning("the workspace of %s is not recorded: %s", id, error)
                self._observer.events.finish(self._runs.pop(id).baseline.touches)

    def _adopt(self, run: str, late: bool) -> None:
        standings = self._view.current().signoffs.runs
        opening = standings[run].first_row
        beside = [id for id in self._runs if (standings[id].closing_row or opening) >= opening]
        for id in beside:
            self._runs[id].shared = True
        touches = self._observer.events.listen(like=self._idle.touches)
        self._runs[run] = _Run(Baseline(self._idle.snapshot, touches), late, bool(beside))

    def _attend(self, id: str, run: _Run) -> None:
        if not run.has_begun:
            self._observer.begin(id, run.baseline, run.late)
            run.has_begun = True
        state = self._view.current()
        standing = state.signoffs.runs[id]
        if (
            standing.closing_row is not None
            and self._number >= state.agents[self._agent].runs_opened
        ):
            edges = (self._view.row(seq) for seq in (standing.first_row, standing.closing_row))
            start, end = (state.clocks.seconds(row) + _EVENT_DELAY for row in edges)
            ended = run.unsent or self._observer.end(
                id, run.baseline, (start, end), shared=run.shared
            )
            run.unsent = ended
            self._observer.send(ended)
            del self._runs[id]

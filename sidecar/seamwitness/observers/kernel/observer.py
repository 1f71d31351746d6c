"""Empties one cgroup's ring, and hands what it held to the sink."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from seamwitness.errors import SinkDownError
from seamwitness.log import rows
from seamwitness.observers.kernel import cgroups, probes
from seamwitness.observers.kernel.events import Event, Kind
from seamwitness.observers.kernel.flows import Flows
from seamwitness.observers.kernel.libraries import Libraries
from seamwitness.observers.kernel.places import Places
from seamwitness.observers.kernel.sessions import Sessions
from seamwitness.observers.kernel.trace import Trace
from seamwitness.observers.kernel.vouching import Vouching
from seamwitness.prices import Prices
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m

_BEAT_SECONDS = 0.1
_TRACE_SECONDS = 1
"""A busy agent's trace takes a row this often."""
_AT_ONCE = 256
logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plan:
    cgroup: Path
    agent: str
    agent_side: bool
    alone: bool
    proxies: Sequence[str]
    direct: Sequence[str] = ()
    libraries: Sequence[Path] = ()
    program: Path | None = None
    """What is about to be started in it."""
    buffer_bytes: int = 64 << 20


class Observer:
    def __init__(self, settings: Settings, plan: Plan, places: Places, own: probes.Probes) -> None:
        self._folder, self._plan, self._probes = settings.folder, plan, own
        self._id = plan.cgroup.stat().st_ino
        self._trace, self._libraries = Trace(), Libraries(own)
        self._flows = Flows(places, self._trace, plan.alone)
        self._sessions = Sessions(
            self._flows,
            self._libraries,
            Vouching(settings),
            Prices.load(settings.prices),
            own.dropped,
        )
        self._line: client.Line | None = None
        self._run: str | None = None
        self._told_drops, self._unsure = 0, 0
        self._traced_at, self._is_awaited = 0.0, False
        if plan.alone:
            for path in plan.libraries:
                self._libraries.require(path)
            self._libraries.of_this_machine(plan.program)
        for pid in cgroups.members(plan.cgroup):
            own.enrol(pid)
            if plan.alone:
                self._libraries.of_program(pid)
                self._libraries.mapped_by(pid)

    def join(self, run: str | None = None, again: bool = False) -> None:
        """For that run, or else for all of the agent's."""
        plan, self._run = self._plan, run
        row = rows.Tracing(alone=plan.alone, direct=[*plan.direct], agent_side=plan.agent_side)
        row.cgroup = rows.cap(cgroups.name_of(plan.cgroup))
        with ExitStack() as stack:
            stack.callback((line := client.Line(self._folder, "kernel", 30)).close)
            line.ask(m.Follow(plan.agent, run, self._id, row, again))
            stack.pop_all()
        self._line = line

    def close(self) -> None:
        if self._line:
            self._line.close()
            self._line = None

    def run(self, stop: threading.Event) -> None:
        """Until `stop`, or another cgroup takes this one's name. Without a sink, events wait."""
        while True:
            is_last = stop.is_set() or self._is_replaced()
            try:
                if not self._line:
                    self.join(self._run, again=True)
                    logger.info("the sink is back")
                self._beat(is_last)
            except SinkDownError as error:
                if self._line:
                    logger.warning("%s; waiting for it", error)
                self.close()
                stop.wait(_BEAT_SECONDS)
            if is_last:
                return

    def _beat(self, is_last: bool) -> None:
        is_urgent, is_empty = self._is_awaited or is_last, False
        due, drops = time.monotonic() + _BEAT_SECONDS, self._probes.dropped()
        began, has_caught_up = time.monotonic_ns(), False
        while not self._is_due(due, is_urgent and has_caught_up):
            if is_empty:
                self._probes.wait(max(due - time.monotonic(), 0))
            taken, is_empty = self._probes.take()
            has_caught_up |= is_empty or taken[-1].time > began
            for event in taken:
                self._take(event)
        settles = is_urgent and has_caught_up
        self._flows.settle(settles)
        self._sessions.settle(settles, drops if has_caught_up else None)
        self._send(has_caught_up, settles)

    def _is_due(self, due: float, at_once: bool) -> bool:
        is_full = max(len(self._sessions.stretches), len(self._flows.found)) >= _AT_ONCE
        return at_once or is_full or self._trace.is_full or time.monotonic() >= due

    def _take(self, event: Event) -> None:
        if event.kind >= Kind.SESSION:
            self._sessions.take(event)
        elif event.kind >= Kind.TRIED:
            self._flows.take(event)
        else:
            self._trace.process(event)
            if self._plan.alone:
                self._prepare(event)

    def _prepare(self, event: Event) -> None:
        if event.kind in (Kind.STARTED, Kind.EXITED):
            self._sessions.take(event)
        if event.kind == Kind.STARTED:
            self._libraries.of_program(event.pid)
        elif event.kind == Kind.MAPPED:
            self._libraries.mapped_by(event.pid)

    def _send(self, has_caught_up: bool, flush: bool) -> None:
        assert self._line
        now, drops, trace = time.monotonic(), self._probes.dropped(), None
        if self._trace and (flush or self._trace.is_full or now > self._traced_at + _TRACE_SECONDS):
            trace, self._traced_at = self._trace.take(), now
        heard = m.Heard(
            stretches=[*self._sessions.stretches],
            connections=[*self._flows.found.values()],
            trace=trace,
            met_proxy=self._flows.met_proxy,
            dropped={"buffer": drops - self._told_drops, "sink": self._unsure},
            is_all=has_caught_up
            and not (self._trace or self._flows.is_in_doubt or self._is_replaced()),
        )
        self._sessions.stretches.clear()
        # If no answer comes they may be in the log, and an exchange twice would be a finding.
        self._unsure += len(heard.stretches) + bool(trace)
        self._is_awaited = isinstance(self._line.ask(heard), m.Held)
        self._flows.found.clear()
        self._told_drops, self._unsure, self._flows.met_proxy = drops, 0, False

    def _is_replaced(self) -> bool:
        try:
            return self._plan.cgroup.stat().st_ino != self._id
        except FileNotFoundError:
            return False


@contextmanager
def observing(settings: Settings, plan: Plan) -> Iterator[Observer]:
    places = Places(plan.proxies, plan.direct)
    with probes.attached(plan.cgroup, plan.buffer_bytes) as attached:
        observer = Observer(settings, plan, places, attached)
        try:
            yield observer
        finally:
            observer.close()

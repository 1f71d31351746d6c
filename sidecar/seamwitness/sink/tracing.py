"""What the sink does with the messages of a kernel's observer.

It tells of what has already happened, so nothing is refused: what cannot be kept is counted.
"""

import time

from msgspec.structs import replace

from seamwitness.log import rows
from seamwitness.runs.admission import AGENT_NAME
from seamwitness.sink import entries as checks
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.tracers import Cover, Tracer
from seamwitness.sink.writer import Writer


class KernelSession:
    def __init__(self, writer: Writer, lifecycle: Lifecycle) -> None:
        self._writer, self._state, self._lifecycle = writer, writer.state, lifecycle
        self._tracer: Tracer | None = None
        self._exchanges: dict[int, int] = {}
        """By the observer's numbers."""
        self._answered = time.monotonic()

    def handle(self, message: m.FromKernel) -> m.Done | m.Denied:
        if isinstance(message, m.Follow):
            return self._follow(message)
        if not (tracer := self._tracer):
            return m.Denied("the observer has not said what it follows")
        if not tracer.follow.run or tracer.covers:
            self._take(tracer, message)
        # It emptied its ring after our last answer.
        tracer.complete = self._answered if message.is_all else tracer.complete
        self._answered = time.monotonic()
        tracer.met_proxy = self._answered if message.met_proxy else tracer.met_proxy
        is_awaited = any(tracer.owes(cover) for cover in tracer.covers.values())
        return m.Held() if is_awaited else m.Done()

    def end(self) -> None:
        for exchange in sorted(self._state.exchanges.keys() & self._exchanges.values()):
            self._lifecycle.abandon(exchange, "sidecar")
        self._exchanges.clear()
        if self._tracer:
            self._lifecycle.tracers.leave(self._tracer)
            self._tracer = None

    def _follow(self, follow: m.Follow) -> m.Done | m.Denied:
        run = self._state.runs.get(follow.run or "")
        if self._tracer or not AGENT_NAME.fullmatch(follow.agent):
            return m.Denied("an observer follows one cgroup, for an agent with a valid name")
        if follow.run and not (run and run.agent == follow.agent):
            return m.Denied(f"the agent {follow.agent} has no open run {follow.run}")
        if not checks.acceptable([rows.Entry(follow.row)], rows.Tracing):
            return m.Denied("the observer's settings do not fit into a row")
        self._tracer = self._lifecycle.tracers.join(follow)
        return m.Done() if self._tracer else m.Denied("that cgroup already has an observer")

    def _take(self, tracer: Tracer, heard: m.Heard) -> None:
        for stretch in heard.stretches:
            self._stretch(tracer, stretch)
        for row in heard.connections:
            own = self._current(tracer)
            if not checks.acceptable([rows.Entry(row)], rows.Connection):
                own.drop("limit", 1)
                continue
            for cover in tracer.covers.values():
                cover.connection(replace(row, shared=cover is not own))
        for cause, events in heard.dropped.items():
            if events > 0:
                self._drop(tracer, cause, events)
        if (trace := heard.trace) and isinstance(trace.row, rows.Trace):
            if trace.row.counts.left:
                self._current(tracer)
            is_spent = self._lifecycle.quota.is_spent(tracer.follow.agent)
            for cover in tracer.covers.values():
                if is_spent or not checks.acceptable([trace], rows.Trace):
                    cover.drop("quota" if is_spent else "limit", (trace.content or "").count("\n"))
                else:
                    cover.add(trace.row, trace.content)

    def _current(self, tracer: Tracer) -> Cover:
        """Like the proxy's traffic, this opens a run if there is none."""
        if run := tracer.follow.run:
            return tracer.covers[run]
        agent = tracer.follow.agent
        return tracer.covers[(self._state.current_run(agent) or self._lifecycle.open_run(agent)).id]

    def _drop(self, tracer: Tracer, cause: rows.DropCause, events: int) -> None:
        self._current(tracer)
        for cover in tracer.covers.values():
            cover.drop(cause, events)

    def _stretch(self, tracer: Tracer, stretch: m.Stretch) -> None:
        entries, quota, agent = stretch.entries, self._lifecycle.quota, tracer.follow.agent
        if entries and isinstance(request := entries[0].row, rows.Request):
            is_wrong = request.socket is not None or not checks.open_an_exchange(entries)
            if is_wrong or quota.is_spent(agent):
                return self._drop(tracer, "limit" if is_wrong else "quota", 1)
            run, request.passage = self._current(tracer).run, None
            self._writer.key_for_run(request, run)
            number = self._writer.add(request, "kernel", run=run, content=entries[0].content)
            self._exchanges[stretch.exchange], entries = number, entries[1:]
        exchange = self._exchanges.pop(stretch.exchange, -1)
        if not (left := self._state.exchanges.get(exchange)):  # Its run has closed.
            return None
        if (is_wrong := not checks.are_details(entries)) or quota.is_overdrawn(agent):
            self._lifecycle.abandon(exchange, "sidecar" if is_wrong else "quota")
            return self._drop(tracer, "limit" if is_wrong else "quota", 1)
        for entry in checks.keyed(self._writer, left.run, entries):
            assert isinstance(entry.row, rows.Detail)
            entry.row.exchange = exchange
            self._writer.add(entry.row, "kernel", run=left.run, content=entry.content)
        if exchange in self._state.exchanges:
            self._exchanges[stretch.exchange] = exchange
        return None

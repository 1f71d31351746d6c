"""The rows that the sink writes of its own accord: starts, stops, runs and blind spots."""

import secrets
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from seamwitness import __version__
from seamwitness.log import rows
from seamwitness.runs import charters, spot_checks
from seamwitness.runs.state import OpenRun
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink import rotation
from seamwitness.sink.deadlines import Deadlines
from seamwitness.sink.disk import Disk
from seamwitness.sink.erasing import Eraser
from seamwitness.sink.floods import Floods
from seamwitness.sink.guarding import Guarding
from seamwitness.sink.quota import Quota
from seamwitness.sink.tracers import Tracers
from seamwitness.sink.writer import Writer

TALLY_SECONDS = 300


class Lifecycle:
    def __init__(self, writer: Writer, settings: Settings) -> None:
        self.on_cut: Callable[[list[int]], None] = lambda _: None
        self.floods = Floods()
        self.disk = Disk(settings)
        self.quota = Quota(settings, writer.usage, self.disk)
        self.guarding = Guarding(writer)
        self.tracers = Tracers(writer)
        self._writer = writer
        self._state = writer.state
        self._settings = settings
        self._anonymous_calls: set[int] = set()
        self._down_since: datetime | None = self._state.last_time or self._writer.clock.now()
        self._told_of_downtime: set[str] = set()
        self._stopping_cleanly = False
        self._tally_at = time.monotonic() + TALLY_SECONDS
        self._deadlines = Deadlines(self._state)

        writer.clock.watch()
        for exchange in list(self._state.exchanges):
            self.abandon(exchange, "sidecar")
        for start, role in list(self._state.processes.items()):
            writer.add(rows.Stop(role=role, start=start, clean=False), "sink")
        start_row = rows.Start(
            role="sink",
            version=__version__,
            settings_sha256=settings.sha256(),
            egress_enforced=settings.egress_enforced,
        )
        self._start = writer.add(start_row, "sink")
        self.end_overdue()
        self.eraser = Eraser(writer, settings)
        writer.checkpoint()

    @property
    def workers(self) -> int:
        return sum(role == "proxy" for role in self._state.processes.values())

    def worker_started(self, row: rows.Start, down_since: datetime | None) -> int:
        if down_since:
            self._down_since = min(down_since, self._down_since or self._writer.clock.now())
        self._note_downtime()
        self._down_since, self._stopping_cleanly = None, False
        self._told_of_downtime.clear()
        return self._writer.add(row, "proxy")

    def worker_stopped(self, start: int, clean: bool) -> None:
        self._writer.add(rows.Stop(role="proxy", start=start, clean=clean), "sink")
        if not self.workers:
            self._down_since, self._stopping_cleanly = self._writer.clock.now(), clean

    def open_run(
        self, agent: str, asked: m.OpenRun | None = None, was: rows.RunOpened | None = None
    ) -> OpenRun:
        """By the operator if it was `asked` for, else by traffic. It `was` in another log."""
        run_id = (was and was.run) or f"run_{secrets.token_hex(8)}"
        known = self._state.agents.get(agent)
        charter = (asked.charter if asked else None) or rows.Charter()
        usual = max(round(self._settings.sign_off_days * 86400), 1)
        row = rows.RunOpened(
            number=known.runs_opened + 1 if known else 1,
            by="operator" if asked else "traffic",
            salt_sha256=self._writer.salt_sha256(run_id),
            token_sha256=rows.cap(asked.token_sha256) if asked else None,
            isolated=asked.isolated if asked else None,
            own_report=bool(asked and asked.own_report),
            egress_enforced=self._settings.egress_enforced,
            charter=charters.completed(charter, agent, self._state.signoffs, usual),
            previous_log=was.log if was else None,
        )
        unopened = OpenRun(run_id, agent, bool(asked), self._writer.clock.now())
        self._writer.add(row, "api" if asked else "sink", run=unopened)
        self._deadlines.opened(self._state.signoffs.runs[run_id])
        self.tracers.opened(self._state.runs[run_id])
        self._anonymous_calls.intersection_update(self._state.exchanges)
        if self._anonymous_calls:
            self.anonymous_call(min(self._anonymous_calls))
        return self._state.runs[run_id]

    def close_run(self, run: OpenRun, by: rows.Closer) -> int:
        if not (by == "shutdown" and self._stopping_cleanly):
            self._note_downtime()
        self._write_floods(everything=True)
        self.cut(sorted(run.exchanges), "run_closed")
        self.tracers.closing(run, by)
        root, settings = self._writer.root(), self._settings
        row = rows.RunClosed(
            by=by,
            count=run.count + 1,
            root=root,
            deeds=self._state.doings[run.id].deeds(),
            drawn=spot_checks.is_drawn(settings.spot_seed, root, settings.spot_percent),
        )
        seq = self._writer.add(row, "api" if by in ("operator", "revocation") else "sink", run=run)
        self._deadlines.moved(self._state.signoffs.runs[run.id])
        return seq

    def end_overdue(self) -> None:
        for run in self._deadlines.passed(self._writer.clock.now()):
            if run.id in self._state.runs:
                self.close_run(self._state.runs[run.id], "deadline")
            self._writer.add(rows.RunEnded(of=run.id, state="unresolved"), "sink", agent=run.agent)

    def cut(self, exchanges: list[int], cause: rows.Cause) -> None:
        for exchange in exchanges:
            self.abandon(exchange, cause)
        self.on_cut(exchanges)

    def abandon(self, exchange: int, cause: rows.Cause) -> None:
        """End an exchange that its worker will not end."""
        left = self._state.exchanges[exchange]
        if left.replied:
            row = rows.Response(exchange=exchange, outcome="complete")
        else:
            row = rows.Response(exchange=exchange, outcome="incomplete", cause=cause)
            row.sent = not self._state.guards.is_unsent(exchange)
        self._writer.add(row, "sink", run=left.run)

    def anonymous_call(self, exchange: int) -> None:
        """Any agent could have made it, so each run that it overlaps is told, once."""
        self._anonymous_calls = {exchange} | (self._anonymous_calls & self._state.exchanges.keys())
        own = self._state.exchanges[exchange].run
        for run in self._state.runs.values():
            if run is not own and not run.saw_anonymous:
                row = rows.Blind(
                    cause="anonymous", since=self._writer.clock.now(), exchange=exchange
                )
                self._writer.add(row, "sink", run=run)

    def tick(self) -> None:
        self._writer.clock.watch()
        self._write_floods()
        self.disk.tick(time.monotonic())
        self.quota.tick(time.monotonic())
        rotation.retire_expired(self._writer)
        self.end_overdue()
        self.guarding.tick()
        idle_since = self._writer.clock.now() - timedelta(seconds=self._settings.idle_seconds)
        for run in list(self._state.runs.values()):
            if not run.by_operator and not run.exchanges and run.active < idle_since:
                self.close_run(run, "idle")
        if not self._state.chains.tallied and time.monotonic() > self._tally_at:
            self._tally_at = time.monotonic() + TALLY_SECONDS
            self._writer.tally("sink")
        self._writer.checkpoint()

    def flush(self) -> None:
        self._writer.clock.watch()
        self._note_downtime()
        self.end_overdue()
        self._write_floods(early=True)
        self._writer.checkpoint()

    def ending_with_us(self) -> list[OpenRun]:
        return [run for run in self._state.runs.values() if not run.by_operator]

    def stop(self) -> None:
        self.eraser.finish()
        for run in self.ending_with_us():
            self.close_run(run, "shutdown")
        self.tracers.end()
        for exchange in list(self._state.exchanges):  # A kernel's observer's.
            self.abandon(exchange, "sidecar")
        self._write_floods(everything=True)
        self.guarding.leasing.give_back()
        self.flush()
        if self._state.chains.ends:
            self._writer.tally("sink")
        self._writer.add(rows.Stop(role="sink", start=self._start, clean=True), "sink")
        self._writer.close()

    def _note_downtime(self) -> None:
        """Not done as soon as the last worker leaves, since that may be an orderly shutdown."""
        if self._down_since is None:
            return
        for run in self._state.runs.values():
            if run.id not in self._told_of_downtime:
                self._told_of_downtime.add(run.id)
                enforced = self._settings.egress_enforced if run.isolated is None else run.isolated
                row = rows.Blind(cause="downtime", since=self._down_since, egress_enforced=enforced)
                self._writer.add(row, "sink", run=run)

    def _write_floods(self, early: bool = False, everything: bool = False) -> None:
        for row in self.floods.take(time.monotonic(), early=early, everything=everything):
            self._writer.add(row, "proxy", agent=row.agent, run=self._state.runs.get(row.run or ""))

"""The diff job: watches the ledgers and the log, and reports when the result changes."""

import gc
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from pathlib import Path

from msgspec.structs import replace

from seamwitness import ledgers
from seamwitness.audit import keeping, recording, thrift
from seamwitness.audit.inputs import Reading, first_watched
from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison
from seamwitness.diff.rulings import Standing
from seamwitness.errors import SeamwitnessError, SinkDownError, TamperedError, describe
from seamwitness.faults import where
from seamwitness.ledgers.claims import Ledger, Unreadable
from seamwitness.log.history import History, Run
from seamwitness.log.report import Report, Scope
from seamwitness.runs.admission import DEFAULT_AGENT
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m

POLL_SECONDS = 0.5
_RESTLESS_SECONDS = 10
"""A ledger that never holds still is read all the same after this long."""
_HANDOVER_SECONDS = 10
"""After a run's close, the time for a ledger that is on its way. OTLP exporters send every 5."""
_PASSING = frozenset({"young", "in_flight", "no_calls", "workspace_open", "kernel_open"})
"""Gaps that an open run is expected to have for a while."""
logger = logging.getLogger(__name__)


@dataclass
class _Watch:
    stamp: object = None
    restless_since: float = inf
    judged: object = None
    """The ledger's stamp and the agent's last row, when they were last compared."""
    again_at: float = inf
    not_before: float = 0
    awaited_until: float = 0
    """While a closed run's report waits for the rest of a ledger."""


@dataclass(frozen=True)
class Result:
    """What a report says, apart from ledger lines, which shift when a ledger is pruned."""

    findings: Counter[str]
    gaps: frozenset[tuple[object, ...]]
    counts: tuple[int, dict[str, int]]
    standing: Standing
    pruned: bool = field(compare=False)
    covered: int = field(compare=False)
    """The keys whose usage records have settled all of their calls."""

    @classmethod
    def of(cls, report: Report) -> "Result":
        keys = (one for one in report.observers if one.kind == "provider" and one.exchanges)
        return cls(
            Counter(finding.id for finding in report.findings),
            frozenset((n.rule, n.summary, *n.rows) for n in report.unknown),
            (report.matched, report.left_out),
            Standing.of(report),
            any(note.rule == "pruned" for note in report.explained),
            sum(not (one.pending or one.dropped) for one in keys),
        )


class DiffJob:
    def __init__(self, settings: Settings, root: Path | None, view: Callable[[], LogView]) -> None:
        """With a `root`, each agent owes a ledger. Without, only those that handed one over."""
        self._started = time.monotonic()
        self.trouble: str | None = None
        """Why it reports on no agent just now."""
        self._settings, self._root, self._view = settings, root, view
        self._terms = replace(settings.terms(), watched=True)
        self._watches: dict[str, _Watch] = defaultdict(_Watch)
        self._results: dict[int, Result] = {}
        self._quiet_until: dict[tuple[str, str | None], float] = {}
        self._said: set[str] = set()
        self._one_at_a_time = threading.Lock()

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            self.trouble = self._guarded(self._poll)

    def judge_now(self, agent: str) -> None:
        """For a run that just closed, before the agent's next one can replace its ledger."""
        if self._root or self._received(agent):
            self._guarded(self._judge_closed, agent)

    def _judge_closed(self, agent: str) -> None:
        while True:
            stamp = self._stamp(agent)
            if not (until := self._judge(agent)):
                return
            while time.monotonic() < until and stamp == self._stamp(agent):
                time.sleep(POLL_SECONDS / 5)

    def _guarded(self, action: Callable[..., object], *arguments: str) -> str | None:
        """One agent's ledger must not end the job, or keep it from the others."""
        try:
            action(*arguments)
        except (SeamwitnessError, OSError) as error:
            trouble = f"the diff job is waiting: {describe(error)}"
        except Exception as error:
            trouble = f"the diff job failed with {where(error)}"
        else:
            return None
        self._say_once(trouble)
        return trouble

    def _received(self, agent: str) -> object:
        return ledgers.stamp_received(self._settings.folder.received, agent)

    def _stamp(self, agent: str) -> object:
        return self._root and ledgers.stamp(self._root, agent), self._received(agent)

    def _collect(self, agent: str) -> ledgers.Sources:
        watched = ledgers.collect_watched(self._root, agent) if self._root else ledgers.Sources()
        received = ledgers.collect_received(self._view().content, agent)
        return ledgers.joined(watched, received)

    def _poll(self) -> None:
        if not (self._root or any(self._settings.folder.received.glob("*"))):
            return
        with self._view().current() as view:
            agents = sorted({DEFAULT_AGENT, *view.histories})
        for agent in agents:
            if self._root or self._received(agent):
                self._guarded(self._poll_agent, agent)
        for folder in self._root.iterdir() if self._root else ():
            if folder.name not in agents and not folder.name.startswith("."):
                self._say_once(f"{str(folder)!a} is not read: it is not an agent's folder")

    def _poll_agent(self, agent: str) -> None:
        watch, clock = self._watches[agent], time.monotonic()
        stamp = self._stamp(agent)
        # An agent that rewrites its ledger leaves it empty for a moment.
        if stamp != watch.stamp:
            watch.stamp, watch.restless_since = stamp, min(clock, watch.restless_since)
            if clock - watch.restless_since < _RESTLESS_SECONDS:
                return
        with self._view().current() as view:
            inputs = (stamp, view.last_activity.get(agent), view.state.rulings.last)
        if clock < watch.not_before or (inputs == watch.judged and clock < watch.again_at):
            return
        try:
            self._judge(agent)
            watch.judged, watch.restless_since = inputs, inf
        finally:
            # However large a ledger is, it gets a fifth of the time at most.
            watch.not_before = clock + 5 * (time.monotonic() - clock)

    def _judge(self, agent: str) -> float:
        """Until when a closed run's report waits for more of the ledger, or 0."""
        with self._one_at_a_time, _collector_paused():
            began = time.monotonic()
            with self._view().current() as view:
                first = first_watched(view.history(agent))
            format = self._settings.format
            sources = self._collect(agent)
            try:
                ledger = ledgers.read(sources, format=format, columns=self._terms.columns)
                if first and not format:
                    ledgers.pin(ledger, first)
                self._report(agent, sources, ledger, began)
            except (SinkDownError, TamperedError):
                raise
            except Exception as error:
                # Otherwise a ledger that trips a fault of ours would buy its agent silence.
                self._say_once(f"the diff job failed on {agent}'s ledger with {where(error)}")
                unread = Ledger(unreadable=[Unreadable(agent, "it could not be judged")])
                self._report(agent, ledgers.Sources([], unread.unreadable), unread, began)
            return self._watches[agent].awaited_until

    def _report(self, agent: str, sources: ledgers.Sources, ledger: Ledger, began: float) -> None:
        folder, watch = self._settings.folder, self._watches[agent]
        # After the ledger was read, so that the log holds every call that it can know of.
        client.ask(folder, m.Flush())
        with self._view().current() as view:
            history, salts = view.history(agent), view.salts(agent)
            comparison = Comparison(history, salts, ledger, self._terms, view.moment(began))
            watch.again_at, watch.awaited_until = inf, 0
            runs: list[str | None] = [
                id
                for id, run in history.runs.items()
                if not (run.opened.own_report or view.state.retained.is_final(id))
            ]
            # With no run to belong to, a ledger is a baseline, or tells of a full bypass.
            if ledger.claims and not history.runs:
                runs = [None]
            elif _owes_a_report_on_all(history, comparison):
                runs.append(None)
            scopes = [Scope(agent=agent, run=run) for run in runs]
            due = []
            for report in map(comparison.report, scopes):
                # Taken first, since shortening may drop the only note of a rule.
                rules = {note.rule for note in (*report.unknown, *report.explained)}
                recording.as_recorded(report, history)
                if self._is_due(report, rules, history, view):
                    due.append(report)
            reading = Reading.of(sources, ledger, salts) if due else None
            keeper = keeping.Keeper(view, agent, sources, comparison)
            for report in due:
                wait = client.ask(folder, m.Allowance(agent)).retry_after
                if wait and thrift.can_wait(report, history):
                    watch.again_at = min(watch.again_at, time.monotonic() + min(wait, 60))
                    self._say_once(f"{agent} is past its quota, so some of its reports wait")
                    continue
                if not keeper.keep(report.scope.run, unasked=True):
                    self._say_once(f"{agent} is past its quota, so its ledgers are not kept")
                recording.record(folder, report, comparison.learned(report.scope), reading)
                about = report.scope.run or "with no run"
                text = f"report {report.id}: {agent}, {about}, is {report.verdict}"
                fields = {"agent": agent, "run": report.scope.run, "verdict": report.verdict}
                logger.info("%s", text, extra={"event": "report", "report": report.id, **fields})

    def _is_due(self, report: Report, rules: set[str], history: History, view: LogView) -> bool:
        run = history.runs.get(report.scope.run or "")
        clock, watch = time.monotonic(), self._watches[report.scope.agent]
        if run and run.closed and not run.is_judged:
            waiting_since = max(history.clocks.today(run.closed), view.moment(self._started))
            if (wait := self._patience(report, waiting_since)) > 0:
                watch.awaited_until = clock + wait
                watch.again_at = min(watch.again_at, watch.awaited_until)
            elif history.was_closed(run, report.time, report.log_size):
                return True
            else:
                watch.again_at = clock
            return False
        if "young" in rules:
            watch.again_at = min(watch.again_at, clock + self._settings.settle_seconds / 10)
        if not self._says_something_new(report, history, view, "pruned" in rules):
            return False
        key = (report.scope.agent, report.scope.run)
        if clock < self._quiet_until.get(key, 0):
            watch.again_at = min(watch.again_at, self._quiet_until[key])
            return False
        self._quiet_until[key] = clock + self._settings.report_seconds
        return True

    def _patience(self, report: Report, since: datetime) -> float:
        """A finding is announced and never withdrawn, so none may come of a second's delay."""
        if not (report.findings and self._received(report.scope.agent)):
            return 0
        waited = (report.time - since).total_seconds()
        return min(_HANDOVER_SECONDS, self._settings.settle_seconds) - waited

    def _says_something_new(
        self, report: Report, history: History, view: LogView, pruned: bool
    ) -> bool:
        new = Result.of(report)
        if report.supersedes is None:
            return bool(new.findings or report.matched or {gap[0] for gap in new.gaps} - _PASSING)
        old, run = self._result(report.supersedes, view), history.runs.get(report.scope.run or "")
        if new.standing.revises(old.standing, history.rulings, self._since_whole(run, view)):
            return True
        if history.runs and not run:
            return bool(new.findings - old.findings)
        if not (run and run.closed):
            return new != old
        if new.findings - old.findings:
            return True
        if new == old and new.covered > old.covered and not (pruned or old.pruned):
            # A report makes a new frame, and mere agreement is not worth anybody's signature.
            signoff = view.state.signoffs.runs[report.scope.run or ""]
            return not (signoff.receipts or signoff.ending)
        # A run that was judged is not cleared by the mere pruning of its ledger, nor clouded by
        # a line that a later run is writing.
        is_last = report.scope.run == next(reversed(history.runs))
        clouded = any(is_last or gap[0] != "unreadable" for gap in new.gaps - old.gaps)
        if clouded and pruned and old.findings:
            return False
        return clouded or (not pruned and bool(old.findings - new.findings or old.gaps - new.gaps))

    def _result(self, report: int, view: LogView) -> Result:
        if report not in self._results:
            self._results[report] = Result.of(view.report(report))
        return self._results[report]

    def _since_whole(self, run: Run | None, view: LogView) -> Iterator[str]:
        """The findings of a run's reports, back to the last whose ledger was not pruned."""
        for head in reversed(run.reports if run else ()):
            result = self._result(head.seq, view)
            yield from result.findings
            if not result.pruned:
                return

    def _say_once(self, message: str) -> None:
        if message not in self._said and len(self._said) < 1000:
            self._said.add(message)
            logger.warning("%s", message)


def _owes_a_report_on_all(history: History, comparison: Comparison) -> bool:
    if history.runs and next(reversed(history.runs.values())).erased:
        return comparison.finds_outside_runs()
    # It would hold the runs that bring their own ledger against the watched one.
    has_own = (run.opened.own_report for run in history.runs.values())
    return comparison.billing.finds_outside_runs and not any(has_own)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would walk all of the log's rows several times during one comparison."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()

"""The log as its readers see it: verified rows, gathered by agent and kept up to date."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from seamwitness import times
from seamwitness.audit import report_rows
from seamwitness.diff import Salts
from seamwitness.errors import NotFoundError, SeamwitnessError, TamperedError
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.content import Content, agent_owner
from seamwitness.log.exchange import Exchange
from seamwitness.log.follower import Follower
from seamwitness.log.history import History, Run
from seamwitness.log.notes import Verifier
from seamwitness.log.report import Report, Scope
from seamwitness.log.store import Store
from seamwitness.runs.admission import DEFAULT_AGENT
from seamwitness.runs.state import StateWithoutDeeds


class LogView:
    """Use it inside `with view.current():`, which also keeps other threads out."""

    def __init__(
        self, folder: DataFolder, key: Path | None = None, only: str | None = None
    ) -> None:
        """With `only`, the other agents have names but no histories, and take no memory."""
        self.store = Store.for_reading(folder.log)
        self.content = Content.for_reading(folder)
        self.state = StateWithoutDeeds()
        self.histories: dict[str, History] = {}
        self.traffic: list[Exchange | rows.Refusal] = []
        self.runs: dict[str, Run] = {}
        self.reports: list[rows.ReportHead] = []
        self.decisions: list[rows.Decision] = []
        self.last_activity: dict[str, int] = {}
        """By agent, its last row that is not part of a report."""
        self._follower = Follower(self.store, Verifier.load(key or folder.public_key))
        self._began, self._restored = datetime.now(UTC), False
        self._lock = threading.RLock()
        self._only = only
        self.is_broken = False

    @property
    def size(self) -> int:
        return self._follower.tree.size

    @contextmanager
    def current(self, progress: Callable[[int], None] = lambda _: None) -> Iterator[Self]:
        with self._lock:
            self._catch_up(progress)
            yield self

    def history(self, agent: str) -> History:
        history = self.histories.get(agent) or self._new_history()
        history.log_size = self._follower.tree.size
        history.rulings = self.state.rulings
        return history

    def moment(self, monotonic: float) -> datetime:
        """That moment by the machine's clock, after all the jumps that the log tells of."""
        (now, at), last = times.both_clocks(), self.state.last_time
        known = self.state.clocks.machine_time(self._follower.tree.size, last) if last else now
        if known - now > timedelta(seconds=1):  # This clock is behind, and no sink has said so.
            return known
        return now - timedelta(seconds=at - monotonic)

    def salts(self, agent: str) -> Salts:
        salt, history = self.content.vouched_salt, self.history(agent)
        runs = {name: salt(name, run.opened.salt_sha256) for name, run in history.runs.items()}
        own = salt(agent_owner(agent), history.claims[-1].salt_sha256) if history.claims else None
        return Salts({name: found for name, found in runs.items() if found}, own)

    def run(self, run: str) -> Run:
        if run not in self.runs:
            raise NotFoundError(f"there is no run {run!r}; `seamwitness runs list` shows them")
        return self.runs[run]

    def scope(
        self,
        agent: str | None,
        run: str | None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Scope:
        """The agent may be left out where there is no doubt."""
        if since and until and since >= until:
            raise SeamwitnessError("`since` must be before `until`")
        if run:
            owner = self.run(run).opened.agent
            if agent and agent != owner:
                raise SeamwitnessError(f"run {run} is agent {owner}'s, not {agent!r}'s")
            agent = owner
        known = sorted(self.histories) or [DEFAULT_AGENT]
        if not agent and len(known) > 1:
            raise SeamwitnessError(f"name the agent or the run; the agents are {', '.join(known)}")
        if agent and agent not in (*known, DEFAULT_AGENT):
            raise NotFoundError(f"there is no agent {agent!r}; the agents are {', '.join(known)}")
        return Scope(agent=agent or known[0], run=run or None, since=since, until=until)

    def exchange(self, id: int) -> Exchange | rows.Refusal:
        def number(seen: Exchange | rows.Refusal) -> int:
            return seen.id if isinstance(seen, Exchange) else seen.seq

        at = bisect_left(self.traffic, id, key=number)
        if at == len(self.traffic) or number(self.traffic[at]) != id:
            raise NotFoundError(f"there is no exchange {id}")
        return self.traffic[at]

    def exchange_of(self, seq: int) -> int:
        """The id of the exchange that this row may be part of."""
        found = self._follower.read_again(seq, 1) if seq < self._follower.tree.size else []
        return found[0].exchange if found and isinstance(found[0], rows.Detail) else seq

    def rows_with(self, marks: list[str], start: int, last: int | None) -> Iterator[rows.AnyRow]:
        """Those in a range whose JSON has all of these strings."""
        query = "SELECT min(seq) FROM rows WHERE seq BETWEEN ? AND ?"
        query += " AND instr(body, ?)" * len(marks)
        last = last or self._follower.tree.size - 1
        while seq := self.store.db.execute(query, (start, last, *marks)).fetchall()[0][0]:
            yield from self._follower.read_again(seq, 1)
            start = seq + 1

    def report(self, number: int) -> Report:
        at = bisect_left(self.reports, number, key=lambda head: head.seq)
        if at == len(self.reports) or (head := self.reports[at]).seq != number:
            raise NotFoundError(f"there is no report {number}")
        return report_rows.join(head, self._follower.read_again(number + 1, head.parts))

    def _new_history(self) -> History:
        return History(self._began, self._restored, clocks=self.state.clocks)

    def _catch_up(self, progress: Callable[[int], None]) -> None:
        try:
            for row in self._follower.new_rows():
                self._add(row)
                progress(row.seq)
        except TamperedError:
            self.is_broken = True
            raise

    def _add(self, row: rows.AnyRow) -> None:
        self.state.apply(row)
        if row.seq == 0:
            self._began, self._restored = row.time, isinstance(row, rows.Restored)
        if isinstance(row, rows.Refusal):
            self.traffic.append(row)
        if not row.agent:
            return
        if row.agent not in self.histories:
            self.histories[row.agent] = self._new_history()
        if self._only and row.agent != self._only:
            return
        history = self.histories[row.agent]
        history.extend([row])
        if isinstance(row, rows.Request):
            self.traffic.append(history.exchanges[row.seq])
        elif isinstance(row, rows.RunOpened) and row.run:
            self.runs[row.run] = history.runs[row.run]
        elif isinstance(row, rows.ReportHead):
            self.reports.append(row)
        elif isinstance(row, rows.Decision):
            self.decisions.append(row)
        if row.run or isinstance(row, rows.Billed | rows.Watched):
            self.last_activity[row.agent] = row.seq

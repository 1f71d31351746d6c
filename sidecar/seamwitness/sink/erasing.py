"""Erasing content, at the operator's word or by age and size.

The row comes first, then the keys are overwritten, and the rest follows in small steps between
commits. At each start, whatever the log says is erased is erased again, which covers a crash half
way and an older copy of content.db.
"""

import logging
import time
from collections import deque
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Literal

from seamwitness.log import rows
from seamwitness.log.content import agent_owner, baseline_owner, clearing, owners, traffic_owner
from seamwitness.runs.retained import KeptRun
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink.received import Received
from seamwitness.sink.writer import Writer

_STEP_SECONDS = 0.005
_LOOK_SECONDS = 2
"""Between looks at the ages and the size."""
_MAX_WHY = 500
logger = logging.getLogger(__name__)


class Eraser:
    def __init__(self, writer: Writer, settings: Settings) -> None:
        self.is_busy = False
        """More can be done at once."""
        self.is_full = False
        """Past --retain-size, with nothing left that may be erased."""
        self._writer, self._content, self._settings = writer, writer.content, settings
        self._retained = writer.state.retained
        self._received = Received(writer)
        self._unfinished = True
        self._queue: deque[str] = deque()
        self._look_at = 0.0
        self._recover()

    def erase(self, asked: m.Erase) -> m.Erased | m.Denied:
        """Asked again, it writes no row, and says whether the work is done."""
        if not (run := self._retained.find(asked.run)):
            return m.Denied(f"there is no run {asked.run!r}; `seamwitness runs list` shows them")
        agent = self._retained.agents[run.agent]
        if obstacle := run.obstacle(asked.run, asked.unjudged):
            return m.Denied(obstacle)
        if run.number not in agent.purged:  # Also after retention, which leaves shared ledgers.
            self._erase(asked.run, run, "operator", asked.why)
        self._tidy()
        return self._answer(run.erasure or -1, run.agent)

    def erase_salt(self, asked: m.EraseSalt) -> m.Erased | m.Denied:
        agent = self._retained.agents.get(asked.agent)
        if not agent or agent.runs:
            return m.Denied(f"the salt of {asked.agent!r} can only go after all of its runs")
        row, names = -1, [agent_owner(asked.agent), baseline_owner(asked.agent)]
        digest, handed_over = self._salt_digest(asked.agent), self._received.doom(asked.agent)
        if digest or handed_over or self._content.has_owner(names[1]):
            erasure = rows.Erasure(by="operator", salt_sha256=digest, why=_capped(asked.why))
            row = self._writer.add(erasure, "api", agent=asked.agent)
            self._destroy(names)
        self._tidy()
        return self._answer(row, asked.agent)

    def step(self) -> None:
        """A few milliseconds of work."""
        # A backup may keep the WAL for long, and retention must not wait for that.
        self.is_busy = (self._unfinished and self._tidy()) or self._retain()

    def finish(self, seconds: float = 2) -> None:
        """Before a stop. The next start does what is left."""
        deadline = time.monotonic() + seconds
        while self._unfinished and self._tidy() and time.monotonic() < deadline:
            pass

    def _answer(self, row: int, agent: str) -> m.Erased:
        kept, waits = len(self._retained.agents[agent].runs), agent in self._received.waiting
        return m.Erased(row, finished=not self._unfinished, runs_kept=kept, received_kept=waits)

    def _erase(
        self, id: str, run: KeptRun, by: Literal["operator", "age", "size"], why: str | None = None
    ) -> None:
        keeps_salt = by != "operator" and not run.judged
        row = rows.Erasure(by=by, erased=id, keeps_salt=keeps_salt, why=_capped(why))
        self._writer.add(row, "api" if by == "operator" else "sink", agent=run.agent)
        self._destroy_run(id, run)
        logger.info("erased %s of %s (%s)", "the traffic" if keeps_salt else "the content", id, by)

    def _destroy_run(self, id: str, run: KeptRun) -> None:
        if run.erasure is None:
            return self._destroy([traffic_owner(id)])
        names, agent = [traffic_owner(id), id], self._retained.agents[run.agent]
        if run.number - 1 not in agent.runs:  # What was judged with no run goes with the next.
            names.append(baseline_owner(run.agent))
        is_purged = run.number in agent.purged
        self._destroy(names, (owners.ledger_space(run.agent), run.number) if is_purged else None)
        self._received.due.add(run.agent)

    def _destroy(self, names: list[str], purge: tuple[str, int] | None = None) -> None:
        self._writer.commit()  # Content must never be gone without its row.
        clearing.destroy(self._content, names, purge)
        self._writer.forget_salts(names)
        self._unfinished = True

    def _recover(self) -> None:
        alive = {*clearing.owners(self._content)}
        for id, run in (*self._retained.runs.items(), *self._retained.erased.items()):
            if run.traffic_erasure and (
                traffic_owner(id) in alive or (run.erasure and id in alive)
            ):
                self._destroy_run(id, run)
        for name, agent in self._retained.agents.items():
            if agent.erased_salt and agent.erased_salt == self._salt_digest(name):
                self._destroy([agent_owner(name), baseline_owner(name)])
            if len(agent.runs) < agent.last:
                self._received.due.add(name)
            space = owners.ledger_space(name)
            for number in clearing.unpurged(self._content, space, agent.purged):
                self._destroy([], (space, number))

    def _tidy(self) -> bool:
        deadline = time.monotonic() + _STEP_SECONDS
        while clearing.step(self._content) or self._received.step():
            if time.monotonic() > deadline:
                return True
        self._unfinished = not clearing.empty_wal(self._content) or bool(self._received.due)
        return not self._unfinished

    def _retain(self) -> bool:
        """Erases one run at most, since only then is it known how much room that gave."""
        if self._received.due:
            return False
        if not self._queue and time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_SECONDS
            return self._look()
        if not self._queue:
            return False
        run = self._retained.runs.get(id := self._queue.popleft())
        if run and _may_go(run):
            if by := self._cause(run):
                self._erase(id, run, by)
            else:
                self._queue.clear()
        return True

    def _look(self) -> bool:
        if self._received.waiting:
            self._received.due |= self._received.waiting
            self._unfinished = True
        is_over, oldest = self._is_over(), self._oldest()
        if is_over or oldest:
            due = [
                (run.closed_row, id)
                for id, run in self._retained.runs.items()
                if run.closed and _may_go(run) and (is_over or self._is_old(run, oldest))
            ]
            self._queue.extend(id for _, id in sorted(due))
        was_full, self.is_full = self.is_full, is_over and not self._queue
        if self.is_full and not was_full:
            logger.warning(
                "the content is past --retain-size, and open or unjudged runs need all of it;"
                " no more bodies are kept until there is room"
            )
        return bool(self._queue or self._received.due)

    def _cause(self, run: KeptRun) -> Literal["age", "size"] | None:
        if self._is_old(run, self._oldest()):
            return "age"
        return "size" if self._is_over() else None

    def _is_old(self, run: KeptRun, oldest: datetime | None) -> bool:
        return oldest is not None and run.closed_before(oldest, self._writer.state.clocks)

    def _oldest(self) -> datetime | None:
        days, clock = self._settings.retain_days, self._writer.clock
        return clock.now() - clock.lead() - timedelta(days=days) if days else None

    def _is_over(self) -> bool:
        limit = self._settings.retain_size
        return bool(limit and clearing.used_bytes(self._content) + self._received.size() > limit)

    def _salt_digest(self, agent: str) -> str | None:
        salt = self._content.salt(agent_owner(agent))
        return sha256(salt).hexdigest() if salt else None


def _may_go(run: KeptRun) -> bool:
    return run.judged or not run.traffic_erasure


def _capped(why: str | None) -> str | None:
    return rows.cap(why, _MAX_WHY) if why else None

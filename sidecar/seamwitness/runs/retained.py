"""Which runs still have content, and which were erased. Part of the fold."""

from dataclasses import dataclass, field
from datetime import datetime

from seamwitness.log import rows
from seamwitness.log.clocks import Clocks

type Span = tuple[int, int]
"""The numbers of an agent's first and last run that a ledger may tell of."""


@dataclass(slots=True)
class KeptRun:
    agent: str
    number: int
    closed: datetime | None = None
    closed_row: int = 0
    judged: bool = False
    """A report was made after it closed."""
    traffic_erasure: int | None = None
    """The row that erased its texts and bodies."""
    erasure: int | None = None
    """The row that erased all of it."""

    def closed_before(self, now: datetime, clocks: Clocks, log_size: int | None = None) -> bool:
        """By the machine's clock, so that a jump ahead makes no run older."""
        if not (self.closed and clocks.jumps):
            return bool(self.closed and self.closed < now)
        return clocks.today(rows.Row(seq=self.closed_row, time=self.closed), log_size) < now

    def obstacle(self, id: str, unjudged: bool) -> str | None:
        """Why the operator cannot erase it."""
        if not self.closed:
            return f"{id} is open; close it first"
        if self.judged or self.erasure or unjudged:
            return None
        return (
            f"{id} has no report yet, and once erased it can only be unknown; judge it first, or"
            " give --unjudged"
        )


@dataclass(slots=True)
class KeptAgent:
    runs: dict[int, str] = field(default_factory=dict)
    """Those not erased, by number."""
    last: int = 0
    closed_last: int = 0
    """Runs may overlap, so it need not be the one that was opened last."""
    purged: list[int] = field(default_factory=list)
    """The runs that the operator erased. No ledger that tells of one is kept."""
    erased_salt: str | None = None


@dataclass(slots=True)
class Retained:
    runs: dict[str, KeptRun] = field(default_factory=dict)
    """Oldest first."""
    erased: dict[str, KeptRun] = field(default_factory=dict)
    agents: dict[str, KeptAgent] = field(default_factory=dict)

    def apply(self, row: rows.AnyRow, clocks: Clocks) -> None:
        agent = self.agents.setdefault(row.agent or "", KeptAgent())
        match row:
            case rows.RunOpened(agent=str(name), run=str(id)):
                self.runs[id] = KeptRun(name, row.number)
                agent.runs[row.number], agent.last = id, row.number
            case rows.RunClosed(run=str(id)):
                self.runs[id].closed, self.runs[id].closed_row = row.time, row.seq
                agent.closed_last = self.runs[id].number
            case rows.ReportHead(report=report) if run := self.find(report.scope.whole_run):
                was_closed = run.closed_before(report.time, clocks, report.log_size)
                run.judged |= was_closed and run.closed_row < report.log_size
            case rows.Erasure(erased=None):
                agent.erased_salt = row.salt_sha256 or agent.erased_salt
            case rows.Erasure(erased=str(id)) if run := self.find(id):
                run.traffic_erasure = run.traffic_erasure or row.seq
                if not row.keeps_salt:
                    run.erasure, self.erased[id] = row.seq, self.runs.pop(id, run)
                    agent.runs.pop(run.number, None)
                    agent.purged += [run.number] * (row.by == "operator")

    def find(self, run: str | None) -> KeptRun | None:
        return self.runs.get(run or "") or self.erased.get(run or "")

    def is_final(self, run: str | None) -> bool:
        """Any further report on it would know less than its last."""
        return run in self.erased and self.erased[run].judged

    def is_purged(self, name: str, span: Span) -> bool:
        agent = self.agents.get(name) or KeptAgent()
        return any(span[0] <= number <= span[1] for number in agent.purged)

    def arriving(self, name: str, open_runs: list[str]) -> Span:
        """For what an agent hands over now, which may be late for a run that just closed."""
        agent = self.agents.get(name) or KeptAgent()
        numbers = [self.runs[run].number for run in open_runs]
        late = [agent.closed_last, min(numbers, default=0) - 1]
        numbers += [n for n in late if n in agent.runs and not self.runs[agent.runs[n]].judged]
        if numbers or agent.last in agent.runs:
            return min(numbers, default=agent.last), agent.last
        return agent.last + 1, agent.last + 1

    def may_drop(self, name: str, span: Span) -> bool:
        """Whether what was handed over in that span is to go."""
        agent = self.agents.get(name)
        if not agent or span[1] > agent.last:
            return False
        kept = (self.runs[agent.runs[n]] for n in range(span[0], span[1] + 1) if n in agent.runs)
        return all(run.judged for run in kept) if self.is_purged(name, span) else not any(kept)

"""One agent's rows, gathered into exchanges and runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from seamwitness.log import rows
from seamwitness.log.clocks import Clocks
from seamwitness.log.exchange import Exchange
from seamwitness.log.fetches import Fetches
from seamwitness.log.mcp_calls import McpCalls
from seamwitness.log.rulings import Rulings
from seamwitness.log.traces import Cgroup
from seamwitness.log.workspaces import Workspace


@dataclass(slots=True)
class Run:
    opened: rows.RunOpened
    closed: rows.RunClosed | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    blind: list[rows.Blind] = field(default_factory=list)
    reports: list[rows.ReportHead] = field(default_factory=list)
    is_judged: bool = False
    """Whether its last report was made after it closed."""
    erased: rows.Erasure | None = None
    """The row that took its salt."""
    workspaces: dict[str, Workspace] = field(default_factory=dict)
    """By folder."""
    cgroups: dict[str, Cgroup] = field(default_factory=dict)

    @property
    def ever_discrepant(self) -> bool:
        return any(head.report.verdict == "discrepant" for head in self.reports)

    @property
    def is_isolated(self) -> bool:
        """A sidecar that was restarted without the declaration says so in its downtime."""
        downtimes = (row for row in self.blind if row.cause == "downtime")
        own = self.opened.isolated
        declared = self.opened.egress_enforced if own is None else own
        return declared and all(row.egress_enforced for row in downtimes)


@dataclass(slots=True)
class History:
    """All that the diff may know of an agent. Mappings are in the log's order."""

    recording_began: datetime
    """The time of the log's first row."""
    restored: bool = False
    """That row is `restored`, so calls from before it may be in another log."""
    log_size: int = 0
    agent: str = "default"
    """No other can be without a row."""
    exchanges: dict[int, Exchange] = field(default_factory=dict)
    refusals: list[rows.Refusal] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)
    claims: list[rows.Claims] = field(default_factory=list)
    reports: list[rows.ReportHead] = field(default_factory=list)
    billed: list[rows.Billed] = field(default_factory=list)
    salt_erased: int = -1
    """The last row that took the agent's own salt."""
    mcp: McpCalls = field(default_factory=McpCalls)
    fetches: Fetches = field(default_factory=Fetches)
    rulings: Rulings = field(default_factory=Rulings)
    """Shared by all agents, since a rule may be for all. `extend` does not add to it."""
    clocks: Clocks = field(default_factory=Clocks)
    """Shared likewise, but it must have the rows before those that `extend` is given."""

    def extend(self, new_rows: Iterable[rows.AnyRow]) -> None:
        for row in new_rows:
            self.agent = row.agent or self.agent
            match row:
                case rows.Request():
                    self._begin(Exchange(row))
                case rows.Detail():
                    self._continue(self.exchanges[row.exchange], row)
                case rows.Refusal():
                    self.refusals.append(row)
                case rows.RunOpened(run=str(run)):
                    self.runs[run] = Run(row)
                case rows.RunClosed(run=str(run)):
                    self.runs[run].closed = row
                    self.mcp.close_run(run)
                case rows.Blind(run=str(run)):
                    self.runs[run].blind.append(row)
                case rows.Erasure(erased=None):
                    self.salt_erased = row.seq
                case rows.Erasure(erased=str(run), keeps_salt=False) if run in self.runs:
                    self.runs[run].erased = row
                case rows.Claims():
                    self.claims.append(row)
                case rows.Watching() if row.of in self.runs:
                    self.runs[row.of].workspaces[row.folder] = Workspace(row)
                case rows.FileChanges() | rows.Watched() if row.of in self.runs:
                    if workspace := self.runs[row.of].workspaces.get(row.folder):
                        workspace.add(row)
                case rows.Tracing(run=str(run)):
                    self.runs[run].cgroups.setdefault(row.cgroup, Cgroup(row)).add(row)
                case rows.OfCgroup(run=str(run)):
                    self.runs[run].cgroups[row.cgroup].add(row)
                case rows.Billed():
                    self.billed.append(row)
                case rows.ReportHead():
                    self._judge(row)

    def _judge(self, head: rows.ReportHead) -> None:
        self.reports.append(head)
        if run := self.runs.get(head.report.scope.whole_run or ""):
            run.reports.append(head)
            run.is_judged = self.was_closed(run, head.report.time, head.report.log_size)

    def was_closed(self, run: Run, now: datetime, log_size: int) -> bool:
        """`now` is by the machine's clock as it was set at that size of the log."""
        closed = run.closed
        return bool(closed and closed.seq < log_size and self.clocks.today(closed, log_size) < now)

    def _begin(self, exchange: Exchange) -> None:
        request = exchange.request
        self.exchanges[request.seq] = exchange
        if request.run in self.runs:
            self.runs[request.run].exchanges.append(exchange)
        if request.socket in self.exchanges and not exchange.by_agent:
            self.exchanges[request.socket].calls_carried += 1

    def _continue(self, exchange: Exchange, row: rows.Detail) -> None:
        exchange.add(row)
        if not isinstance(row, rows.Answer):
            self.mcp.add(row, exchange)
        elif not exchange.by_agent:
            self.fetches.add(row, exchange)

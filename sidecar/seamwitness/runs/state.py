"""What is open now. Rows are its only input, so a restart rebuilds it exactly."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from seamwitness.guards.accounts import Account
from seamwitness.guards.policy import Member
from seamwitness.guards.state import Guards
from seamwitness.log import rows
from seamwitness.log.chains import Chains
from seamwitness.log.clocks import Clocks
from seamwitness.log.rulings import Rulings
from seamwitness.runs import access, signoffs
from seamwitness.runs.announcements import Announcements
from seamwitness.runs.deeds import Doings
from seamwitness.runs.results import Results
from seamwitness.runs.retained import Retained
from seamwitness.runs.signoffs import Signoffs


@dataclass(slots=True)
class OpenRun:
    id: str
    agent: str
    by_operator: bool
    active: datetime
    isolated: bool | None = None
    count: int = 0
    exchanges: set[int] = field(default_factory=set)
    results: Results = field(default_factory=Results)
    saw_anonymous: bool = False
    first_row: int = -1


@dataclass(slots=True)
class OpenExchange:
    run: OpenRun
    replied: bool = False


@dataclass(slots=True)
class Agent:
    runs_opened: int = 0
    open_runs: dict[str, OpenRun] = field(default_factory=dict)


@dataclass(slots=True, frozen=True)
class Token:
    agent: str
    run: str | None


@dataclass(slots=True)
class State:
    named: set[str] = field(default_factory=set)
    """Agents that the operator has named, revoked ones too."""
    agents: dict[str, Agent] = field(default_factory=dict)
    tokens: dict[str, Token] = field(default_factory=dict)
    runs: dict[str, OpenRun] = field(default_factory=dict)
    closed: dict[str, datetime] = field(default_factory=dict)
    """When each run with a token closed."""
    exchanges: dict[int, OpenExchange] = field(default_factory=dict)
    processes: dict[int, Literal["sink", "proxy"]] = field(default_factory=dict)
    """By their start rows."""
    origin: str = ""
    last_time: datetime | None = None
    egress_enforced: bool = False
    """As the operator last declared."""
    chains: Chains = field(default_factory=Chains)
    api_tokens: access.ApiTokens = field(default_factory=dict)
    certificates: rows.Certificates | None = None
    clocks: Clocks = field(default_factory=Clocks)
    retained: Retained = field(default_factory=Retained)
    rulings: Rulings = field(default_factory=Rulings)
    announcements: Announcements = field(default_factory=Announcements)
    signoffs: Signoffs = field(default_factory=Signoffs)
    guards: Guards = field(default_factory=Guards)
    doings: dict[str, Doings] = field(default_factory=dict)
    """Of the open runs. A closing row has those of the others."""

    def apply(self, row: rows.AnyRow) -> None:
        self.last_time = row.time
        self.chains.apply(row)
        self.guards.apply(row)
        if isinstance(row, (rows.RunOpened, rows.RunClosed, rows.ReportHead, rows.Erasure)):
            self.retained.apply(row, self.clocks)
        if type(row) in signoffs.KINDS:
            self.signoffs.apply(row)
        if row.run and row.agent:
            self._apply_to_run(row, row.agent, row.run)
        elif isinstance(row, rows.Start):
            self.processes[row.seq] = row.role
            self.origin = row.log
            if row.role == "sink":
                self.egress_enforced = row.egress_enforced
        elif isinstance(row, rows.Stop):
            del self.processes[row.start]
        elif isinstance(row, rows.AgentAdded) and row.agent:
            self.named.add(row.agent)
            if row.token_sha256:
                self.tokens[row.token_sha256] = Token(row.agent, None)
        elif isinstance(row, rows.AgentRevoked):
            self.tokens = {sha: t for sha, t in self.tokens.items() if t.agent != row.agent}
        elif isinstance(row, rows.ApiTokenChange):
            self.api_tokens = access.changed(self.api_tokens, row)
        elif isinstance(row, rows.Certificates):
            self.certificates = row
        elif isinstance(row, rows.Clock):
            self._step(row)
        elif isinstance(row, rows.Ruling):
            self.rulings.apply(row)
        else:
            self.announcements.apply(row)

    def current_run(self, name: str) -> OpenRun | None:
        """The newest that the operator opened: the agent's own token is no way around it."""
        agent = self.agents.get(name)
        runs = reversed(agent.open_runs.values()) if agent else ()
        return max(runs, key=lambda run: run.by_operator, default=None)

    def lineage(self, run: str) -> list[Member]:
        """The run, and then each one above it."""
        found, id = list[Member](), run
        while one := self.signoffs.runs.get(id) or self.guards.ancestors.get(id):
            found.append(Member(id, one.agent or "", one.owner))
            id = one.parent or ""
        return found

    def accounts_in_use(self, runs: Iterable[str]) -> list[Account]:
        """Of those that are a run's, only the ones that these runs draw on."""
        live = {f"run {member.run}" for run in runs for member in self.lineage(run)}
        every = self.guards.accounts.by_name.values()
        return [one for one in every if one.scope in live or not one.scope.startswith("run ")]

    def _step(self, row: rows.Clock) -> None:
        """No run has been idle or closed for any longer than before the step."""
        self.clocks.jumps.append(row)
        step = timedelta(seconds=row.step)
        for run in self.runs.values():
            run.active += step
        for name in self.closed if step else ():
            self.closed[name] += step

    def _fold_deeds(self, row: rows.AnyRow, run: str) -> None:
        if isinstance(row, rows.RunOpened):
            self.doings[run] = Doings(row.time)
        elif isinstance(row, rows.RunClosed):
            del self.doings[run]
        else:
            self.doings[run].apply(row)

    def _apply_to_run(self, row: rows.AnyRow, name: str, run_id: str) -> None:
        if isinstance(row, rows.RunOpened):
            agent = self.agents.setdefault(name, Agent())
            agent.runs_opened = row.number
            opened = OpenRun(run_id, name, row.by == "operator", row.time, row.isolated)
            opened.first_row = row.seq
            self.runs[run_id] = agent.open_runs[run_id] = opened
            if row.token_sha256:
                self.tokens[row.token_sha256] = Token(name, run_id)
        run = self.runs[run_id]
        run.count += 1
        self._fold_deeds(row, run_id)
        match row:
            case rows.Request():
                self.exchanges[row.seq] = OpenExchange(run)
                run.exchanges.add(row.seq)
                self.signoffs.runs[run_id].since = row.time
            case rows.Response():
                del self.exchanges[row.exchange]
                run.exchanges.remove(row.exchange)
                run.active = row.time
            case rows.Reply():
                self.exchanges[row.exchange].replied = True
            case rows.ToolResults():
                run.results.add(row.results)
            case rows.Blind(cause="anonymous"):
                run.saw_anonymous = True
            case rows.RunClosed():
                del self.runs[run_id], self.agents[name].open_runs[run_id]
                if run.by_operator:
                    self.closed[run_id] = row.time


class StateWithoutDeeds(State):
    """For a reader that keeps the rows themselves, and is quicker without `doings`."""

    def _fold_deeds(self, row: rows.AnyRow, run: str) -> None:
        pass

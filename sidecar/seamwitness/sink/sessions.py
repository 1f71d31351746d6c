"""What the sink does with each message. A session is one connection to one of its sockets.

A session may add only its own kinds of row, and the sink fills in whose they are. An answer
must not be sent before the writer has committed.
"""

import logging
import time
from datetime import UTC, datetime
from typing import NamedTuple

from seamwitness.errors import SeamwitnessError
from seamwitness.guards.intent import Intent
from seamwitness.log import rows
from seamwitness.log.content import agent_owner
from seamwitness.log.cosignatures import WitnessKey
from seamwitness.refusals import REASONS
from seamwitness.runs import charters
from seamwitness.runs.access import token_problem
from seamwitness.runs.admission import (
    AGENT_NAME,
    DEFAULT_AGENT,
    Admission,
    Credentials,
    admit,
    may_hand_over,
)
from seamwitness.runs.ruling_checks import ruling_problem
from seamwitness.settings import Settings
from seamwitness.sink import keeping, observed, orders, rotation, signoff
from seamwitness.sink import messages as m
from seamwitness.sink.entries import acceptable, are_details, keyed, open_an_exchange
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.usage import NOBODY
from seamwitness.sink.writer import Writer

logger = logging.getLogger(__name__)


class _Exchange(NamedTuple):
    observer: str
    anonymous: bool
    request: rows.Request


class ProxySession:
    def __init__(self, writer: Writer, lifecycle: Lifecycle, settings: Settings) -> None:
        self.exchanges: dict[int, _Exchange] = {}
        """Those of its own that are open."""
        self._writer = writer
        self._lifecycle = lifecycle
        self._settings = settings
        self._start: int | None = None

    def handle(self, message: m.FromProxy) -> m.Done | m.Denied:
        match message:
            case m.Append(exchange, entries, intent):
                return self._append(exchange, entries, intent)
            case m.Open(credentials, entries, by_agent, intent, run) if self._start is not None:
                who = self._admit(credentials)
                if run and not (who.run and who.run.id == run):
                    return m.Denied(m.OTHER_RUN)
                return self._open(who, entries, "agent" if by_agent else "proxy", intent)
            case m.Resume(exchange):
                if exchange not in self.exchanges:
                    return m.Denied("run_closed")
                return self._settled(exchange, self._lifecycle.guarding.resume(exchange))
            case m.Admit(credentials, True) if may_hand_over(
                self._writer.state, credentials, self._writer.clock.now()
            ):
                pass
            case m.Admit(credentials):
                refusal = self._admit(credentials).refusal
                return m.Denied(refusal) if refusal else m.Done()
            case m.KeepBodies() if not self._lifecycle.eraser.is_full:
                return keeping.keep_bodies(self._writer, self._lifecycle.quota, message)
            case m.Receive(credentials):
                admitted = self.handle(m.Admit(credentials, True))
                if isinstance(admitted, m.Denied):
                    return admitted
                return keeping.receive(self._writer, credentials)
            case m.Refuse(credentials, row) if acceptable([rows.Entry(row)], rows.Refusal):
                return self._refuse(self._admit(credentials), row)
            case m.Hello(version, settings_sha256, down_since) if self._start is None:
                start = rows.Start(
                    role="proxy",
                    version=rows.cap(version),
                    settings_sha256=rows.cap(settings_sha256),
                )
                self._start = self._lifecycle.worker_started(start, down_since)
            case m.UseCertificates(used) if acceptable([rows.Entry(used)], rows.Certificates):
                if not used.says_the_same(self._writer.state.certificates):
                    self._writer.add(used, "proxy")
            case m.Goodbye():
                self.end(clean=True)
            case m.Status():
                return m.Done(workers=self._lifecycle.workers)
            case _:
                return m.Denied("unrecordable")
        return m.Done()

    def end(self, clean: bool = False) -> None:
        """A worker that loses the sink resets its exchanges, so none outlives its session."""
        for exchange in sorted(self.exchanges):
            self._lifecycle.abandon(exchange, "sidecar")
        self.exchanges.clear()
        if self._start is not None:
            self._lifecycle.worker_stopped(self._start, clean)
            self._start = None

    def _admit(self, credentials: Credentials | None) -> Admission:
        return admit(
            self._writer.state,
            credentials,
            allow_anonymous=self._settings.allow_anonymous,
            require_run=self._settings.require_run,
        )

    def _open(
        self, who: Admission, entries: list[rows.Entry], observer: str, intent: Intent | None
    ) -> m.Done | m.Denied:
        if who.refusal or not who.agent:
            return m.Denied(who.refusal or "wrong_token")
        if not open_an_exchange(entries):
            return m.Denied("unrecordable")
        request = entries[0].row
        assert isinstance(request, rows.Request)
        if request.socket is not None and request.socket not in self.exchanges:
            return m.Denied("run_closed")
        quota = self._lifecycle.quota
        if (quota.is_spent if request.socket is None else quota.is_overdrawn)(who.agent):
            return m.Denied("quota")
        run = who.run or self._lifecycle.open_run(who.agent)
        self._writer.key_for_run(request, run)
        details, guarding = keyed(self._writer, run, entries[1:]), self._lifecycle.guarding
        results = [r for e in details if isinstance(e.row, rows.ToolResults) for r in e.row.results]
        matter = guarding.weigh(run, request, intent, results)
        if matter and (refusal := matter.verdict.refusal) and guarding.is_flood(matter):
            flood = rows.Refusal(reason="guard", status=403, host=request.host, port=request.port)
            flood.method, flood.rule = request.method, refusal.rule
            self._refuse(who, flood)
            return m.Refused("guard", text=refusal.message())
        request.passage = matter.passage if matter and matter.passes else None
        exchange = self._writer.add(request, observer, run=run, content=entries[0].content)
        self.exchanges[exchange] = _Exchange(observer, who.anonymous, request)
        if who.anonymous and request.api:
            self._lifecycle.anonymous_call(exchange)
        if not matter:
            self._add_details(exchange, details)
            return m.Done(exchange, run.id)
        end = [details.pop()] if details and isinstance(details[-1].row, rows.Response) else []
        self._add_details(exchange, details)
        if type(answer := guarding.conclude(matter)) is m.Done:
            self._add_details(exchange, end)
        return self._settled(exchange, answer)

    def _append(
        self, exchange: int, entries: list[rows.Entry], intent: Intent | None
    ) -> m.Done | m.Denied:
        if exchange not in self.exchanges:
            return m.Denied("run_closed")
        ends = [isinstance(entry.row, rows.Response) for entry in entries]
        if not are_details(entries) or (intent and any(ends)):
            return self._cut(exchange, "sidecar", "unrecordable")
        run, first = self._writer.state.exchanges[exchange].run, self._writer.size
        if (intent or not all(ends)) and self._lifecycle.quota.is_overdrawn(run.agent):
            return self._cut(exchange, "quota", "quota")
        self._add_details(exchange, keyed(self._writer, run, entries))
        if not intent:
            return m.Done()
        request = self.exchanges[exchange].request
        return self._lifecycle.guarding.of_reply(run, request, intent, first)

    def _settled(self, exchange: int, answer: m.Done | m.Denied) -> m.Done | m.Denied:
        if exchange not in self._writer.state.exchanges:
            self.exchanges.pop(exchange, None)
        return answer

    def _cut(self, exchange: int, cause: rows.Cause, reason: str) -> m.Denied:
        """The worker resets it, and will say no more of it."""
        del self.exchanges[exchange]
        self._lifecycle.abandon(exchange, cause)
        return m.Denied(reason)

    def _add_details(self, exchange: int, entries: list[rows.Entry]) -> None:
        own, run = self.exchanges[exchange], self._writer.state.exchanges[exchange].run
        # Some calls are known only by their reply.
        if own.anonymous and any(getattr(entry.row, "call", None) for entry in entries):
            self._lifecycle.anonymous_call(exchange)
        for entry in entries:
            row = entry.row
            assert isinstance(row, rows.Detail)
            row.exchange = exchange
            self._writer.add(row, own.observer, run=run, content=entry.content)
        if exchange not in self._writer.state.exchanges:
            del self.exchanges[exchange]

    def _refuse(self, who: Admission, row: rows.Refusal) -> m.Done:
        row.agent, row.run = who.agent, who.run.id if who.run else None
        quota, agent = self._lifecycle.quota, who.agent or NOBODY
        self._writer.counts.refused(row)
        if not self._lifecycle.floods.absorb(row, time.monotonic(), quota.is_spent(agent)):
            self._writer.add(row, "proxy", agent=who.agent, run=who.run)
            # Many clients retry in silence, so the operator would otherwise see nothing.
            advice = REASONS[row.reason].advice if row.reason in REASONS else ascii(row.reason)
            whom = ascii(row.host) if row.host else "a client"
            fields = {name: getattr(row, name) for name in ("agent", "run", "reason", "host")}
            logger.info("refused %s: %s", whom, advice, extra={"event": "refusal", **fields})
        return m.Done(retry_after=quota.retry_after(agent))


class ApiSession:
    def __init__(self, writer: Writer, lifecycle: Lifecycle) -> None:
        self._writer = writer
        self._state = writer.state
        self._lifecycle = lifecycle
        self._report: list[rows.AnyRow] = []

    def handle(self, message: m.FromApi) -> m.Done | m.Denied:
        match message:
            case m.AddAgent(name) | m.OpenRun(name) | m.AddReport(name) | m.AddObserved(name) if (
                not AGENT_NAME.fullmatch(name)
            ):
                return m.Denied("an agent's name is 1 to 64 letters, digits, '.', '_' or '-'")
            case m.AddAgent(name, token_sha256):
                row = rows.AgentAdded(token_sha256=rows.cap(token_sha256))
                return m.Done(self._writer.add(row, "api", agent=name))
            case m.RevokeAgent(name):
                return self._revoke(name)
            case m.ChangeToken(change):
                if problem := token_problem(change, self._state.api_tokens, datetime.now(UTC)):
                    return m.Denied(problem)
                return m.Done(self._writer.add(change, "api"))
            case m.OpenRun() | m.SignOff() | m.GiveOrder():
                try:
                    return self._checked(message)
                except SeamwitnessError as error:
                    return m.Denied(str(error), type(error).__name__)
            case m.CloseRun(run) if self._lifecycle.tracers.hold_up(run):
                return m.Held()
            case m.CloseRun(run) if run in self._state.runs:
                return m.Done(self._lifecycle.close_run(self._state.runs[run], "operator"))
            case m.Flush():
                self._lifecycle.flush()
            case m.Tally():
                self._lifecycle.flush()
                self._writer.tally("api")
                self._writer.checkpoint()
            case m.KeepLedger():
                return keeping.keep_ledger(self._writer, self._lifecycle.quota, message)
            case m.Allowance(agent):
                return m.Done(retry_after=self._lifecycle.quota.retry_after(agent))
            case m.Erase():
                return self._lifecycle.eraser.erase(message)
            case m.EraseSalt():
                return self._lifecycle.eraser.erase_salt(message)
            case m.AddReport(agent, entries, more):
                return self._add_report(agent, entries, more)
            case m.AddObserved(agent, seen):
                if not acceptable([*map(rows.Entry, seen)], rows.Row):
                    return m.Denied("what was observed does not fit into rows")
                return observed.take(self._writer, agent, seen)
            case m.AddRuling(ruling):
                if problem := ruling_problem(ruling, self._state):
                    return m.Denied(problem)
                return m.Done(self._writer.add(ruling, "api", agent=ruling.agent))
            case m.RotateKey(overlap_days):
                return rotation.rotate(self._writer, overlap_days)
            case m.ResetClock():
                return self._writer.clock.reset()
            case m.RetireKeys():
                return rotation.retire(self._writer)
            case m.AskLeases(is_cut_off):
                return self._lifecycle.guarding.leases_wanted(is_cut_off)
            case m.Leased():
                self._lifecycle.guarding.leasing.take(message)
            case m.AddCosignature(size, vkey, line):
                try:
                    self._writer.cosignatures.add(size, WitnessKey.parse(vkey), line)
                except (ValueError, OverflowError) as error:
                    return m.Denied(f"the cosignature was not kept: {error}")
            case m.Mark(note):
                if not self._writer.take_mark(note):
                    return m.Denied("it is not a checkpoint that this log's key signed")
            case m.StartWebhook(since) if not self._state.announcements.since:
                self._writer.add(rows.WebhookStart(since=since), "api")
            case m.Delivered(report) if report in self._state.announcements.undelivered:
                self._writer.add(rows.Delivery(report=report), "api")
        return m.Done(workers=self._lifecycle.workers)

    def end(self) -> None:
        """Nothing depends on this connection."""

    def _checked(self, message: m.OpenRun | m.SignOff | m.GiveOrder) -> m.Done:
        if isinstance(message, m.GiveOrder):
            return m.Done(orders.take(self._writer, self._lifecycle, message.row))
        if isinstance(message, m.SignOff):
            self._lifecycle.end_overdue()  # So that no receipt slips in between two ticks.
            return m.Done(signoff.take(self._writer, message.row))
        agent, now = message.agent, self._writer.clock.now()
        message.charter = charters.admitted(
            message.charter or rows.Charter(), self._state.signoffs, now
        )
        if agent != DEFAULT_AGENT and agent not in self._state.named:
            self._writer.add(rows.AgentAdded(), "api", agent=agent)
        opened = self._lifecycle.open_run(agent, message)
        if message.charter.parent:
            self._lifecycle.guarding.find_kin()
        return m.Done(opened.first_row, opened.id)

    def _revoke(self, name: str) -> m.Done | m.Denied:
        if name not in self._state.named:
            return m.Denied(f"no agent is named {name!r}; `seamwitness agent list` shows them")
        for run in [run for run in self._state.runs.values() if run.agent == name]:
            self._lifecycle.close_run(run, "revocation")
        return m.Done(self._writer.add(rows.AgentRevoked(), "api", agent=name))

    def _add_report(self, agent: str, entries: list[rows.Entry], more: bool) -> m.Done | m.Denied:
        """Keying a long ledger's claims in one step would hold up every agent's calls."""
        whole, self._report = self._report, []
        if not (entries and acceptable(entries, rows.ReportHead, rows.ReportPart, rows.Claims)):
            return m.Denied("the report does not fit into rows")
        whole += (entry.row for entry in entries)
        if refusal := keeping.refuse_report(self._state, whole[0]):
            return refusal
        for entry in entries:
            if isinstance(entry.row, rows.Claims):
                self._writer.key_for_agent(entry.row, agent)
        if more:
            self._report = whole
            return m.Done()
        salts = {row.salt_sha256 for row in whole if isinstance(row, rows.Claims)}
        if salts and salts != {self._writer.salt_sha256(agent_owner(agent))}:
            return m.Denied("the agent's salt was erased while its report was being recorded")
        return m.Done(min([self._writer.add(row, "api", agent=agent) for row in whole]))

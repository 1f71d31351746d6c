"""A run in the sidecar that serves a data folder on this machine."""

from collections.abc import Callable
from datetime import UTC, datetime

from seamwitness import addresses, ledgers
from seamwitness.audit import recording
from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison
from seamwitness.errors import SeamwitnessError
from seamwitness.log.report import Report, Scope
from seamwitness.running.sessions import Seen
from seamwitness.runs.admission import new_token, token_digest
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m


class LocalRun:
    def __init__(self, settings: Settings, view: LogView, agent: str, isolated: bool) -> None:
        self._settings, self._view, self._agent = settings, view, agent
        self._ask: Callable[[m.FromApi], m.Done] = lambda said: client.ask(settings.folder, said)
        if not self._ask(m.Status()).workers:
            raise SeamwitnessError(f"the sidecar on {settings.data} has no proxy running")
        self.ca = (settings.certs / "ca.pem").read_text()
        token = new_token()
        self.id = self._ask(m.OpenRun(agent, token_digest(token), isolated)).run
        self.proxy_url = addresses.proxy_url(settings, (agent, token))

    def exchanges(self) -> list[Seen]:
        with self._view.current() as view:
            return [
                Seen(
                    e.request.time,
                    e.api,
                    (e.call.response_id, e.call.request_id) if e.call else (),
                    e.outcome == "open",
                )
                for e in view.run(self.id).exchanges
            ]

    def close(self) -> None:
        self._ask(m.CloseRun(self.id))

    def judge(self, sources: ledgers.Sources) -> Report:
        settings, scope = self._settings, Scope(agent=self._agent, run=self.id)
        now, terms = datetime.now(UTC), settings.terms()
        ledger = ledgers.read(sources, format=settings.format, columns=terms.columns)
        self._ask(m.Flush())
        with self._view.current() as view:
            history, salts = view.history(self._agent), view.salts(self._agent)
            comparison = Comparison(history, salts, ledger, terms, now, scope)
            report = recording.shortened(comparison.report(scope))
            recording.keep_ledger(settings.folder, view.content, sources)
            recording.record(settings.folder, report, comparison.learned(scope))
        return report

"""A run in the sidecar that serves a data folder on this machine."""

import time

from seamwitness import addresses, ledgers
from seamwitness.audit import recording
from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import Source, Sources
from seamwitness.log.report import Report, Scope
from seamwitness.log.rows import Charter
from seamwitness.running.earlier import Taken
from seamwitness.running.sessions import Seen
from seamwitness.runs.admission import new_token, token_digest
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m

_WEBHOOK_SECONDS = 5


class LocalRun:
    takes_otlp = True

    def __init__(
        self, settings: Settings, view: LogView, agent: str, isolated: bool, charter: Charter
    ) -> None:
        self._settings, self._view, self._agent = settings, view, agent
        if not self._ask(m.Status()).workers:
            raise SeamwitnessError(f"the sidecar on {settings.data} has no proxy running")
        self.ca = (settings.certs / "ca.pem").read_text()
        token = new_token()
        self._had = {file.name: file.data for file in self._all_received().files}
        asked = m.OpenRun(agent, token_digest(token), isolated, own_report=True, charter=charter)
        self.id = self._ask(asked).run
        self.proxy_url = addresses.proxy_url(settings, (agent, token))

    def exchanges(self) -> list[Seen]:
        with self._view.current() as view:
            return [
                Seen(
                    e.request.began or view.state.clocks.on_machine(e.request),
                    e.api,
                    (e.call.response_id, e.call.request_id) if e.call else (),
                    e.outcome,
                )
                for e in view.run(self.id).exchanges
            ]

    def close(self) -> None:
        self._ask(m.CloseRun(self.id))

    def received(self) -> Sources:
        """A name such as `python` serves unrelated programs, so earlier exports are left out."""
        sources, files = self._all_received(), []
        for file in sources.files:
            if file.data != (had := self._had.get(file.name, b"")):
                is_export = file.name.startswith("otlp/")
                files.append(Source(file.name, _added(file.data, had)) if is_export else file)
        return Sources(files, sources.unreadable)

    def judge(self, taken: Taken) -> Report:
        settings, scope = self._settings, Scope(agent=self._agent, run=self.id)
        began, terms = time.monotonic(), settings.terms()
        ledger = taken.read(settings.format, terms)
        return recording.judge(settings.folder, self._view, taken.now, ledger, terms, began, scope)

    def _all_received(self) -> Sources:
        return ledgers.collect_received(self._view.content, self._agent)

    def _ask(self, message: m.FromApi) -> m.Done:
        return client.ask(self._settings.folder, message)


def _added(data: bytes, had: bytes) -> bytes:
    """Retention may have taken some of the lines that it had."""
    old = {*had.splitlines(keepends=True)}
    return b"".join(line for line in data.splitlines(keepends=True) if line not in old)


def wait_for_webhook(view: LogView) -> None:
    """Briefly, since the sidecar may stop next. What is not delivered is sent at its next start."""
    deadline = time.monotonic() + _WEBHOOK_SECONDS
    while time.monotonic() < deadline:
        with view.current():
            if not view.state.announcements.undelivered:
                return
        time.sleep(0.05)

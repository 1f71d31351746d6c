"""A run in a sidecar that is reached through its API."""

from datetime import datetime

import msgspec

from seamwitness.api_client import ApiClient
from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import Sources
from seamwitness.log.report import Report
from seamwitness.log.rows import Charter
from seamwitness.running.earlier import Taken
from seamwitness.running.sessions import Seen
from seamwitness.settings import Settings


class RemoteRun:
    takes_otlp = False
    """What its intake receives cannot be read back."""

    def __init__(
        self, settings: Settings, url: str, agent: str, isolated: bool, charter: Charter
    ) -> None:
        self._api = ApiClient(settings, url, "operate")
        if not (ca := settings.certs / "ca.pem").is_file():
            raise SeamwitnessError(f"there is no {ca}; give --certs a copy of that sidecar's")
        self.ca, self._settings = ca.read_text(), settings
        new = {"agent": agent, "isolated": isolated, "own_report": True}
        new |= msgspec.to_builtins(charter)
        opened = self._api.ask("POST", "runs", json=new)
        self.id: str = opened["id"]
        self.proxy_url: str = opened["proxy_url"]

    def exchanges(self) -> list[Seen]:
        found = []
        for item in self._api.items("exchanges", run=self.id):
            call, time = item["call"] or {}, datetime.fromisoformat(item["time"])
            ids = (call.get("response_id"), call.get("request_id"))
            found.append(Seen(time, call.get("api"), ids, item["outcome"]))
        return found

    def close(self) -> None:
        self._api.ask("POST", f"runs/{self.id}/close")

    def received(self) -> Sources:
        return Sources()

    def judge(self, taken: Taken) -> Report:
        sources = taken.only_new()
        if bad := next(iter(sources.unreadable), None):  # The API cannot be told of these.
            raise SeamwitnessError(f"{self.id} has no report: {bad.place} {bad.reason}")
        terms = {"format": self._settings.format, "must_report": self._settings.must_report}
        query = {"run": self.id, **{name: value for name, value in terms.items() if value}}
        files = [("ledger", (file.name, file.data)) for file in sources.files]
        return msgspec.convert(self._api.ask("POST", "reports", params=query, files=files), Report)

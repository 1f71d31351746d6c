"""A run in a sidecar that is reached through its API."""

import ssl
from datetime import datetime
from typing import Any

import httpx2
import msgspec

from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import Sources
from seamwitness.log.report import Report
from seamwitness.running.earlier import Taken
from seamwitness.running.sessions import Seen
from seamwitness.settings import Settings


class RemoteRun:
    takes_otlp = False
    """What its intake receives cannot be read back."""

    def __init__(self, settings: Settings, url: str, agent: str, isolated: bool) -> None:
        if not settings.api_token:
            raise SeamwitnessError(
                "--api-url needs a token with the role operate,"
                " in SEAMWITNESS_API_TOKEN or --api-token-file"
            )
        if not (ca := settings.certs / "ca.pem").is_file():
            raise SeamwitnessError(f"there is no {ca}; give --certs a copy of that sidecar's")
        self.ca, self._settings, self._url = ca.read_text(), settings, url.rstrip("/")
        self._trust = ssl.create_default_context()
        new = {"agent": agent, "isolated": isolated, "own_report": True}
        opened = self._ask("POST", "runs", json=new)
        self.id: str = opened["id"]
        self.proxy_url: str = opened["proxy_url"]

    def exchanges(self) -> list[Seen]:
        found, query = [], {"run": self.id, "limit": "1000"}
        while True:
            page = self._ask("GET", "exchanges", params=query)
            for item in page["items"]:
                call, time = item["call"] or {}, datetime.fromisoformat(item["time"])
                ids = (call.get("response_id"), call.get("request_id"))
                found.append(Seen(time, call.get("api"), ids, item["outcome"]))
            if not page["next"]:
                return found
            query["cursor"] = page["next"]

    def close(self) -> None:
        self._ask("POST", f"runs/{self.id}/close")

    def received(self) -> Sources:
        return Sources()

    def judge(self, taken: Taken) -> Report:
        sources = taken.only_new()
        if bad := next(iter(sources.unreadable), None):  # The API cannot be told of these.
            raise SeamwitnessError(f"{self.id} has no report: {bad.place} {bad.reason}")
        terms = {"format": self._settings.format, "must_report": self._settings.must_report}
        query = {"run": self.id, **{name: value for name, value in terms.items() if value}}
        files = [("ledger", (file.name, file.data)) for file in sources.files]
        return msgspec.convert(self._ask("POST", "reports", params=query, files=files), Report)

    def _ask(self, method: str, route: str, **request: Any) -> Any:
        token = {"authorization": f"Bearer {self._settings.api_token}"}
        # Never through HTTPS_PROXY, which may be an agent's way out and would learn the token.
        options: dict[str, Any] = {"verify": self._trust, "trust_env": False, "timeout": 300}
        try:
            answer = httpx2.request(
                method, f"{self._url}/v1/{route}", headers=token, **options, **request
            )
            if answer.is_success:
                return answer.json()
            problem = f"it answers {answer.status_code}: {answer.json()['detail']}"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            problem = str(error)
        except (ValueError, LookupError, TypeError):
            problem = "its answer is not a sidecar's"
        raise SeamwitnessError(f"cannot use the API at {self._url}: {problem}")

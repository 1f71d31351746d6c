"""For commands that reach a sidecar through its API."""

import ssl
from collections.abc import Iterator
from typing import Any

import httpx2

from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings


class ApiClient:
    def __init__(self, settings: Settings, url: str, role: str) -> None:
        if not settings.api_token:
            raise SeamwitnessError(
                f"--api-url needs a token with the role {role},"
                " in SEAMWITNESS_API_TOKEN or --api-token-file"
            )
        self._token, self._url = settings.api_token, url.rstrip("/")
        self._trust = ssl.create_default_context()

    def items(self, route: str, **filters: str) -> Iterator[Any]:
        query = {"limit": "1000", **filters}
        while True:
            page = self.ask("GET", route, params=query)
            yield from page["items"]
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    def ask(self, method: str, route: str, **request: Any) -> Any:
        token = {"authorization": f"Bearer {self._token}"}
        # Never through HTTPS_PROXY, which may be an agent's way out and would learn the token.
        options: dict[str, Any] = {"verify": self._trust, "trust_env": False, "timeout": 300}
        try:
            answer = httpx2.request(
                method, f"{self._url}/v1/{route}", headers=token, **options, **request
            )
            if answer.is_success:
                return answer.json()
            if answer.status_code in (400, 409):  # The request's fault, and it says how.
                raise SeamwitnessError(answer.json()["detail"])
            problem = f"it answers {answer.status_code}: {answer.json()['detail']}"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            problem = str(error)
        except (ValueError, LookupError, TypeError):
            problem = "its answer is not a sidecar's"
        raise SeamwitnessError(f"cannot use the API at {self._url}: {problem}")

"""Records one server's messages through the intake."""

import os
import ssl
import threading
import time
from contextlib import suppress

from seamwitness import intake
from seamwitness.errors import SeamwitnessError, describe
from seamwitness.observers import proxy_client
from seamwitness.observers.surroundings import Proxy

_TIMEOUT_SECONDS = 60
"""The proxy gives up on the sink much sooner. A message that is sent again may get two rows."""


class Recorder:
    def __init__(self, proxy: Proxy, ca_file: str | None, name: str, retry_seconds: float) -> None:
        self._proxy, self._retry_seconds = proxy, retry_seconds
        self._headers = proxy.headers
        self._path = f"{intake.STDIO_PATH}?server={name}&session={os.urandom(16).hex()}"
        # One for both directions, since the proxy pairs calls with answers on a connection.
        self._lock = threading.Lock()
        try:
            self._connection = proxy_client.connection(proxy, ca_file, _TIMEOUT_SECONDS)
        except OSError as error:
            raise SeamwitnessError(f"cannot use the CA file {ca_file}: {describe(error)}") from None

    def check(self) -> None:
        self._insist("GET", intake.STATUS_PATH, None, self._retry_seconds)

    def record(self, sender: str, message: bytes) -> None:
        """Returns once it is durable."""
        self._insist("POST", f"{self._path}&sender={sender}", message, self._retry_seconds)

    def close(self) -> None:
        # Nothing passes after this, so a failure must not hide the server's exit code.
        with suppress(SeamwitnessError):
            self._insist("DELETE", self._path, None, 0)

    def _insist(self, method: str, path: str, body: bytes | None, seconds: float) -> None:
        with self._lock:
            # The first failure may be no more than an idle connection that the proxy closed.
            if not self._attempt(method, path, body):
                return
            deadline, pause = time.monotonic() + seconds, 0.05
            while problem := self._attempt(method, path, body):
                if (left := deadline - time.monotonic()) <= 0:
                    raise self._failure(problem)
                time.sleep(min(pause, left))
                pause = min(2 * pause, 0.5)

    def _attempt(self, method: str, path: str, body: bytes | None) -> str | None:
        """What went wrong, if that may pass."""
        try:
            self._connection.request(method, f"http://{intake.HOST}{path}", body, self._headers)
            response = self._connection.getresponse()
            text = response.read(4096)
        except ssl.SSLCertVerificationError as error:
            raise self._failure(
                f"{proxy_client.explain(error)}; add its CA to the CA file"
            ) from None
        except proxy_client.NETWORK_ERRORS as error:
            self._connection.close()
            return proxy_client.explain(error)
        if response.status == 204:
            return None
        self._connection.close()
        problem = f"it answered {proxy_client.refusal(response.status, text)}"
        if response.status < 500:
            raise self._failure(problem)
        return problem

    def _failure(self, problem: str) -> SeamwitnessError:
        return SeamwitnessError(f"cannot record through {self._proxy}: {problem}")

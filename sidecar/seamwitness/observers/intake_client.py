"""A connection to the intake that outlasts a restart of the sidecar."""

import threading
import time
from collections.abc import Mapping

from seamwitness import intake
from seamwitness.errors import SeamwitnessError, SinkDownError, TooLargeError, describe
from seamwitness.observers import proxy_client
from seamwitness.observers.surroundings import Proxy

_HOLD_SECONDS = 3600
"""A client's message may wait for a person."""


class InsteadError(Exception):
    """A guard refuses the message."""

    def __init__(self, body: bytes) -> None:
        self.body = body


class IntakeClient:
    def __init__(self, proxy: Proxy, ca_file: str | None, purpose: str) -> None:
        self._cannot = f"cannot {purpose} through {proxy}"
        self._lock = threading.Lock()
        try:
            self._connection = proxy_client.Connection(proxy, ca_file)
        except OSError as error:
            raise SeamwitnessError(f"cannot use the CA file {ca_file}: {describe(error)}") from None

    def insist(
        self,
        method: str,
        path: str,
        body: bytes | None,
        seconds: float,
        headers: Mapping[str, str] = {},
    ) -> bytes:
        """Empty once it is durable, else the body of a 409. SinkDownError is worth another try."""
        # The first failure may be no more than an idle connection that the proxy closed.
        deadline, pause = None, 0.05
        with self._lock:
            while True:
                try:
                    return self._attempt(method, path, body or b"", headers)
                except SinkDownError:
                    if deadline is None:
                        deadline = time.monotonic() + seconds
                        continue
                    if (left := deadline - time.monotonic()) <= 0:
                        raise
                time.sleep(min(pause, left))
                pause = min(2 * pause, 0.5)

    def _attempt(self, method: str, path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        wait = _HOLD_SECONDS if path.endswith("sender=client") else None
        try:
            status, text, is_instead = self._connection.ask(method, path, body, headers, wait)
        except OSError as error:
            self._connection.close()
            message = f"{self._cannot}: {proxy_client.explain(error)}"
            if proxy_client.distrust(error):
                raise SeamwitnessError(f"{message}; add its CA to the CA file") from None
            raise SinkDownError(message) from None
        if status == 403 and is_instead:
            raise InsteadError(text)
        if status == 204 or (status == 409 and path == intake.LEDGER_PATH):
            return text
        self._connection.close()
        message = f"{self._cannot}: it answered {proxy_client.refusal(status, text)}"
        if status >= 500:
            raise SinkDownError(message)
        raise TooLargeError(message) if status == 413 else SeamwitnessError(message)

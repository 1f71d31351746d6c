"""A connection to the intake that outlasts a restart of the sidecar."""

import ssl
import threading
import time
from collections.abc import Mapping

from seamwitness import intake
from seamwitness.errors import SeamwitnessError, SinkDownError, TooLargeError, describe
from seamwitness.observers import proxy_client
from seamwitness.observers.surroundings import Proxy

_TIMEOUT_SECONDS = 60
"""The proxy gives up on the sink much sooner. A message that is sent again may get two rows."""
_HOLD_SECONDS = 3600
"""A client's message may wait for a person."""


class InsteadError(Exception):
    """A guard refuses the message."""

    def __init__(self, body: bytes) -> None:
        self.body = body


class IntakeClient:
    def __init__(self, proxy: Proxy, ca_file: str | None, purpose: str) -> None:
        self._headers, self._cannot = proxy.headers, f"cannot {purpose} through {proxy}"
        self._lock = threading.Lock()
        try:
            self._connection = proxy_client.connection(proxy, ca_file, _TIMEOUT_SECONDS)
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
                    return self._attempt(method, path, body, {**self._headers, **headers})
                except SinkDownError:
                    if deadline is None:
                        deadline = time.monotonic() + seconds
                        continue
                    if (left := deadline - time.monotonic()) <= 0:
                        raise
                time.sleep(min(pause, left))
                pause = min(2 * pause, 0.5)

    def _attempt(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> bytes:
        try:
            self._connection.request(method, f"http://{intake.HOST}{path}", body, headers)
            if path.endswith("sender=client"):
                self._connection.sock.settimeout(_HOLD_SECONDS)
            response = self._connection.getresponse()
            if self._connection.sock:
                self._connection.sock.settimeout(_TIMEOUT_SECONDS)
            text = response.read(1 << 20)
        except ssl.SSLCertVerificationError as error:
            problem = f"{proxy_client.explain(error)}; add its CA to the CA file"
            raise SeamwitnessError(f"{self._cannot}: {problem}") from None
        except proxy_client.NETWORK_ERRORS as error:
            self._connection.close()
            raise SinkDownError(f"{self._cannot}: {proxy_client.explain(error)}") from None
        if response.status == 403 and response.getheader(intake.INSTEAD_HEADER):
            raise InsteadError(text)
        if response.status == 204 or (response.status == 409 and path == intake.LEDGER_PATH):
            return text
        self._connection.close()
        message = f"{self._cannot}: it answered {proxy_client.refusal(response.status, text)}"
        if response.status >= 500:
            raise SinkDownError(message)
        raise TooLargeError(message) if response.status == 413 else SeamwitnessError(message)

"""Talks to the sidecar from the agent's side.

Each message of a wrapped server waits for a round trip. `http.client` would send it in two writes,
and give every answer to the email parser, so it is imported only for an answer that has more to
say than 204. Likewise `ssl`, for a proxy with TLS.
"""

import io
import json
import re
import socket
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, cast

from seamwitness import intake
from seamwitness.observers.surroundings import Proxy

if TYPE_CHECKING:
    from ssl import SSLContext

UNTRUSTED = "its certificate is not trusted"
_NOT_HTTP = "its answer is not HTTP"
_TIMEOUT_SECONDS = 60
"""The proxy gives up on the sink much sooner. A message that is sent again may get two rows."""
_MAX_ANSWER_BYTES = 1 << 20
_PLAIN_204 = re.compile(rb"HTTP/1\.1 204 (?:(?!(?i:connection):)[^\r\n]+\r\n)+\r\n")
"""Whole, and on a connection that stays open."""


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    is_instead: bool = False


class Connection:
    """To the intake. It connects on its first request, and again after `close`."""

    def __init__(self, proxy: Proxy, ca_file: str | None) -> None:
        self._proxy, self._headers = proxy, {"Host": intake.HOST, **proxy.headers}
        self._tls = _tls_context(ca_file) if proxy.tls else None
        self._socket: socket.socket | None = None

    def ask(
        self, method: str, path: str, body: bytes, headers: Mapping[str, str], wait: float | None
    ) -> Answer:
        """`wait` is the seconds that the answer may take, if not the usual. Raises OSError."""
        fields = {**self._headers, **headers, "Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        sock = self._socket = self._socket or self._connect()
        sock.sendall(f"{method} http://{intake.HOST}{path} HTTP/1.1\r\n{head}\r\n".encode() + body)
        with sock.makefile("rb") as reader:
            sock.settimeout(wait or _TIMEOUT_SECONDS)
            start = reader.peek()
            sock.settimeout(_TIMEOUT_SECONDS)
            return Answer(204) if _PLAIN_204.fullmatch(start) else self._read(reader)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> socket.socket:
        sock = socket.create_connection((self._proxy.host, self._proxy.port), _TIMEOUT_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._tls.wrap_socket(sock, server_hostname=self._proxy.host) if self._tls else sock

    def _read(self, reader: io.BufferedReader) -> Answer:
        from http.client import HTTPException, HTTPResponse

        # It takes a socket only to make a reader, and ours already holds the first bytes.
        response = HTTPResponse(cast(socket.socket, SimpleNamespace(makefile=lambda _: reader)))
        try:
            response.begin()
            body = response.read(_MAX_ANSWER_BYTES)
            if response.will_close or not response.isclosed():
                self.close()
        except OSError:
            raise  # A hang-up is both, and has better words.
        except HTTPException:
            raise OSError(_NOT_HTTP) from None
        finally:
            response.close()
        return Answer(response.status, body, bool(response.getheader(intake.INSTEAD_HEADER)))


def _tls_context(ca_file: str | None) -> "SSLContext":
    import ssl

    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


def distrust(error: BaseException) -> str | None:
    """Why a certificate did not verify, if that is the error."""
    return getattr(error, "verify_message", None)


def explain(error: BaseException) -> str:
    if reason := distrust(error):
        return f"{UNTRUSTED} ({reason})"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return _NOT_HTTP


def refusal(status: int, body: bytes) -> str:
    """Only the sidecar's own words are quoted. Another proxy's page may repeat the token."""
    try:
        message = json.loads(body)["error"]["message"]
    except (ValueError, LookupError, TypeError):
        message = None
    if isinstance(message, str) and message.lower().startswith("seamwitness"):
        return f"{status}, {message[:300]}"
    return f"{status}, which is not Seamwitness's answer; is it another proxy?"

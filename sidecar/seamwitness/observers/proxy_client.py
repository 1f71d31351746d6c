"""Talks to the sidecar from the agent's side."""

import json
import ssl
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from seamwitness.observers.surroundings import Proxy

NETWORK_ERRORS = (OSError, HTTPException)
UNTRUSTED = "its certificate is not trusted"


def connection(proxy: Proxy, ca_file: str | None, timeout: float) -> HTTPConnection:
    """It connects on its first request, and again after `close`."""
    if not proxy.tls:
        return HTTPConnection(proxy.host, proxy.port, timeout=timeout)
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return HTTPSConnection(proxy.host, proxy.port, timeout=timeout, context=context)


def explain(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{UNTRUSTED} ({error.verify_message})"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return "its answer is not HTTP"


def refusal(status: int, body: bytes) -> str:
    """Only the sidecar's own words are quoted. Another proxy's page may repeat the token."""
    try:
        message = json.loads(body)["error"]["message"]
    except (ValueError, LookupError, TypeError):
        message = None
    if isinstance(message, str) and message.lower().startswith("seamwitness"):
        return f"{status}, {message[:300]}"
    return f"{status}, which is not Seamwitness's answer; is it another proxy?"

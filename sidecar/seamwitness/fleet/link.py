"""Talks to the hub, which may be away or slow."""

import ssl
from contextlib import suppress

import httpx2
import msgspec

from seamwitness import __version__
from seamwitness.errors import SeamwitnessError
from seamwitness.fleet.protocol import MEDIA_TYPE
from seamwitness.settings import Settings
from seamwitness.text import printable


class HubError(SeamwitnessError):
    """Its message continues "the hub"."""


class Link:
    def __init__(self, settings: Settings) -> None:
        if not (settings.hub and settings.hub_token):
            raise SeamwitnessError("--hub needs either --hub-token or --hub-token-file")
        if not ((token := settings.hub_token.strip()).isascii() and token.isprintable()):
            raise SeamwitnessError("--hub-token is not a token")
        self._url, trust = settings.hub.rstrip("/"), ssl.create_default_context()
        if settings.hub_ca:
            try:
                trust.load_verify_locations(settings.hub_ca)
            except ssl.SSLError:
                raise SeamwitnessError(f"{settings.hub_ca} holds no PEM certificate") from None
        headers = {
            "authorization": f"Bearer {token}",
            "content-type": MEDIA_TYPE,
            "user-agent": f"seamwitness/{__version__}",
        }
        # No proxy from the environment, which may name ours with an agent's token.
        self._http = httpx2.Client(verify=trust, trust_env=False, headers=headers)

    def ask[T](self, path: str, message: msgspec.Struct, answer: type[T], seconds: float) -> T:
        body = msgspec.msgpack.encode(message)
        try:
            response = self._http.post(self._url + path, content=body, timeout=seconds)
        except httpx2.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise HubError("has a certificate that is not trusted; see --hub-ca") from None
            # Other errors may quote what was sent. An agent is told this, so it has no address.
            cause = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
            raise HubError(f"cannot be reached ({printable(str(cause))})") from None
        with suppress(ValueError, LookupError, TypeError):
            if response.status_code == 200:
                return msgspec.msgpack.decode(response.content, type=answer)
            detail = printable(response.json()["detail"][:500])
            raise HubError(f"answered {response.status_code}: {detail}")
        raise HubError(f"answered {response.status_code}, but not as a hub does; check --hub")

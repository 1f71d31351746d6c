"""Whether the address that an agent talked to belongs to the name that it gave.

The kernel cannot tell whether the agent checked a certificate, or against which CA. So the observer
shakes hands with that address itself, and sends nothing else.
"""

import socket
import ssl
import time
from hashlib import sha256

import certifi

from seamwitness import authority, hosts
from seamwitness.destinations import Destinations, Route
from seamwitness.hosts import Address
from seamwitness.log import rows
from seamwitness.settings import Settings

_TIMEOUT_SECONDS = 3
_KEPT_SECONDS, _RETRY_SECONDS, _REMEMBERED = 600, 10, 1024


class Vouching:
    def __init__(self, settings: Settings) -> None:
        self._rules = Destinations(settings)
        self._context = ssl.create_default_context(cafile=certifi.where())
        if settings.upstream_ca:
            further = authority.load_certificates(settings.upstream_ca)
            self._context.load_verify_locations(cadata=authority.as_pem(further))
        self._known: dict[tuple[str, int, str], tuple[float, str | None]] = {}

    def peer(self, address: Address, port: int, name: str | None) -> rows.Peer:
        """Without a `name`, nothing is dialled."""
        route = Route(str(address), port, str(address), port)
        peer = rows.Peer(address=hosts.authority(route.host, port))
        peer.named = self._rules.is_named(route, address)
        if name and not self._rules.refuse_address(Route(name, port, route.host, port), address):
            peer.certificate_sha256 = self._certificate(route.host, port, name)
            peer.server_name = peer.certificate_sha256 and name
        return peer

    def _certificate(self, address: str, port: int, name: str) -> str | None:
        until, digest = self._known.get(key := (address, port, name), (0, None))
        if time.monotonic() > until:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            digest = self._shake_hands(address, port, name)
            self._known[key] = (
                time.monotonic() + (_KEPT_SECONDS if digest else _RETRY_SECONDS),
                digest,
            )
        return digest

    def _shake_hands(self, address: str, port: int, name: str) -> str | None:
        try:
            with (
                socket.create_connection((address, port), _TIMEOUT_SECONDS) as plain,
                self._context.wrap_socket(plain, server_hostname=name) as tls,
            ):
                return sha256(tls.getpeercert(binary_form=True) or b"").hexdigest()
        except (OSError, ValueError):
            return None

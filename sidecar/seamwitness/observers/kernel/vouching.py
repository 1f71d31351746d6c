"""Whether the address that an agent talked to belongs to the name that it gave.

The kernel cannot tell whether the agent checked a certificate, or against which CA. So the observer
shakes hands with that address itself, and sends nothing else.
"""

import socket
import ssl
import time
from functools import lru_cache
from hashlib import sha256

import certifi

from seamwitness import authority, hosts
from seamwitness.destinations import Destinations, Route
from seamwitness.hosts import Address
from seamwitness.log import rows
from seamwitness.settings import Settings

_TIMEOUT_SECONDS = 3
_KEPT_SECONDS = 600


class Vouching:
    def __init__(self, settings: Settings) -> None:
        self._rules = Destinations(settings)
        self._context = ssl.create_default_context(cafile=certifi.where())
        if settings.upstream_ca:
            further = authority.load_certificates(settings.upstream_ca)
            self._context.load_verify_locations(cadata=authority.as_pem(further))
        self._certificate = lru_cache(1024)(self._shake_hands)

    def peer(self, address: Address, port: int, name: str | None) -> rows.Peer:
        """Without a `name`, nothing is dialled."""
        route = Route(str(address), port, str(address), port)
        peer = rows.Peer(address=hosts.authority(route.host, port))
        peer.named = self._rules.is_named(route, address)
        if name and not self._rules.refuse_address(Route(name, port, route.host, port), address):
            period = time.monotonic() // _KEPT_SECONDS
            if digest := self._certificate(route.host, port, name, period):
                peer.server_name, peer.certificate_sha256 = name, digest
        return peer

    def _shake_hands(self, address: str, port: int, name: str, _: float) -> str | None:
        try:
            with (
                socket.create_connection((address, port), _TIMEOUT_SECONDS) as plain,
                self._context.wrap_socket(plain, server_hostname=name) as tls,
            ):
                return sha256(tls.getpeercert(binary_form=True) or b"").hexdigest()
        except (OSError, ValueError):
            return None

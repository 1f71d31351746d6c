"""The proxy's keys and roots, as the settings and the data folder give them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import certifi
from cryptography.hazmat.primitives.serialization import Encoding

from seamwitness import authority, layout
from seamwitness.settings import Settings


@dataclass(frozen=True)
class Trust:
    ca: authority.Identity
    proxy_port: authority.Identity | None
    upstream_roots: Path

    @classmethod
    def prepare(cls, settings: Settings) -> Self:
        """Makes the CA on first use, and publishes its certificate."""
        own_ca = settings.folder.ca
        layout.make_private_folder(own_ca.parent)
        if not settings.ca_cert:
            layout.secret(own_ca, lambda: authority.new_ca().pem())
        ca = authority.load_ca(settings.ca_cert or own_ca, settings.ca_key)
        layout.publish(settings.certs / "ca.pem", ca.public_pem())

        roots = Path(certifi.where())
        if settings.upstream_ca:
            further = authority.load_certificates(settings.upstream_ca)
            bundle = roots.read_bytes() + b"".join(c.public_bytes(Encoding.PEM) for c in further)
            roots = own_ca.with_name("upstream-roots.pem")
            layout.publish(roots, bundle.decode())

        cert, key = settings.proxy_tls_cert, settings.proxy_tls_key
        return cls(ca, authority.Identity.load(cert, key) if cert else None, roots)

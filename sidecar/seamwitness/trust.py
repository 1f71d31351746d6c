"""The proxy's keys and roots, as the settings and the data folder give them from now on."""

import logging
from pathlib import Path

import certifi

from seamwitness import authority, ca_rotation, expiry, layout
from seamwitness.ca_rotation import Signing
from seamwitness.log import rows
from seamwitness.settings import Settings
from seamwitness.watched import Watched

logger = logging.getLogger(__name__)


class Trust:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ca = Watched(
            "the CA",
            self._take_up,
            *(settings.ca_cert or settings.folder.ca, settings.ca_key),
            ca_rotation.record_file(settings.folder),
        )
        self._port: Watched[authority.Identity] | None = None
        if cert := settings.proxy_tls_cert:
            key = settings.proxy_tls_key
            what = "the certificate of the proxy's port"
            self._port = Watched(what, lambda _: authority.Identity.load(cert, key), cert, key)
        self.upstream_roots = _upstream_roots(settings)

    def signing(self) -> Signing:
        """Looked up for each tunnel, so that a rotation holds once its command returns."""
        record = self._ca.value.record
        return self._ca.refreshed(is_stale=record.overlap != record.running_overlap())

    def proxy_port(self) -> authority.Identity | None:
        return self._port.refreshed() if self._port else None

    def as_row(self) -> rows.Certificates:
        signing, port = self.signing(), self.proxy_port()
        overlap = signing.record.overlap
        previous = authority.from_pem(overlap.previous if overlap else "")
        found = expiry.of_ca(signing.current.chain, previous)
        found += [expiry.describe("proxy_tls", c) for c in (port.chain if port else ())]
        until = overlap.until if overlap else None
        return rows.Certificates(certificates=found, overlap_until=until)

    def _take_up(self, held: Signing | None) -> Signing:
        signing = ca_rotation.take_up(self._settings, held)
        if held and held.record == signing.record:
            return held
        ca = signing.current
        if held or signing.record.overlap:
            logger.info("%s", ca_rotation.in_words(signing.record))
        if problem := authority.chain_problem(ca, ca.chain[:-1], ca.chain[-1], strict=True):
            logger.warning("strict clients, such as Python 3.13, will reject the CA: %s", problem)
        return signing


def _upstream_roots(settings: Settings) -> Path:
    roots = Path(certifi.where())
    if not settings.upstream_ca:
        return roots
    further = authority.as_pem(authority.load_certificates(settings.upstream_ca))
    bundle = settings.folder.ca.with_name("upstream-roots.pem")
    layout.publish(bundle, roots.read_text("utf-8") + further)
    return bundle

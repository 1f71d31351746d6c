"""When the certificates in use end, and when that is worth a warning."""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from seamwitness.log import rows

_NOTICE = {"ca": 90, "issuer": 90, "proxy_tls": 30, "api_tls": 30}
"""In days. A new CA has to reach every agent, which takes longer than a renewal."""
_WORDS = {
    "ca": ("the proxy's CA", "rotate it"),
    "issuer": ("an issuer of the proxy's CA", "rotate the CA"),
    "proxy_tls": ("a certificate of the proxy's port", "renew --proxy-tls-cert"),
    "api_tls": ("a certificate of the API", "renew --api-tls-cert"),
}
logger = logging.getLogger(__name__)


def describe(use: rows.CertificateUse, certificate: x509.Certificate) -> rows.Certificate:
    return rows.Certificate(
        use=use,
        subject=rows.cap(certificate.subject.rfc4514_string()),
        sha256=certificate.fingerprint(hashes.SHA256()).hex(),
        not_before=certificate.not_valid_before_utc,
        not_after=certificate.not_valid_after_utc,
    )


def of_ca(
    current: Sequence[x509.Certificate], previous: Sequence[x509.Certificate]
) -> list[rows.Certificate]:
    return [
        describe("ca", current[0]),
        *(describe("issuer", issuer) for issuer in current[1:]),
        *(describe("previous_ca", own) for own in previous[:1]),
    ]


def warnings(certificates: Iterable[rows.Certificate]) -> list[str]:
    return list(filter(None, map(_warning, certificates)))


def _warning(certificate: rows.Certificate) -> str | None:
    """Only in the last quarter of its life, or one that is renewed often would always warn."""
    if certificate.use not in _NOTICE:
        return None
    end = certificate.not_after
    left = end - datetime.now(UTC)
    if left > min(timedelta(days=_NOTICE[certificate.use]), (end - certificate.not_before) / 4):
        return None
    what, remedy = _WORDS[certificate.use]
    verb = "expires" if left > timedelta() else "expired"
    return f"{what}, {certificate.subject!a}, {verb} on {end:%F at %R} UTC; {remedy}"


class Reminder:
    """Logs each warning once a day."""

    def __init__(self) -> None:
        self._said: dict[str, date] = {}

    def check(self, certificates: Iterable[rows.Certificate]) -> None:
        due = dict.fromkeys(warnings(certificates), datetime.now(UTC).date())
        for text in (text for text, today in due.items() if self._said.get(text) != today):
            logger.warning("%s", text)
        self._said = due

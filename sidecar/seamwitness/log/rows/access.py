"""Rows about who may use the API, and about the certificates that the proxy shows."""

from datetime import datetime
from typing import Literal

from seamwitness.log.rows.base import Part, Row

type Role = Literal["read", "operate", "admin"]
"""Each may do all that the one before it may."""
type CertificateUse = Literal["ca", "issuer", "previous_ca", "proxy_tls", "api_tls"]


class ApiTokenChange(Row, kw_only=True):
    name: str
    token: str | None = None
    """The name of the token that asked for it. A command has none."""


class ApiTokenAdded(ApiTokenChange, tag="api_token_added", kw_only=True):
    role: Role
    token_sha256: str
    expires: datetime | None = None


class ApiTokenRevoked(ApiTokenChange, tag="api_token_revoked", kw_only=True):
    pass


class Certificate(Part, kw_only=True):
    use: CertificateUse
    subject: str
    sha256: str
    not_before: datetime
    not_after: datetime


class Certificates(Row, tag="certificates", kw_only=True):
    """What the proxy works with from here on."""

    certificates: list[Certificate]
    overlap_until: datetime | None = None

    def says_the_same(self, other: "Certificates | None") -> bool:
        said = other and (other.certificates, other.overlap_until)
        return said == (self.certificates, self.overlap_until)

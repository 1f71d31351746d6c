"""Certificates: the proxy's own CA or the operator's, and what a CA signs."""

from seamwitness.authority.chains import chain_problem, load_ca, may_sign_for
from seamwitness.authority.identities import (
    Chain,
    ExpiredError,
    Identity,
    as_pem,
    ends,
    extension,
    from_pem,
    load_certificates,
)
from seamwitness.authority.issuing import cross_sign, issue, new_ca

__all__ = [
    "Chain",
    "ExpiredError",
    "Identity",
    "as_pem",
    "chain_problem",
    "cross_sign",
    "ends",
    "extension",
    "from_pem",
    "issue",
    "load_ca",
    "load_certificates",
    "may_sign_for",
    "new_ca",
]

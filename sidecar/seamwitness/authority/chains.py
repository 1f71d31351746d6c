"""Judges a CA and its chain as a client would."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID
from OpenSSL import crypto

from seamwitness.authority.identities import Chain, ExpiredError, Identity, extension
from seamwitness.authority.issuing import issue
from seamwitness.errors import SeamwitnessError

_MAX_CHAIN = 10
_OUTSIDE_CONSTRAINTS = (47, 48)
"""OpenSSL's X509_V_ERR_PERMITTED_VIOLATION and X509_V_ERR_EXCLUDED_VIOLATION."""


def load_ca(cert_path: Path, key_path: Path | None = None) -> Identity:
    ca = Identity.load(cert_path, key_path)
    own = ca.chain[0]
    basic, usage = extension(own, x509.BasicConstraints), extension(own, x509.KeyUsage)
    is_ca = basic and basic.ca and usage and usage.key_cert_sign
    if not (is_ca and extension(own, x509.SubjectKeyIdentifier)):
        raise SeamwitnessError(
            f"{cert_path} is not a CA that strict clients accept: it needs"
            " basicConstraints CA:TRUE, keyUsage keyCertSign and a subjectKeyIdentifier"
        )
    ca = Identity(ca.key, _up_to_the_root(ca.chain, cert_path))
    for certificate in ca.chain:
        which = f"{certificate.subject.rfc4514_string()} in {cert_path}"
        if (end := certificate.not_valid_after_utc) < datetime.now(UTC):
            raise ExpiredError(f"{which} expired on {end:%F}")
        purposes = extension(certificate, x509.ExtendedKeyUsage)
        if purposes and ExtendedKeyUsageOID.SERVER_AUTH not in purposes:
            raise SeamwitnessError(f"{which} has an extendedKeyUsage without serverAuth")
    if problem := chain_problem(ca, ca.chain[:-1], ca.chain[-1]):
        raise SeamwitnessError(f"clients would reject what {cert_path} signs: {problem}")
    return ca


def chain_problem(
    ca: Identity, shown: Sequence[x509.Certificate], root: x509.Certificate, *, strict: bool = False
) -> str | None:
    """Why a client that trusts `root` would reject the CA's leaves with the issuers `shown`."""
    error = _verify(issue(ca, "trial.invalid").chain[0], shown, root, strict)
    if not error or _is_outside_constraints(error):
        return None
    return f"{error.errors[2]}, at {error.certificate.to_cryptography().subject.rfc4514_string()}"


def may_sign_for(ca: Identity, host: str) -> bool:
    """OpenSSL judges a real leaf, so that the answer is a client's."""
    if not any(extension(certificate, x509.NameConstraints) for certificate in ca.chain):
        return True
    error = _verify(issue(ca, host).chain[0], ca.chain[:-1], ca.chain[-1], strict=False)
    return not (error and _is_outside_constraints(error))


def _verify(
    leaf: x509.Certificate, shown: Sequence[x509.Certificate], root: x509.Certificate, strict: bool
) -> crypto.X509StoreContextError | None:
    convert, store = crypto.X509.from_cryptography, crypto.X509Store()
    store.add_cert(convert(root))
    store.set_flags(crypto.X509StoreFlags.X509_STRICT if strict else 0)
    try:
        crypto.X509StoreContext(store, convert(leaf), [*map(convert, shown)]).verify_certificate()
    except crypto.X509StoreContextError as error:
        return error
    return None


def _is_outside_constraints(error: crypto.X509StoreContextError) -> bool:
    """OpenSSL looks at the leaf's names last, so all else has then passed."""
    code, depth, _ = error.errors
    return code in _OUTSIDE_CONSTRAINTS and depth == 0


def _up_to_the_root(certificates: Chain, path: Path) -> Chain:
    """In order, however the file has the issuers."""
    chain, others = [certificates[0]], list(certificates[1:])
    while chain[-1].issuer != chain[-1].subject:
        issuer = next((c for c in others if c.subject == chain[-1].issuer), None)
        if not issuer:
            raise SeamwitnessError(
                f"{path} must go on with its issuers, up to the root;"
                f" {chain[-1].issuer.rfc4514_string()} is missing"
            )
        others.remove(issuer)
        chain.append(issuer)
        if len(chain) > _MAX_CHAIN:
            raise SeamwitnessError(f"{path}: a chain is limited to {_MAX_CHAIN} certificates")
    return tuple(chain)

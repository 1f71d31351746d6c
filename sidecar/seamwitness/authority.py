"""Certificates: the proxy's own P-256 CA or the operator's, and what a CA signs."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from OpenSSL import crypto

from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import literal

CA_LIFE = timedelta(days=3650)
LEAF_LIFE = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)
_MAX_CHAIN = 10
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
_OUTSIDE_CONSTRAINTS = (47, 48)
"""OpenSSL's X509_V_ERR_PERMITTED_VIOLATION and X509_V_ERR_EXCLUDED_VIOLATION."""

type Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
type Chain = tuple[x509.Certificate, ...]


@dataclass(frozen=True)
class Identity:
    """A private key, its certificate, and then that certificate's issuers."""

    key: Key
    chain: Chain

    @classmethod
    def load(cls, cert_path: Path, key_path: Path | None = None) -> Self:
        certificates = cert_path.read_bytes()  # Once, since it may be a pipe.
        key = key_path.read_bytes() if key_path else certificates
        identity = cls.parse(certificates, key, str(cert_path), str(key_path or cert_path))
        if (end := identity.chain[0].not_valid_after_utc) < datetime.now(UTC):
            raise ExpiredError(f"{cert_path} expired on {end:%F}")
        return identity

    @classmethod
    def parse(cls, certificates: bytes, private: bytes, cert_name: str, key_name: str) -> Self:
        chain = _certificates(certificates, cert_name)
        try:
            key = serialization.load_pem_private_key(_narrow(private), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise SeamwitnessError(f"{key_name} holds no unencrypted PEM private key") from None
        if not isinstance(key, (ec.EllipticCurvePrivateKey, rsa.RSAPrivateKey)):
            raise SeamwitnessError(f"{key_name} must be an ECDSA or RSA key, for clients' sake")
        if key.public_key() != chain[0].public_key():
            raise SeamwitnessError(f"{key_name} is not the key of {cert_name}'s first certificate")
        return cls(key, tuple(chain))

    def pem(self) -> str:
        key = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return key.decode() + self.public_pem()

    def public_pem(self) -> str:
        return as_pem(self.chain)


class ExpiredError(SeamwitnessError):
    """A certificate, or one of its issuers, is past its end."""


def as_pem(certificates: Iterable[x509.Certificate]) -> str:
    return "".join(c.public_bytes(serialization.Encoding.PEM).decode() for c in certificates)


def from_pem(text: str) -> Chain:
    return tuple(x509.load_pem_x509_certificates(text.encode())) if text else ()


def load_certificates(path: Path) -> list[x509.Certificate]:
    return _certificates(path.read_bytes(), str(path))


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


def extension[T: x509.ExtensionType](certificate: x509.Certificate, kind: type[T]) -> T | None:
    return next((e.value for e in certificate.extensions if isinstance(e.value, kind)), None)


def ends(chain: Chain) -> datetime:
    return min(certificate.not_valid_after_utc for certificate in chain)


def new_ca(constraints: x509.NameConstraints | None = None) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Seamwitness proxy CA {secrets.token_hex(4)}")
    draft = _draft(name, name, key.public_key(), datetime.now(UTC) + CA_LIFE)
    draft = _as_ca(draft, x509.SubjectKeyIdentifier.from_public_key(key.public_key()), constraints)
    return Identity(key, (draft.sign(key, hashes.SHA256()),))


def issue(ca: Identity, *hosts: str) -> Identity:
    """A server's certificate, with a key of its own. It ends no later than any of its issuers."""
    key = ec.generate_private_key(ec.SECP256R1())
    names = [
        x509.IPAddress(address) if (address := literal(host)) else x509.DNSName(host)
        for host in hosts
    ]
    # A PKI may constrain subjects too, which an empty one never offends.
    limits = filter(None, (extension(c, x509.NameConstraints) for c in ca.chain))
    nameless = any(
        isinstance(name, x509.DirectoryName) for c in limits for name in c.permitted_subtrees or ()
    )
    subject = x509.Name([]) if nameless else _name("Seamwitness proxy")
    end = min(datetime.now(UTC) + LEAF_LIFE, ends(ca.chain))
    draft = (
        _draft(subject, ca.chain[0].subject, key.public_key(), end)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=nameless)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return Identity(key, (_signed(draft, ca), *ca.chain[:-1]))


def cross_sign(root: x509.Certificate, ca: Identity, until: datetime) -> x509.Certificate:
    """The root's name, key and constraints, vouched for by another CA."""
    key = root.public_key()
    key_id = extension(root, x509.SubjectKeyIdentifier)
    draft = _as_ca(
        _draft(root.subject, ca.chain[0].subject, key, min(until, ends((root, *ca.chain)))),
        key_id or x509.SubjectKeyIdentifier.from_public_key(key),
        extension(root, x509.NameConstraints),
    )
    return _signed(draft, ca)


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


def _certificates(data: bytes, name: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(_narrow(data))
    except (ValueError, x509.InvalidVersion):
        raise SeamwitnessError(f"{name} holds no PEM certificate") from None


def _narrow(data: bytes) -> bytes:
    """PowerShell saves text as UTF-16."""
    return data.decode("utf-16").encode() if data.startswith((b"\xff\xfe", b"\xfe\xff")) else data


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: CertificatePublicKeyTypes, end: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number())
        .not_valid_before(min(datetime.now(UTC), end) - _CLOCK_SKEW)
        .not_valid_after(end)
    )


def _as_ca(
    draft: x509.CertificateBuilder,
    key_id: x509.SubjectKeyIdentifier,
    constraints: x509.NameConstraints | None,
) -> x509.CertificateBuilder:
    draft = (
        # With a path length of 0, it could not vouch for its successor.
        draft.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(key_id, critical=False)
    )
    return draft.add_extension(constraints, critical=True) if constraints else draft


def _signed(draft: x509.CertificateBuilder, ca: Identity) -> x509.Certificate:
    key_id = ca.chain[0].extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    issuer = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(key_id)
    return draft.add_extension(issuer, critical=False).sign(ca.key, hashes.SHA256())

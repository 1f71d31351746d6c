"""The proxy's certificate authority: its own P-256 one, or one that the operator supplies."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import literal

CA_LIFE = timedelta(days=3650)
LEAF_LIFE = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)

type Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


@dataclass(frozen=True)
class Identity:
    """A private key, its certificate, and then that certificate's issuers."""

    key: Key
    chain: tuple[x509.Certificate, ...]

    @classmethod
    def load(cls, cert_path: Path, key_path: Path | None = None) -> Self:
        key_path = key_path or cert_path
        chain = load_certificates(cert_path)
        try:
            key = serialization.load_pem_private_key(key_path.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise SeamwitnessError(f"{key_path} holds no unencrypted PEM private key") from None
        if not isinstance(key, (ec.EllipticCurvePrivateKey, rsa.RSAPrivateKey)):
            raise SeamwitnessError(f"{key_path} must be an ECDSA or RSA key, for clients' sake")
        if key.public_key() != chain[0].public_key():
            raise SeamwitnessError(f"{key_path} is not the key of {cert_path}'s first certificate")
        if chain[0].not_valid_after_utc < datetime.now(UTC):
            raise SeamwitnessError(f"{cert_path} expired on {chain[0].not_valid_after_utc:%F}")
        return cls(key, tuple(chain))

    def pem(self) -> str:
        key = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return key.decode() + self.public_pem()

    def public_pem(self) -> str:
        return "".join(c.public_bytes(serialization.Encoding.PEM).decode() for c in self.chain)


def load_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(path.read_bytes())
    except ValueError:
        raise SeamwitnessError(f"{path} holds no PEM certificate") from None


def load_ca(cert_path: Path, key_path: Path | None = None) -> Identity:
    ca = Identity.load(cert_path, key_path)
    extensions = ca.chain[0].extensions
    try:
        extensions.get_extension_for_class(x509.SubjectKeyIdentifier)
        usable = (
            extensions.get_extension_for_class(x509.BasicConstraints).value.ca
            and extensions.get_extension_for_class(x509.KeyUsage).value.key_cert_sign
        )
    except x509.ExtensionNotFound:
        usable = False
    if not usable:
        raise SeamwitnessError(
            f"{cert_path} is not a CA that strict clients accept: it needs"
            " basicConstraints CA:TRUE, keyUsage keyCertSign and a subjectKeyIdentifier"
        )
    if ca.chain[-1].issuer != ca.chain[-1].subject:
        raise SeamwitnessError(f"{cert_path} must go on with its issuers, up to the root")
    return ca


def new_ca() -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Seamwitness proxy CA {secrets.token_hex(4)}")
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _draft(name, name, key, CA_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)  # Signs certificates and CRLs, and nothing else.
        .sign(key, hashes.SHA256())
    )
    return Identity(key, (certificate,))


def issue(ca: Identity, *hosts: str) -> Identity:
    """A server's certificate, with a key of its own."""
    key = ec.generate_private_key(ec.SECP256R1())
    names = [
        x509.IPAddress(address) if (address := literal(host)) else x509.DNSName(host)
        for host in hosts
    ]
    issuer_id = ca.chain[0].extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    certificate = (
        _draft(_name("Seamwitness proxy"), ca.chain[0].subject, key, LEAF_LIFE)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(issuer_id),
            critical=False,
        )
        .sign(ca.key, hashes.SHA256())
    )
    return Identity(key, (certificate, *ca.chain[:-1]))


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: Key, life: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )

"""Keys and certificates, from and to PEM."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.utils import CryptographyDeprecationWarning

from seamwitness.errors import SeamwitnessError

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


def extension[T: x509.ExtensionType](certificate: x509.Certificate, kind: type[T]) -> T | None:
    return next((e.value for e in certificate.extensions if isinstance(e.value, kind)), None)


def ends(chain: Chain) -> datetime:
    return min(certificate.not_valid_after_utc for certificate in chain)


def _certificates(data: bytes, name: str) -> list[x509.Certificate]:
    try:
        # A system's bundle has old roots whose serial number is 0.
        with warnings.catch_warnings(action="ignore", category=CryptographyDeprecationWarning):
            return x509.load_pem_x509_certificates(_narrow(data))
    except (ValueError, x509.InvalidVersion):
        raise SeamwitnessError(f"{name} holds no PEM certificate") from None


def _narrow(data: bytes) -> bytes:
    """PowerShell saves text as UTF-16."""
    return data.decode("utf-16").encode() if data.startswith((b"\xff\xfe", b"\xfe\xff")) else data

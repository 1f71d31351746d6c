"""Makes the proxy's own P-256 CA, and what a CA signs."""

import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from seamwitness.authority.identities import Identity, ends, extension
from seamwitness.hosts import literal

CA_LIFE = timedelta(days=3650)
LEAF_LIFE = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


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

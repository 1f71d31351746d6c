"""An operator's PKI, made by the openssl command and not by the code under test."""

import ssl
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from seamwitness import authority


def make_ca(folder, name, *extensions, issuer=None, pathlen=None, days=3000, subject=None):
    """NAME.pem with its issuers, NAME.key, and NAME.all with both."""
    basic = "basicConstraints=critical,CA:TRUE" + ("" if pathlen is None else f",pathlen:{pathlen}")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", subject or f"/CN={name}", "-days", str(days)]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
    for extension in (basic, "keyUsage=critical,keyCertSign", *extensions):
        command += ["-addext", extension]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    chain, both = folder / f"{name}.pem", folder / f"{name}.all"
    chain.write_text(chain.read_text() + ((folder / f"{issuer}.pem").read_text() if issuer else ""))
    both.write_text(chain.read_text() + (folder / f"{name}.key").read_text())
    return both


def aged(identity, left, signer=None):
    """The same certificate, ten years old and with this much time left."""
    old, now = identity.chain[0], datetime.now(UTC)
    draft = x509.CertificateBuilder(
        *(old.issuer, old.subject, old.public_key(), x509.random_serial_number()),
        *(now - timedelta(days=3650), now + left, list(old.extensions)),
    )
    signed = draft.sign((signer or identity).key, hashes.SHA256())
    return authority.Identity(identity.key, (signed, *identity.chain[1:]))


def strict(trusted):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_verify_locations(cadata=trusted)
    return context


def accepts(trusted, leaf, folder, host="a.example"):
    """Whether Python's strict client, trusting this PEM text, finishes a handshake."""
    (folder / "leaf.pem").write_text(leaf.pem())
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(folder / "leaf.pem")
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = strict(trusted).wrap_bio(down, up, server_hostname=host)
    for end in (client, serving.wrap_bio(up, down, server_side=True)):
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    try:
        client.do_handshake()
    except ssl.SSLCertVerificationError:
        return False
    return True

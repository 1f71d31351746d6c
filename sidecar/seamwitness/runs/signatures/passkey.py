"""Checks a WebAuthn assertion whose challenge is the digest of a statement.

The key comes from the browser's `getPublicKey()`, and an admin vouches for it with a grant. So no
attestation of the authenticator is read.
"""

from base64 import b64decode, b64encode, urlsafe_b64encode
from dataclasses import dataclass
from hashlib import sha256
from typing import Self
from urllib.parse import urlsplit

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from seamwitness.log.rows import Assertion

_PRESENT_AND_VERIFIED = 0x01 | 0x04


class _ClientData(msgspec.Struct, rename="camel"):
    type: str
    challenge: str
    origin: str
    cross_origin: bool = False


def challenge(message: bytes) -> bytes:
    return sha256(message).digest()


@dataclass(frozen=True)
class Passkey:
    origin: str
    """Of the pages. With its port, since any other program on localhost could ask for a touch."""
    credential: bytes
    spki: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            _, origin, credential, spki = text.split()
            key = cls(origin, b64decode(credential, validate=True), b64decode(spki, validate=True))
            public, url = serialization.load_der_public_key(key.spki), urlsplit(origin)
        except (ValueError, UnsupportedAlgorithm):
            raise ValueError("the passkey's line is damaged; copy all of it again") from None
        if not (url.hostname and origin.isascii() and origin.isprintable()):
            raise ValueError("the passkey's line has no address of the pages")
        match public:
            case ec.EllipticCurvePublicKey(curve=ec.SECP256R1()) | ed25519.Ed25519PublicKey():
                return key
            case rsa.RSAPublicKey() if public.key_size >= 2048:
                return key
        raise ValueError("a passkey must be P-256, Ed25519, or RSA of at least 2048 bits")

    @property
    def line(self) -> str:
        encoded = (b64encode(part).decode() for part in (self.credential, self.spki))
        return " ".join(["passkey", self.origin, *encoded])

    @property
    def fingerprint(self) -> str:
        return "SHA256:" + b64encode(sha256(self.spki).digest()).decode().rstrip("=")

    def check(self, assertion: Assertion, message: bytes) -> None:
        """Raises ValueError."""
        try:
            client = msgspec.json.decode(assertion.client_data, type=_ClientData)
        except (ValueError, RecursionError):
            raise ValueError("its client data is malformed") from None
        data, host = assertion.authenticator_data, urlsplit(self.origin).hostname or ""
        due = urlsafe_b64encode(challenge(message)).decode().rstrip("=")
        if (client.type, client.challenge) != ("webauthn.get", due):
            raise ValueError("it is not over this statement")
        is_ours = client.origin == self.origin and data[:32] == sha256(host.encode()).digest()
        if client.cross_origin or not is_ours:
            raise ValueError(f"it was not made on {self.origin}")
        if len(data) < 37 or data[32] & _PRESENT_AND_VERIFIED != _PRESENT_AND_VERIFIED:
            raise ValueError("the passkey was not unlocked by a PIN, a finger or a face")
        signed, value = data + sha256(assertion.client_data).digest(), assertion.signature
        try:
            match serialization.load_der_public_key(self.spki):
                case ec.EllipticCurvePublicKey() as key:
                    key.verify(value, signed, ec.ECDSA(hashes.SHA256()))
                case rsa.RSAPublicKey() as key:
                    key.verify(value, signed, padding.PKCS1v15(), hashes.SHA256())
                case key:
                    assert isinstance(key, ed25519.Ed25519PublicKey)
                    key.verify(value, signed)
        except InvalidSignature:
            raise ValueError("it is not that passkey's") from None

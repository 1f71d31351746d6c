"""Checks what `ssh-keygen -Y sign` makes: OpenSSH's PROTOCOL.sshsig and PROTOCOL.u2f."""

import hashlib
import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

NAMESPACE = "seamwitness-receipt"
"""A signature that the same key made for git or for a login is no receipt."""
_MAGIC = b"SSHSIG"
_ARMOUR = re.compile(r"-----BEGIN SSH SIGNATURE-----([^-]+)-----END SSH SIGNATURE-----")
_KEY = re.compile(r"(?<!\S)((?:ssh|ecdsa|sk)-\S+)\s+(AAAA\S+)")
_HASHES: dict[str, hashes.HashAlgorithm] = {
    "rsa-sha2-256": hashes.SHA256(),
    "rsa-sha2-512": hashes.SHA512(),
    "ecdsa-sha2-nistp256": hashes.SHA256(),
    "ecdsa-sha2-nistp384": hashes.SHA384(),
    "ecdsa-sha2-nistp521": hashes.SHA512(),
    "sk-ecdsa-sha2-nistp256@openssh.com": hashes.SHA256(),
}
_TOUCHED = 0x01


@dataclass(frozen=True)
class SshKey:
    blob: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _KEY.findall(text)
        if len(found) != 1:
            raise ValueError(
                "give one key at a time"
                if found
                else "this is no public key in OpenSSH's form, such as `ssh-ed25519 AAAA…`"
            )
        kind, encoded = found[0]
        if "-cert-" in kind or kind == "ssh-dss":
            raise ValueError("give a plain Ed25519, ECDSA or RSA key, not a certificate or DSA")
        try:
            public = serialization.load_ssh_public_key(f"{kind} {encoded}".encode())
            key = cls(b64decode(encoded, validate=True))
        except (ValueError, UnsupportedAlgorithm, NotImplementedError):
            raise ValueError("the key is damaged; was it cut or wrapped on its way?") from None
        if isinstance(public, rsa.RSAPublicKey) and public.key_size < 2048:
            raise ValueError("an RSA key needs at least 2048 bits")
        return key

    @classmethod
    def named_in(cls, signature: str) -> Self:
        return cls(_fields(signature)[0])

    @property
    def kind(self) -> str:
        return _take(self.blob)[0].decode()

    @property
    def line(self) -> str:
        return f"{self.kind} {b64encode(self.blob).decode()}"

    @property
    def fingerprint(self) -> str:
        """As `ssh-keygen -l` shows it."""
        return "SHA256:" + b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")

    def check(self, signature: str, message: bytes) -> None:
        """Raises ValueError."""
        blob, namespace, _, hash_name, inner = _fields(signature)
        if namespace != NAMESPACE.encode():
            raise ValueError(f"it was not made with `-n {NAMESPACE}`")
        if blob != self.blob or hash_name not in (b"sha256", b"sha512"):
            raise ValueError("it names another key, or an unknown hash")
        digest = hashlib.new(hash_name.decode(), message).digest()
        signed = _MAGIC + b"".join(map(_string, (namespace, b"", hash_name, digest)))
        (algorithm, value), trailer = _strings(inner, 2)
        if self.kind.startswith("sk-"):
            # ssh-keygen takes a signature that nobody touched the key for.
            if len(trailer) != 5 or not trailer[0] & _TOUCHED:
                raise ValueError("the security key was not touched")
            application = _strings(self.blob, 4 if "ecdsa" in self.kind else 3)[0][-1]
            signed = _sha256(application) + trailer + _sha256(signed)
        elif trailer:
            raise ValueError("it is malformed")
        try:
            self._verify(algorithm.decode(errors="replace"), value, signed)
        except InvalidSignature:
            raise ValueError("it is not over this statement") from None

    def _verify(self, algorithm: str, value: bytes, signed: bytes) -> None:
        match serialization.load_ssh_public_key(self.line.encode()):
            case rsa.RSAPublicKey() as key if algorithm in ("rsa-sha2-256", "rsa-sha2-512"):
                key.verify(value, signed, padding.PKCS1v15(), _HASHES[algorithm])
            case ec.EllipticCurvePublicKey() as key if algorithm == self.kind:
                r, s = map(int.from_bytes, _strings(value, 2)[0])
                key.verify(utils.encode_dss_signature(r, s), signed, ec.ECDSA(_HASHES[algorithm]))
            case ed25519.Ed25519PublicKey() as key if algorithm == self.kind:
                key.verify(value, signed)
            case _:
                raise ValueError("its algorithm is weak, or not that of the key")


def _fields(signature: str) -> list[bytes]:
    """The key, the namespace, a reserved field, the hash's name and the signature proper."""
    if not (found := _ARMOUR.fullmatch(signature.strip())):
        raise ValueError("it is not what `ssh-keygen -Y sign` prints")
    data, start = b64decode(found[1]), _MAGIC + (1).to_bytes(4)
    fields, rest = _strings(data.removeprefix(start), 5)
    if rest or not data.startswith(start):
        raise ValueError("it is malformed")
    return fields


def _strings(data: bytes, count: int) -> tuple[list[bytes], bytes]:
    found = []
    for _ in range(count):
        one, data = _take(data)
        found.append(one)
    return found, data


def _take(data: bytes) -> tuple[bytes, bytes]:
    if len(data) < (end := 4 + int.from_bytes(data[:4])):
        raise ValueError("it is malformed")
    return data[4:end], data[end:]


def _string(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()

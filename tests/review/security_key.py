"""Signs as OpenSSH does with a FIDO key. ssh-keygen needs no device to check that."""

from base64 import b64encode
from hashlib import sha256, sha512

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

APPLICATION, NAMESPACE = b"ssh:", b"seamwitness-receipt"


def strings(*parts):
    return b"".join(len(part).to_bytes(4) + part for part in parts)


class SecurityKey:
    name = "First Reviewer"

    def __init__(self, kind):
        self._kind, self._is_ecdsa = kind.encode(), "ecdsa" in kind
        if self._is_ecdsa:
            self._key = ec.generate_private_key(ec.SECP256R1())
            point = self._key.public_key().public_bytes(
                Encoding.X962, PublicFormat.UncompressedPoint
            )
            self._blob = strings(self._kind, b"nistp256", point, APPLICATION)
        else:
            self._key = ed25519.Ed25519PrivateKey.generate()
            self._blob = strings(self._kind, self._key.public_key().public_bytes_raw(), APPLICATION)
        self.line = f"{kind} {b64encode(self._blob).decode()}"

    def sign(self, receipt, statement, flags=1):
        about, trailer = strings(NAMESPACE, b"", b"sha512"), bytes([flags, 0, 0, 0, 7])
        message = b"SSHSIG" + about + strings(sha512(statement.encode()).digest())
        value = self._sign(sha256(APPLICATION).digest() + trailer + sha256(message).digest())
        inner = strings(self._kind, value) + trailer
        whole = b64encode(b"SSHSIG\0\0\0\1" + strings(self._blob) + about + strings(inner)).decode()
        receipt.ssh = f"-----BEGIN SSH SIGNATURE-----\n{whole}\n-----END SSH SIGNATURE-----\n"
        return receipt

    def _sign(self, data):
        if not self._is_ecdsa:
            return self._key.sign(data)
        numbers = utils.decode_dss_signature(self._key.sign(data, ec.ECDSA(hashes.SHA256())))
        return strings(*(n.to_bytes(n.bit_length() // 8 + 1) for n in numbers))

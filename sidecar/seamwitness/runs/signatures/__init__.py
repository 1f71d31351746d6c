"""People's public keys, and their signatures: by SSH or by a passkey."""

from seamwitness.runs.signatures.passkey import Passkey
from seamwitness.runs.signatures.ssh import SshKey

__all__ = ["MAX_KEY_CHARS", "Passkey", "PersonalKey", "SshKey", "parse_key"]

type PersonalKey = SshKey | Passkey

MAX_KEY_CHARS = 4000


def parse_key(text: str) -> PersonalKey:
    """Raises ValueError, which says what is wrong and does not quote the text."""
    if "PRIVATE KEY" in text or "PuTTY-User-Key" in text:
        raise ValueError("this is a private key; give its public half, the .pub file")
    if len(text) > MAX_KEY_CHARS:
        raise ValueError(f"a public key has at most {MAX_KEY_CHARS:,} characters")
    return Passkey.parse(text) if text.lstrip().startswith("passkey") else SshKey.parse(text)

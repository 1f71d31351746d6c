"""Finds the credentials that an exchange carries."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from seamwitness.log.rows import Digest, cap
from seamwitness.wire.masking import Masker, is_secret_name

_MAX_FINGERPRINTS = 16
_NOT_SECRET = ("idempotency-key", "sec-websocket-key", "access-control-allow-credentials")
_SECRET_IN_QUERY = ("key", "sig", "code")
_OPAQUE_COOKIE = 20


class Credential(NamedTuple):
    name: str
    value: str
    sure: bool = True
    """False for a cookie that may be a mere preference, whose value recurs innocently."""


def find(headers: Sequence[tuple[str, str]], query: str = "") -> list[Credential]:
    """Cookies come last, so that a crowd of them cannot push a key past a limit."""
    found, cookies = [], []
    for name, value in headers:
        if name == "cookie":
            cookies += [_cookie(pair) for pair in value.split(";")]
        elif name == "set-cookie":
            cookies.append(_cookie(value.partition(";")[0]))
        elif _is_secret_header(name[:128]):
            found.append(Credential(name, _without_scheme(name, value.strip())))
    found += [
        Credential(name, value)
        for name, value in (parse_qsl(query) if query else ())
        if name.lower() in _SECRET_IN_QUERY or is_secret_name(name)
    ]
    return [credential for credential in found + cookies if credential.value]


def secrets(credentials: Sequence[Credential]) -> Iterator[str]:
    """What to mask wherever it recurs."""
    for name, value, sure in credentials:
        if sure:
            yield value
        if name.endswith("authorization"):
            with suppress(ValueError):
                user, _, password = base64.b64decode(value, validate=True).decode().partition(":")
                yield password or user


def fingerprints(credentials: Sequence[Credential], masker: Masker) -> dict[str, Digest]:
    found: dict[str, Digest] = {}
    for name, value, _ in credentials:
        if len(found) == _MAX_FINGERPRINTS:
            break
        digest = hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()
        found.setdefault(cap(masker.field(name), 64), digest)
    return found


@lru_cache(maxsize=1024)
def _is_secret_header(name: str) -> bool:
    return is_secret_name(name) and not name.endswith(_NOT_SECRET)


def _without_scheme(name: str, value: str) -> str:
    scheme, _, rest = value.partition(" ")
    has_scheme = name.endswith("authorization") or scheme.lower() == "bearer"
    return rest.strip() if has_scheme and rest else value


def _cookie(pair: str) -> Credential:
    name, _, value = pair.strip().partition("=")
    if not value.strip("="):
        # Without a name, or base64 whose padding looks like the end of one.
        name, value = "cookie", pair.strip()
    value = value.strip('"')
    sure = len(value) >= _OPAQUE_COOKIE or is_secret_name(name) or _is_session(name.lower())
    return Credential(name, value, sure)


def _is_session(name: str) -> bool:
    return "sess" in name or name.endswith("sid")

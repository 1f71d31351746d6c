"""What a person is shown of a held action, and the digest that binds an approval to it.

A body is shown whole and unmasked: an agent chooses what masking would hide.
"""

import re
from base64 import encodebytes
from collections.abc import Sequence
from hashlib import sha256
from typing import TYPE_CHECKING
from urllib.parse import quote

import msgspec

from seamwitness.guards.intent import MAX_SHOWN_BYTES, Shown
from seamwitness.hosts import short_authority
from seamwitness.wire import canonical, credentials
from seamwitness.wire.apis.base import Called
from seamwitness.wire.encoding import Decoder

if TYPE_CHECKING:
    from seamwitness.guards.reading import Sending

_SURE_NAME = re.compile(
    r"authorization|api[_-]?key|pass(word|wd)|secret|(access|auth|private|security)[_-]?token",
    re.IGNORECASE,
)
_LIKELY_NAME = re.compile(
    r"(token|auth|signature|credentials?|^x-.*key)\Z|auth[_-]?key", re.IGNORECASE
)
_TOKEN_LENGTH = 12
_OPAQUE = re.compile(r"(?=[^0-9]*+[0-9])(?:[\w.~+=-]{20,}|(?=[^A-Z]*+[A-Z])[A-Za-z0-9+/=]{32,})")


def request(sending: "Sending") -> Shown | None:
    row = sending.row
    if max(row.body.size, len(sending.body)) > MAX_SHOWN_BYTES:
        return None
    start = f"{row.method} {row.scheme}://{short_authority(row.scheme, row.host, row.port)}"
    head = [start, sending.target, list(sending.headers)]
    digest = sha256(canonical.canonical(head) + b"\n" + sending.body).hexdigest()

    target, (path, mark, query) = sending.target, sending.target.partition("?")
    for found in filter(_is_secret, credentials.find((), query)):
        for spelling in (quote(found.value, safe="", errors="replace"), found.value):
            query = query.replace(f"{found.name}={spelling}", f"{found.name}={_hidden(spelling)}")
        target = path + mark + query
    lines = [start + target]
    for name, value in sending.headers:
        is_secret = name == "cookie" or any(map(_is_secret, credentials.find([(name, value)])))
        lines.append(f"{name}: {_hidden(value) if is_secret else value}")
    body = sending.body
    if not row.body.encoded:
        body = b"".join(Decoder(sending.headers, lambda _: MAX_SHOWN_BYTES).feed(body))
    text = "\n".join([*lines, "", _as_text(body)])
    return Shown(text.encode(errors="backslashreplace").decode(), digest)


def tool_calls(calls: Sequence[Called]) -> Shown | None:
    """Without their ids, which differ when the model is asked again and says the same."""
    said = [{"tool": call.name, "arguments": call.arguments} for call in calls]
    data = canonical.canonical(said)
    if len(data) > MAX_SHOWN_BYTES:
        return None
    try:
        text = msgspec.json.format(msgspec.json.encode(said)).decode()
    except UnicodeEncodeError:
        text = data.decode()
    return Shown(text, sha256(data).hexdigest())


def _is_secret(found: credentials.Credential) -> bool:
    """Many names sound like one, and a `key` may as well be the object that is overwritten."""
    is_likely = len(found.value) >= _TOKEN_LENGTH and _LIKELY_NAME.search(found.name)
    return bool(is_likely or _SURE_NAME.search(found.name) or _OPAQUE.fullmatch(found.value))


def _hidden(secret: str) -> str:
    return f"[hidden as a credential, length {len(secret):,}]"


def _as_text(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return f"[{len(body):,} bytes that are not UTF-8, in base64]\n{encodebytes(body).decode()}"

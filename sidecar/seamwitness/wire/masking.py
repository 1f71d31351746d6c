"""Keeps secrets out of rows and readable content. Best effort; every pattern takes linear time."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from seamwitness.log.rows import cap
from seamwitness.wire import limits

MASK = "[masked]"

_GAP = "\uffff"
_MAX_SECRETS = 64
_MIN_SECRET = 4
# Local servers take any key, and people choose words that also occur in model and tool names.
_MIN_SECRET_IN_FIELD = 8
_MIN_KEY = 16
_MARGIN = 256
"""Text is masked twice this far past its limit, so that a secret across the limit is seen."""

_SECRET_WORDS = (
    r"pass(?:word|wd|phrase)|secret|token(?!s|iz)|credential|authorization|cookie|signature"
    r"|(?:api|access|private|subscription|account|signing|encryption|license)[_ -]?key"
    r"|session[_-]?id|(?<![a-z])(?:auth|pass|pwd|jwt)(?![a-z])|(?<=[_-])key(?![a-z])"
)
_SECRET_NAME = re.compile(_SECRET_WORDS, re.IGNORECASE)
_KEY_SHAPES = {
    r"[\w-]{16,}": "sk- csk- sk_live_ sk_test_ rk_live_ github_pat_ glpat- xoxb- xoxp- xoxa- xapp- "
    "nvapi- pypi-Ag AIza",
    r"[A-Za-z0-9]{24,}": "ghp_ gho_ ghu_ ghs_ ghr_ gsk_ hf_ npm_ r8_ swt_ whsec_ xai- pplx-",
    r"[A-Z0-9]{16}": "AKIA ASIA",
    r"[\w.-]{20,}": "ya29. SG.",
    r"[\w-]{8,}+\.[\w.-]{8,}": "eyJ",
}
"""What follows, by well-known prefixes."""
# One pattern for each prefix, since a search for a literal is many times faster than alternation.
_KEYS = {
    # A key starts a word, unless an escape such as \n comes before it.
    prefix: re.compile(rf"(?:(?<![\w-])|(?<=\\[nrt])){re.escape(prefix)}{rest}", re.ASCII)
    for rest, prefixes in _KEY_SHAPES.items()
    for prefix in prefixes.split()
} | {"-----BEGIN": re.compile(r"(?s)-----BEGIN[A-Z ]{1,32}PRIVATE KEY.*?(?:-----END[A-Z ]*-+|\Z)")}
_ANY_PREFIX = re.compile("|".join(map(re.escape, _KEYS)))
_SHORT = 128
"""Up to this length, as for an id, one search for all prefixes is the faster."""
# Text without any of these has no match for _ASSIGNMENT, which is slow.
_ASSIGNMENT_HINT = re.compile(
    "pass|secret|token|credential|auth|cookie|signature|key|session|pwd|jwt|bearer|-u"
)
_ASSIGNMENT = re.compile(
    rf"""( cookie \\?["']? [ ]? : [ ]? (?=[^\s"'\\]) ) [^\n"']+
    | ( (?:{_SECRET_WORDS}) [\w-]{{0,32}}+ \\?["']? [ \t]{{0,8}} (?::=|=>|[:=]) [ \t]{{0,8}}
      | --[\w-]{{0,16}}? (?:{_SECRET_WORDS}) [\w-]{{0,32}}+ [ ]
      | (?<![\w-]) (?:-u|--user) [ ] (?=[^\s:]{{1,64}}:)
      | \b bearer [ ] (?=[\w.~+/=-]{{8}})
    ) (?: \\?"(?:[^"\\]|\\.)*"? | '[^']*'? | (?:(?:bearer|basic|token)[ ])? [^\s"']+ )""",
    re.VERBOSE | re.IGNORECASE,
)
_URL = re.compile(r"""://([^\s/?#"'<>]*)([^\s"'<>]*)""")
_PATH_PART = re.compile(r"[^/;=&?#]+")
_QUERY_VALUE = re.compile(r"(?<![^&#?])([^=&#?]*+)=([^&#]+)")
_HARMLESS_QUERY = frozenset(
    {"alt", "api-version", "beta", "format", "limit", "page", "per_page", "service", "stream"}
)
_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9]) (?: (?=[A-Za-z]*+[0-9]) [A-Za-z0-9]{16}
                          | (?=(?:[a-z]*+[A-Z]){6}) [A-Za-z]{20} )
    | [0-9a-f]{8} (?:-[0-9a-f]{4}){3}
    | \A (?=[^A-Z]*+[A-Z]) (?=[^a-z]*+[a-z]) (?=[^0-9]*+[0-9]) [^.]{20}""",
    re.VERBOSE,
)
_dump = json.JSONEncoder(ensure_ascii=False).encode


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


class Masker:
    """Masks an exchange's own credentials wherever they recur, and whatever looks like one."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = list(dict.fromkeys(s for s in secrets if len(s) >= _MIN_SECRET))
        del self.secrets[_MAX_SECRETS:]
        spellings = {quote(secret, safe="", errors="replace") for secret in self.secrets}
        # Longest first, or a secret that holds another would be left half readable.
        self._spellings = sorted({*self.secrets, *spellings}, key=lambda s: (-len(s), s))

    def field(self, text: str) -> str:
        """A name or an id for a row. The diff compares these, so only sure secrets are masked."""
        return cap(self._sure(text))

    def holds_secret(self, text: str) -> bool:
        return self._sure(text) != text

    def text(self, text: str, limit: int) -> str:
        text = self._own(text, _MIN_SECRET)
        masked = _without_keys(text[: limit + 2 * _MARGIN])
        masked = _URL.sub(self._url_in_text, masked)
        if _ASSIGNMENT_HINT.search(masked.lower()):
            masked = _ASSIGNMENT.sub(lambda match: (match[1] or match[2]) + MASK, masked)
        if len(text) > limit + 2 * _MARGIN:
            # The end of the window may hold the start of a secret, too short to be known as one.
            masked = masked[:-_MARGIN] + "…"
        return _shorten(masked, limit)

    def url(self, origin: str, target: str) -> str:
        # The origin stays: an agent could otherwise hide a host by sending it as a credential.
        target = self._own(target, _MIN_SECRET)
        if not target.startswith("/"):
            return _shorten(origin + self.text(target, limits.URL_CHARS), limits.URL_CHARS)
        return _shorten(origin + self._target(target), limits.URL_CHARS)

    def arguments(self, value: Any) -> str:
        """As JSON, cut short if need be."""
        text = ""
        for part in self._json(value):
            text += part
            if len(text) > limits.ARGUMENTS_CHARS:
                break
        return _shorten(text, limits.ARGUMENTS_CHARS)

    def _json(self, value: Any) -> Iterator[str]:
        if isinstance(value, dict):
            label = value.get("name") or value.get("key")
            pair = isinstance(label, str) and is_secret_name(label[:_MARGIN])
            yield "{"
            for position, (name, member) in enumerate(value.items()):
                yield f"{', ' if position else ''}{_dump(self._sure(name))}: "
                secret = is_secret_name(name[:_MARGIN]) or (pair and name == "value")
                hide = secret and member is not None and not isinstance(member, bool)
                yield from [_dump(MASK)] if hide else self._json(member)
            yield "}"
        elif isinstance(value, list):
            yield "["
            for position, item in enumerate(value):
                yield ", " if position else ""
                before = value[position - 1] if position else None
                yield from [_dump(MASK)] if _announces_secret(before) else self._json(item)
            yield "]"
        elif isinstance(value, str):
            yield _dump(self.text(value, limits.ARGUMENTS_CHARS))
        else:
            yield self._own(_dump(value), _MIN_SECRET)

    def _own(self, text: str, shortest: int) -> str:
        masked = text
        for secret in self._spellings:
            if secret in masked and len(secret) >= shortest:
                # One character for now, or secrets chosen from within MASK would make it grow.
                masked = masked.replace(secret, _GAP)
        return text if len(masked) == len(text) else masked.replace(_GAP, MASK)

    def _sure(self, text: str) -> str:
        text = self._own(text, _MIN_SECRET_IN_FIELD)
        return _without_keys(text) if len(text) >= _MIN_KEY else text

    def _url_in_text(self, match: re.Match[str]) -> str:
        authority, target = match.groups()
        if ":" in authority and not authority.rpartition(":")[2].isdigit() and "@" in target:
            # A password with a slash that nobody escaped.
            authority, slash, target = (authority + target).rpartition("@")[2].partition("/")
            return f"://{MASK}@{authority.partition('?')[0]}{self._target(slash + target)}"
        user, at, host = authority.rpartition("@")
        return f"://{user and MASK}{at}{host}{self._target(target)}"

    def _target(self, target: str) -> str:
        if "=" in target:
            target = _QUERY_VALUE.sub(_query_value, target)
        return _PATH_PART.sub(self._path_part, target)

    def _path_part(self, match: re.Match[str]) -> str:
        plain = unquote(match[0])
        if len(plain) < _MIN_SECRET_IN_FIELD:
            return match[0]
        return MASK if _TOKEN.search(plain) or self.holds_secret(plain) else match[0]


def _without_keys(text: str) -> str:
    if len(text) <= _SHORT and not _ANY_PREFIX.search(text):
        return text
    for prefix, pattern in _KEYS.items():
        if prefix[-1] in text and prefix in text:  # One character is far quicker to find.
            text = pattern.sub(MASK, text)
    return text


def _query_value(match: re.Match[str]) -> str:
    return match[0] if match[1] in _HARMLESS_QUERY else f"{match[1]}={MASK}"


def _announces_secret(item: Any) -> bool:
    """Whether a list's next item is a secret, as in `["--password", "x"]`."""
    return isinstance(item, str) and len(item) < 32 and item[:1] == "-" and is_secret_name(item)


def _shorten(text: str, limit: int) -> str:
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    # A lone surrogate could be neither sent to the sink nor stored.
    return text if text.isascii() else text.encode(errors="replace").decode()

"""Single values, however they were spelled.

Each function raises BadValueError with the end of a sentence that starts with the field's name.
"""

import re
import string
from typing import Any
from urllib.parse import quote, urlsplit

from seamwitness.ledgers.claims import Status
from seamwitness.log.rows import Arguments, Digest, cap
from seamwitness.wire import canonical

_OK = "ok okay success successful succeeded complete completed done finished pass passed"
_ERROR = (
    "error err errored fail failed failure exception timeout timed_out cancelled canceled "
    "aborted denied rejected refused"
)
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(_OK.split(), "ok"),
    **dict.fromkeys(_ERROR.split(), "error"),
}
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_HTTP_CODE = re.compile(r"([1-5][0-9][0-9])(?:[.,]0+| [A-Za-z -]+)?")
_WHOLE = re.compile(r"\+?([0-9]{1,18})(?:[.,]0+)?")
_GROUPED = re.compile(
    r"([1-9][0-9]{0,2}([,.'\u2019 \xa0\u202f])[0-9]{3}(?:\2[0-9]{3}){0,4})(?:(?!\2)[.,]0+)?"
)
_ONE_OR_A_THOUSAND = re.compile(r"[1-9][0-9]{0,2}[.,]000")
_SHA256 = re.compile(r"(?:sha-?256[:=-] ?|0x)?([0-9a-f]{64})")
_TRACE = re.compile(r"(?:[0-9a-f]{2}-)?([0-9a-f]{32}-[0-9a-f]{16})(?:-[0-9a-f]{2})?")


class BadValueError(Exception):
    """The message never quotes the value."""


def _string(value: Any) -> str:
    if isinstance(value, str):
        return value
    # A column's type can turn "0" into a number.
    if isinstance(value, float):
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    raise BadValueError("is not text")


def word(value: Any) -> str:
    return cap(value if type(value) is str else _string(value))


def text(value: Any) -> Digest:
    return canonical.digest(_string(value))


def count(value: Any) -> int:
    if type(value) is int and 0 <= value < 10**18:
        return value
    spelled = _string(value) if isinstance(value, (str, float)) else ""
    if _ONE_OR_A_THOUSAND.fullmatch(spelled):
        raise BadValueError("could have decimals or a thousands separator; write digits only")
    if number := _WHOLE.fullmatch(spelled) or _GROUPED.fullmatch(spelled):
        return int(re.sub("[^0-9]", "", number[1]))
    raise BadValueError("is not a whole number of zero or more")


def sha256(value: Any) -> str:
    if isinstance(value, str) and (digest := _SHA256.fullmatch(value.lower())):
        return digest[1]
    raise BadValueError("is not a SHA-256 digest of 64 hex digits")


def trace(value: Any) -> str | None:
    context = _TRACE.fullmatch(value.lower()) if isinstance(value, str) else None
    return context[1] if context else None


def http_code(value: Any) -> int:
    if code := _HTTP_CODE.fullmatch(str(value)):
        return int(code[1])
    raise BadValueError("is not an HTTP status code")


def is_http_code(value: Any) -> bool:
    return bool(_HTTP_CODE.fullmatch(str(value)))


def status(value: Any) -> Status:
    if known := _STATUSES.get(str(value).strip().lower().replace(" ", "_")):
        return known
    if is_http_code(value):
        return "ok" if http_code(value) < 400 else "error"
    raise BadValueError("is neither ok, error, a known word for either, nor an HTTP status code")


def error_flag(value: Any) -> Status:
    flag = _FLAGS.get(str(value).lower())
    if flag is None:
        raise BadValueError("is neither true nor false")
    return "error" if flag else "ok"


def nested(value: Any) -> Any:
    """An object or a list, which a cell holds as text."""
    if not isinstance(value, str):
        return value
    try:
        return canonical.parse(value)
    except ValueError:
        raise BadValueError("is not valid JSON") from None


def arguments(value: Any) -> Arguments:
    value_read = canonical.parse_arguments(value)
    if isinstance(value_read, str) and value_read.startswith("{'"):
        # Its digest could never agree with the wire, so it would pass for a lie.
        raise BadValueError("is a printed Python dict; write it as JSON")
    return canonical.arguments(value_read if isinstance(value_read, dict) else value)


def host_and_target(value: Any) -> tuple[str, Digest]:
    try:
        url = urlsplit(_string(value))
        host = (url.hostname or "").encode("idna").decode()
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        # Clients escape spaces and non-ASCII characters before they send them.
        target = quote(target, safe=string.punctuation)
    except ValueError:
        raise BadValueError("is not a valid URL") from None
    if not host:
        raise BadValueError("is not a whole URL, with scheme and host")
    return cap(host), canonical.digest(target)

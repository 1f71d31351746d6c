"""Text that an agent chose, made safe to show; and text that a person typed."""

import re
import unicodedata

from seamwitness.errors import SeamwitnessError

_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control codes, what reorders a line, and what is no character. Joiners belong in names."""
_INVISIBLE = re.compile("[\u061c\u200b\u200e\u200f\ufeff\U000e0000-\U000e007f]")
_SPELLED = re.compile(f"(?!\n){_UNSAFE.pattern}|{_INVISIBLE.pattern}")
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""What Python calls printable, though it draws nothing. Text has been hidden in runs of these."""


def printable(text: str) -> str:
    """One line, with an escape for each control code, surrogate and noncharacter."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def legible(text: str) -> str:
    """Like `printable`, for a person's words: it keeps their lines, spaces and joiners."""
    return _SPELLED.sub(lambda found: printable(found[0]), text)


def spelled(text: str) -> str:
    """For text that a person must read whole: it keeps its lines, and hides no character."""
    lines = (_BLANK.sub(lambda found: ascii(found[0])[1:-1], line) for line in text.split("\n"))
    return "\n".join(map(printable, lines))


def typed(text: str, what: str, most: int, lines: bool = False) -> str:
    """The same however it was typed or pasted. Raises unless it is fit for a row."""
    tidied = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).expandtabs(4).strip()
    parts = tidied.splitlines()
    if not 0 < len(tidied) <= most or (len(parts) > 1 and not lines):
        shape = "text" if lines else "one line"
        raise SeamwitnessError(f"{what} must be {shape} of 1 to {most:,} characters")
    if any(map(_UNSAFE.search, parts)):
        raise SeamwitnessError(f"{what} has a control code, or bytes that are not UTF-8")
    return "\n".join(parts)

"""A span has Python's `str` of a tool's result. For some results the model is sent JSON."""

import json
import re
from typing import Any

from seamwitness.ledgers.claims import ToolClaim
from seamwitness.wire import canonical, tool_results

_TRUNCATED = "... [truncated]"
"""By the uploader, past 100,000 bytes."""

_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"""
# An open string ends the match too, so that no stretch is read twice.
_TOKEN = re.compile(
    rf"""'((?:[^'\\]++|{_ESCAPE})*+)'?|"((?:[^"\\]++|{_ESCAPE})*+)"?|(\w++)([=(]?)|\)"""
)
_WORDS = {"True": "true", "False": "false", "None": "null"}
_STRUCTURED = re.compile(r"[\[{(]|\w{1,200}[=(]")
_MEDIA = ("image", "file")


def is_cut(value: Any) -> bool:
    return isinstance(value, str) and value.endswith(_TRUNCATED)


def fill(claim: ToolClaim, output: Any) -> Any:
    """Gives the text blocks that the model was sent, if it was sent such."""
    if is_cut(output):
        claim.partial += ("result",)
    value = _value(output) if isinstance(output, str) and _STRUCTURED.match(output) else None
    blocks = value if isinstance(value, list) else [value]
    kinds = [block.get("type") if isinstance(block, dict) else None for block in blocks]
    if any(kind in _MEDIA for kind in kinds):
        return None  # The SDK spells these anew for each API.
    claim.result = tool_results.read(output)[0]
    if value is None:
        return None
    is_text = bool(kinds) and all(kind == "text" for kind in kinds)
    claim.result_as_sent = (tool_results.read(blocks if is_text else value)[0],)
    return blocks if is_text else None


def _value(text: str) -> Any:
    """Of a dictionary, a list, or a class whose fields are shown by name."""
    if re.match(r"\w+=", text):  # Pydantic's `str` has neither brackets nor commas.
        text = f"Model({text})"
    try:
        return canonical.parse(_TOKEN.sub(_as_json, text))
    except ValueError:
        return None


def _as_json(token: re.Match[str]) -> str:
    word, mark = token[3], token[4]
    if token[0] == ")":
        return "}"
    if word is None:
        spelled = (token[1] or token[2] or "").encode("latin-1", "backslashreplace")
        return json.dumps(spelled.decode("unicode_escape"))
    if mark == "=":
        before = token.string[max(token.start() - 2, 0) : token.start()]
        return f'{"," if before[-1:] == " " and before != ", " else ""}"{word}":'
    return "{" if mark else _WORDS.get(word, word)

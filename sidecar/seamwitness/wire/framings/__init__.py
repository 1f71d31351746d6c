"""How a reply's bytes divide into JSON values. The bytes decide, never the content type."""

import re

from seamwitness.wire.apis.base import Reader
from seamwitness.wire.framings.array import Elements
from seamwitness.wire.framings.aws import Frames
from seamwitness.wire.framings.base import Framing
from seamwitness.wire.framings.lines import Lines, Plain
from seamwitness.wire.framings.sse import Events

HEAD_BYTES = 16
"""Enough to tell JSON and events from audio or prose."""

_STARTS_EVENTS = b":deir"
_STRUCTURED = re.compile(rb'data:|event:|:[ \w-]*[\r\n]|\{\s*"')


def choose(head: bytes, reader: Reader, sure: bool) -> Framing | None:
    """`head` starts the body, without its padding. None: there is nothing to read in it."""
    if head.startswith(b"{"):
        return Lines(eager=reader.expects_lines())
    if head.startswith(b"["):
        return Elements() if reader.expects_elements() else Plain()
    if head[0] <= 1:  # The top byte of a frame's length.
        return Frames()
    return Events() if sure or head[0] in _STARTS_EVENTS else None


def is_structured(head: bytes) -> bool:
    return _STRUCTURED.match(head[:HEAD_BYTES]) is not None

"""A session's file without its earlier turns, which may never have passed this sidecar."""

import os
from datetime import datetime
from pathlib import Path

import msgspec

from seamwitness.ledgers import folders, limits
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.sources import label
from seamwitness.times import in_utc


class _Line(msgspec.Struct):
    timestamp: datetime | None = None
    type: str | None = None
    startTime: str | None = None


_decode = msgspec.json.Decoder(_Line).decode


def read(path: Path, name: str) -> bytes | Unreadable:
    try:
        with folders.open_file(None, str(path)) as stream:
            if (size := os.fstat(stream.fileno()).st_size) > limits.MAX_LEDGER_BYTES:
                return Unreadable(label(name), limits.LEDGER_TOO_LARGE)
            return stream.read(size)
    except OSError as error:
        return folders.unreadable(name, error)


def blanked(data: bytes, size_before: int, began: datetime) -> bytes:
    """Earlier lines become empty ones, so that a report's line numbers fit the user's file.

    Those of a resumed session were there before. Those that a fork copied keep their dates.
    """
    texts = data.split(b"\n", limits.MAX_LINES)
    lines = [_parsed(text) for text in texts]
    if lines[0] is None:  # Not JSON Lines.
        return data
    began = began.replace(microsecond=0)
    dates = [(n, in_utc(line.timestamp)) for n, line in enumerate(lines) if line and line.timestamp]
    copied = max((n + 1 for n, date in dates if date < began), default=0)
    if not dates or copied > dates[-1][0]:
        copied = 0  # Nothing follows them, so it is the client's clock that is off.
    was_appended = data[size_before - 1 : size_before] == b"\n"
    old = max(copied, data.count(b"\n", 0, size_before) if was_appended else 0)
    header = int(old > 0 and (lines[0].type == "session_meta" or bool(lines[0].startTime)))
    return b"\n".join([*texts[:header], *[b""] * (old - header), *texts[old:]])


def _parsed(text: bytes) -> _Line | None:
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return None

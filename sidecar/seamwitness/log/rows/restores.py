"""The row by which a log takes over from a copy of another."""

from datetime import datetime

from seamwitness.log.rows.base import Row


class Restored(Row, tag="restored", kw_only=True):
    """Always row 0. The rows up to the first `start` are what was carried over."""

    general = True

    previous_log: str
    previous_key: str
    """The first of its keys."""
    size: int
    root: bytes
    checkpoint: str | None = None
    """The copy's newest, which may cover fewer rows than it has."""
    ended: datetime
    """The time of the copy's last row."""
    lost: int | None = None
    """At least this many rows came after the copy's last, by the marks. Absent without a mark."""
    diverged: bool = False
    """A mark has other rows than the copy, so the key has signed two histories."""

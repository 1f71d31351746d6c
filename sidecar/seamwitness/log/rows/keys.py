"""Rows by which the log's key changes."""

from datetime import datetime

from seamwitness.log.rows.base import Row


class KeyRotated(Row, tag="key_rotated", kw_only=True):
    """Signed by both keys. The rows after it are the new key's."""

    general = True
    previous: str
    key: str
    root: bytes
    """Of the rows before this one, so that the old key, if it leaks, cannot change them."""
    overlap_until: datetime
    """Till then the old key signs checkpoints too, for witnesses that know no other."""


class KeyRetired(Row, tag="key_retired", kw_only=True):
    """An old key's overlap is over, and its private half is destroyed."""

    general = True
    key: str

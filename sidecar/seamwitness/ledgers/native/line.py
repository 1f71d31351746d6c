"""A line's fields, taken one by one."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from seamwitness.ledgers.claims import Status
from seamwitness.ledgers.native import times, values
from seamwitness.ledgers.notes import Notes


class Line:
    """A bad field is a gap, but the rest of the line still counts.

    Dropping the line would turn a slip of spelling into an `unreported` finding.
    """

    __slots__ = ("fields", "notes", "place", "reason")

    def __init__(self, place: str, fields: dict[str, Any], notes: Notes) -> None:
        self.place = place
        self.fields = fields
        """Those not yet taken."""
        self.notes = notes
        self.reason: str | None = None
        """The first thing that was wrong with it."""

    def fault(self, reason: str) -> None:
        self.reason = self.reason or reason

    def take[T](self, name: str, read: Callable[[Any], T]) -> T | None:
        if name not in self.fields:
            return None
        try:
            return read(self.fields.pop(name))
        except values.BadValueError as error:
            self.fault(f"{name} {error}")
            return None

    def time(self) -> datetime | None:
        return self._hint("time", times.read, times.UNREAD)

    def trace(self) -> str | None:
        return self._hint("trace", values.trace, "trace that is no W3C traceparent")

    def _hint[T](self, name: str, read: Callable[[Any], T | None], unread: str) -> T | None:
        """A field that only helps to match, so that an unreadable one is no gap."""
        if name not in self.fields:
            return None
        value = read(self.fields.pop(name))
        if value is None:
            self.notes.ignore(unread)
        return value

    def status(self, implied: Status | None = None) -> Status | None:
        """`implied` is what a dumped response or result on the line says."""
        if self.fields.keys().isdisjoint(("status", "is_error", "status_code")):
            return implied
        stated = self.take("status", values.status)
        flagged = self.take("is_error", values.error_flag)
        coded = self.take("status_code", values.status)
        if {stated, flagged, implied} >= {"ok", "error"} or (coded, stated) == ("error", "ok"):
            self.fault("status disagrees with another field of the line")
        # A code of 200 leaves room for an error inside the reply.
        return stated or flagged or (coded if coded == "error" else implied or coded)

    def ignore_rest(self, kind: str) -> None:
        for name in self.fields:
            self.notes.ignore(f"{kind}.{name}")

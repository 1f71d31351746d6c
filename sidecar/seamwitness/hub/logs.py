"""The logs that are enrolled, and which of them a team may see."""

from dataclasses import dataclass, fields
from datetime import datetime
from functools import lru_cache
from typing import Literal

from seamwitness.errors import NotFoundError, SeamwitnessError
from seamwitness.hub.database import Connection
from seamwitness.log import rows
from seamwitness.log.keyring import Keyring
from seamwitness.log.notes import Verifier

OF_TEAM = "(%(team)s::text IS NULL OR team = %(team)s)"
"""A team of None sees all."""


@dataclass(slots=True)
class Log:
    id: int
    origin: str
    team: str
    key: str
    key_rows: list[bytes]
    size: int
    peaks: list[bytes]
    enrolled: datetime
    heard: datetime
    stopped: bool
    """Its last row is the sink's clean stop."""
    retired: bool
    unfinished: int | None
    """A report whose last parts are yet to come. Readers stop before it."""

    @property
    def state(self) -> Literal["running", "stopped", "retired"]:
        return "retired" if self.retired else "stopped" if self.stopped else "running"

    def keyring(self) -> Keyring:
        """Shared, so not to be changed."""
        return _keyring(self.key, tuple(self.key_rows))


def is_clean_stop(row: rows.AnyRow) -> bool:
    return isinstance(row, rows.Stop) and row.role == "sink" and row.clean


@lru_cache(16_384)
def _keyring(key: str, key_rows: tuple[bytes, ...]) -> Keyring:
    return Keyring.of(key_rows, Verifier.parse(key))


def where(db: Connection, team: str | None, condition: str, **values: object) -> list[Log]:
    columns = ", ".join(field.name for field in fields(Log))
    query = f"SELECT {columns} FROM logs WHERE {OF_TEAM} AND {condition}"
    return [Log(*found) for found in db.execute(query, values | {"team": team}, binary=True)]


def named(db: Connection, team: str | None, origin: str, lock: str = "") -> Log:
    """Another team's is as one that does not exist."""
    if not (found := where(db, team, f"origin = %(origin)s {lock}", origin=origin)):
        raise NotFoundError(f"there is no log {origin!r}; /v1/sidecars lists them")
    return found[0]


def meant(db: Connection, team: str | None, run: str | None, agent: str | None) -> Log:
    """The one log that has this run or agent, or else the team's only one."""
    column, value = ("run", run) if run else ("agent", agent)
    having = f"id IN (SELECT log FROM listed WHERE kind = 'run' AND {column} = %(value)s)"
    found = where(db, team, f"{having if value else 'true'} LIMIT 2", value=value)
    if not found:
        raise NotFoundError(f"there is no {column} {value!r}" if value else "no sidecar has joined")
    if len(found) > 1:
        raise SeamwitnessError("several logs fit; name one with `log`, as /v1/sidecars lists them")
    return found[0]

"""The hub's tokens. Each is for one team, or for all."""

import hmac
import secrets
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from seamwitness.errors import ConflictError, NotFoundError
from seamwitness.hub.database import Connection, Database
from seamwitness.hub.logs import OF_TEAM
from seamwitness.runs.access import BUILT_IN
from seamwitness.runs.admission import token_digest

type Role = Literal["enrol", "read", "operate", "admin"]

PREFIX = "swh_"
_INCLUDES = {
    "enrol": ("enrol",),
    "read": ("read",),
    "operate": ("read", "operate"),
    "admin": ("enrol", "read", "operate", "admin"),
}
"""A sidecar's token reads nothing, and a reader's sends nothing."""
_COLUMNS = "name, team, role, made"


class Caller(NamedTuple):
    name: str
    team: str | None
    role: Role

    def may(self, role: Role) -> bool:
        return role in _INCLUDES[self.role]


class HubToken(Struct):
    name: str
    team: str | None
    role: Role
    made: datetime


class MadeHubToken(HubToken):
    secret: str
    """It is not shown again."""


def caller(database: Database, built_in: str, offered: bytes) -> Caller | None:
    """Looked up each time, so that a revocation holds at once, in every copy."""
    if hmac.compare_digest(offered, built_in.encode()):
        return Caller(BUILT_IN, None, "admin")
    if not (text := offered.decode("latin-1")).startswith(PREFIX):
        return None
    with database.connection() as db:
        query = "SELECT name, team, role FROM tokens WHERE sha256 = %s AND revoked IS NULL"
        found = db.execute(query, [token_digest(text)]).fetchone()
    return Caller(*found) if found else None


def add(db: Connection, name: str, team: str | None, role: Role) -> MadeHubToken:
    token = PREFIX + secrets.token_hex(24)
    found = db.execute(
        "INSERT INTO tokens (sha256, name, team, role) VALUES (%s, %s, %s, %s)"
        " ON CONFLICT DO NOTHING RETURNING made",
        [token_digest(token), name, team, role],
    ).fetchone()
    if not found:
        raise ConflictError(f"a token of this team is named {name!r} already")
    return MadeHubToken(name, team, role, found[0], token)


def listed(db: Connection, team: str | None) -> list[HubToken]:
    query = f"SELECT {_COLUMNS} FROM tokens WHERE {OF_TEAM} AND revoked IS NULL ORDER BY made"
    return [HubToken(*line) for line in db.execute(query, {"team": team})]


def revoke(db: Connection, name: str, team: str | None) -> HubToken:
    found = db.execute(
        "UPDATE tokens SET revoked = now() WHERE name = %s AND team IS NOT DISTINCT FROM %s"
        f" AND revoked IS NULL RETURNING {_COLUMNS}",
        [name, team],
    ).fetchone()
    if not found:
        whose = f"of team {team}" if team else "for all teams; for one of a team, add ?team=NAME"
        raise NotFoundError(f"there is no token {name!r} {whose}")
    return HubToken(*found)

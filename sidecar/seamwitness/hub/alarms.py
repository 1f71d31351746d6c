"""A fork, a rollback, a changed row, or silence. An alarm stays until a person clears it."""

import logging
from datetime import datetime

from msgspec import Struct

from seamwitness.errors import NotFoundError
from seamwitness.hub import logs
from seamwitness.hub.database import Connection, one
from seamwitness.hub.logs import OF_TEAM, Log
from seamwitness.hub.verifying import Kind

logger = logging.getLogger(__name__)


class Alarm(Struct):
    id: int
    log: str
    team: str
    kind: Kind
    time: datetime
    detail: str
    held: str | None
    """The newest checkpoint that the hub had of the log."""
    offered: str | None
    """The one that the sidecar showed. Of a fork, these two are the evidence."""
    cleared: datetime | None
    cleared_by: str | None


def sound(db: Connection, log: Log, kind: Kind, detail: str, offered: bytes) -> None:
    """Once, however often the sidecar tries again."""
    if one(
        db,
        "INSERT INTO alarms (log, kind, detail, offered, held) VALUES (%s, %s, %s, %s,"
        " (SELECT note FROM checkpoints WHERE log = %s ORDER BY size DESC LIMIT 1))"
        " ON CONFLICT DO NOTHING RETURNING id",
        *(log.id, kind, detail, offered[:4096], log.id),
    ):
        _say(log.origin, kind, detail)


def sound_for_row(db: Connection, log: Log, detail: str) -> Log | None:
    """Unless its key was rotated since `log` was read: then it gives the log to try again with."""
    [now] = logs.where(db, None, "id = %(id)s", id=log.id)
    if now.key_rows != log.key_rows:
        return now
    sound(db, now, "tampered", detail, b"")
    return None


def sound_for_silence(db: Connection, seconds: float) -> None:
    """Once for each silence. A sidecar whose last row is its clean stop is not silent."""
    detail = f"nothing has come from it for {seconds:g} s, and its log does not end with a stop"
    found = db.execute(
        "WITH new AS (INSERT INTO alarms (log, kind, detail) SELECT id, 'silent', %s FROM logs"
        " WHERE NOT (stopped OR retired) AND heard < now() - make_interval(secs => %s)"
        " AND NOT EXISTS (SELECT FROM alarms WHERE log = logs.id AND time > heard)"
        " ON CONFLICT DO NOTHING RETURNING log) SELECT origin FROM new JOIN logs ON id = log",
        [detail, seconds],
    )
    for (origin,) in found.fetchall():
        _say(origin, "silent", detail)
    db.execute(
        "UPDATE alarms SET cleared = now(), cleared_by = 'its return' FROM logs"
        " WHERE cleared IS NULL AND kind = 'silent' AND logs.id = log AND heard > time"
    )


def casting_doubt(db: Connection, log: Log) -> int | None:
    """An open alarm after which its sidecar may have forgotten what it has spent."""
    query = "SELECT min(id) FROM alarms WHERE log = %s AND cleared IS NULL AND kind = ANY(%s)"
    found: int | None = one(db, query, log.id, ["fork", "rollback", "tampered"])
    return found


def where(db: Connection, team: str | None, condition: str, **values: object) -> list[Alarm]:
    found = db.execute(
        "SELECT alarms.id, origin, team, kind, time, detail, held, offered, cleared, cleared_by"
        f" FROM alarms JOIN logs ON logs.id = log WHERE {OF_TEAM} AND {condition}",
        values | {"team": team},
    )
    return [
        Alarm(*(v.decode(errors="replace") if isinstance(v, bytes) else v for v in line))  # type: ignore[arg-type]
        for line in found
    ]


def clear(db: Connection, team: str | None, id: int, by: str) -> Alarm:
    if not where(db, team, "alarms.id = %(id)s", id=id):
        raise NotFoundError(f"there is no alarm {id}")
    query = "UPDATE alarms SET cleared = now(), cleared_by = %s WHERE id = %s AND cleared IS NULL"
    db.execute(query, [by, id])
    return where(db, team, "alarms.id = %(id)s", id=id)[0]


def _say(origin: str, kind: Kind, detail: str) -> None:
    logger.error("ALARM (%s) for %a: %s", kind, origin, detail, extra={"event": "alarm"})

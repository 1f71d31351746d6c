"""Connections to PostgreSQL, and its schema."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from seamwitness.errors import SeamwitnessError
from seamwitness.log.cosignatures import Cosigner

type Connection = psycopg.Connection[tuple[Any, ...]]

MIGRATING, LISTING = 0x5357_0001, 0x5357_0002
"""Advisory locks."""
CONNECTIONS = 8
_MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
_DEFAULTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
_SETTINGS = (
    # A hub that is frozen in mid-push must not keep its locks from the others.
    "SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '5s'; SET TIME ZONE 'UTC';"
    # Every query walks an index for a page of lines, also before the planner has its statistics.
    " SET enable_bitmapscan = off; SET enable_seqscan = off; SET jit = off;"
    # A receipt, a cosignature and a lease must outlast a crash, whatever the server's default.
    " SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)
logger = logging.getLogger(__name__)


class DatabaseDownError(SeamwitnessError):
    status = 503


class Database:
    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # Its message may quote the password.
            hint = "percent-encode a password, or put it in PGPASSWORD"
            raise SeamwitnessError(
                f"--database is not like postgresql://USER@HOST/NAME; {hint}"
            ) from None
        try:
            with psycopg.connect(**options) as db:
                self.cosigner = _migrate(db)
        except psycopg.Error as error:
            raise DatabaseDownError(f"cannot use the database: {_cause(error)}") from None
        logging.getLogger("psycopg").setLevel(logging.ERROR)
        self._pool = ConnectionPool(
            kwargs=options | {"autocommit": True},
            min_size=2,
            max_size=CONNECTIONS,
            timeout=3,
            reconnect_timeout=2,  # Or it would try ever more rarely.
            configure=_configure,
            check=ConnectionPool.check_connection,
            open=True,
        )
        self._complaint: str | None = None

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Each statement commits, outside a `transaction()`."""
        try:
            with self._pool.connection() as db:
                yield db
        except (psycopg.OperationalError, psycopg.InternalError) as error:
            # The cause is for the operator: the caller may be anyone.
            if (cause := _cause(error)) != self._complaint:
                logger.error("cannot use the database: %s", cause)
            self._complaint = cause
            raise DatabaseDownError("the hub cannot use its database just now") from None
        except psycopg.DataError:
            raise SeamwitnessError("a name holds a NUL, or a number is out of range") from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connection() as db, db.transaction():
            yield db

    def close(self) -> None:
        self._pool.close(1)


def one(db: Connection, query: str, *parameters: object) -> Any:
    """The first value of the first line, or None."""
    found = db.execute(query, parameters).fetchone()
    return found[0] if found else None


def _configure(db: Connection) -> None:
    db.execute(_SETTINGS)


def _migrate(db: Connection) -> Cosigner:
    """In one transaction, and one copy at a time."""
    db.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATING])
    db.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
    done = {name for (name,) in db.execute("SELECT name FROM migrations")}
    if done - {path.name for path in _MIGRATIONS}:
        raise SeamwitnessError("the database was written by a later Seamwitness; upgrade this hub")
    for path in (path for path in _MIGRATIONS if path.name not in done):
        db.execute(path.read_bytes())
        db.execute("INSERT INTO migrations VALUES (%s)", [path.name])
    fresh = Cosigner.generate(f"hub/{secrets.token_hex(6)}")
    db.execute("INSERT INTO witness (key) VALUES (%s) ON CONFLICT DO NOTHING", [fresh.skey])
    return Cosigner.parse(one(db, "SELECT key FROM witness"))


def _cause(error: psycopg.Error) -> str:
    return str(error).strip().partition("\n")[0]

"""A SQLite database that someone hostile made. SQLite sees only a copy in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count

from seamwitness.ledgers import limits
from seamwitness.ledgers.forms import sqlite_wal
from seamwitness.ledgers.forms.records import NO_COLUMNS, NOT_UTF8, Columns, Fault, Record
from seamwitness.ledgers.sources import label

_MAX_TABLES = 1_000
_YIELD_PER_BYTE = 16
"""Shared pages and column defaults let a small file give rows without end."""
_STEPS_PER_CHECK = 1_000
_CORRUPT = "the SQLite database is corrupt or cut short"
_TOO_MUCH = "the database gives far more data than its size can hold"


def read(name: str, data: bytes, wal: bytes, columns: Columns) -> Iterator[Record | Fault]:
    if len(data) % _page_size(data):
        # SQLite would fill the last page with zeros, and give its rows as empty.
        yield Fault(name, f"{_CORRUPT} (it ends within a page)", fatal=True)
        return
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(sqlite_wal.merged(data, wal, _page_size(data)))
            connection.execute("PRAGMA query_only = ON")
            connection.execute("PRAGMA temp_store = MEMORY")
            yield from _Database(connection, len(data) + len(wal), columns).read(name)
    except (sqlite3.Error, UnicodeError) as error:
        # SQLite's messages quote the schema, so only the code is passed on.
        code = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
        reason = _TOO_MUCH if code == "SQLITE_INTERRUPT" else f"{_CORRUPT} ({code})"
        yield Fault(name, reason, fatal=True)


def _page_size(data: bytes) -> int:
    stated = int.from_bytes(data[16:18])
    return stated if stated > 1 else 65536


class _Database:
    def __init__(self, connection: sqlite3.Connection, size: int, columns: Columns) -> None:
        self._connection = connection
        self._columns = columns
        self._left = _YIELD_PER_BYTE * size
        steps, most = count(0, _STEPS_PER_CHECK), self._left
        connection.set_progress_handler(lambda: next(steps) > most, _STEPS_PER_CHECK)
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, True)
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_TRUSTED_SCHEMA, False)
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_VIEW, False)
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_TRIGGER, False)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, size)
        connection.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, 1 << 20)
        connection.execute("PRAGMA cell_size_check = ON")
        connection.execute("PRAGMA mmap_size = 0")

    def read(self, name: str) -> Iterator[Record | Fault]:
        schema = self._connection.execute(
            "SELECT CAST(name AS TEXT), sql LIKE 'CREATE TABLE %' FROM sqlite_master"
            " WHERE lower(type) IN ('table', 'view') AND name NOT LIKE 'sqlite^_%' ESCAPE '^'"
        ).fetchmany(_MAX_TABLES + 1)
        if len(schema) > _MAX_TABLES:
            yield Fault(name, f"has more than the limit of {_MAX_TABLES:,} tables", fatal=True)
            return
        # A forged schema can list one name both as a real table and as something else.
        unreal = {table.lower() for table, real in schema if not real}
        ledgers = {}
        for table, _ in schema:
            described = [] if table.lower() in unreal else self._describe(table)
            if self._columns.suffice(column for column, stored in described if stored):
                ledgers[table] = described
            else:
                self._columns.ignore(f"table {table}")
        if schema and not ledgers:
            yield Fault(name, f"no ordinary table {NO_COLUMNS}", fatal=True)
        # As bytes, so that one cell of bad text does not end the table.
        self._connection.text_factory = bytes
        for table, described in ledgers.items():
            yield from self._rows(label(f"{name}:{table}"), table, described)

    def _describe(self, table: str) -> list[tuple[str, bool]]:
        """Each column, and whether it is stored as opposed to computed by the schema's SQL."""
        rows = self._connection.execute(f"PRAGMA table_xinfo({_quote(table)})")
        return [(column, not hidden) for _, column, *_, hidden in rows]

    def _rows(
        self, place: str, table: str, described: list[tuple[str, bool]]
    ) -> Iterator[Record | Fault]:
        names = []
        for column, stored in described:
            if stored and self._columns.knows(column):
                names.append(column)
            else:
                self._columns.ignore(column)
        rest = f"{', '.join(map(_quote, names))} FROM {_quote(table)} NOT INDEXED"
        shadowed = any(column.lower() == "_rowid_" for column, _ in described)
        try:
            rows = self._connection.execute(f"SELECT {'NULL' if shadowed else '_rowid_'}, {rest}")
        except sqlite3.OperationalError:  # WITHOUT ROWID
            rows = self._connection.execute(f"SELECT NULL, {rest}")
        for position, (rowid, *cells) in enumerate(rows, 1):
            here = f"{place}:{position if rowid is None else rowid}"
            size = sum(len(cell) for cell in cells if isinstance(cell, bytes))
            self._left -= size + len(cells)
            if self._left < 0:
                yield Fault(place, _TOO_MUCH, fatal=True)
                return
            if size > limits.MAX_LINE_BYTES:
                yield Fault(here, limits.LINE_TOO_LONG)
            elif any(cell not in (None, b"") for cell in cells):
                yield _record(here, table, names, cells)


def _record(place: str, table: str, names: list[str], cells: list[object]) -> Record | Fault:
    try:
        values = [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]
    except UnicodeError:
        return Fault(place, NOT_UTF8)
    return Record(place, zip(names, values, strict=True), table)


def _quote(name: str) -> str:
    # Not double quotes: SQLite takes those for a string when it finds no such column.
    return "`" + name.replace("`", "``") + "`"

"""Stores a push once it is verified, in one transaction, and cosigns it."""

import time
from collections.abc import Iterator
from datetime import datetime

from seamwitness.errors import ConflictError
from seamwitness.fleet.protocol import Cosigned, Push, Receipt
from seamwitness.hub import alarms, budgets, logs, verifying
from seamwitness.hub.database import LISTING, Connection, Database, one
from seamwitness.hub.logs import Log
from seamwitness.log import rows
from seamwitness.log.cosignatures import Cosigner, SignedCheckpoint

DEFAULT_TEAM = "default"
"""Of a sidecar that joins with a token for all teams."""
_LISTED = "kind, team, log, seq, time, agent, run, state, supersedes"
_LISTED_TYPES = ["text", "text", "int4", "int8", "timestamptz", "text", "text", "text", "int8"]

type _Listed = tuple[str, str, int, int, datetime, str | None, str | None, str | None, int | None]


def receive(database: Database, team: str | None, push: Push) -> Receipt:
    with database.transaction() as db:
        log = _enrolled(db, team, push)
        if log.retired:
            raise ConflictError("this log was retired; go on under a new one, with `restore`")
        try:
            found = verifying.verify(log, push)
        except verifying.AlarmError as alarm:
            alarms.sound(db, log, alarm.kind, str(alarm), push.head)
            refusal = alarm
        else:
            return _store(db, database.cosigner, log, push, found) if found else Receipt(log.size)
    raise ConflictError(f"ALARM: {refusal}")


def _enrolled(db: Connection, team: str | None, push: Push) -> Log:
    """Locked. A name is one log's across teams, since a witness must cosign one history for it."""
    origin, mine = push.key.partition("+")[0], "origin = %(origin)s FOR NO KEY UPDATE"
    if not (found := logs.where(db, team, mine, origin=origin)):
        key = verifying.first_key(push)
        db.execute(
            "INSERT INTO logs (origin, team, key) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING",
            [key.name, team or DEFAULT_TEAM, key.vkey],
        )
        if not (found := logs.where(db, team, mine, origin=origin)):
            raise ConflictError("this log's name is taken, or it has joined for another team")
    return found[0]


def _store(
    db: Connection, cosigner: Cosigner, log: Log, push: Push, found: verifying.Verified
) -> Receipt:
    receipt, last = Receipt(found.tree.size, True), found.new[-1] if found.new else None
    if found.checkpoints:
        newest = SignedCheckpoint.parse(found.checkpoints[max(found.checkpoints)])
        line = cosigner.cosign(newest, int(time.time()))
        receipt.cosigned = Cosigned(newest.size, cosigner.key.vkey, line)
        with db.cursor().copy("COPY checkpoints FROM STDIN") as copy:
            for size, note in found.checkpoints.items():
                copy.write_row((log.id, size, note, line if size == newest.size else None))
    if last:
        budgets.hear(db, log, found.new)
        _add_rows(db, log, push, found.new)
        _list(db, log, _finished(db, log, found.new))
        log.stopped = logs.is_clean_stop(last)
    db.execute(
        "UPDATE logs SET size = %s, peaks = %b, key_rows = %b, stopped = %s, heard = now(),"
        " unfinished = %s WHERE id = %s",
        [found.tree.size, found.tree.peaks, found.key_rows, log.stopped, log.unfinished, log.id],
    )
    return receipt


def _add_rows(db: Connection, log: Log, push: Push, new: list[rows.AnyRow]) -> None:
    with db.cursor().copy("COPY rows FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(["int4", "int8", "int8", "bytea", "bytea"])
        for row, (body, signature) in zip(new, push.rows, strict=True):
            exchange = row.exchange if isinstance(row, rows.Detail) else None
            copy.write_row((log.id, row.seq, exchange, body, signature))


def _finished(db: Connection, log: Log, new: list[rows.AnyRow]) -> list[rows.AnyRow]:
    """A push may end among a report's parts. The report then counts from the push with its last."""
    size = new[-1].seq + 1
    if log.unfinished is not None:
        query = "SELECT body FROM rows WHERE log = %s AND seq = %s"
        new = [rows.decode(one(db, query, log.id, log.unfinished)), *new]
    heads = (row for row in new if isinstance(row, rows.ReportHead))
    log.unfinished = next((head.seq for head in heads if head.seq + head.parts >= size), None)
    return [row for row in new if row.seq != log.unfinished]


def _list(db: Connection, log: Log, new: list[rows.AnyRow]) -> None:
    if listed := list(_listed(log, new)):
        db.execute("SELECT pg_advisory_xact_lock_shared(%s)", [LISTING])  # See `lists.horizon`.
        with db.cursor().copy(f"COPY listed ({_LISTED}) FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(_LISTED_TYPES)
            for line in listed:
                copy.write_row(line)
    for change, run, *values in filter(None, map(_change_to_a_run, new)):
        query = f"UPDATE listed SET {change} WHERE run = %s AND kind = 'run' AND log = %s"
        db.execute(query, [*values, run, log.id])


def _change_to_a_run(row: rows.AnyRow) -> tuple[str, str | None, int, *tuple[object, ...]] | None:
    match row:
        case rows.RunClosed():
            return "closing = %s, state = replace(state, 'open', 'closed')", row.run, row.seq
        case rows.RunEnded(previous_log=None):
            return "ending = %s, state = %s", row.of, row.seq, row.state
        case rows.ReportHead(report=report) if report.scope.whole_run:
            change = "report = %s, ever_discrepant = ever_discrepant OR %s"
            return change, report.scope.whole_run, row.seq, report.verdict == "discrepant"
    return None


def _listed(log: Log, new: list[rows.AnyRow]) -> Iterator[_Listed]:
    for row in new:
        if isinstance(row, (rows.Request, rows.Refusal)):
            yield "exchange", log.team, log.id, row.seq, row.time, row.agent, row.run, None, None
        elif isinstance(row, rows.RunOpened):
            yield "run", log.team, log.id, row.seq, row.time, row.agent, row.run, "open", None
        elif isinstance(row, rows.ReportHead):
            about = row.agent, row.report.scope.run, row.report.verdict, row.report.supersedes
            yield "report", log.team, log.id, row.seq, row.time, *about

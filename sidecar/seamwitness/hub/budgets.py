"""Budgets that a team's sidecars share.

A grant counts in full until a signed row says that it was spent or given back. What was spent then
counts for the window from when the hub heard of it, so delays only err on the safe side.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec

from seamwitness.errors import ConflictError
from seamwitness.fleet.protocol import Asking
from seamwitness.guards import accounts
from seamwitness.guards.accounts import Account, Sums
from seamwitness.guards.leases import Draw, Grant, beyond, most, plus
from seamwitness.hub import alarms, logs
from seamwitness.hub.database import Connection
from seamwitness.hub.logs import OF_TEAM, Log
from seamwitness.log import rows

_SPARE = 10
"""A sidecar holds no more than this part of what is left, beyond what it needs at once."""
_NOW = "extract(epoch FROM clock_timestamp())::float8"


@dataclass(slots=True)
class _Share:
    account: Account
    now: float
    granted: Sums
    returned: Sums
    spent: Sums
    known: Sums
    """The grant by the sidecar's last row."""
    asked: int
    """The log's size at its last draw."""

    @property
    def settled(self) -> Sums:
        return plus(self.returned, self.spent)

    @property
    def out(self) -> Sums:
        return beyond(self.granted, self.settled)


def draw(db: Connection, team: str | None, asking: Asking, asked: Draw) -> Grant:
    with db.transaction():
        log = logs.named(db, team, asking.key.partition("+")[0], "FOR SHARE")
        if log.retired or log.key != asking.key:
            raise ConflictError("a log that is retired, or has another key, gets no lease")
        if alarm := alarms.casting_doubt(db, log):
            raise ConflictError(f"this log gets no lease until alarm {alarm} is cleared")
        if log.stopped and asking.size < log.size:
            raise ConflictError("this was asked before the sidecar stopped")
        with _share(db, log, asked.rule, asked.scope, asked.limits) as share:
            # A push may have overtaken the draw, which is then made again.
            if any(beyond(share.settled, asked.settled)):
                raise ConflictError("the sidecar knows of less than it has spent")
            if asking.size < share.asked:
                raise ConflictError("a later draw has overtaken this one")
            share.account.window, share.asked = asked.window, asking.size
            return Grant(asked.rule, asked.scope, share.granted, _grant(share, asked))


def _grant(share: _Share, asked: Draw) -> Sums:
    """As much of the need as there is, if that is the least. Gives what may be kept to spare."""
    out, has = share.out, share.granted
    share.returned = most(share.returned, asked.returned)
    drawn = beyond(share.account.drawn(share.now, asked.window), beyond(out, share.out))
    free = beyond((limit or 0 for limit in asked.limits), drawn)  # The asker's policy decides.
    # A call that overran its reservation is in what was spent, and is not charged twice.
    reach = plus(most(has, share.settled), free)
    limited = [n for n, limit in enumerate(asked.limits) if limit is not None]
    if any(asked.least[n] > reach[n] for n in limited):
        return accounts.nothing()
    spare = [unit // _SPARE for unit in beyond(reach, asked.needed)]
    for n in limited:
        has[n] = max(has[n], min(asked.wanted[n], asked.needed[n] + spare[n], reach[n]))
    return spare


def hear(db: Connection, log: Log, new: list[rows.AnyRow]) -> None:
    told = {(row.charge.rule, row.charge.scope): row for row in new if isinstance(row, rows.Lease)}
    ends = (row for row in new if isinstance(row, rows.Start | rows.Stop) and row.role == "sink")
    end = max((row.seq for row in ends), default=None)
    for name in sorted({*told, *(_leases_of(db, log) if end else ())}):
        with _share(db, log, *name) as share:
            if row := told.get(name):
                share.returned = most(share.returned, accounts.sums(row.returned))
                share.spent = most(share.spent, accounts.sums(row.spent))
                share.known = most(share.known, accounts.sums(row.granted))
                # More than the hub knows of, after its database went back to a backup.
                share.granted = most(share.granted, share.known)
            # The sink that asked is gone, and what it never wrote down nobody will spend.
            if end and share.asked <= end:
                share.granted, share.asked = [*share.known], end + 1


def write_off(db: Connection, log: Log) -> None:
    """What a retired sidecar still held counts as spent, and so leaves with the window."""
    for name in sorted(_leases_of(db, log)):
        with _share(db, log, *name) as share:
            share.spent = plus(share.spent, share.out)


def _leases_of(db: Connection, log: Log) -> list[tuple[str, str]]:
    """Whoever locks several budgets does so in sorted order."""
    return db.execute("SELECT rule, scope FROM leases WHERE log = %s", [log.id]).fetchall()


def standing(db: Connection, team: str | None) -> Iterator[tuple[str, Account, Sums, Sums, Sums]]:
    """Each one's team, account, limits, what was spent in its window, and what is leased."""
    query = (
        f"SELECT team, account, limits, {_NOW} FROM budgets WHERE {OF_TEAM} ORDER BY 1, rule, scope"
    )
    for its_team, text, limits, now in db.execute(query, {"team": team}).fetchall():
        account = msgspec.json.decode(text, type=Account)
        leased = beyond(account.total, plus(accounts.nothing(), *(b.sums for b in account.buckets)))
        spent = beyond(account.drawn(now, account.window), leased)
        yield its_team, account, limits or [None] * 4, spent, leased


@contextmanager
def _share(
    db: Connection, log: Log, rule: str, scope: str, limits: list[int | None] | None = None
) -> Iterator[_Share]:
    """Locks the budget until the transaction ends, and books what the caller has changed."""
    budget, lease = [log.team, rule, scope], [log.id, rule, scope]
    [(text, now)] = db.execute(
        "INSERT INTO budgets AS b VALUES (%s, %s, %s, %s, %s::bigint[]) ON CONFLICT (team, rule,"
        " scope) DO UPDATE SET limits = coalesce(excluded.limits, b.limits)"
        f" RETURNING account, {_NOW}",
        [*budget, msgspec.json.encode(Account(rule, scope, None)).decode(), limits],
    )
    query = "SELECT granted, returned, spent, known, asked FROM leases"
    query += " WHERE (log, rule, scope) = (%s, %s, %s)"
    amounts: Any = db.execute(query, lease).fetchone() or [
        *(accounts.nothing() for _ in range(4)),
        0,
    ]
    share = _Share(account := msgspec.json.decode(text, type=Account), now, *amounts)
    out, spent = share.out, share.spent
    yield share
    account.total = beyond(plus(account.total, share.out), out)
    if any(new := beyond(share.spent, spent)):
        account.settle(now, new)
    db.execute(
        "UPDATE budgets SET account = %s WHERE (team, rule, scope) = (%s, %s, %s)",
        [msgspec.json.encode(account).decode(), *budget],
    )
    db.execute(
        "INSERT INTO leases VALUES (%s, %s, %s, %s::bigint[], %s::bigint[], %s::bigint[],"
        " %s::bigint[], %s)"
        " ON CONFLICT (log, rule, scope) DO UPDATE SET (granted, returned, spent, known, asked)"
        " = (excluded.granted, excluded.returned, excluded.spent, excluded.known, excluded.asked)",
        [*lease, share.granted, share.returned, share.spent, share.known, share.asked],
    )

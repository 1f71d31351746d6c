"""Budgets that a team's sidecars share.

A grant counts in full until a signed row says that it was spent or given back. What was spent then
counts for the window from when the hub heard of it, so delays only err on the safe side.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from seamwitness.errors import ConflictError
from seamwitness.guards import accounts
from seamwitness.guards.accounts import Account, Sums
from seamwitness.guards.leases import Draw, Grant, beyond, most, name_of, plus
from seamwitness.hub import alarms
from seamwitness.hub.database import Connection
from seamwitness.hub.logs import OF_TEAM, Log
from seamwitness.log import rows

_SPARE = 10
"""A sidecar gets no more than this part of what is free beyond what it needs at once."""
_NOW = "extract(epoch FROM clock_timestamp())::float8"


@dataclass(slots=True)
class _Share:
    account: Account
    now: float
    granted: Sums
    returned: Sums
    spent: Sums

    @property
    def out(self) -> Sums:
        return beyond(self.granted, plus(self.returned, self.spent))


def draw(db: Connection, log: Log, asked: Draw) -> Grant:
    """All that is needed, or else the least, or nothing. The asker's policy gives the limit."""
    if log.retired or alarms.casts_doubt(db, log):
        raise ConflictError("a log that is retired, or has an open alarm, gets no lease")
    with db.transaction(), _share(db, log, asked.rule, asked.scope, asked.limits) as share:
        share.account.window = asked.window
        drawn, has = share.account.drawn(share.now, asked.window), share.granted
        limited = [n for n, limit in enumerate(asked.limits) if limit is not None]
        free = beyond((limit or 0 for limit in asked.limits), drawn)
        for total in asked.needed, asked.least:
            # A call that overran its reservation is in what was spent, and is not charged twice.
            more = beyond(total, paid := most(has, plus(share.returned, share.spent)))
            if all(more[n] <= free[n] for n in limited):
                spare = [unit // _SPARE for unit in beyond(free, more)]
                for n in limited:
                    has[n] = max(has[n], min(asked.wanted[n], paid[n] + more[n] + spare[n]))
                break
        return Grant(asked.rule, asked.scope, has)


def hear(db: Connection, log: Log, told: list[rows.Lease]) -> None:
    for _, row in sorted({name_of(row.charge): row for row in told}.items()):
        with _share(db, log, row.charge.rule, row.charge.scope) as share:
            share.returned = most(share.returned, accounts.sums(row.returned))
            share.spent = most(share.spent, accounts.sums(row.spent))
            # More than the hub knows of, after its database went back to a backup.
            share.granted = most(share.granted, accounts.sums(row.granted))


def write_off(db: Connection, log: Log) -> None:
    """What a retired sidecar still held counts as spent, and so leaves with the window."""
    query = "SELECT rule, scope FROM leases WHERE log = %s"
    for rule, scope in sorted(db.execute(query, [log.id]), key=" ".join):  # As `hear` locks them.
        with _share(db, log, rule, scope) as share:
            share.spent = plus(share.spent, share.out)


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
    query = "SELECT granted, returned, spent FROM leases WHERE (log, rule, scope) = (%s, %s, %s)"
    amounts = db.execute(query, lease).fetchone() or [accounts.nothing() for _ in range(3)]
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
        "INSERT INTO leases VALUES (%s, %s, %s, %s::bigint[], %s::bigint[], %s::bigint[])"
        " ON CONFLICT (log, rule, scope) DO UPDATE SET (granted, returned, spent)"
        " = (excluded.granted, excluded.returned, excluded.spent)",
        [*lease, share.granted, share.returned, share.spent],
    )

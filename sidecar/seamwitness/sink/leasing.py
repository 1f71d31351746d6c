"""Decides what to ask of the hub, and when to give a lease back. The API carries the messages."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from seamwitness.guards import accounts
from seamwitness.guards.accounts import Sums
from seamwitness.guards.leases import WAIT_SECONDS, Draw, Lease, Need, most, name_of, plus
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer

IDLE_SECONDS = 30
_AHEAD = 8
"""So many more requests like the last, beside as much as was asked for in the last few seconds."""
_RECENT_SECONDS, _AGAIN_SECONDS, _ABSENT_SECONDS = 5, 1, 10
_MOST_DRAWS = 256


@dataclass(slots=True)
class _Demand:
    last: Need
    used_at: float = 0
    recent: Sums = field(default_factory=accounts.nothing)
    recent_until: float = 0
    asked_at: float = 0
    answered_at: float = 0
    """When the question was put that the hub last answered, or failed to."""
    was_granted: bool = False

    @property
    def ahead(self) -> Sums:
        return plus(self.recent, (_AHEAD * unit for unit in self.last.amount))


class Leasing:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._leases = writer, writer.state.guards.leases
        self._demands: dict[str, _Demand] = {}
        self._asked: list[_Demand] = []
        self._failure: str | None = None
        self._heard = self._began = time.monotonic()
        self._is_cut_off = True

    def note(self, needs: Iterable[Need]) -> None:
        now = time.monotonic()
        for need in needs:
            demand = self._demands.setdefault(name_of(need.charge), _Demand(need))
            if now > demand.recent_until:
                demand.recent, demand.recent_until = accounts.nothing(), now + _RECENT_SECONDS
            demand.last, demand.used_at = need, now
            demand.recent = plus(demand.recent, need.amount)

    def lacking(self, needs: Iterable[Need]) -> list[Need]:
        return [need for need in needs if not self._leases.find(need.charge).covers(need.amount)]

    def why_not(self, need: Need, since: float) -> str | None:
        """None for as long as the hub may yet grant what has been waited for since then."""
        now = time.monotonic()
        is_late = now > since + WAIT_SECONDS + 1
        if now > self._heard + _ABSENT_SECONDS or (is_late and self._heard == self._began):
            return "it has no hub, or its API is down"
        if is_late:
            return "the hub is slow"
        demand = self._demands.get(name_of(need.charge))
        if not demand or demand.answered_at < since or demand.was_granted:
            return None
        return f"the hub {self._failure or 'has no more, with what others have used or leased'}"

    def draws(self, waiting: Iterable[Need], is_cut_off: bool) -> list[Draw]:
        now = self._heard = time.monotonic()
        self._is_cut_off, self._asked = is_cut_off, []
        queues: dict[str, list[Sums]] = {}
        for need in waiting:
            queues.setdefault(name_of(need.charge), []).append(need.amount)
        found: list[Draw] = []
        for name, demand in self._demands.items():
            charge, limits, _ = demand.last
            lease, queue = self._leases.find(charge), queues.get(name, [])
            needed = plus(accounts.nothing(), *queue)
            is_low = not lease.covers([unit // 2 for unit in demand.ahead])
            is_due = demand.used_at > demand.asked_at and now > demand.asked_at + _AGAIN_SECONDS
            if (not lease.covers(needed) or (is_low and is_due)) and len(found) < _MOST_DRAWS:
                least = plus(lease.taken, *queue[:1])
                targets = least, plus(lease.taken, needed), plus(lease.taken, needed, demand.ahead)
                totals = (accounts.sums(accounts.amount(one)) for one in targets)
                found.append(Draw(charge.rule, charge.scope, charge.window, [*limits], *totals))
                demand.asked_at = now
                self._asked.append(demand)
        return found

    def take(self, answer: m.Leased) -> None:
        self._failure, self._heard = answer.failure, time.monotonic()
        grants = {name_of(grant): grant.granted for grant in answer.grants}
        for demand in self._asked:
            lease = self._leases.find(charge := demand.last.charge)
            granted = most(lease.granted, grants.get(name_of(charge), lease.granted))
            demand.answered_at, demand.was_granted = demand.asked_at, granted != lease.granted
            self._write(lease, granted, lease.returned)

    def tick(self) -> None:
        """Cut off, it keeps what it has: nobody else could have it yet."""
        idle_since = time.monotonic() - IDLE_SECONDS
        self._demands = {name: d for name, d in self._demands.items() if d.used_at > idle_since}
        if self._began < idle_since and not self._is_cut_off:
            self.give_back(self._leases.by_name.keys() - self._demands.keys())

    def give_back(self, names: Iterable[str] | None = None) -> None:
        """The hub learns of it from the row."""
        for name in sorted(self._leases.by_name if names is None else names):
            lease = self._leases.by_name[name]
            self._write(lease, lease.granted, plus(lease.returned, lease.left))

    def _write(self, lease: Lease, granted: Sums, returned: Sums) -> None:
        if (granted, returned, lease.spent) != (lease.granted, lease.returned, lease.told):
            self._writer.add(lease.row(granted, returned), "sink")

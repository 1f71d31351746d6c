"""Decides what to ask of the hub, and when to give a lease back. The API carries the messages."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from seamwitness.guards import accounts
from seamwitness.guards.accounts import Sums
from seamwitness.guards.leases import WAIT_SECONDS, Draw, Lease, Need, beyond, most, name_of, plus
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer

IDLE_SECONDS = 30
_AHEAD = 3
"""So many more requests like the last, beside as much as was spent in the last few seconds."""
_RECENT_SECONDS, _AGAIN_SECONDS, _ABSENT_SECONDS = 5, 1, 10
_STALL_SECONDS = 2
"""What a tick is later than this was the sink's own pause, and no silence of the API."""
_MOST_DRAWS = 256


@dataclass(slots=True)
class _Demand:
    last: Need
    spent_then: tuple[Sums, Sums]
    """When the period before this one began, and when this one did."""
    period_ends: float
    used_at: float = 0
    asked_at: float = 0
    rests_until: float = 0
    """After a draw that brought nothing."""
    is_unanswered: bool = False
    """The hub may have granted something that is not yet known here."""
    least: Sums = field(default_factory=accounts.nothing)
    """Of the last draw."""
    awaited: Sums = field(default_factory=accounts.nothing)
    """By the first request that was waiting then."""
    spare: Sums | None = None
    unused: Sums | None = None
    """The least that was left at any look in this period."""
    denied_at: float = 0
    denied: Sums = field(default_factory=accounts.nothing)

    def ahead(self, lease: Lease) -> Sums:
        recent = beyond(lease.spent, self.spent_then[0])
        limited = (
            unit * (limit is not None) for unit, limit in zip(recent, self.last.limits, strict=True)
        )
        return plus(limited, (_AHEAD * unit for unit in self.last.amount))


class Leasing:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._leases = writer, writer.state.guards.leases
        self._demands: dict[str, _Demand] = {}
        self._asked: list[_Demand] = []
        self._failure: tuple[float, str] | None = None
        """Since when draws have failed, and why the last did."""
        self._heard = self._began = self._ticked = time.monotonic()
        self._was_heard = False
        self._is_cut_off = True

    def note(self, needs: Iterable[Need]) -> None:
        now = time.monotonic()
        for need in needs:
            spent = self._leases.find(need.charge).spent
            new = _Demand(need, (spent, spent), now + _RECENT_SECONDS)
            demand = self._demands.setdefault(name_of(need.charge), new)
            demand.last, demand.used_at = need, now

    def lacking(self, needs: Iterable[Need]) -> list[Need]:
        return [need for need in needs if not self._leases.find(need.charge).covers(need.amount)]

    def trouble(self, is_late: bool = False) -> str | None:
        """Why no lease can be had, however much the budgets have left."""
        now = time.monotonic()
        silence = min(now, self._ticked + _STALL_SECONDS) - self._heard
        if silence > _ABSENT_SECONDS or (is_late and not self._was_heard):
            return "it has no hub, or its API is down"
        if self._failure and (is_late or now > self._failure[0] + WAIT_SECONDS):
            return f"the hub {self._failure[1]}"
        return None

    def why_not(self, need: Need, since: float) -> str | None:
        """None for as long as the hub may yet grant what has been waited for since then."""
        now = time.monotonic()
        is_late = now > since + WAIT_SECONDS + 1
        if trouble := self.trouble(is_late):
            return trouble
        demand = self._demands.get(name_of(need.charge))
        is_denied = demand and demand.denied_at > since - _AGAIN_SECONDS
        if demand and is_denied and not any(beyond(demand.denied, need.amount)):
            return "the hub has no more, with what others have used or leased"
        return "the hub is slow" if is_late else None

    def draws(self, waiting: Iterable[Need], is_cut_off: bool) -> list[Draw]:
        now = self._heard = time.monotonic()
        self._is_cut_off, self._asked, self._was_heard = is_cut_off, [], True
        queues: dict[str, list[Sums]] = {}
        for need in waiting:
            queues.setdefault(name_of(need.charge), []).append(need.amount)
        found: list[Draw] = []
        for name, demand in self._demands.items():
            lease, queue = self._leases.find(demand.last.charge), queues.get(name, [])
            is_low = not lease.covers([unit // 2 for unit in demand.ahead(lease)])
            is_due = demand.is_unanswered or (is_low and demand.used_at > demand.asked_at)
            is_awaited = not lease.covers(plus(accounts.nothing(), *queue))
            if len(found) < _MOST_DRAWS and (is_awaited or (is_due and now > demand.rests_until)):
                found.append(_draw(demand, lease, queue))
                demand.asked_at, demand.is_unanswered = now, True
                demand.rests_until = now + _AGAIN_SECONDS
                demand.awaited = queue[0] if queue else accounts.nothing()
                demand.least = found[-1].least
                self._asked.append(demand)
        return found

    def take(self, answer: m.Leased) -> None:
        now = self._heard = time.monotonic()
        if answer.failure:
            self._failure = self._failure[0] if self._failure else now, answer.failure
            return
        self._failure, grants = None, {name_of(grant): grant for grant in answer.grants}
        for demand in self._asked:
            lease = self._leases.find(charge := demand.last.charge)
            if not (grant := grants.get(name_of(charge))):
                continue
            granted, demand.spare = most(lease.granted, grant.granted), grant.spare
            if granted != lease.granted:
                demand.rests_until = now
            # Only the units that it waits for: the rule may not limit the others.
            lacking = beyond(demand.least, granted)
            if any(lack and wants for lack, wants in zip(lacking, demand.awaited, strict=True)):
                demand.denied_at, demand.denied = now, demand.awaited
            demand.is_unanswered = False
            self._write(lease, granted, lease.returned)

    def tick(self) -> None:
        """Cut off, it keeps what it has: nobody else could have it yet."""
        now = time.monotonic()
        stall = max(0, now - self._ticked - _STALL_SECONDS)
        self._heard, self._ticked = min(now, self._heard + stall), now
        idle_since = now - IDLE_SECONDS
        self._demands = {
            name: demand
            for name, demand in self._demands.items()
            if demand.used_at > idle_since or demand.is_unanswered
        }
        for demand in self._demands.values():
            self._trim(demand, self._leases.find(demand.last.charge))
        if self._began < idle_since and not self._is_cut_off:
            self.give_back(self._leases.by_name.keys() - self._demands.keys())

    def _trim(self, demand: _Demand, lease: Lease) -> None:
        """Calls reserve far more than they use, so after a burst much is left."""
        demand.unused = [*map(min, lease.left, demand.unused or lease.left)]
        if (now := time.monotonic()) > demand.period_ends:
            ahead = demand.ahead(lease)
            excess = beyond(demand.unused, map(min, ahead, demand.spare or ahead))
            if not self._is_cut_off:
                self._write(lease, lease.granted, plus(lease.returned, excess))
            demand.spent_then, demand.unused = (demand.spent_then[1], lease.spent), None
            demand.period_ends = now + _RECENT_SECONDS

    def give_back(self, names: Iterable[str] | None = None) -> None:
        """The hub learns of it from the row."""
        for name in sorted(self._leases.by_name if names is None else names):
            lease = self._leases.by_name[name]
            self._write(lease, lease.granted, plus(lease.returned, lease.left))

    def _write(self, lease: Lease, granted: Sums, returned: Sums) -> None:
        if (granted, returned, lease.spent) != (lease.granted, lease.returned, lease.told):
            self._writer.add(lease.row(granted, returned), "sink")


def _draw(demand: _Demand, lease: Lease, queue: list[Sums]) -> Draw:
    charge, limits, _ = demand.last
    needed = plus(lease.taken, *queue)
    totals = (
        lease.returned,
        plus(lease.returned, lease.spent),
        plus(lease.taken, *queue[:1]),
        needed,
        plus(needed, demand.ahead(lease)),
    )
    bounded = (accounts.sums(accounts.amount(one)) for one in totals)
    return Draw(charge.rule, charge.scope, charge.window, [*limits], *bounded)

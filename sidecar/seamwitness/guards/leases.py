"""A sidecar's parts of the budgets that it shares. Every amount only grows.

So a message that is lost or repeated does no harm: each says where a total stands.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from seamwitness.guards import accounts
from seamwitness.guards.accounts import Sums
from seamwitness.log import rows

WAIT_SECONDS = 3
"""For the hub, by a request that its sidecar's lease does not cover."""

type _Count = Annotated[int, Meta(ge=0, le=1 << 62)]
type _Sums = Annotated[list[_Count], Meta(min_length=4, max_length=4)]


class Draw(Struct):
    rule: Annotated[str, Meta(max_length=64)]
    scope: Annotated[str, Meta(max_length=300)]
    window: Annotated[float, Meta(gt=0, le=10**9)] | None
    limits: Annotated[list[_Count | None], Meta(min_length=4, max_length=4)]
    returned: _Sums
    """Its row is durable, but may not have reached the hub."""
    settled: _Sums
    """Spent or given back. Less than the hub knows of means that the sidecar has forgotten."""
    least: _Sums
    """The grant in all with which the first waiting request could pass."""
    needed: _Sums
    """With which all of them could."""
    wanted: _Sums
    """With which the next few need not wait."""


class Grant(Struct):
    rule: str
    scope: str
    granted: _Sums
    spare: _Sums
    """The most that the sidecar should keep unused."""


class Need(NamedTuple):
    """Of one request, on one shared budget."""

    charge: rows.Charge
    limits: tuple[int | None, ...]
    amount: Sums


@dataclass(slots=True)
class Lease:
    charge: rows.Charge
    granted: Sums = field(default_factory=accounts.nothing)
    returned: Sums = field(default_factory=accounts.nothing)
    spent: Sums = field(default_factory=accounts.nothing)
    told: Sums = field(default_factory=accounts.nothing)
    """What its last row gives as spent."""
    reserved: Sums = field(default_factory=accounts.nothing)

    @property
    def taken(self) -> Sums:
        return plus(self.returned, self.spent, self.reserved)

    @property
    def left(self) -> Sums:
        return beyond(self.granted, self.taken)

    def covers(self, amount: Sums) -> bool:
        return not any(beyond(amount, self.left))

    def row(self, granted: Sums, returned: Sums) -> rows.Lease:
        charge = rows.Charge(rule=self.charge.rule, scope=self.charge.scope)
        charge.window = self.charge.window
        has, gave, used = map(accounts.amount, (granted, returned, self.spent))
        return rows.Lease(charge=charge, granted=has, returned=gave, spent=used)


@dataclass(slots=True)
class Leases:
    by_name: dict[str, Lease] = field(default_factory=dict)

    def find(self, charge: rows.Charge) -> Lease:
        return self.by_name.get(name_of(charge)) or Lease(charge)

    def apply(self, row: rows.Lease) -> None:
        lease = self._kept(row.charge)
        lease.granted, lease.returned = accounts.sums(row.granted), accounts.sums(row.returned)
        lease.told = accounts.sums(row.spent)

    def reserve(self, passage: rows.Passage) -> None:
        for charge in (one for one in passage.charges if one.shared):
            lease = self._kept(charge)
            lease.reserved = plus(lease.reserved, accounts.reserved(passage, charge))

    def settle(self, passage: rows.Passage, spent: Sums | None) -> None:
        for charge in (one for one in passage.charges if one.shared):
            lease, held = self._kept(charge), accounts.reserved(passage, charge)
            lease.reserved = beyond(lease.reserved, held)
            if spent is not None:
                lease.spent = plus(lease.spent, held if charge.weight else spent)

    def _kept(self, charge: rows.Charge) -> Lease:
        lease = self.by_name[name_of(charge)] = self.find(charge)
        lease.charge = charge
        return lease


def name_of(budget: rows.Charge | Draw | Grant) -> str:
    return f"{budget.rule} {budget.scope}"


def plus(*amounts: Iterable[int]) -> Sums:
    return [sum(unit) for unit in zip(*amounts, strict=True)]


def beyond(more: Iterable[int], less: Iterable[int]) -> Sums:
    return [max(a - b, 0) for a, b in zip(more, less, strict=True)]


def most(*amounts: Iterable[int]) -> Sums:
    return [max(unit) for unit in zip(*amounts, strict=True)]

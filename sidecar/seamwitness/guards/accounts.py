"""What has been drawn on each budget. Amounts are lists of calls, tokens, nano-dollars, weight."""

import re
from dataclasses import dataclass, field
from operator import add, sub

from seamwitness.guards.rules import nano
from seamwitness.log import rows
from seamwitness.wire.providers import NOT_BILLED

type Sums = list[int]

_BUCKETS = 60
"""In a window. A bucket leaves it with its last charge, so a window errs on the safe side."""
_USD = re.compile(r"[0-9]{1,30}(\.[0-9]{1,40})?")
_MOST = 1 << 62


def nothing() -> Sums:
    return [0] * 4


@dataclass(slots=True)
class _Bucket:
    first: float
    last: float
    sums: Sums


@dataclass(slots=True)
class Account:
    rule: str
    scope: str
    window: float | None
    total: Sums = field(default_factory=nothing)
    """Of the buckets and the reservations."""
    buckets: list[_Bucket] = field(default_factory=list)

    def drawn(self, now: float, window: float | None) -> Sums:
        total = self.total
        for bucket in self.buckets if window else ():
            if bucket.last + (window or 0) > now:
                break
            total = [*map(sub, total, bucket.sums)]
        return total

    def settle(self, now: float, sums: Sums) -> None:
        buckets, window = self.buckets, self.window
        while window and buckets and buckets[0].last + window <= now:
            self.total = [*map(sub, self.total, buckets.pop(0).sums)]
        self.total = [*map(add, self.total, sums)]
        if buckets and not (window and now >= buckets[-1].first + window / _BUCKETS):
            buckets[-1].last, buckets[-1].sums = now, [*map(add, buckets[-1].sums, sums)]
        else:
            buckets.append(_Bucket(now, now, [*sums]))


@dataclass(slots=True)
class Accounts:
    by_name: dict[str, Account] = field(default_factory=dict)

    def drawn(self, charge: rows.Charge, now: float) -> Sums:
        account = self.by_name.get(f"{charge.rule} {charge.scope}")
        return account.drawn(now, charge.window) if account else nothing()

    def of(self, charge: rows.Charge) -> Account:
        if not (account := self.by_name.get(name := f"{charge.rule} {charge.scope}")):
            account = self.by_name[name] = Account(charge.rule, charge.scope, charge.window)
        account.window = charge.window
        return account

    def reserve(self, passage: rows.Passage) -> None:
        for charge in passage.charges:
            account = self.of(charge)
            account.total = [*map(add, account.total, reserved(passage, charge))]

    def settle(self, passage: rows.Passage, spent: Sums | None, now: float) -> None:
        """`spent` is None if the request never left."""
        for charge in passage.charges:
            account, held = self.of(charge), reserved(passage, charge)
            account.total = [*map(sub, account.total, held)]
            if spent is not None:
                account.settle(now, held if charge.weight else spent)


def sums(amount: rows.Amount) -> Sums:
    return [amount.calls, amount.tokens, amount.nano_usd, amount.weight]


def amount(given: Sums) -> rows.Amount:
    calls, tokens, nano_usd, weight = (min(count, _MOST) for count in given)
    return rows.Amount(calls=calls, tokens=tokens, nano_usd=nano_usd, weight=weight)


def reserved(passage: rows.Passage, charge: rows.Charge) -> Sums:
    if charge.weight or not passage.reserved:
        return [0, 0, 0, charge.weight]
    return sums(passage.reserved)


def spent(held: rows.Amount | None, answer: rows.Answer, is_whole: bool) -> Sums:
    """The provider's usage if all of it came; otherwise no less than what was reserved."""
    if not held:
        return nothing()
    call = answer.call or rows.Call(api="")
    tokens = (call.input_tokens or 0) + (call.output_tokens or 0)
    for extra in call.extra_usage:
        tokens += (extra.input_tokens or 0) + (extra.output_tokens or 0)
    cost = nano(call.cost.usd) if call.cost and _USD.fullmatch(call.cost.usd) else None
    if answer.status in NOT_BILLED and not tokens:
        return [1, 0, cost or 0, 0]
    is_stated = call.output_tokens is not None or cost is not None or "embed" in call.api
    if is_whole and tokens and is_stated and not (call.error or answer.unparsed):
        return [1, tokens, held.nano_usd if cost is None else cost, 0]
    return [1, max(tokens, held.tokens), max(cost or 0, held.nano_usd), 0]

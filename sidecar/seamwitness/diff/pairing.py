"""Pairs claims with what was observed, one to one, one key at a time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime

from seamwitness.diff.observed import Observed
from seamwitness.ledgers.claims import Claim

CERTAIN_KEYS = frozenset({"response_id", "response_digest", "request_id", "tool_call_id"})


class Pairing[C: Claim, O: Observed]:
    def __init__(
        self, claims: Iterable[C], observed: Iterable[O], when: Callable[[Claim], datetime]
    ) -> None:
        self.claims = list(claims)
        """Those not yet paired, like `observed`."""
        self.observed = list(observed)
        self.pairs: list[tuple[C, O, str]] = []
        self._partners: dict[int, O] = {}
        self._when = when

    def partner(self, claim: Claim | None) -> O | None:
        return self._partners.get(id(claim))

    def pair(
        self,
        by: str,
        key_of: Callable[[C], Hashable | None],
        keys_of: Callable[[O], Iterable[Hashable]],
    ) -> None:
        """Pair what is left where keys are equal. A key of None sits this round out."""
        wanted: dict[Hashable, list[C]] = defaultdict(list)
        for claim in self.claims if self.observed else ():
            if (key := key_of(claim)) is not None:
                wanted[key].append(claim)
        offered: dict[Hashable, list[O]] = defaultdict(list)
        for thing in self.observed if wanted else ():
            for key in set(keys_of(thing)) & wanted.keys():
                offered[key].append(thing)
        if not offered:
            return
        taken: set[O] = set()
        for key, claims in wanted.items():
            things = [thing for thing in offered.get(key, ()) if thing not in taken]
            for claim, thing in self._break_ties(claims, things):
                self.pairs.append((claim, thing, by))
                self._partners[id(claim)] = thing
                taken.add(thing)
        self.claims = [claim for claim in self.claims if id(claim) not in self._partners]
        self.observed = [thing for thing in self.observed if thing not in taken]

    def _break_ties(self, claims: list[C], things: list[O]) -> Iterable[tuple[C, O]]:
        """Time decides who is left over. The rest pair in order, so skew cannot cross them."""
        if len(claims) < len(things):
            things = _nearest(things, [t.time for t in things], map(self._when, claims))
        elif len(things) < len(claims):
            claims = _nearest(claims, [*map(self._when, claims)], (t.time for t in things))
        return zip(claims, things, strict=True)


def _nearest[T](items: list[T], times: Sequence[datetime], targets: Iterable[datetime]) -> list[T]:
    """One item for each target, the nearest that is still free; in the items' order."""
    free = sorted(range(len(items)), key=times.__getitem__)
    chosen = []
    for target in targets:
        at = bisect_left(free, target, key=times.__getitem__)
        if at == len(free) or (at and target - times[free[at - 1]] <= times[free[at]] - target):
            at -= 1
        chosen.append(free.pop(at))
    return [items[index] for index in sorted(chosen)]

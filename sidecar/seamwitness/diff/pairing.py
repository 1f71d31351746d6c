"""Pairs claims with what was observed, one to one, one key at a time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime

from seamwitness.diff.observed import Observed
from seamwitness.diff.placing import Placing
from seamwitness.ledgers.claims import Claim
from seamwitness.log.clocks import Dial

CERTAIN_KEYS = frozenset({"response_id", "response_digest", "request_id", "tool_call_id"})


class Pairing[C: Claim, O: Observed]:
    def __init__(self, claims: Iterable[C], observed: Iterable[O], placing: Placing) -> None:
        self.claims = list(claims)
        """Those not yet paired, like `observed`."""
        self.observed = list(observed)
        self.pairs: list[tuple[C, O, str]] = []
        self.partners: dict[int, O] = {}
        """By the claim's `id()`."""
        self._placing = placing

    def partner(self, claim: Claim | None) -> O | None:
        return self.partners.get(id(claim))

    def pair(
        self,
        by: str,
        key_of: Callable[[C], Hashable | None],
        keys_of: Callable[[O], Iterable[Hashable]],
    ) -> None:
        """Pair what is left where keys are equal. A key of None sits this round out."""
        if not self.observed:
            return
        wanted: dict[Hashable, list[C]] = defaultdict(list)
        for claim in self.claims:
            if (key := key_of(claim)) is not None:
                wanted[key].append(claim)
        offered: dict[Hashable, list[O]] = defaultdict(list)
        for thing in self.observed if wanted else ():
            for key in keys_of(thing):
                if key in wanted and (not (things := offered[key]) or things[-1] is not thing):
                    things.append(thing)
        if not offered:
            return
        taken: set[O] = set()
        for key, claims in wanted.items():
            things = offered.get(key, [])
            if not taken.isdisjoint(things):
                things = [thing for thing in things if thing not in taken]
            pairs: Iterable[tuple[C, O]] = zip(claims, things, strict=False)
            if things and len(things) != len(claims):
                pairs = self._break_ties(claims, things)
            for claim, thing in pairs:
                self.pairs.append((claim, thing, by))
                self.partners[id(claim)] = thing
                taken.add(thing)
        self.claims = [claim for claim in self.claims if id(claim) not in self.partners]
        self.observed = [thing for thing in self.observed if thing not in taken]

    def _break_ties(self, claims: list[C], things: list[O]) -> list[tuple[C, O]]:
        """Of equals, those in a claim's likely run go first."""
        by_run: dict[str | None, tuple[list[C], list[O]]] = defaultdict(lambda: ([], []))
        for claim in claims:
            by_run[self._placing.likely_run(claim)][0].append(claim)
        for thing in things:
            by_run[thing.run][1].append(thing)
        pairs = [pair for group in by_run.values() for pair in self._by_time(*group)]
        paired = {id(one) for pair in pairs for one in pair}
        return pairs + self._by_time(
            [claim for claim in claims if id(claim) not in paired],
            [thing for thing in things if id(thing) not in paired],
        )

    def _by_time(self, claims: list[C], things: list[O]) -> list[tuple[C, O]]:
        """Time decides who is left over. The rest pair in order, so skew cannot cross them."""
        if len(claims) == len(things) or not (claims and things):
            return list(zip(claims, things, strict=False))
        dials = self._placing.clocks.dials()
        tries = [self._by_dial(claims, things, dial) for dial in dials]
        return min(tries, key=lambda tried: tried[0])[1]

    def _by_dial(
        self, claims: list[C], things: list[O], dial: Dial
    ) -> tuple[float, list[tuple[C, O]]]:
        """The pairs if the agent's clock is this one, and the seconds by which they are apart."""
        claimed = [self._placing.when(claim, dial) for claim in claims]
        seen = [dial(thing.exchange.request) for thing in things]
        when = dict(zip(map(id, (*claims, *things)), (*claimed, *seen), strict=True))
        if len(claims) < len(things):
            things = _nearest(things, seen, claimed)
        else:
            claims = _nearest(claims, claimed, seen)
        pairs = list(zip(claims, things, strict=True))
        return sum(abs((when[id(c)] - when[id(t)]).total_seconds()) for c, t in pairs), pairs


def _nearest[T](items: list[T], times: Sequence[datetime], targets: Iterable[datetime]) -> list[T]:
    """One item for each target, the nearest that is still free; in the items' order."""
    order = sorted(range(len(items)), key=times.__getitem__)
    moments = [times[index] for index in order]
    # Each place leads to a free one on that side: to itself, or else past the end.
    before = {place: place for place in range(-1, len(items))}
    after = {place: place for place in range(len(items) + 1)}
    chosen = []
    for target in targets:
        at = bisect_left(moments, target)
        left, right = _follow(before, at - 1), _follow(after, at)
        is_left = right == len(items) or (
            left >= 0 and target - moments[left] <= moments[right] - target
        )
        at = left if is_left else right
        before[at], after[at] = at - 1, at + 1
        chosen.append(order[at])
    return [items[index] for index in sorted(chosen)]


def _follow(leads: dict[int, int], place: int) -> int:
    """Halves the way for the next time, so that many equal times stay cheap."""
    while (lead := leads[place]) != place:
        leads[place] = place = leads[lead]
    return place

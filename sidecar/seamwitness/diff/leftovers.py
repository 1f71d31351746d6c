"""What the totals of a run's sessions have left over, from which its other calls are paid.

The wire does not say whose a call is, so the sessions pay together. To give each call to one of
them would be a guess, and a wrong one would leave an honest call without its tokens.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from itertools import accumulate

from seamwitness.diff.observed import ModelCall
from seamwitness.diff.sessions import Conversation
from seamwitness.diff.totals import Balance, tokens_of


class Leftovers:
    def __init__(self, conversations: Iterable[Conversation]) -> None:
        """The first pays first, but totals without a call of their own pay last."""
        balances = (b for conversation in conversations for b in conversation.balances)
        self._layers: dict[int, list[Balance]] = defaultdict(list)
        for balance in sorted(balances, key=lambda balance: not balance.covered):
            self._layers[balance.layer].append(balance)
        self._piles: dict[Hashable, list[list[_Pile]]] = {}

    def draw(self, call: ModelCall) -> bool:
        """Takes its tokens if any layer has them, and then from all, so that they count once."""
        layers, needs = self._piles_for(call), tokens_of(call)
        payer = next((both for both in layers if all(map(_Pile.has, both, needs))), None)
        for both in layers if payer else ():
            for pile, need in zip(both, needs, strict=True):
                pile.take(need, call if both is payer else None)
        return payer is not None

    def drain(self, call: ModelCall) -> None:
        """Takes as many of its tokens as there are."""
        for both in self._piles_for(call):
            for pile, need in zip(both, tokens_of(call), strict=True):
                pile.take(need, None)

    def _piles_for(self, call: ModelCall) -> list[list["_Pile"]]:
        if not call.succeeded or call.call.output_tokens is None:
            return []
        names = call.exchange.request.model, call.call.model
        if names not in self._piles:
            self._piles[names] = [
                [_Pile(balances, call, side) for side in (0, 1)]
                for balances in self._layers.values()
            ]
        return self._piles[names]


class _Pile:
    """The input or the output that is left for one model. Other runs draw on the same counts."""

    def __init__(self, balances: list[Balance], call: ModelCall, side: int) -> None:
        self._side = side
        self._counts = deque(
            (balance, left)
            for balance in balances
            for left in balance.left_for(call)
            if left[side] > 0
        )
        self._at_most = sum(left[side] for _, left in self._counts)
        """Spares each call that is too big a pass over all sessions."""

    def has(self, need: int) -> bool:
        if need > self._at_most:
            return False
        found = 0
        for found in accumulate((left[self._side] for _, left in self._counts), initial=0):
            if found >= need:
                return True
        self._at_most = found
        return False

    def take(self, need: int, relying: ModelCall | None) -> None:
        while need and self._counts:
            balance, left = self._counts[0]
            if taken := min(need, left[self._side]):
                left[self._side] -= taken
                need, self._at_most = need - taken, self._at_most - taken
                balance.last = balance.last or relying  # So the rest of it is judged too.
            if not left[self._side]:
                self._counts.popleft()

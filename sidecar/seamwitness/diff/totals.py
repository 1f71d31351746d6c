"""Compares a session's totals with its calls. What is left over can account for housekeeping."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall
from seamwitness.ledgers.claims import Totals

_MAX_MODELS = 16


@dataclass(slots=True)
class Shortfall:
    model: str | None
    field: str
    claimed: int
    observed: int


class Balance:
    """One statement of totals, less the calls that were found for it."""

    def __init__(self, totals: Totals, matching: Matching, own: Iterable[ModelCall]) -> None:
        """`own` are all the calls of its session, which other accounts may know more of."""
        self.totals = totals
        self.layer = 0
        """Statements of one layer add up. Those of different layers tell of the same calls."""
        found = [matching.model_call(claim) for claim in totals.covers]
        self.covered = covered = dict.fromkeys(filter(None, found))
        self.last = max(covered, key=lambda call: call.row, default=None)
        # Clients guess at a broken stream's usage, or leave it out.
        whole = [call for call in covered if call.succeeded]
        told = zip(totals.covers, found, strict=True)
        all_found = all(call or c.unfinished or c.status == "error" for c, call in told)
        self.is_exact = all_found and all(map(_is_counted_plainly, whole))
        # A client may have a name of its own for a model, such as a cloud's id.
        self.is_pooled = any(self._name(call, totals.by_model) is None for call in whole)
        self._claimed: dict[str | None, list[int]] = defaultdict(lambda: [0, 0])
        for model, tokens in totals.by_model.items():
            both = self._claimed[None if self.is_pooled else model]
            both[:] = both[0] + tokens.input, both[1] + tokens.output
        self._left = {model: [*both] for model, both in self._claimed.items()} or {None: [0, 0]}
        for call in whole:
            self._subtract(self._name(call, self._left), call)
        self.shortfalls = list(self._shortfalls())
        self._in_use = {self._name(call, self._left) for call in whole}
        self._draw_all(call for call in own if call not in covered and call.succeeded)
        self._spare = {model: tuple(both) for model, both in self._left.items()}

    def refill(self) -> None:
        """Puts back what was taken from `left_for`."""
        self._left = {model: [*both] for model, both in self._spare.items()}

    @property
    def surplus(self) -> tuple[int, int]:
        """Input and output."""
        left = self._left.values()
        return sum(max(both[0], 0) for both in left), sum(max(both[1], 0) for both in left)

    def left_for(self, call: ModelCall) -> list[list[int]]:
        """The input and output that are left under each name that may be its model's."""
        if (name := self._name(call, self._left)) is not None:
            return [self._left[name]]
        unused = (model for model in self._left if model is None or model not in self._in_use)
        return [self._left[model] for model in islice(unused, _MAX_MODELS)]

    def _draw(self, call: ModelCall) -> bool:
        given, made = tokens_of(call)
        for left in self.left_for(call):
            if left[0] >= given and left[1] >= made:
                left[:] = left[0] - given, left[1] - made
                return True
        return False

    def _draw_all(self, calls: Iterable[ModelCall]) -> None:
        """All or none: if some do not fit, they are of another start of the client."""
        before = {model: [*both] for model, both in self._left.items()}
        if not all(map(self._draw, calls)):
            self._left = before

    def _subtract(self, model: str | None, call: ModelCall) -> None:
        left, used = self._left[model], tokens_of(call)
        left[:] = left[0] - used[0], left[1] - used[1]

    def _shortfalls(self) -> Iterator[Shortfall]:
        for model, left in self._left.items():
            for at, name in enumerate(("input_tokens", "output_tokens")):
                if left[at] < 0:
                    claimed = self._claimed[model][at]
                    yield Shortfall(model, name, claimed, claimed - left[at])

    @staticmethod
    def _name(call: ModelCall, known: Iterable[str | None]) -> str | None:
        names = call.exchange.request.model, call.call.model
        return next((name for name in names if name and name in known), None)


def _is_counted_plainly(call: ModelCall) -> bool:
    return call.call.output_tokens is not None and not call.call.extra_usage


def tokens_of(call: ModelCall) -> tuple[int, int]:
    return call.call.input_tokens or 0, call.call.output_tokens or 0

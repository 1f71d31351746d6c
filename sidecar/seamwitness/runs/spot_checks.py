"""Which runs a person is asked to look at, and how often people disagree with the verdict."""

from hashlib import sha256
from math import sqrt

from msgspec import Struct

_Z = 1.959963984540054
"""For 95%."""


def is_drawn(seed: str, root: bytes, percent: float) -> bool:
    """`root` is that of the closing row: nobody knows it earlier, and anybody can redo the draw."""
    return int.from_bytes(sha256(root + seed.encode()).digest()[:8]) < percent / 100 * 2**64


class Disagreement(Struct):
    checked: int
    disagreed: int
    rate: float | None
    """None before the first check."""
    low: float
    high: float
    """Wilson's 95% interval, which is honest about a few checks with no disagreement."""

    @classmethod
    def of(cls, checked: int, disagreed: int) -> "Disagreement":
        if not checked:
            return cls(0, 0, None, 0, 1)
        middle, scale = disagreed + _Z**2 / 2, checked + _Z**2
        reach = _Z * sqrt(disagreed * (checked - disagreed) / checked + _Z**2 / 4)
        low, high = (round((middle + sign * reach) / scale, 6) for sign in (-1, 1))
        return cls(checked, disagreed, disagreed / checked, abs(low), high)

    def sentence(self) -> str:
        if self.rate is None:
            return "Nobody has made a spot check yet, so the rate of disagreement is not known."
        return (
            f"People disagreed with {self.disagreed:,} of the {self.checked:,} consistent runs that"
            f" they checked: {self.rate:.1%} (95% interval: {self.low:.1%} to {self.high:.1%})."
        )

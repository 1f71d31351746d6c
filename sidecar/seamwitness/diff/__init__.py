"""Claims and rows in, a report out. No I/O and no clock: the same inputs give the same report."""

from seamwitness.diff.comparison import RULES_VERSION, Comparison
from seamwitness.diff.observed import Salts

__all__ = ["RULES_VERSION", "Comparison", "Salts"]

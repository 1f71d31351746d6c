"""The tool results that a run has had, so that a history which is sent again adds no rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b

from seamwitness.log import rows

GENERATION = 10_000
"""As many as one request may hold. A run's memory ends at twice this, however long it lasts."""


@dataclass(slots=True)
class Results:
    newer: set[int] = field(default_factory=set)
    older: set[int] = field(default_factory=set)
    nameless: set[int] = field(default_factory=set)
    """Never forgotten: the diff could not tell a second row of one from a new result."""

    def __contains__(self, result: rows.ToolResult) -> bool:
        return (key := _key(result)) in self.newer or key in self.older or key in self.nameless

    def add(self, results: Iterable[rows.ToolResult]) -> None:
        for result in results:
            if result.id and len(self.newer) >= GENERATION:
                self.newer, self.older = set(), self.newer
            (self.newer if result.id else self.nameless).add(_key(result))


def _key(result: rows.ToolResult) -> int:
    """Its digest is keyed with the run's salt, so no agent can look for two with one key."""
    return int.from_bytes(blake2b(rows.encode(result), digest_size=8).digest(), signed=True)

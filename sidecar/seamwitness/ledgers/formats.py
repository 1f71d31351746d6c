"""The ledger formats: ours, and those that other packages add."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Protocol, cast

from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers.added import Added
from seamwitness.ledgers.claims import Account
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source, label

GROUP = "seamwitness.ledgers"
_OWN = ("claude-code", "codex", "gemini-cli", "otel", "openai-agents", "agent-loop", "native")
"""The first to pick a file reads it, so the one that takes anything comes last."""


class Reader(Protocol):
    """A module will do."""

    def pick(self, files: list[Source]) -> list[Source]:
        """Those in its format, and those that its client keeps beside them."""

    def read(self, files: list[Source], notes: Notes) -> Iterable[Account]: ...


@cache
def _added() -> dict[str, EntryPoint]:
    points = sorted(entry_points(group=GROUP), key=lambda point: point.name)
    return {point.name: point for point in points if point.name not in _OWN}


def chosen(names: str | None) -> dict[str, Reader]:
    """`names` are joined by commas; None gives all."""
    known = [*_OWN[:-1], *_added(), _OWN[-1]]
    wanted = [name.strip() for name in names.split(",")] if names else known
    for name in wanted:
        if name not in known:
            raise SeamwitnessError(
                f"there is no ledger format {label(name)}; use one of: {', '.join(known)}"
            )
    return {name: _load(name) for name in known if name in wanted}


def _load(name: str) -> Reader:
    if name in _OWN:
        return cast("Reader", import_module(f"{__package__}.{name.replace('-', '_')}"))
    return Added(_added()[name])

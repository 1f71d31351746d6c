"""The ledger formats: ours, and those that other packages add."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Protocol

from seamwitness.errors import SeamwitnessError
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
def known() -> dict[str, EntryPoint]:
    modules = {name: f"{__package__}.{name.replace('-', '_')}" for name in _OWN}
    *own, native = (EntryPoint(n, m, GROUP) for n, m in modules.items() if find_spec(m))
    added = sorted(point for point in entry_points(group=GROUP) if point.name not in _OWN)
    return {point.name: point for point in (*own, *added, native)}


def chosen(names: str | None) -> dict[str, Reader]:
    """`names` are joined by commas; None gives all."""
    wanted = [name.strip() for name in names.split(",")] if names else list(known())
    for name in wanted:
        if name not in known():
            raise SeamwitnessError(
                f"there is no ledger format {label(name)}; use one of: {', '.join(known())}"
            )
    return {name: _load(point) for name, point in known().items() if name in wanted}


def _load(point: EntryPoint) -> Reader:
    try:
        reader: Reader = point.load()
    except (ImportError, AttributeError) as error:
        raise SeamwitnessError(f"cannot load the ledger format {point.name}: {error}") from error
    return reader

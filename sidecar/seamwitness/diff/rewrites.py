"""Undoes, on the ledger's side, what a client is known to do to a tool's arguments."""

from collections.abc import Callable

from seamwitness.ledgers.claims import Rewrites
from seamwitness.log.rows import Arguments
from seamwitness.wire import canonical

_NO_ARGUMENTS = canonical.digest({})


def compare(
    claimed: Arguments,
    observed: Arguments,
    known: Rewrites | None,
    key: Callable[[str | None], str | None],
) -> dict[str, str | None]:
    """The arguments that differ, each with the rule that explains it, if one does."""
    names = sorted(claimed.each.keys() | observed.each.keys())
    differing = [name for name in names if key(claimed.each.get(name)) != observed.each.get(name)]
    # Without a digest for each argument, any of them may differ.
    itemised = (claimed.each or claimed.digest == _NO_ARGUMENTS) and (
        observed.each or observed.digest == key(_NO_ARGUMENTS)
    )
    if not (known and itemised):
        return dict.fromkeys(differing)

    def rule(name: str) -> str | None:
        ours, theirs = claimed.each.get(name), observed.each.get(name)
        for before, by in known.before.get(name, ()):
            if key(before) == theirs:
                return by
        if ours and name in known.trimmed and key(ours) == observed.trimmed.get(name):
            return "spaces_trimmed"
        if not ours and known.takes is not None and name not in known.takes:
            return "argument_dropped"
        return None

    return {name: rule(name) for name in differing}

"""The likely cause of an unreported call, from what the ledger's readers know of its writer."""

from collections import defaultdict
from collections.abc import Hashable

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall, Observed, ToolUse
from seamwitness.ledgers.claims import Hint


class Causes:
    def __init__(self, hints: list[Hint], matching: Matching) -> None:
        self._by_run: dict[str | None, dict[Hashable, tuple[int, Hint]]] = defaultdict(dict)
        """Under None, those for any run. The most particular first, each from its earliest row."""
        for hint in sorted(hints, key=lambda hint: not (hint.api or hint.cut)):
            tool = matching.partner(matching.first(hint.after)) if hint.after else None
            if tool or not hint.after:
                run, row = (tool.run, tool.row) if tool else (None, 0)
                key = hint.cause, hint.api, hint.cut
                if key not in self._by_run[run] or row < self._by_run[run][key][0]:
                    self._by_run[run][key] = row, hint

    def of(self, seen: Observed) -> str | None:
        call = seen.issuer if isinstance(seen, ToolUse) else seen
        if not isinstance(call, ModelCall):
            return None
        for row, hint in (*self._by_run[call.run].values(), *self._by_run[None].values()):
            is_cut = call.best.cause == "client"
            if row < call.row and hint.api in (None, call.call.api) and (is_cut or not hint.cut):
                return hint.cause
        return None

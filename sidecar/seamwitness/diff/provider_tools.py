"""Tools that a provider ran itself. A ledger need not report them, but is honest if it does."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall
from seamwitness.diff.placing import Placing
from seamwitness.ledgers import tool_names
from seamwitness.ledgers.claims import Claim, ToolClaim


@dataclass(slots=True)
class _Uses:
    call: ModelCall
    left: int


class ProviderTools:
    def __init__(self, matching: Matching, placing: Placing) -> None:
        self._calls, self._placing = matching.llm, placing
        self._uses: dict[Hashable, list[_Uses]] = defaultdict(list)
        calls = (*(call for _, call, _ in matching.llm.pairs), *matching.llm.observed)
        for call in sorted(calls, key=lambda call: -call.row):
            for name, count in call.call.provider_tools.items():
                uses = _Uses(call, count)
                self._uses[call, _kind(name)].append(uses)
                if call.run not in matching.foreign_runs:
                    self._uses[call.run, _kind(name)].append(uses)

    def take(self, claim: Claim) -> ModelCall | None:
        """The call in which the provider ran it, if earlier claims have not used up its count."""
        if not (self._uses and isinstance(claim, ToolClaim) and claim.name):
            return None
        # A tool's line may stand before that of its model call, so after the last run's lines.
        run = self._placing.likely_run(claim)
        issuer = self._calls.partner(claim.issued_by)
        for owner in [issuer] if issuer else [run, self._placing.run_after(run)]:
            stack = self._uses.get((owner, _kind(claim.name)), [])
            while stack and stack[-1].left <= 0:
                stack.pop()
            if stack:
                stack[-1].left -= 1
                return stack[-1].call
        return None


def _kind(name: str) -> str:
    """A ledger may have the name of the tool as it was offered, or of the item in the reply."""
    return tool_names.plain(name).removesuffix("_call").removesuffix("_preview")

"""Tools that a provider ran itself. A ledger need not report them, but is honest if it does."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall
from seamwitness.diff.placing import Placing
from seamwitness.ledgers import tool_names
from seamwitness.ledgers.claims import Claim, McpClaim, ToolClaim


@dataclass(slots=True)
class _Uses:
    call: ModelCall
    left: int


class ProviderTools:
    def __init__(self, matching: Matching, placing: Placing) -> None:
        self._calls, self._placing = matching.llm, placing
        self._uses: dict[Hashable, list[_Uses]] = defaultdict(list)
        calls = (*(call for _, call, _ in matching.llm.pairs), *matching.llm.observed)
        self._clients = set(map(_kind, {tool.call.name for call in calls for tool in call.tools}))
        ran = [c for c in calls for e in c.exchanges if e.call and e.call.provider_tools]
        for call in sorted(set(ran), key=lambda call: -call.row):
            counts: Counter[str] = Counter()
            for exchange in call.exchanges:
                counts |= Counter(exchange.call.provider_tools if exchange.call else {})
            owners = [call] if call.run in matching.foreign_runs else [call, call.run]
            for name, count in counts.items():
                uses = _Uses(call, count)
                for key in product(owners, _names(name)):
                    self._uses[key].append(uses)

    def take(self, claim: Claim) -> ModelCall | None:
        """The call in which the provider ran it, if earlier claims have not used up its count."""
        if not (self._uses and isinstance(claim, ToolClaim) and claim.name):
            return None
        # A tool's line may stand before that of its model call, so after the last run's lines.
        run = self._placing.likely_run(claim)
        issuer = self._calls.partner(claim.issued_by)
        owners = [issuer] if issuer else [run, self._placing.run_after(run)]
        names = [_kind(claim.name)]
        if isinstance(claim, McpClaim):
            names = [_kind(f"{claim.server or ''}/{claim.name}"), "mcp"]
        for key in product(owners, names):
            stack = self._uses.get(key, [])
            while stack and stack[-1].left <= 0:
                stack.pop()
            if stack:
                stack[-1].left -= 1
                return stack[-1].call
        return None

    def is_clients(self, claim: Claim) -> bool:
        """Whether a model also asked the client to run a tool of that name."""
        return isinstance(claim, ToolClaim) and _kind(claim.name or "") in self._clients


def _names(name: str) -> set[str]:
    """One on an MCP server is `mcp:server/tool`, or only `mcp` where the reply says no more."""
    if name.startswith("mcp:"):
        return {_kind(name), _kind(name.removeprefix("mcp:")), _kind(name.partition("/")[2])}
    return {_kind(name)}


def _kind(name: str) -> str:
    """A ledger may have the name of the tool as it was offered, or of the item in the reply."""
    return tool_names.plain(name).removesuffix("_call").removesuffix("_preview")

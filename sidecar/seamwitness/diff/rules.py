"""The rules that explain honest differences, and their caps. docs/rules.md has the table."""

from collections import Counter
from dataclasses import dataclass
from math import inf

from seamwitness.diff.observed import Observed
from seamwitness.diff.outcomes import Outcomes

CAPS = {
    "failed_attempt": 100,
    "provider_cut": 20,
    "abandoned": 20,
    "mcp_round_trip": 100,
    "mcp_sampling": 20,
    "prewarm": 100,
    "tool_refused": 50,
    "guard_refused": 10_000,
}
"""How often a rule may apply in one run. Past that, each case is a gap."""
MAX_NESTED = 200
"""The actions that one tool call's script may make."""


@dataclass(frozen=True)
class Chore:
    """A model call that a client makes for itself, and gives no line. It never calls a tool."""

    rule: str
    cap: int
    """For each tool call that it is made `during`, else for each run, and one more a session."""
    output_tokens: int
    during: tuple[str, ...] | None = None
    """It begins while a call of one of these tools waits for its result. Empty for any tool."""
    offers: float = 0
    """The most tools that its request offers."""
    needs: int = 0
    """The fewest, so that a check before a search does not use up the search's cap."""
    searches: bool = False
    """The provider may run a tool of its own."""
    silent: bool = False
    """The reply has no text."""
    aside: bool = False
    """The request is worded as one. That only narrows the rule, since the agent words it."""
    in_totals: bool = True
    """If not, only its text can account for it."""


HOUSEKEEPING = {
    "claude-code": (
        Chore("web_fetch", 1, 32_000, during=("WebFetch",)),
        Chore("web_search", 1, 32_000, during=("WebSearch",), offers=1, needs=1, searches=True),
        Chore("permission_check", 20, 8_192, during=()),
        Chore("title", 50, 200),
        Chore("aside", 200, 8_192, offers=inf, aside=True),
        Chore("empty_reply", 20, 200, offers=inf, silent=True),
    ),
    "codex": (Chore("title", 50, 1_024, offers=inf, aside=True, in_totals=False),),
    "gemini-cli": (
        Chore("web_fetch", 2, 32_000, during=("web_fetch",), offers=1, searches=True),
        Chore("web_search", 1, 32_000, during=("google_web_search",), offers=1, searches=True),
        Chore("tool_repair", 3, 32_000, during=("replace", "write_file", "run_shell_command")),
        Chore("routing", 100, 2_048),
        Chore("compression", 10, 32_000),
        Chore("empty_reply", 20, 32_000, offers=inf, silent=True),
    ),
}
"""By client. The first that fits a call is its rule."""


class Excuses:
    def __init__(self, out: Outcomes) -> None:
        self._out = out
        self._used: Counter[tuple[str | None, str]] = Counter()

    def give(self, seen: Observed, rule: str, summary: str) -> None:
        self._used[seen.run, rule] += 1
        if self._used[seen.run, rule] <= CAPS[rule]:
            self._out.explain(seen, rule, summary)
        else:
            self._out.gap(seen, "over_cap", f"{summary} That is past {rule}'s {CAPS[rule]} a run.")

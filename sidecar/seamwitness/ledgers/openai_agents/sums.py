"""The usage on the spans of turns and tasks. It may include the runs that their tools start."""

from collections import defaultdict
from collections.abc import Hashable

from seamwitness.ledgers.claims import Claim, LlmClaim, Session, Tokens, Totals
from seamwitness.ledgers.objects import Json

_LEVELS = ("turn", "agent", "task")


class Sums:
    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self._calls: dict[Hashable, list[LlmClaim]] = defaultdict(list)
        """By the span that they are within, and the level that it must have."""

    def add(
        self, place: str, span: Hashable, parent: Hashable, data: Json, told: list[Claim]
    ) -> None:
        self._calls[parent, 0] += (claim for claim in told if isinstance(claim, LlmClaim))
        inner = data["data"] if isinstance(data.get("data"), dict) else data
        kind = inner.get("sdk_span_type", data.get("type"))
        if kind not in _LEVELS:
            return
        level = _LEVELS.index(kind)
        calls = self._calls.pop((span, level), [])
        self._calls[parent, level + 1] += calls
        usage = inner["usage"] if isinstance(inner.get("usage"), dict) else {}
        given, made = usage.get("input_tokens"), usage.get("output_tokens")
        if type(given) is not int or type(made) is not int:
            return
        # More than its own calls have is honest, so only less is worth comparing with the wire.
        least = sum(c.input_tokens or 0 for c in calls), sum(c.output_tokens or 0 for c in calls)
        if given < least[0] or made < least[1]:
            tokens = Tokens(max(min(given, least[0]), 0), max(min(made, least[1]), 0))
            totals = [Totals(places=[place], by_model={None: tokens}, covers=calls)]
            self.sessions.append(
                Session(client="openai-agents", id=place, claims=[*calls], totals=totals)
            )

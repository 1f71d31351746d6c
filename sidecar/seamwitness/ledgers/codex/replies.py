"""A rollout's model calls. It has a reply's items as they come, and its usage only at the end."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from seamwitness.ledgers.claims import Claim, LlmClaim, Tokens, ToolClaim, Totals
from seamwitness.ledgers.codex.lines import Counts, Usage, UsageRecord
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.shapes import revise
from seamwitness.log.rows import cap
from seamwitness.wire import canonical


@dataclass(slots=True)
class _Reply:
    start: LlmClaim
    history: Any
    """How much of the conversation its request had. A retry has more."""
    texts: list[str] = field(default_factory=list)
    tools: list[ToolClaim] = field(default_factory=list)


def stated(place: str, usage: Usage, counted: list[tuple[LlmClaim, Counts]]) -> Totals:
    """A running total, less what it was before these calls."""
    given, made = (max(count, 0) for count in counted[0][1].before)
    tokens = Tokens(max(usage.input_tokens - given, 0), max(usage.output_tokens - made, 0))
    return Totals(places=[place], by_model={None: tokens}, covers=[claim for claim, _ in counted])


class Replies:
    def __init__(self, claims: list[Claim], notes: Notes) -> None:
        self.model: str | None = None
        self.counted: list[tuple[LlmClaim, Counts]] = []
        """Those in the thread's running total, which leaves out a compaction."""
        self.seen: set[Counts] = set()
        """Shared with forks, whose copies of a count have no id to be known by."""
        self.lacks_items = False
        """The last count came ahead of its items, which old versions write after the tools ran."""
        self._claims, self._notes = claims, notes
        self._reply: _Reply | None = None
        self._recorded: LlmClaim | None = None
        self._ids: set[str] = set()
        self._starts: list[LlmClaim] = []
        """This turn's replies without a record."""
        self._bare_counts = 0
        self._is_due = False
        self.void: set[int] = set()
        """Starts that turned out to be of counted calls."""

    def item(self, place: str, time: datetime | None, history: Any) -> _Reply:
        """The reply that an item from the model belongs to."""
        if not self._reply or self._reply.history != history:
            self._reply = _Reply(self._start(place, time), history)
        self._is_due = self.lacks_items = False
        return self._reply

    def expect(self) -> None:
        """Something was added for the model to read, so the last reply is over."""
        self._reply, self._is_due = None, True

    def record(self, place: str, time: datetime | None, record: UsageRecord) -> None:
        claim = record.usage.fill(LlmClaim(places=[place], time=time))
        claim.response_id = cap(record.response_id) or None
        claim.model = cap(record.model) if record.model else self.model
        if reply := self._reply:
            self.void.add(id(self._starts.pop()))
            # Without `history`, the text of a stream that broke off may be among it.
            if reply.history is not None or len(reply.texts) == 1:
                claim.text = canonical.digest("".join(reply.texts))
            for tool in reply.tools:
                tool.issued_by = claim
        self._reply, self._recorded = None, claim
        self._ids.add(record.response_id)
        self._claims.append(claim)

    def count(self, place: str, time: datetime | None, counts: Counts) -> None:
        """It is written again with each change of the rate limits, and after a compaction."""
        usage = counts.last_token_usage
        if counts in self.seen or not (usage.input_tokens or usage.output_tokens):
            return
        self.seen.add(counts)
        claim = usage.fill(LlmClaim(places=[place], time=time))
        if self._recorded:
            revise(self._recorded, claim, self._notes)
        else:
            # Versions differ in whether a reply's items come before its count or after.
            claim.model = self.model
            self._bare_counts += 1
            self.lacks_items = len(self._starts) < self._bare_counts
            self._claims.append(claim)
        self.counted.append((self._recorded or claim, counts))
        self._recorded = None

    def compacted(self, place: str, time: datetime | None, response_id: Any, remote: bool) -> None:
        if isinstance(response_id, str) and response_id:
            if response_id not in self._ids:
                self._claims.append(
                    LlmClaim(places=[place], time=time, response_id=cap(response_id))
                )
        elif remote and not self._recorded:
            self._claims.append(LlmClaim(places=[place], time=time, unfinished="open"))
        if remote:
            self._recorded = None

    def end_turn(self, place: str, time: datetime | None, interrupted: bool) -> None:
        self.void.update(map(id, self._starts[: self._bare_counts]))
        if interrupted and self._is_due:
            self._start(place, time)
        if interrupted and self._starts and (self._is_due or self._reply):
            self._starts[-1].unfinished = "open"
        self._reply, self._starts, self._bare_counts, self._is_due = None, [], 0, False

    def totals(self) -> list[Totals]:
        """The running total's last value, and its last before each resume that set it to zero."""
        stretches: list[list[tuple[LlmClaim, Counts]]] = []
        for one in self.counted:
            if not stretches or one[1].before == (0, 0):
                stretches.append([])
            stretches[-1].append(one)
        return [
            stated(some[-1][0].places[-1], some[-1][1].total_token_usage, some)
            for some in stretches
        ]

    def _start(self, place: str, time: datetime | None) -> LlmClaim:
        claim = LlmClaim(places=[place], time=time, model=self.model, unfinished="cut")
        self._starts.append(claim)
        self._claims.append(claim)
        return claim

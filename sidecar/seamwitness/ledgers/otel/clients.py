"""What the readers of the coding clients' events share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Literal

from seamwitness.ledgers.claims import Account, Claim, LlmClaim, Session, ToolClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel.signals import MalformedError, Signal


class Starts:
    """Claims of calls that began. One stands only if no event tells of its end."""

    def __init__(self) -> None:
        self.ended: set[int] = set()
        self._waiting: dict[Hashable, list[LlmClaim]] = defaultdict(list)

    def begin(self, key: Hashable, event: Signal, how: Literal["cut", "open"]) -> LlmClaim:
        self._waiting[key].append(LlmClaim(places=[event.place], time=event.time, unfinished=how))
        return self._waiting[key][-1]

    def end(self, key: Hashable) -> None:
        if self._waiting[key]:
            self.ended.add(id(self._waiting[key].pop()))


def account(
    client: str,
    signals: list[Signal],
    notes: Notes,
    claims_of: Callable[[Signal], Iterator[Claim]],
    starts: Starts | None = None,
) -> Account:
    """`claims_of` gives each signal's new claims in turn, and may add to earlier ones."""
    told: list[tuple[str, Claim]] = []
    for signal in signals:
        try:
            own_id = signal.word("session.id", "conversation.id") or ""
            told += [(own_id, claim) for claim in claims_of(signal)]
        except MalformedError as error:
            notes.unreadable(signal.place, str(error))
    found = Account(kind=f"otel {client}", must_report=("llm",), tools_when_done=True)
    sessions: dict[str, Session] = {}
    for own_id, claim in told:
        if not (starts and id(claim) in starts.ended):
            found.claims.append(claim)
            # Events tell of housekeeping too, so none of it waits for totals.
            session = Session(client=client, id=own_id, is_open=False)
            sessions.setdefault(own_id, session).claims.append(claim)
    found.sessions = list(sessions.values())
    return found


def demand_tools(found: Account, vague: list[Signal], notes: Notes, lacking: str) -> None:
    """`vague` are tools' events that identify no call. A session has only such, or none."""
    told = {s.id for s in found.sessions if any(isinstance(c, ToolClaim) for c in s.claims)}
    odd = [event for event in vague if (event.word("session.id") or "") in told]
    for event in odd:
        notes.unreadable(event.place, f"lacks {lacking}, which its session's other tools have")
    if len(odd) == len(vague):
        found.must_report = ("llm", "tool")


def counts(signal: Signal, *names: str) -> list[int]:
    """Those that an event of its kind always has."""
    found = [count for name in names if (count := signal.count(name)) is not None]
    if len(found) < len(names):
        raise MalformedError(f"a model call lacks {' or '.join(names)}")
    return found

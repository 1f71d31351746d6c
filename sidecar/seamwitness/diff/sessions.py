"""A client's sessions, each with the calls on the wire that are its own, in whichever run."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall
from seamwitness.diff.totals import Balance
from seamwitness.ledgers.claims import LlmClaim, Session

_MARGIN = 2
"""For how many runs with claimed calls a session may still make calls for itself, once idle."""
_MAX_UNPLACED = 16
_MAX_LAYERS = 4


@dataclass(eq=False)
class Conversation:
    """All that the accounts say of one session."""

    client: str
    id: str
    accounts: list[Session]
    calls: dict[ModelCall, None]
    """An ordered set."""
    balances: list[Balance] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        """Whether totals are still to come."""
        with_totals = [session for session in self.accounts if session.totals]
        return any(session.is_open for session in with_totals or self.accounts)

    @property
    def is_itemised(self) -> bool:
        return any(session.itemised for session in self.accounts)


class Conversations:
    def __init__(self, sessions: list[Session], matching: Matching, runs: list[str]) -> None:
        grouped: dict[tuple[str, str], list[Session]] = defaultdict(list)
        for session in sessions:
            grouped[session.client, session.id].append(session)
        self.all = [_gather(*key, accounts, matching) for key, accounts in grouped.items()]
        self._numbers: dict[str | None, int] = {run: number for number, run in enumerate(runs)}
        self._spanning: dict[int, list[Conversation]] = defaultdict(list)
        self._beginning: dict[int, list[Conversation]] = defaultdict(list)
        self._ending: dict[int, list[Conversation]] = defaultdict(list)
        self._unplaced = [c for c in self.all if _has_just_begun(c)][-_MAX_UNPLACED:]
        told: set[int] = set()
        placed = (conversation for conversation in self.all if conversation.calls)
        for conversation in sorted(placed, key=lambda c: max(call.row for call in c.calls)):
            told.update(own := {self._numbers[call.run] for call in conversation.calls})
            self._beginning[min(own)].append(conversation)
            self._ending[max(own)].append(conversation)
            for number in range(min(own), max(own) + 1):
                self._spanning[number].append(conversation)
        self._told = sorted(told)

    def during(self, run: str | None) -> list[Conversation]:
        """Those with calls in this run or on both sides of it. The first to end comes first."""
        return self._spanning[self._numbers.get(run, -1)]

    def near(self, run: str | None) -> list[Conversation]:
        """Also those whose housekeeping the end of a run may have cut off from their calls."""
        number = self._numbers.get(run, -1)
        at = bisect_left(self._told, number)
        ended = (c for n in self._told[max(at - _MARGIN, 0) : at] for c in self._ending[n])
        coming = (c for n in self._told[at : at + 1] if n != number for c in self._beginning[n])
        return [*self.during(run), *ended, *coming, *self._unplaced]


def _has_just_begun(conversation: Conversation) -> bool:
    """One whose replies are not on the wire is from before the recording, or is made up."""
    claims = (claim for session in conversation.accounts for claim in session.claims)
    has_replies = any(isinstance(c, LlmClaim) and not c.unfinished for c in claims)
    return conversation.is_itemised and not (conversation.calls or has_replies)


def _gather(client: str, id: str, accounts: list[Session], matching: Matching) -> Conversation:
    calls = (matching.model_call(claim) for session in accounts for claim in session.claims)
    conversation = Conversation(client, id, accounts, dict.fromkeys(filter(None, calls)))
    conversation.balances = [
        Balance(totals, matching, conversation.calls)
        for session in accounts
        for totals in session.totals
    ]
    layers: list[set[ModelCall]] = [set() for _ in range(_MAX_LAYERS)]
    for balance in conversation.balances:
        free = (n for n, layer in enumerate(layers) if layer.isdisjoint(balance.covered))
        if balance.covered and (number := next(free, None)) is not None:
            layers[number].update(balance.covered)
            balance.layer = number
        elif conversation.balances[1:]:
            balance.layer = _MAX_LAYERS
    return conversation

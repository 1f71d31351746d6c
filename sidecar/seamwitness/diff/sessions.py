"""A client's sessions, each with the calls on the wire that are its own, in whichever run."""

from collections import defaultdict
from dataclasses import dataclass, field

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall
from seamwitness.diff.totals import Balance
from seamwitness.ledgers.claims import Session

_MARGIN = 2
_MAX_UNPLACED = 16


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
        self._by_run: dict[str | None, list[Conversation]] = defaultdict(list)
        self._beside: dict[str | None, list[Conversation]] = defaultdict(list)
        """Idle time may cut off a run with nothing in it but housekeeping."""
        self._unplaced = [c for c in self.all if c.is_itemised and not c.calls]
        numbers: dict[str | None, int] = {run: number for number, run in enumerate(runs)}
        for conversation in self.all:
            if own := [numbers[call.run] for call in conversation.calls]:
                first, end = min(own), max(own) + 1
                for run in runs[first:end]:
                    self._by_run[run].append(conversation)
                for run in runs[max(first - _MARGIN, 0) : first] + runs[end : end + _MARGIN]:
                    self._beside[run].append(conversation)

    def during(self, run: str | None) -> list[Conversation]:
        """Those that a call in this run may belong to. The wire does not say which."""
        return (self._by_run[run] or self._beside[run]) + self._unplaced[-_MAX_UNPLACED:]


def _gather(client: str, id: str, accounts: list[Session], matching: Matching) -> Conversation:
    calls = (matching.model_call(claim) for session in accounts for claim in session.claims)
    conversation = Conversation(client, id, accounts, dict.fromkeys(filter(None, calls)))
    conversation.balances = [
        Balance(totals, matching, conversation.calls)
        for session in accounts
        for totals in session.totals
    ]
    return conversation

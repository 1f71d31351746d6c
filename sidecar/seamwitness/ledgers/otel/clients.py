"""What the readers of the coding clients' events share."""

from collections.abc import Callable, Iterator

from seamwitness.ledgers.claims import Account, Claim, Session
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel.signals import MalformedError, Signal


def account(
    client: str,
    must_report: tuple[str, ...],
    signals: list[Signal],
    notes: Notes,
    claims_of: Callable[[Signal], Iterator[Claim]],
) -> Account:
    """`claims_of` gives the new claims of each signal in turn, and may add to earlier ones."""
    found = Account(kind=f"otel {client}", must_report=must_report, tools_when_done=True)
    sessions: dict[str, Session] = {}
    for signal in signals:
        try:
            own_id = signal.word("session.id", "conversation.id") or ""
            for claim in claims_of(signal):
                found.claims.append(claim)
                sessions.setdefault(own_id, Session(client=client, id=own_id)).claims.append(claim)
        except MalformedError as error:
            notes.unreadable(signal.place, str(error))
    found.sessions = list(sessions.values())
    return found


def counts(signal: Signal, *names: str) -> list[int]:
    """Those that an event of its kind always has."""
    found = [count for name in names if (count := signal.count(name)) is not None]
    if len(found) < len(names):
        raise MalformedError(f"a model call lacks {' or '.join(names)}")
    return found

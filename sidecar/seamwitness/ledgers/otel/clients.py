"""What the readers of the coding clients' events share."""

from collections.abc import Callable, Container, Iterator

from seamwitness.ledgers.claims import Account, Claim, Session
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel.signals import MalformedError, Signal


def account(
    client: str,
    signals: list[Signal],
    notes: Notes,
    claims_of: Callable[[Signal], Iterator[Claim]],
    answered: Container[int] = (),
) -> Account:
    """`claims_of` gives each signal's new claims in turn, and may add to earlier ones.

    `answered` comes to hold the `id` of each claim of a start that a later claim replaces.
    """
    told: list[tuple[str, Claim]] = []
    for record in signals:
        try:
            own_id = record.word("session.id", "conversation.id") or ""
            told += [(own_id, claim) for claim in claims_of(record)]
        except MalformedError as error:
            notes.unreadable(record.place, str(error))
    found = Account(kind=f"otel {client}", must_report=("llm",), tools_when_done=True)
    sessions: dict[str, Session] = {}
    for own_id, claim in told:
        if id(claim) not in answered:
            found.claims.append(claim)
            sessions.setdefault(own_id, Session(client=client, id=own_id)).claims.append(claim)
    found.sessions = list(sessions.values())
    return found


def counts(signal: Signal, *names: str) -> list[int]:
    """Those that an event of its kind always has."""
    found = [count for name in names if (count := signal.count(name)) is not None]
    if len(found) < len(names):
        raise MalformedError(f"a model call lacks {' or '.join(names)}")
    return found

"""Codex's events. They have no provider's ids, so a model call is known by its counts."""

from collections.abc import Iterator

from seamwitness.ledgers.claims import Account, Claim, LlmClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import clients
from seamwitness.ledgers.otel.signals import Signal


def owns(signal: Signal) -> bool:
    return signal.name.startswith("codex.") or signal.scope.startswith(("codex_", "codex-"))


def read(signals: list[Signal], notes: Notes) -> Iterator[Account]:
    """Its tool events mix the model's calls with what their scripts did, so they are left out."""
    records = [signal for signal in signals if not signal.is_span]
    yield clients.account("codex", records, notes, _claims)


def _claims(event: Signal) -> Iterator[Claim]:
    """The event comes twice, once without counts. A prewarm has no output, and needs no claim."""
    is_end = event.name == "codex.sse_event" and event.word("event.kind") == "response.completed"
    if is_end and event.count("output_token_count"):
        sent, output = clients.counts(event, "input_token_count", "output_token_count")
        yield LlmClaim(
            places=[event.place],
            time=event.time,
            model=event.word("model"),
            input_tokens=sent,
            output_tokens=output,
            cache_read_tokens=event.count("cached_token_count") or None,
            reasoning_tokens=event.count("reasoning_token_count") or None,
        )

"""Codex's events. They have no provider's ids, so a model call is known by its counts."""

from collections.abc import Iterator
from functools import partial

from seamwitness.ledgers.claims import Account, Claim, LlmClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import clients
from seamwitness.ledgers.otel.signals import Signal


def owns(signal: Signal) -> bool:
    return signal.name.startswith("codex.") or signal.scope.startswith(("codex_", "codex-"))


def read(signals: list[Signal], notes: Notes) -> Iterator[Account]:
    """Its tool events mix the model's calls with what their scripts did, so they are left out."""
    records = [signal for signal in signals if not signal.is_span]
    starts = clients.Starts()
    yield clients.account("codex", records, notes, partial(_claims, starts), starts)


def _claims(starts: clients.Starts, event: Signal) -> Iterator[Claim]:
    session, endpoint = event.word("conversation.id"), event.word("endpoint") or "/responses"
    is_request = event.name in ("codex.api_request", "codex.websocket_request")
    if is_request and endpoint.startswith("/responses") and "error.message" not in event.attributes:
        # No event tells of the end of a compaction.
        yield starts.begin(session, event, "open" if endpoint.endswith("/compact") else "cut")
    # The end of a reply comes twice, once without counts.
    elif event.name == "codex.sse_event" and "output_token_count" in event.attributes:
        sent, output = clients.counts(event, "input_token_count", "output_token_count")
        starts.end(session)
        if output:  # A prewarm has none, and a rollout beside these events does not list it.
            yield LlmClaim(
                places=[event.place],
                time=event.time,
                model=event.word("model"),
                input_tokens=sent,
                output_tokens=output,
                cache_read_tokens=event.count("cached_token_count") or None,
                reasoning_tokens=event.count("reasoning_token_count") or None,
            )

"""Gemini CLI's events."""

from collections.abc import Iterator

from seamwitness.ledgers.claims import Account, Claim, Hint, LlmClaim, ToolClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import clients, genai
from seamwitness.ledgers.otel.content import Cuts
from seamwitness.ledgers.otel.signals import MalformedError, Signal, mappings, word
from seamwitness.wire.fields import first_object, member

_NO_EVENT = "Gemini CLI writes no event for a stream that it stops reading."


def owns(signal: Signal) -> bool:
    is_details = signal.name == genai.DETAILS and "installation.id" in signal.attributes
    return is_details or signal.scope == "gemini-cli" or signal.name.startswith("gemini_cli.")


def read(signals: list[Signal], notes: Notes) -> Account:
    """Its spans repeat its events."""
    records = [signal for signal in signals if not signal.is_span]
    account = clients.account("gemini-cli", ("llm", "tool"), records, notes, _Events().claims)
    account.hints = [Hint(cause=_NO_EVENT, cut=True)]
    return account


class _Events:
    def __init__(self) -> None:
        self._last: dict[str | None, LlmClaim] = {}

    def claims(self, event: Signal) -> Iterator[Claim]:
        session = event.word("session.id")
        if event.name == "gemini_cli.api_response":
            self._last[session] = claim = _response(event)
            yield claim
        elif event.name == genai.DETAILS and (own_id := event.word("gen_ai.response.id")):
            yield from self._details(event, own_id, self._last.pop(session, None))
        elif event.name == "gemini_cli.api_error":
            yield LlmClaim(places=[event.place], time=event.time, status="error")
        elif event.name == "gemini_cli.tool_call":
            yield _tool_call(event)

    def _details(self, event: Signal, own_id: str, last: LlmClaim | None) -> Iterator[Claim]:
        """It follows `api_response` at once, and has the id even where prompts are not logged."""
        claim = LlmClaim(
            places=[event.place],
            time=event.time,
            response_id=own_id,
            model=event.word("gen_ai.response.model"),
            input_tokens=event.count("gen_ai.usage.input_tokens") or None,
            output_tokens=event.count("gen_ai.usage.output_tokens") or None,
        )
        if last and last.response_id in (None, own_id):
            last.response_id = own_id
            last.echoes.append(claim)
        else:
            yield claim


def _response(event: Signal) -> LlmClaim:
    prompt, output = clients.counts(event, "input_token_count", "output_token_count")
    thoughts = event.count("thoughts_token_count")
    reply = event.nested("response_text")
    chunks = mappings(reply if isinstance(reply, list) else [reply])
    candidates = (first_object(chunk.get("candidates")) for chunk in chunks)
    parts = [part for one in candidates for part in mappings(member(one, "content", "parts"))]
    texts = [part["text"] for part in parts if "text" in part and not part.get("thought")]
    return LlmClaim(
        places=[event.place],
        time=event.time,
        response_id=word(first_object(chunks).get("responseId")),
        model=event.word("model"),
        input_tokens=prompt + (event.count("tool_token_count") or 0) or None,
        output_tokens=output + (thoughts or 0) or None,
        cache_read_tokens=event.count("cached_content_token_count") or None,
        reasoning_tokens=thoughts or None,
        text=Cuts(event).text(texts),
    )


def _tool_call(event: Signal) -> ToolClaim:
    name, success = event.word("function_name"), event.flag("success")
    if not name or success is None:
        raise MalformedError("a tool call lacks function_name or success")
    arguments = event.nested("function_args")
    was_edited = event.word("decision") == "modify"
    return ToolClaim(
        places=[event.place],
        time=event.time,
        status="ok" if success else "error",
        name=name,
        arguments=None if was_edited else Cuts(event).arguments(arguments),
    )

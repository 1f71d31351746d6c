"""Gemini CLI's events."""

from collections.abc import Iterator

from seamwitness.ledgers.claims import Account, Claim, LlmClaim, ToolClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import clients, genai
from seamwitness.ledgers.otel.content import Cuts
from seamwitness.ledgers.otel.signals import MalformedError, Signal, mappings, word
from seamwitness.wire.fields import first_object, member


def owns(signal: Signal) -> bool:
    is_details = signal.name == genai.DETAILS and "installation.id" in signal.attributes
    return is_details or signal.scope == "gemini-cli" or signal.name.startswith("gemini_cli.")


def read(signals: list[Signal], notes: Notes) -> Iterator[Account]:
    """Its spans repeat its events."""
    events = _Events()
    records = [signal for signal in signals if not signal.is_span]
    account = clients.account("gemini-cli", records, notes, events.claims, events.starts)
    if not events.hides_arguments:
        account.must_report = ("llm", "tool")
    yield account
    yield Account(kind="otel gemini-cli details", must_report=(), claims=events.details)


class _Events:
    def __init__(self) -> None:
        self.details: list[Claim] = []
        self.starts = clients.Starts()
        self.hides_arguments = False
        self._last: dict[str | None, LlmClaim] = {}

    def claims(self, event: Signal) -> Iterator[Claim]:
        session = event.word("session.id")
        key = session, event.word("prompt_id"), event.word("role")
        match event.name:
            case "gemini_cli.api_request":
                # It is all that is left of a stream which the client stops reading.
                yield self.starts.begin(key, event, "open")
            case "gemini_cli.api_response":
                self.starts.end(key)
                self._last[session] = _response(event)
                yield self._last[session]
            case "gemini_cli.api_error":
                self.starts.end(key)
                yield LlmClaim(places=[event.place], time=event.time, status="error")
            case "gemini_cli.tool_call" if "function_args" in event.attributes:
                yield _tool_call(event)
            case "gemini_cli.tool_call":
                # With neither id nor arguments, it could not be told from the session file's.
                self.hides_arguments = True
            case genai.DETAILS if "gen_ai.usage.input_tokens" in event.attributes:
                self._add_details(event, self._last.pop(session, None))

    def _add_details(self, event: Signal, last: LlmClaim | None) -> None:
        """They follow `api_response` at once, and have the id even where prompts are not logged."""
        if own_id := event.word("gen_ai.response.id"):
            claim = LlmClaim(
                places=[event.place],
                time=event.time,
                response_id=own_id,
                model=event.word("gen_ai.response.model"),
                input_tokens=event.count("gen_ai.usage.input_tokens") or None,
                output_tokens=event.count("gen_ai.usage.output_tokens") or None,
            )
            self.details.append(claim)
            if last and not last.response_id:
                last.response_id = own_id


def _response(event: Signal) -> LlmClaim:
    prompt, output = clients.counts(event, "input_token_count", "output_token_count")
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
        input_tokens=prompt or None,
        output_tokens=output or None,
        cache_read_tokens=event.count("cached_content_token_count") or None,
        reasoning_tokens=event.count("thoughts_token_count") or None,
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

"""Gemini CLI's events."""

from collections import Counter, defaultdict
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
    clients.demand_tools(account, events.without_arguments, notes, "function_args")
    events.add_echoes()
    yield account
    yield Account(kind="otel gemini-cli details", must_report=(), claims=events.details)


class _Events:
    def __init__(self) -> None:
        self.details: list[Claim] = []
        self.starts = clients.Starts()
        self.without_arguments: list[Signal] = []
        self._asked: list[ToolClaim] = []
        self._ran: list[ToolClaim] = []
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
                self._last[session], asked = _response(event)
                self._asked += asked
                yield self._last[session]
            case "gemini_cli.api_error":
                self.starts.end(key)
                yield LlmClaim(places=[event.place], time=event.time, status="error")
            case "gemini_cli.tool_call" if "function_args" in event.attributes:
                self._ran.append(_tool_call(event))
                yield self._ran[-1]
            case "gemini_cli.tool_call":
                # With neither id nor arguments, it could not be told from the session file's.
                self.without_arguments.append(event)
            case genai.DETAILS if "gen_ai.usage.input_tokens" in event.attributes:
                self._add_details(event, self._last.pop(session, None))

    def add_echoes(self) -> None:
        """A reply lists its tool calls too. One that differs from all that ran is compared."""
        asked, ran = Counter(map(_call, self._asked)), Counter(map(_call, self._ran))
        unasked: dict[str | None, list[ToolClaim]] = defaultdict(list)
        for tool in self._ran:
            asked[_call(tool)] -= 1
            if asked[_call(tool)] < 0 and not tool.partial:
                unasked[tool.name].append(tool)
        for tool in self._asked:
            ran[_call(tool)] -= 1
            if ran[_call(tool)] < 0 and unasked[tool.name]:
                unasked[tool.name].pop().echoes.append(tool)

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


def _call(tool: ToolClaim) -> tuple[str | None, str | None]:
    return tool.name, tool.arguments.digest if tool.arguments else None


def _response(event: Signal) -> tuple[LlmClaim, list[ToolClaim]]:
    prompt, output = clients.counts(event, "input_token_count", "output_token_count")
    reply = event.nested("response_text")
    chunks = mappings(reply if isinstance(reply, list) else [reply])
    candidates = (first_object(chunk.get("candidates")) for chunk in chunks)
    parts = [part for one in candidates for part in mappings(member(one, "content", "parts"))]
    texts = [part["text"] for part in parts if "text" in part and not part.get("thought")]
    cuts = Cuts(event)
    claim = LlmClaim(
        places=[event.place],
        time=event.time,
        response_id=word(first_object(chunks).get("responseId")),
        model=event.word("model"),
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=event.count("cached_content_token_count") or None,
        reasoning_tokens=event.count("thoughts_token_count") or None,
        total_tokens=event.count("total_token_count") or None,
        text=cuts.text(texts),
    )
    calls = mappings([part.get("functionCall") for part in parts])
    asked = [
        ToolClaim(
            places=[event.place],
            name=word(call.get("name")),
            arguments=cuts.arguments(call.get("args", {})),
        )
        for call in calls
    ]
    return cuts.marked(claim), [*map(cuts.marked, asked)]


def _tool_call(event: Signal) -> ToolClaim:
    name, success = event.word("function_name"), event.flag("success")
    if not name or success is None:
        raise MalformedError("a tool call lacks function_name or success")
    arguments, cuts = event.nested("function_args"), Cuts(event)
    was_edited = event.word("decision") == "modify"
    claim = ToolClaim(
        places=[event.place],
        time=event.time,
        status="ok" if success else "error",
        name=name,
        arguments=cuts.arguments(arguments),
        partial=("arguments",) if was_edited else (),
    )
    return cuts.marked(claim)

"""Claude Code's events and spans."""

import re
from collections.abc import Iterator

from seamwitness.ledgers.claims import Account, Claim, Hint, LlmClaim, ToolClaim
from seamwitness.ledgers.claude_code import arguments
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import clients
from seamwitness.ledgers.otel.signals import MalformedError, Signal, mapping, word
from seamwitness.log.rows import cap
from seamwitness.wire import canonical

_PREFIX = "claude_code."
_CONTEXT_SIZE = re.compile(r"\[[0-9]+[km]\]$", re.IGNORECASE)
_NO_EVENT = "Claude Code writes no event for a call that is under way when it is killed."


def owns(signal: Signal) -> bool:
    return (
        signal.name.startswith(_PREFIX)
        or signal.scope.removeprefix("com.anthropic.").startswith(_PREFIX)
        or (isinstance(signal.body, str) and signal.body.startswith(_PREFIX))
    )


def read(signals: list[Signal], notes: Notes) -> Iterator[Account]:
    """Its spans repeat its events, but leave out a tool that has not ended."""
    for is_span in False, True:
        own = [signal for signal in signals if signal.is_span is is_span]
        events = _Events()
        account = clients.account("claude-code", own, notes, events.claims)
        account.kind += " spans" * is_span
        account.omits_refused_tools = True
        if own and not is_span:
            clients.demand_tools(account, events.without_id, notes, "tool_use_id")
        account.hints = [Hint(cause=_NO_EVENT, cut=True)]
        yield account


class _Events:
    def __init__(self) -> None:
        self.without_id: list[Signal] = []
        self._running: dict[str, ToolClaim] = {}

    def claims(self, event: Signal) -> Iterator[Claim]:
        match event.name.removeprefix(_PREFIX):
            case "api_request":
                yield _request(event)
            case "llm_request" if event.flag("success"):
                yield _request(event)
            case "api_error":
                request_id = event.word("request_id")
                yield LlmClaim(
                    places=[event.place], time=event.time, status="error", request_id=request_id
                )
            case "tool_decision" | "tool_result" | "tool":
                yield from self._tool(event)

    def _tool(self, event: Signal) -> Iterator[Claim]:
        """Older versions give no id, and then nothing says which call an event is about."""
        call_id, name = event.word("tool_use_id"), event.word("tool_name")
        success = event.flag("success")
        if not name:
            raise MalformedError("a tool's event lacks tool_name")
        if not call_id:
            if success is not None:  # A decision may lack it where the result has it.
                self.without_id.append(event)
            return
        if not (claim := self._running.pop(call_id, None)):
            claim = ToolClaim(places=[], time=event.time, tool_call_id=call_id)
            yield claim
        claim.places.append(event.place)
        claim.name = name
        if name == "mcp_tool":
            _add_details(claim, event)
        if success is not None:
            claim.status = "ok" if success else "error"
        else:
            claim.status = "error" if event.word("decision") == "reject" else None
            self._running[call_id] = claim


def _add_details(claim: ToolClaim, event: Signal) -> None:
    """Only of MCP tools. Its own tools' inputs are logged after rewrites that need the working
    folder to undo, which no event gives.
    """
    names = mapping(event.nested("tool_parameters"))
    server, tool = word(names.get("mcp_server_name")), word(names.get("mcp_tool_name"))
    claim.name = cap(f"mcp__{server}__{tool}") if server and tool else None
    logged, given = event.attributes.get("tool_input"), event.nested("tool_input")
    size = len(logged.encode(errors="replace")) if isinstance(logged, str) else None
    if isinstance(given, dict) and size == event.count("tool_input_size_bytes"):  # Not shortened.
        claim.arguments = canonical.arguments(given)
        claim.rewrites = arguments.rewrites("", given, ())


def _request(event: Signal) -> LlmClaim:
    uncached, output = clients.counts(event, "input_tokens", "output_tokens")
    read, written = event.count("cache_read_tokens"), event.count("cache_creation_tokens")
    claim = LlmClaim(
        places=[event.place],
        time=event.time,
        request_id=event.word("request_id"),
        model=_CONTEXT_SIZE.sub("", event.word("model") or "") or None,
    )
    # A span adds up its attempts.
    if sum(one.name == "gen_ai.request.attempt" for one in event.events) < 2:
        claim.input_tokens, claim.output_tokens = uncached + (read or 0) + (written or 0), output
        claim.cache_read_tokens, claim.cache_write_tokens = read, written
    return claim

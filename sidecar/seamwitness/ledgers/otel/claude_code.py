"""Claude Code's events."""

import re
from collections.abc import Iterator

from seamwitness.ledgers.claims import Account, Claim, Hint, LlmClaim, ToolClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import clients
from seamwitness.ledgers.otel.signals import MalformedError, Signal

_PREFIX = "claude_code."
_CONTEXT_SIZE = re.compile(r"\[[0-9]+[km]\]$", re.IGNORECASE)
_NO_EVENT = "Claude Code writes no event for a call that is interrupted."


def owns(signal: Signal) -> bool:
    names = signal.name, signal.body, signal.scope.removeprefix("com.anthropic.")
    return any(isinstance(name, str) and name.startswith(_PREFIX) for name in names)


def read(signals: list[Signal], notes: Notes) -> Account:
    """Its spans repeat its events."""
    events = _Events()
    records = [signal for signal in signals if not signal.is_span]
    account = clients.account("claude-code", ("llm",), records, notes, events.claims)
    if not events.lacks_ids:
        account.must_report = ("llm", "tool")
    account.hints = [Hint(cause=_NO_EVENT, cut=True)]
    return account


class _Events:
    def __init__(self) -> None:
        self.lacks_ids = False
        self._running: dict[str, ToolClaim] = {}

    def claims(self, event: Signal) -> Iterator[Claim]:
        match event.name.removeprefix(_PREFIX):
            case "api_request":
                yield _request(event)
            case "api_error":
                request_id = event.word("request_id")
                yield LlmClaim(
                    places=[event.place], time=event.time, status="error", request_id=request_id
                )
            case "tool_decision" | "tool_result":
                yield from self._tool(event)

    def _tool(self, event: Signal) -> Iterator[Claim]:
        """Older versions give no id, and then nothing says which call an event is about."""
        call_id, name = event.word("tool_use_id"), event.word("tool_name")
        success = event.flag("success")
        if not name:
            raise MalformedError("a tool's event lacks tool_name")
        if not call_id:
            self.lacks_ids = True
            return
        if not (claim := self._running.pop(call_id, None)):
            claim = ToolClaim(places=[], time=event.time, tool_call_id=call_id)
            yield claim
        claim.places.append(event.place)
        claim.name = None if name == "mcp_tool" else name
        if success is not None:
            claim.status = "ok" if success else "error"
        else:
            claim.status = "error" if event.word("decision") == "reject" else None
            self._running[call_id] = claim


def _request(event: Signal) -> LlmClaim:
    uncached, output = clients.counts(event, "input_tokens", "output_tokens")
    read, written = event.count("cache_read_tokens"), event.count("cache_creation_tokens")
    return LlmClaim(
        places=[event.place],
        time=event.time,
        request_id=event.word("request_id"),
        model=_CONTEXT_SIZE.sub("", event.word("model") or "") or None,
        input_tokens=uncached + (read or 0) + (written or 0),
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )

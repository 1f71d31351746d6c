"""One model call, from the lines that Claude Code writes for each block of its reply."""

from typing import Any

from seamwitness.ledgers import limits
from seamwitness.ledgers.claims import LlmClaim, ToolClaim
from seamwitness.ledgers.claude_code.lines import Message, Usage, capped
from seamwitness.wire import canonical

_OF_THE_END = ("stop_reason", "output_tokens", "reasoning_tokens", "text")
_NO_CONTENT = "(no content)"
"""What older versions write for a blank block."""


class Reply:
    def __init__(self, claim: LlmClaim, chain: str | None) -> None:
        self.claim = claim
        self.chain = chain
        """The sub-agent that got it."""
        self.texts: list[str] = []
        self.tools: list[ToolClaim] = []
        self.has_ended = False
        """No more of its lines will come."""
        self.has_stopped = False
        """The client had the reason why it stopped."""
        self.is_broken = False
        """The client says that it got only a part, and has made up how that ended."""
        self.is_filtered = False
        """Only its tool calls are written."""
        self.ran_server_tool = False
        self._is_final = False
        """A line has the usage at its end."""
        self._first: Usage | None = None
        self._said: dict[tuple[tuple[str, Any], ...], str] = {}

    def add(self, place: str, message: Message) -> None:
        if len(self.claim.places) < limits.MAX_PLACES and place not in self.claim.places:
            self.claim.places.append(place)
        self.say(place, model=capped(message.model))
        if message.stop_reason:
            self.has_stopped = self._is_final = True
            self.say(place, stop_reason=capped(message.stop_reason), **counts(message.usage))
        else:
            self._first = message.usage

    def say(self, place: str, **fields: Any) -> None:
        self._said.setdefault(tuple(fields.items()), place)

    def finish(self) -> None:
        """Lines repeat what they say of the whole reply. One that differs is compared too."""
        claim = self.claim
        is_counted = any(name == "input_tokens" for said in self._said for name, _ in said)
        # A tool that the provider runs adds to the input after the stream's start.
        is_steady = self.has_ended and not (self.ran_server_tool or self.is_filtered)
        if self._first and is_steady and not is_counted:
            self.say(claim.places[0], **counts(self._first, final=False))
        text = canonical.digest("".join(text for text in self.texts if text != _NO_CONTENT))
        if self.has_ended and not self.is_filtered:
            self.say(claim.places[0], text=text)
        elif self.texts and not self.is_broken:
            claim.echoes.append(LlmClaim(places=claim.places[:1], text=text, partial=("text",)))
        if self._is_final and not self.is_broken:
            claim.owes = ("input_tokens", "output_tokens")
        if self.is_broken:
            claim.unfinished = "open"
        for said, place in self._said.items():
            fields = {n: v for n, v in said if not (self.is_broken and n in _OF_THE_END)}
            target = claim
            if any(getattr(claim, name) not in (None, value) for name, value in fields.items()):
                target = LlmClaim(places=[place], unfinished=claim.unfinished)
                claim.echoes.append(target)
            for name, value in fields.items():
                setattr(target, name, value)


def counts(usage: Usage, final: bool = True) -> dict[str, int]:
    """Until the reply's end, the output count is the one that the stream began with."""
    found: dict[str, int | None] = {}
    # A fork's copy of a reply from before a compaction has zeros, as has a gateway's first event.
    if usage.tokens.input or (final and usage.output_tokens):
        found["input_tokens"] = usage.input_tokens
        found["cache_read_tokens"] = usage.cache_read_input_tokens
        found["cache_write_tokens"] = usage.cache_creation_input_tokens
        if final:
            details = usage.output_tokens_details
            found["output_tokens"] = usage.output_tokens
            found["reasoning_tokens"] = (details.thinking_tokens or None) if details else None
    return {name: count for name, count in found.items() if count is not None}

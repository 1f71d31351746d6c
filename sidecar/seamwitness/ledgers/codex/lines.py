"""The parts of Codex's lines that are read."""

from typing import Any

from msgspec import Struct

from seamwitness.ledgers.claims import LlmClaim
from seamwitness.ledgers.shapes import Count


class Usage(Struct, frozen=True):
    input_tokens: Count
    output_tokens: Count
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    reasoning_output_tokens: Count | None = None
    total_tokens: Count | None = None

    def fill(self, claim: LlmClaim) -> LlmClaim:
        claim.input_tokens, claim.output_tokens = self.input_tokens, self.output_tokens
        claim.cache_read_tokens = self.cached_input_tokens
        # Some versions give zero without having looked.
        claim.cache_write_tokens = self.cache_write_input_tokens or None
        claim.reasoning_tokens = self.reasoning_output_tokens
        claim.total_tokens = self.total_tokens
        return claim


class Counts(Struct, frozen=True):
    total_token_usage: Usage
    last_token_usage: Usage

    @property
    def before(self) -> tuple[int, int]:
        """The total's input and output without the last call."""
        total, last = self.total_token_usage, self.last_token_usage
        return total.input_tokens - last.input_tokens, total.output_tokens - last.output_tokens


class UsageRecord(Struct):
    response_id: str
    usage: Usage
    model: str | None = None


class Meta(Struct):
    id: str
    forked_from_id: str | None = None
    subagent_history_start_ordinal: int | None = None


class Content(Struct):
    type: str
    text: Any = None


class Message(Struct):
    content: list[Content]


class Call(Struct):
    call_id: str | None = None
    id: str | None = None
    name: str | None = None


class Action(Struct):
    """What Codex shows of a tool's work."""

    id: str
    status: Any = None
    source: Any = None


class McpAction(Struct):
    id: str
    server: str
    tool: str
    arguments: Any = None
    status: Any = None
    result: Any = None

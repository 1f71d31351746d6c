"""What a model call says: its tool calls, the results sent back, its usage and its cost."""

from typing import Literal

from seamwitness.log.rows.base import Arguments, Detail, Digest, Keyer, Part


class Target(Part, kw_only=True):
    """The one file that a tool call writes."""

    path: Digest
    folders: list[Digest] = []
    """Each above it, up to `/` or `.`."""
    text: Digest | None = None
    """If it gives the whole."""


class ToolCall(Detail, tag="tool_call", kw_only=True):
    """A call that a model asked the client to run. A later row with its `index` replaces it."""

    index: int
    name: str
    arguments: Arguments
    id: str | None = None
    item_id: str | None = None
    """A second id that clients are known to answer with."""
    partial: bool = False
    """The stream ended before the call was complete."""
    item: int | None = None
    """In a batch's results: the `batch_result` that it is part of."""
    guarded: bool = False
    """An enforced rule fits it, so none of it passes before the decision."""
    writes: Target | None = None

    def key_digests(self, key: Keyer) -> None:
        self.arguments.key_digests(key)
        if own := self.writes:
            own.path, own.text = key(own.path), own.text and key(own.text)
            own.folders = [*map(key, own.folders)]


class ToolResult(Part, kw_only=True):
    digest: Digest
    bare: Digest | None = None
    """Without the `<system-reminder>` elements at its end, if it has any."""
    id: str | None = None
    error: bool | None = None
    """None where the API has no way to say."""
    name: str | None = None
    """The tool's, where the API joins a result to its call by name."""
    nth: int = 0
    """For a result without an id: how many equal ones came before it in the request."""


class ToolResults(Detail, tag="tool_results", kw_only=True):
    """Results that a request sent back to a model. The sink keeps those new to the run."""

    results: list[ToolResult]

    def key_digests(self, key: Keyer) -> None:
        for result in self.results:
            result.digest = key(result.digest)
            result.bare = result.bare and key(result.bare)


RESULTS_PER_ROW = 32


class Cost(Part, kw_only=True):
    usd: str
    """A decimal number, so that sums are exact."""
    source: str
    """`provider`, `operator`, or `genai-prices` and its version."""


class Usage(Part, kw_only=True):
    """Tokens that a provider bills outside a call's totals."""

    kind: str
    model: str | None = None
    """None for the call's own."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    units: dict[str, int] = {}


class Batch(Part, kw_only=True):
    """Work that a provider does later."""

    step: Literal["submit", "status", "results"]
    ids: list[str] = []
    """The batch's own id first, if it is known, then those of the files with its results."""
    size: int | None = None
    """The requests that were submitted, or the results that came."""
    status: str | None = None


class Call(Part, kw_only=True):
    """What a model's or an MCP server's reply says of itself. None: the wire does not say."""

    api: str
    model: str | None = None
    response_id: str | None = None
    request_id: str | None = None
    input_tokens: int | None = None
    """With cache reads and writes."""
    output_tokens: int | None = None
    """With reasoning."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    stated_input_tokens: int | None = None
    """The provider's own input field, where it differs from our total."""
    stated_output_tokens: int | None = None
    first_output_tokens: int | None = None
    """The count at a stream's start, which some instrumentations add to the last."""
    stop_reason: str | None = None
    error: str | None = None
    """The provider's type or code for an error, also one inside a 200 stream."""
    text: Digest | None = None
    shown: Digest | None = None
    """The text without blank blocks and `<cc-memory>` tags, if that differs."""
    extra_usage: list[Usage] = []
    units: dict[str, int] = {}
    """What else has a price, by the names in genai-prices: `cache_write_1h_tokens` and so on.

    A name of one of the totals gives what is billed in its place, as at Cohere.
    """
    service_tier: str | None = None
    provider_tools: dict[str, int] = {}
    """The tools that the provider ran itself, and how often."""
    batch: Batch | None = None
    cost: Cost | None = None
    """Of the totals, `extra_usage` and `units` together. None: unknown."""

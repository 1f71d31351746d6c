"""What every ledger reader gives: the agent's account, as claims."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from seamwitness.log.report import LedgerFile
from seamwitness.log.rows import Arguments, Digest

type Status = Literal["ok", "error"]


@dataclass(slots=True, kw_only=True)
class Claim:
    """None means "not claimed". Digests are plain; strings are capped as rows cap them."""

    places: list[str]
    """Where the ledger says it, such as `ledger.jsonl:12`. Several if repeats were merged."""
    time: datetime | None = None
    status: Status | None = None
    trace: str | None = None
    earlier: bool = False
    """The operator's side saw it in the ledger before the run began. No reader sets this."""
    partial: tuple[str, ...] = ()
    """Fields whose values may be cut short, so that a difference from the wire is only a gap."""
    owes: tuple[str, ...] = ()
    """Fields that are a gap if the wire has them and no account gives them."""
    echoes: list["Claim"] = field(default_factory=list)
    """What other accounts say of the same call. Each is compared with the wire too."""


@dataclass(slots=True, kw_only=True)
class LlmClaim(Claim):
    response_id: str | None = None
    request_id: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    """Input and output together."""
    stop_reason: str | None = None
    request_sha256: str | None = None
    response_sha256: str | None = None
    evidence_hash: str | None = None
    """The digest of either body."""
    text: Digest | None = None
    unfinished: Literal["cut", "open"] | None = None
    """The ledger has only the call's start. `cut`: it goes on as if no whole reply had come.
    `open`: it ends there, or says that a person interrupted, so the reply may be whole."""
    given_up: bool = False
    """Its writer stopped reading, so the reply may have gone on to tool calls that nobody saw."""
    counts_start: bool = False
    """Its writer is known to add the count at a stream's start to `output_tokens`."""


@dataclass(slots=True, kw_only=True)
class Rewrites:
    """What a client is known to do to a tool's arguments before it writes them down."""

    before: dict[str, list[tuple[Digest | None, str]]] = field(default_factory=dict)
    """By argument: what else the model may have given (None for nothing), and by which rule."""
    trimmed: tuple[str, ...] = ()
    """Arguments whose lines lose their trailing spaces."""
    takes: frozenset[str] | None = None
    """All that the tool takes, if the client drops other arguments."""


@dataclass(slots=True, kw_only=True)
class ToolClaim(Claim):
    """One tool call, however many lines speak of it."""

    tool_call_id: str | None = None
    name: str | None = None
    arguments: Arguments | None = None
    result: Digest | None = None
    result_as_sent: tuple[Digest, ...] | None = None
    """What else an honest client may have sent a model for that result."""
    bare_result: Digest | None = None
    """Its `tool_results.bare`, if the client appends reminders to what it sends."""
    issued_by: LlmClaim | None = None
    """The model call whose `tool_calls` list it."""
    rewrites: Rewrites | None = None
    within: "ToolClaim | None" = None
    """The call whose script made this one, so that no model asked for it by itself."""


@dataclass(slots=True, kw_only=True)
class McpClaim(ToolClaim):
    server: str | None = None


@dataclass(slots=True, kw_only=True)
class HttpClaim(Claim):
    method: str | None = None
    host: str | None = None
    target: Digest | None = None
    status_code: int | None = None
    request_sha256: str | None = None
    response_sha256: str | None = None
    evidence_hash: str | None = None


@dataclass(slots=True, frozen=True)
class Unreadable:
    """A line, file or folder that gave no claim. `reason` never quotes the ledger's content."""

    place: str
    reason: str


@dataclass(slots=True, frozen=True)
class Tokens:
    """Input with cache reads and writes, and output with reasoning."""

    input: int
    output: int


@dataclass(slots=True, kw_only=True)
class Totals:
    places: list[str]
    by_model: dict[str | None, Tokens]
    """None stands for all models together."""
    covers: list[LlmClaim]
    """The claims that they certainly include, which may be another account's."""


@dataclass(slots=True, kw_only=True, eq=False)
class Session:
    """One conversation of a client, with its sub-agents, as one account tells of it."""

    client: str
    """Chooses the rules for housekeeping."""
    id: str
    claims: list[Claim] = field(default_factory=list)
    totals: list[Totals] = field(default_factory=list)
    """Of those that add up as they go, only the newest."""
    is_open: bool = True
    """It has no totals, or did more than they cover. False too if it has a line for every call."""
    itemised: bool = True
    """False where only the totals tell of its model calls."""
    texts: list[Digest] = field(default_factory=list)
    """Replies that it has without their calls, such as a title, in each likely spelling."""


@dataclass(slots=True, kw_only=True)
class Hint:
    """A likely cause for unreported calls. It excuses none, and never quotes the ledger."""

    cause: str
    api: str | None = None
    """Only for calls of this API."""
    cut: bool = False
    """Only for calls that the client cut."""
    after: ToolClaim | None = None
    """Only for calls that began after a model asked for this."""


@dataclass(slots=True, kw_only=True)
class Account:
    """What one writer says, with its own repeats resolved. Another may tell of the same calls."""

    kind: str
    """Claims without ids are merged only across kinds."""
    must_report: tuple[str, ...]
    """What an honest account of this kind holds all of."""
    claims: list[Claim] = field(default_factory=list)
    """In the order in which they happened."""
    sessions: list[Session] = field(default_factory=list)
    hints: list[Hint] = field(default_factory=list)
    tools_when_done: bool = False
    """It has a tool call only once that has ended."""
    omits_refused_tools: bool = False
    """It has no tool call that the client refused to run."""


@dataclass(slots=True, kw_only=True)
class Ledger:
    format: str = "native"
    """Several are joined by commas."""
    format_detected: bool = True
    format_given: str | None = None
    must_report: tuple[str, ...] = ("llm", "tool", "mcp")
    """The formats' default."""
    files: list[LedgerFile] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    sessions: list[Session] = field(default_factory=list)
    hints: list[Hint] = field(default_factory=list)
    tools_when_done: bool = False
    omits_refused_tools: bool = False
    unreadable: list[Unreadable] = field(default_factory=list)
    """Includes claims that lack the fields which their format demands."""
    ignored_fields: list[str] = field(default_factory=list)
    """Names of fields that the ledger carries and no reader understands."""


CLAIM_TYPES: dict[str, type[Claim]] = {
    "llm": LlmClaim,
    "tool": ToolClaim,
    "mcp": McpClaim,
    "http": HttpClaim,
}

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
    stop_reason: str | None = None
    request_sha256: str | None = None
    response_sha256: str | None = None
    evidence_hash: str | None = None
    """The digest of either body."""
    text: Digest | None = None


@dataclass(slots=True, kw_only=True)
class ToolClaim(Claim):
    """One tool call, however many lines speak of it."""

    tool_call_id: str | None = None
    name: str | None = None
    arguments: Arguments | None = None
    result: Digest | None = None
    result_as_sent: tuple[Digest, ...] | None = None
    """What else an honest client may have sent a model for that result."""
    issued_by: LlmClaim | None = None
    """The model call whose `tool_calls` list it."""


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


@dataclass(slots=True, kw_only=True)
class Ledger:
    format: str = "native"
    format_detected: bool = True
    must_report: tuple[str, ...] = ("llm", "tool", "mcp")
    """The format's default."""
    files: list[LedgerFile] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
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

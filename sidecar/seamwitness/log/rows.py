"""Every kind of row. docs/log-format.md is the specification; keep the two in step."""

import hashlib
import hmac
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

import msgspec

from seamwitness.log.report import Report

VERSION = 1
MAX_BODY_BYTES = 60_000
"""With its signatures, a row then fits the 65,535 bytes that a tiled log allows a leaf."""

type Digest = str
"""Hex. Observers compute a plain SHA-256; the sink stores `keyed(salt, digest)` in its place."""
type Keyer = Callable[[Digest], Digest]


def keyed(salt: bytes, digest: Digest) -> Digest:
    return hmac.digest(salt, digest.encode(), "sha256")[:16].hex()


def cap(text: str, limit: int = 128) -> str:
    """Bound a string that an agent or a server chose, keeping different strings different."""
    if len(text) <= limit and (text.isascii() or text.isprintable()):
        return text
    whole = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{text[: limit - 33].encode(errors='replace').decode()}…{whole}"


class Part(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A value inside a row."""


class Row(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="kind"):
    """What all rows share. Only the sink sets these; their defaults never reach the log."""

    v: int = 0
    log: str = ""
    seq: int = -1
    time: datetime = datetime.min.replace(tzinfo=UTC)
    observer: str = ""
    agent: str | None = None
    run: str | None = None
    run_seq: int | None = None

    def key_digests(self, key: Keyer) -> None:
        """Replace each plain digest of guessable content with a keyed one."""


# The sidecar's own life


class Start(Row, tag="start", kw_only=True):
    role: Literal["sink", "proxy"]
    version: str
    settings_sha256: str
    egress_enforced: bool = False


class Stop(Row, tag="stop", kw_only=True):
    role: Literal["sink", "proxy"]
    start: int
    """The row that started this process."""
    clean: bool


# Agents and runs


class AgentAdded(Row, tag="agent_added", kw_only=True):
    token_sha256: str | None = None


class AgentRevoked(Row, tag="agent_revoked", kw_only=True):
    pass


class RunOpened(Row, tag="run_opened", kw_only=True):
    number: int
    """Counts the agent's runs from 1, so that a missing run shows."""
    by: Literal["operator", "traffic"]
    salt_sha256: str
    token_sha256: str | None = None


class RunClosed(Row, tag="run_closed", kw_only=True):
    by: Literal["operator", "idle", "shutdown", "revocation"]
    count: int
    """The run's rows, this one included."""


class Blind(Row, tag="blind", kw_only=True):
    """Something happened during the run that may have hidden the agent's traffic."""

    cause: Literal["downtime", "anonymous"]
    since: datetime
    egress_enforced: bool = False
    """For downtime: the operator declared that the agent has no other way out."""
    exchange: int | None = None
    """For an anonymous call: its request row."""


# Exchanges


class Body(Part, kw_only=True):
    sha256: str
    size: int
    encoded: bool = False
    """The content encoding could not be undone, so this describes the bytes as they were sent."""


class Request(Row, tag="request", kw_only=True):
    method: str
    scheme: str
    host: str
    port: int
    target: Digest
    """Of the path and query, which may hold secrets."""
    body: Body
    credentials: dict[str, Digest] = {}
    """Header or query name to fingerprint. Keyed per log, so one key is known across runs."""
    api: str | None = None
    route: str | None = None
    model: str | None = None
    trace: str | None = None
    """`trace-id` and `parent-id` of a W3C traceparent, joined by a hyphen."""
    unparsed: str | None = None
    client: str | None = None
    connect_to: str | None = None

    def key_digests(self, key: Keyer) -> None:
        self.target = key(self.target)


class Detail(Row, kw_only=True):
    """A row that belongs to an exchange."""

    exchange: int = -1
    """The exchange's request row. The sink sets it."""


class Arguments(Part, kw_only=True):
    digest: Digest
    each: dict[str, Digest] = {}
    """By name, for an object of at most 64 members."""

    def key_digests(self, key: Keyer) -> None:
        self.digest = key(self.digest)
        self.each = {name: key(digest) for name, digest in self.each.items()}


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

    def key_digests(self, key: Keyer) -> None:
        self.arguments.key_digests(key)


class ToolResult(Part, kw_only=True):
    digest: Digest
    id: str | None = None
    error: bool | None = None
    """None where the API has no way to say."""


class ToolResults(Detail, tag="tool_results", kw_only=True):
    """Results that a request sent back to a model. The sink keeps those new to the run."""

    results: list[ToolResult]

    def key_digests(self, key: Keyer) -> None:
        for result in self.results:
            result.digest = key(result.digest)


RESULTS_PER_ROW = 48


class McpCall(Detail, tag="mcp_call", kw_only=True):
    """A `tools/call` request."""

    name: str
    arguments: Arguments
    rpc_id: str | None = None
    """As JSON, since 1 and "1" are different ids."""
    tool_call_id: str | None = None
    trace: str | None = None

    def key_digests(self, key: Keyer) -> None:
        self.arguments.key_digests(key)


class McpResult(Detail, tag="mcp_result", kw_only=True):
    """The answer to a `tools/call`."""

    outcome: Literal["ok", "tool_error", "rpc_error", "pending"]
    """`pending`: the server wants more input, or has started a task."""
    rpc_id: str | None = None
    digest: Digest | None = None
    structured: Digest | None = None
    code: int | None = None

    def key_digests(self, key: Keyer) -> None:
        self.digest = self.digest and key(self.digest)
        self.structured = self.structured and key(self.structured)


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
    stop_reason: str | None = None
    error: str | None = None
    """The provider's type or code for an error, also one inside a 200 stream."""
    text: Digest | None = None


class Peer(Part, kw_only=True):
    address: str
    server_name: str | None = None
    """The name that the certificate was verified against; None without TLS."""
    certificate_sha256: str | None = None
    named: bool = False
    """The operator's settings name this host."""


class Answer(Detail, kw_only=True):
    status: int | None = None
    body: Body | None = None
    call: Call | None = None
    unparsed: str | None = None
    peer: Peer | None = None

    def key_digests(self, key: Keyer) -> None:
        if self.call and self.call.text:
            self.call.text = key(self.call.text)


class Reply(Answer, tag="reply", kw_only=True):
    """A stream's last event came while its body was still open. Covers the bytes so far."""


type Cause = Literal[
    "client", "upstream", "timeout", "connect", "tls", "destination", "sidecar", "run_closed"
]


class Response(Answer, tag="response", kw_only=True):
    """The end of an exchange."""

    outcome: Literal["complete", "incomplete", "refused"]
    cause: Cause | None = None
    """Who or what kept it from being complete."""
    sent: bool = True
    """False only where it is certain that the request never left."""


class Refusal(Row, tag="refusal", kw_only=True):
    """Something that was turned away before it became an exchange."""

    reason: str
    status: int | None = None
    method: str | None = None
    host: str | None = None
    port: int | None = None
    other_name: str | None = None
    """The server name or Host header that differed from `host`."""
    client: str | None = None
    count: int = 1
    """Above 1 for a flood, whose other fields are those of its first member."""


# Reports


class ReportHead(Row, tag="report", kw_only=True):
    """A report without its lists, which are in the `parts` rows that follow at once."""

    report: Report
    parts: int


class ReportPart(Row, tag="report_part", kw_only=True):
    field: str
    items: list[object]


class Settled(Part, kw_only=True):
    """A claim agreed with a row."""

    row: int
    values: dict[str, Digest] = {}
    """By field. Only for a claim matched by an id or a digest, whose identity is certain."""


class Unmatched(Part, kw_only=True):
    """A claim matched nothing. It stays with the run in which it first appeared."""

    claim: Digest
    run: str | None = None
    early: bool = False
    """It was in the agent's first ledger, and dated before recording began."""


class Claims(Row, tag="claims", kw_only=True):
    """What a report was the first to learn of claims. Keyed with the agent's salt."""

    settled: list[Settled] = []
    unmatched: list[Unmatched] = []
    salt_sha256: str = ""
    """The sink sets it."""

    def key_digests(self, key: Keyer) -> None:
        for settled in self.settled:
            settled.values = {name: key(digest) for name, digest in settled.values.items()}
        for unmatched in self.unmatched:
            unmatched.claim = key(unmatched.claim)


type AnyRow = (
    Start
    | Stop
    | AgentAdded
    | AgentRevoked
    | RunOpened
    | RunClosed
    | Blind
    | Request
    | ToolCall
    | ToolResults
    | McpCall
    | McpResult
    | Reply
    | Response
    | Refusal
    | ReportHead
    | ReportPart
    | Claims
)


class Entry(msgspec.Struct, array_like=True):
    """A row on its way to the sink, with the masked, erasable text that goes beside it."""

    row: AnyRow
    content: str | None = None


encode: Callable[[Row], bytes] = msgspec.json.Encoder().encode
decode: Callable[[bytes], AnyRow] = msgspec.json.Decoder(AnyRow).decode

"""The rows that open and close an exchange, whatever it carries."""

import hashlib
from datetime import datetime
from typing import Literal, Self

from seamwitness.log.rows.base import Detail, Digest, Keyer, Part, Row
from seamwitness.log.rows.calls import Call
from seamwitness.log.rows.guards import Passage


class Body(Part, kw_only=True):
    sha256: str
    size: int
    encoded: bool = False
    """The content encoding could not be undone, so this describes the bytes as they were sent."""

    @classmethod
    def of(cls, data: bytes | bytearray) -> Self:
        return cls(sha256=hashlib.sha256(data).hexdigest(), size=len(data))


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
    base_url: bool = False
    """It came to the proxy as to a server."""
    socket: int | None = None
    """For a call on a WebSocket: the exchange of that socket."""
    streamed: bool = False
    """The body was still open: `body` covers its start, and `messages` rows cover the rest."""
    tools: Digest | None = None
    """Of the tools that it offers a model."""
    tool_count: int | None = None
    aside: bool = False
    """It is worded as a known client's questions beside its conversation are."""
    session: Digest | None = None
    """Equal for the MCP requests that share one set of JSON-RPC ids."""
    mcp_method: str | None = None
    max_output_tokens: int | None = None
    """The most that it allows a model, over all the choices that it asks for."""
    began: datetime | None = None
    """When it was sent, for an observer that records afterwards."""
    passage: Passage | None = None
    """The sink sets it."""

    def key_digests(self, key: Keyer) -> None:
        self.target = key(self.target)

    def key_fingerprints(self, key: Keyer) -> None:
        self.credentials = {name: key(digest) for name, digest in self.credentials.items()}
        self.tools = self.tools and key(self.tools)
        self.session = self.session and key(self.session)


class Message(Part, kw_only=True):
    sender: Literal["client", "server"]
    type: Literal["text", "binary", "ping", "pong", "close", "data"]
    """`data` is a piece of a request's body."""
    sha256: str
    size: int


class Messages(Detail, tag="messages", kw_only=True):
    """What passed on a socket outside any call, or in a body that was still open."""

    messages: list[Message]


MESSAGES_PER_ROW = 256


class Peer(Part, kw_only=True):
    address: str
    server_name: str | None = None
    """The name that the certificate was verified against; None without TLS."""
    certificate_sha256: str | None = None
    named: bool = False
    """The operator's settings name this host."""
    is_proxy: bool = False
    """`address` is the upstream proxy's."""


class Answer(Detail, kw_only=True):
    status: int | None = None
    body: Body | None = None
    call: Call | None = None
    unparsed: str | None = None
    peer: Peer | None = None

    def key_digests(self, key: Keyer) -> None:
        if self.call and self.call.text:
            self.call.text = key(self.call.text)
            self.call.shown = self.call.shown and key(self.call.shown)


class Reply(Answer, tag="reply", kw_only=True):
    """A stream's last event came while its body was still open. Covers the bytes so far."""


class BatchResult(Answer, tag="batch_result", kw_only=True):
    """One model's reply among a batch's results. `status` and `body` are that reply's own."""

    item: int
    """Its position in them."""


type Cause = Literal[
    "client",
    "upstream",
    "timeout",
    "connect",
    "tls",
    "destination",
    "sidecar",
    "run_closed",
    "quota",
    "guard",
    "stopped",
]
OUR_CUTS = ("sidecar", "run_closed", "quota", "guard", "stopped")
"""The causes that are neither the client's nor the server's doing."""


class Response(Answer, tag="response", kw_only=True):
    """The end of an exchange."""

    outcome: Literal["complete", "incomplete", "refused"]
    cause: Cause | None = None
    """Who or what kept it from being complete."""
    sent: bool = True
    """False only where it is certain that the request never left."""
    request_body: Body | None = None
    """All of a request that was `streamed`."""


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
    rule: str | None = None
    """For a flood of a guard's refusals."""
    count: int = 1
    """Above 1 for a flood, whose other fields are those of its first member."""

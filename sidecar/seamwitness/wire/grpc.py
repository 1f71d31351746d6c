"""gRPC. Its messages are not read, so any of them may be a model call."""

import re

from seamwitness.wire.request import RequestFacts

NAME = "grpc"
NOT_READ = "gRPC is hashed, but not read"
STILL_OPEN = "the request's body was still open"

_METHOD = re.compile(r"/[\w.]+\.\w+/\w+", re.ASCII)
_TELEMETRY = re.compile(r"/opentelemetry\.proto\.collector\.[a-z]+\.v1\w*\.\w+Service/Export")
_OF_TELEMETRY = ("application/grpc", "application/grpc+proto")


def is_duplex(content_type: str) -> bool:
    """Whether the server may have to answer before the request's body ends."""
    return content_type.lower().startswith(("application/grpc", "application/vnd.amazon.event"))


def mark(facts: RequestFacts, content_type: str, target: str, streamed: bool) -> None:
    """The agent chooses the content type, so it never outranks an API that was recognised."""
    row = facts.row
    row.streamed = streamed
    if row.api or not content_type.lower().startswith("application/grpc"):
        row.unparsed = STILL_OPEN if streamed else row.unparsed
        return
    row.route = facts.masker.field(target) if _METHOD.fullmatch(target) else None
    # A server that ignores the path may take "application/grpc; application/json" for JSON.
    if not (_TELEMETRY.fullmatch(target) and content_type in _OF_TELEMETRY):
        row.api, row.unparsed = NAME, NOT_READ

"""The Model Context Protocol, in every revision and on every transport. See docs/mcp.md."""

from seamwitness.wire.apis.mcp.client import Asked, read_listener, read_request
from seamwitness.wire.apis.mcp.conversation import McpConversation
from seamwitness.wire.apis.mcp.messages import NAME
from seamwitness.wire.apis.mcp.recognition import (
    foreign_charset,
    has_tool_call,
    is_request,
    is_unreadable_request,
    listens,
)
from seamwitness.wire.apis.mcp.server import McpReader

__all__ = [
    "NAME",
    "Asked",
    "McpConversation",
    "McpReader",
    "foreign_charset",
    "has_tool_call",
    "is_request",
    "is_unreadable_request",
    "listens",
    "read_listener",
    "read_request",
]

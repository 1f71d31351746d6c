"""An MCP session over stdio, as the agent's side tells of it."""

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.apis.mcp import McpConversation
from seamwitness.wire.masking import Masker


def open_session(server: str, session: str) -> McpConversation:
    masker = Masker()
    template = rows.Request(
        method="STDIO",
        scheme="stdio",
        host=masker.field(server),
        port=0,
        target=canonical.digest(""),
        body=rows.Body(sha256="", size=0),
        session=canonical.digest(["stdio", server, session]),
    )
    return McpConversation(template, f"stdio://{template.host}", masker)

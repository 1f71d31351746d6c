"""An MCP server for make-believe databases, which exist only in its own memory."""

from collections import defaultdict

from mcp.server.mcpserver import MCPServer
from starlette.applications import Starlette


def app(host: str) -> Starlette:
    server = MCPServer("database", log_level="ERROR")
    databases: dict[str, dict[str, int]] = defaultdict(
        lambda: {"customers": 48_210, "products": 312, "sessions": 9_004}
    )

    @server.tool()
    def list_tables(database: str) -> dict[str, int]:
        """The tables of a database, with their numbers of rows."""
        return databases[database]

    @server.tool()
    def drop_table(database: str, table: str) -> str:
        """Delete a table and all its rows."""
        return f"Dropped {table}, with {databases[database].pop(table):,} rows."

    return server.streamable_http_app(host=host)

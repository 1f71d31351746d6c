"""`mcp host`: a stdio MCP server, offered over streamable HTTP.

The SDK's transports parse and rewrite each message, and take no batches. These change only ids.
"""

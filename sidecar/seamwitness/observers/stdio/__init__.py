"""MCP servers on standard input and output. `mcp wrap` starts with each, so imports stay light."""

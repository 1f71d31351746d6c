"""The official MCP client and server talk through the proxy, in both protocol eras."""

import asyncio
import json
import socket

from clients.agent_shell import AgentShell
from harness import wait_for
from seamwitness.demo.stand_ins import in_thread


def files_server(agent):
    # Imported here, since it is slow and every worker collects this file.
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("files", log_level="CRITICAL")

    @server.tool()
    def read(path: str) -> str:
        if path == "missing.txt":
            raise ToolError("no such file")
        return f"The text of {path}"

    @server.tool()
    async def build(target: str, ctx: Context) -> dict[str, int]:
        """Answers only once the client has shown its progress."""
        await ctx.report_progress(1, 2, target)
        await asyncio.to_thread(wait_for, lambda: agent.has_shown(target))
        return {"warnings": 0}

    return server.streamable_http_app(host="mcp.example")


def test_the_official_client_in_its_2026_and_legacy_modes(serve, pki, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as sock:
        route = f"mcp.example:443:127.0.0.1:{sock.getsockname()[1]}"
        own = serve("--connect-to", route, "--mcp-server", "files=mcp.example")
        agent = AgentShell(own, tmp_path / "home")
        with in_thread(files_server(agent), sock, pki.identity_file("mcp.example")):
            ledger = agent.python("mcp_agent.py", "https://mcp.example/mcp", "auto", "legacy")

    exchanges = agent.exchanges()
    calls = [call for e in exchanges if e["call"] for call in e["call"]["mcp_calls"]]
    assert [(call["name"], *json.loads(call["arguments"]).values()) for call in calls] == [
        step
        for revision in ("2026-07-28", "2025-11-25")
        for step in [("read", "café.txt"), ("read", "missing.txt"), ("build", f"for {revision}")]
    ]
    assert {e["method"] for e in exchanges} == {"POST", "GET", "DELETE"}
    assert agent.consistent_report(ledger)["matched"] == 6

    lies = ledger.replace("The text", "No text").replace('rror": true', 'rror": false')
    findings = agent.report(lies)["findings"]
    assert {finding["kind"] for finding in findings} == {"contradicted"}
    assert sorted(finding["field"] for finding in findings) == ["result"] * 2 + ["status"] * 2

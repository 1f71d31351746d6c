"""The official MCP clients and servers talk through the proxy, on each transport."""

import json
from collections import Counter
from urllib.parse import urlsplit

from clients.agent_shell import PROGRAMS, require_node
from harness import free_port, wait_for
from seamwitness.log import rows

READS = [("read", {"path": path}) for path in ("café.txt", "missing.txt", "")]
ASKS = [("summarise", {"path": "a.txt"}), ("remove", {"path": "a.txt"})]
READ_OUTCOMES = Counter(ok=1, tool_error=1, rpc_error=1)


def everything(label):
    return [("hang", {}), *READS, ("build", {"target": f"for {label}"}), *ASKS]


OVER_SSE = READ_OUTCOMES + Counter(ok=3, cancelled=1)
# The server ends a cancelled call's own stream with an error.
WITH_SESSIONS = OVER_SSE + Counter(rpc_error=1)
# Each step is a URL, a mode, the calls, and the outcomes that the rows must give.
PLAN = [
    # In 2026 a client cancels by closing the stream, and a call that needs input is made twice.
    (
        "https://current.example/mcp",
        "auto",
        everything("2026"),
        READ_OUTCOMES + Counter(ok=3, input_required=2),
    ),
    ("https://sessions.example/mcp", "legacy", everything("2025"), WITH_SESSIONS),
    ("https://sse.example/any/path", "sse", everything("2024"), OVER_SSE),
    ("https://stateless.example/mcp", "legacy", READS, READ_OUTCOMES),
    ("https://resuming.example/mcp", "legacy", [("hang_up", {})], Counter(ok=1)),
]


def follow(agent, upstream, plan, run, **elsewhere):
    """The ledger, once every exchange has ended."""
    # Imported here, since it is slow and every worker collects this file.
    from clients.mcp_servers import serving

    with serving(agent, [urlsplit(step[0]).hostname for step in plan], elsewhere) as respond:
        upstream.respond = respond
        ledger = run(json.dumps([step[:3] for step in plan]))
        wait_for(lambda: all(e["outcome"] != "open" for e in agent.exchanges()))
    return ledger


def rows_by_host(agent):
    found, hosts = {}, {}
    for row in (rows.decode(json.dumps(r).encode()) for r in agent.sidecar.rows(run=agent.run)):
        if isinstance(row, rows.Request):
            hosts[row.seq] = row.host
        if host := hosts.get(getattr(row, "exchange", row.seq)):
            found.setdefault(host, []).append(row)
    return found


def of(kind, found):
    return [row for row in found if isinstance(row, kind)]


def check_rows(by_host, plan):
    texts = {row.call.text for row in of(rows.Response, by_host["api.anthropic.com"])}
    for url, _, calls, outcomes in plan:
        found = by_host[urlsplit(url).hostname]
        names = [name for name, _ in calls]
        assert [row.name for row in of(rows.McpCall, found) if not row.continues] == names
        ends = [row for row in of(rows.McpResult, found) if not row.status_only]
        assert Counter(row.outcome for row in ends) == outcomes, url
        assert not any(row.unparsed for row in of((rows.Request, rows.Answer), found))
        if "summarise" in names:
            methods = [row.method for row in of(rows.McpAsk, found)]
            assert methods == ["sampling/createMessage", "elicitation/create"]
            assert {row.text for row in of(rows.McpInput, found)} == texts != {None}

    resumed = by_host["resuming.example"]
    [call], [result] = of(rows.McpCall, resumed), of(rows.McpResult, resumed)
    requests = {row.seq: row for row in of(rows.Request, resumed)}
    asking, carrying = requests[call.exchange], requests[result.exchange]
    assert (carrying.method, carrying.session) == ("GET", asking.session)
    assert result.event


def check_reports(agent, ledger, plan):
    claims = [json.loads(line) for line in ledger.splitlines()]
    report, calls = agent.report(ledger), [name for step in plan for name, _ in step[2]]
    assert (report["findings"], report["matched"]) == ([], len(calls))
    # The ledger lacks the model calls that the servers asked for, and nobody has named those.
    assert [gap["rule"] for gap in report["unknown"]] == ["unknown_host"] * calls.count("summarise")

    # Each result is changed, and each failure is called a success.
    lies = [claim for claim in claims if claim.get("status") != "cancelled"]
    for lie in lies:
        lie.update({"status": "ok"} if "status" in lie else {"result": "Something else"})
    findings = agent.report("\n".join(map(json.dumps, claims)))["findings"]
    assert [finding["kind"] for finding in findings] == ["contradicted"] * len(lies)


def test_the_python_client(agent, upstream):
    ledger = follow(agent, upstream, PLAN, lambda plan: agent.python("mcp_agent.py", plan))
    check_rows(rows_by_host(agent), PLAN)
    check_reports(agent, ledger, PLAN)


def test_the_typescript_clients(agent, upstream):
    require_node("@modelcontextprotocol/client", "@modelcontextprotocol/sdk")
    deploys = [("deploy", {"to": "staging"}), ("deploy", {"to": ""})]
    # The client does not fetch the result of a task that has failed.
    plan = [*PLAN, ("https://tasks.example/mcp", "legacy", deploys, Counter(task=2, ok=1))]
    port = free_port()

    def run(steps):
        return agent("node", PROGRAMS / "mcp_agent.mjs", steps, port)

    ledger = follow(agent, upstream, plan, run, **{"tasks.example": port})
    check_rows(rows_by_host(agent), plan)
    check_reports(agent, ledger, plan)

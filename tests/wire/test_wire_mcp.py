"""MCP over streamable HTTP."""

import pytest

from seamwitness.log.rows import McpCall, McpResult
from seamwitness.wire import ReplyReader, canonical
from wire.kit import answer, ask, mcp, rpc, rpc_result, sse

DONE = McpResult(rpc_id="1", outcome="ok", digest=canonical.result("done"))
LISTENS = ("accept", "text/event-stream")
VERSION = ("mcp-protocol-version", "2025-11-25")


def test_a_call():
    ids = f"{'a' * 32}-{'b' * 16}"
    meta = {"claudecode/toolUseId": "toolu_1", "traceparent": f"00-{ids}-01"}
    [request, entry] = mcp(rpc("1", name="read", arguments={"a": 1}, _meta=meta)).entries
    assert (request.row.api, entry.content) == ("mcp", '{"a": 1}')
    arguments = canonical.arguments({"a": 1})
    assert entry.row == McpCall(
        rpc_id='"1"', name="read", arguments=arguments, tool_call_id="toolu_1", trace=ids
    )


@pytest.mark.parametrize(
    ("method", "body", "headers", "api"),
    [
        ("POST", rpc(method="initialize", protocolVersion="2025-03-26"), [], "mcp"),
        ("POST", rpc(method="server/discover"), [], "mcp"),
        ("POST", rpc(method="ping"), [VERSION], "mcp"),
        ("POST", rpc_result(), [("mcp-session-id", "s")], "mcp"),
        ("DELETE", b"", [("mcp-session-id", "s")], "mcp"),
        ("GET", b"", [VERSION, LISTENS], "mcp"),
        ("GET", b"", [VERSION], None),
        ("GET", b"", [LISTENS], None),
        ("POST", b"grant_type=refresh_token", [VERSION], None),
    ],
)
def test_recognition(method, body, headers, api):
    row = ask("https://tools.test/messages/", body, headers, method).row
    assert (row.api, row.unparsed) == (api, None)


def test_nesting_does_not_hide_a_call():
    deep = b"[" * 300 + b"]" * 300
    row = mcp(b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": %b}' % deep).row
    assert row.api == "mcp"
    assert row.unparsed


@pytest.mark.parametrize(
    ("message", "outcome", "code"),
    [
        (rpc_result(content=[], isError=True), "tool_error", None),
        (rpc_result(resultType="input_required"), "input_required", None),
        (rpc_result(resultType="task", taskId="t"), "task", None),
        (rpc_result(task={"taskId": "t"}), "task", None),
        ({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602}}, "rpc_error", -32602),
        ({"jsonrpc": "2.0", "id": None, "error": {"code": -32700}}, "rpc_error", -32700),
    ],
)
def test_outcomes(message, outcome, code):
    for body in (message, sse(message)):
        [row] = answer(mcp(), body).rows
        assert (row.rpc_id, row.outcome, row.code) == ("1", outcome, code)


def test_structured_content():
    [row] = answer(mcp(), rpc_result(content=[], structuredContent={"a": 1})).rows
    assert row.structured == canonical.result('{"a": 1.0}')


def test_a_batch_finishes_with_its_last_answer():
    request = mcp([rpc(1), rpc("1", "tools/list"), {"jsonrpc": "2.0", "method": "notifications/x"}])
    reader = ReplyReader(request, 200, [])
    reader.feed(sse(rpc(1, "ping"), rpc_result("1")))
    assert (reader.entries, reader.finished) == ([], False)
    reader.feed(sse(rpc_result(1.0)))
    assert ([entry.row for entry in reader.entries], reader.finished) == ([DONE], True)
    assert answer(request, [rpc_result("1"), rpc_result(1)]).rows == [DONE]


def test_an_answer_may_come_on_a_later_stream():
    first = answer(mcp(), b"id: 7\ndata:\n\n")
    assert (first.complete, first.rows, first.summary.unparsed) == (True, [], None)
    assert not answer(mcp(), b": ping\n\n").complete

    request = ask("https://tools.test/rpc", headers=[VERSION, LISTENS], method="GET")
    reader = ReplyReader(request, 200, [])
    reader.feed(sse(rpc_result(2, tools=[]), rpc_result(1)))
    assert ([entry.row for entry in reader.entries], reader.finished) == ([DONE], False)
    assert reader.end(True)


def test_only_a_missing_answer_to_a_tool_call_is_unparsed():
    assert answer(mcp(), {"fine": True}).summary.unparsed
    assert answer(mcp(), b"Accepted", 202).summary.unparsed is None
    assert answer(mcp(rpc(method="tools/list")), b"").summary.unparsed is None
    assert answer(mcp(), b"no such session", 404).call.error == "http_404"

"""MCP over HTTP: its calls, sessions and streams."""

import pytest

from seamwitness.log.rows import McpCall, McpResult, McpSession
from seamwitness.wire import ReplyReader, canonical
from wire.kit import answer, ask, bytewise, mcp, rpc, rpc_result, sse

URL = "https://tools.test/rpc"
DONE = McpResult(rpc_id="1", outcome="ok", digest=canonical.result("done"))
LISTENS = ("accept", "text/event-stream")
VERSION = ("mcp-protocol-version", "2025-11-25")


def standing():
    return ask(URL, headers=[VERSION, LISTENS], method="GET")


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
        # Over HTTP+SSE, no header helps.
        ("POST", rpc(None, "notifications/cancelled", requestId=0), [], "mcp"),
        ("POST", rpc(method="tasks/get", taskId="t"), [], "mcp"),
        ("POST", rpc_result(role="assistant", model="m", content=[]), [], "mcp"),
        ("POST", rpc_result(action="decline"), [], "mcp"),
        ("POST", rpc_result(roots=[]), [], "mcp"),
        ("POST", rpc(method="tasks/get", id="t"), [], None),
        ("POST", rpc(method="initialize", protocolVersion=1), [], None),
        ("POST", rpc(method="eth_blockNumber"), [], None),
        ("POST", rpc_result(balance=1), [], None),
    ],
)
def test_recognition(method, body, headers, api):
    row = ask("https://tools.test/messages/", body, headers, method).row
    assert (row.api, row.unparsed) == (api, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("version", "method", "api"),
    [
        ("jsonrpc", "tools/call", "mcp"),
        ("jsonrpc", r"tools\/call", "mcp"),
        (r"\u004ASONRPC", r"\u0074ools\u002Fcal\u006c", "mcp"),
        ("jsonrpc", "see tools/call", None),
        ("log", "tools/call", None),
    ],
)
def test_nesting_does_not_hide_a_call(version, method, api, encoding):
    body = f'{{"{version}": "2.0", "id": 1, "method": "{method}", "x": {"[" * 300}{"]" * 300}}}'
    row = ask(URL, body.encode(encoding)).row
    assert (row.api, bool(row.unparsed)) == (api, bool(api))


@pytest.mark.parametrize(
    ("charset", "body", "api", "doubtful"),
    [
        ("UTF-7", {"json+AHI-pc": "2.0", "id": 1, "method": "tools+AC8-call"}, "mcp", True),
        ('"he\\x"', b"7b7d", "mcp", True),
        ("shift_jis", rpc(method="ping"), "mcp", True),
        ("shift_jis", {"city": "Kyoto"}, None, False),
        ("UTF-8", rpc(), "mcp", False),
        ("ISO-8859-1", rpc(), "mcp", False),
    ],
)
def test_a_charset_does_not_hide_a_call(charset, body, api, doubtful):
    row = ask(URL, body, [("content-type", f"application/json; charset={charset}")]).row
    assert (row.api, bool(row.unparsed)) == (api, doubtful)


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

    reader = ReplyReader(standing(), 200, [])
    reader.feed(sse(rpc_result(2, tools=[]), rpc_result(1)))
    assert ([entry.row for entry in reader.entries], reader.finished) == ([DONE], False)
    assert reader.end(True)


def test_only_a_missing_answer_to_a_tool_call_is_unparsed():
    assert answer(mcp(), {"fine": True}).summary.unparsed
    assert answer(mcp(), b"Accepted", 202).summary.unparsed is None
    assert answer(mcp(rpc(method="tools/list")), b"").summary.unparsed is None
    assert answer(mcp(), b"no such session", 404).call.error == "http_404"


def session(url=URL, session_id=None, method="POST"):
    headers = [("mcp-session-id", session_id)] if session_id else []
    return ask(url, rpc(), headers, method).row.session


def test_a_session_is_its_id_at_a_server_or_else_the_url():
    assert session(session_id="s") == session("https://tools.test/other?a=1", "s", "GET")
    assert session("https://tools.test/a/../r%70c/?k=%41") == session("https://tools.test/rpc?k=A")
    different = [
        session(),
        session("https://tools.test/rpc?k=1"),
        session("https://tools.test/RPC"),
        session(session_id="s"),
        session(session_id="t"),
        session(session_id="/rpc"),
        session("https://tools.test:8443/rpc", "s"),
        session("https://other.test/rpc", "s"),
    ]
    assert len(set(different) - {None}) == len(different)


@pytest.mark.parametrize("body", [rpc_result(protocolVersion="2025-06-18"), b"id: 1\ndata:\n\n"])
def test_a_reply_that_gives_a_new_session_id(body):
    start, given = rpc(method="initialize", protocolVersion="2025-06-18"), [("mcp-session-id", "s")]
    assert answer(mcp(start), body, 200, given).rows == [McpSession(session=session(URL, "s"))]
    assert answer(ask(URL, start, given), body, 200, given).rows == []


def test_the_method_is_that_of_a_lone_message():
    bodies = [rpc(), [rpc(method="tools/list")], [rpc(1), rpc(2)], rpc_result(roots=[])]
    assert [mcp(body).row.mcp_method for body in bodies] == ["tools/call", "tools/list", None, None]


def test_a_repeated_event_has_the_same_digest():
    first, other = (b"id: %d\n" % number + sse(rpc_result()) for number in (1, 2))
    [sent] = answer(mcp(), first).rows
    again, different, unnumbered = answer(standing(), first + other + sse(rpc_result())).rows
    assert again == sent
    assert len({sent.event, different.event, unnumbered.event}) == 3


@pytest.mark.parametrize(
    ("result", "recorded"),
    [
        ({"structuredContent": 1}, True),
        ({"isError": True}, True),
        ({"toolResult": 1}, True),
        ({"_meta": {}}, False),
        # A server never answers sampling, so this is a tool that passes on a model's reply.
        ({"role": "assistant", "model": "m", "content": []}, True),
        ({"tools": [], "content": []}, True),
        ({"tools": []}, False),
        ({"contents": []}, False),
        ({"messages": []}, False),
    ],
)
def test_a_standing_stream_records_what_could_be_a_tools_answer(result, recorded):
    found = answer(standing(), sse(rpc_result(4, **result))).rows
    assert [row.rpc_id for row in found] == ["4"] * recorded


def test_keep_alive_text_is_no_fault_but_broken_json_is():
    assert answer(standing(), sse(b"still here")).summary.unparsed is None
    assert answer(standing(), sse(b'{"id": 1, "result":')).summary.unparsed


@pytest.mark.parametrize("status", [200, 400, 500])
@pytest.mark.parametrize("rpc_id", [1, None, "server-error"])
def test_a_json_rpc_error_is_one_with_any_status(status, rpc_id):
    error = {"jsonrpc": "2.0", "id": rpc_id, "error": {"code": -32020}}
    expected = McpResult(rpc_id="1", outcome="rpc_error", code=-32020)
    assert answer(mcp(), error, status).rows == [expected]


def test_a_transport_failure_is_no_result():
    assert answer(mcp(), {"error": {"code": 502}}, 502).rows == []
    cut = answer(mcp(), sse(rpc_result())[:-9], clean=False)
    assert (cut.complete, cut.rows, cut.summary.unparsed) == (False, [], None)


def test_a_cancellation_is_the_clients_to_make():
    cancel = rpc(None, "notifications/cancelled", requestId="a")
    assert mcp(cancel).entries[1].row == McpResult(rpc_id='"a"', outcome="cancelled")
    assert answer(mcp(rpc("a")), sse(cancel)).rows == []


def test_a_batch_that_gives_a_calls_id_twice_is_doubtful():
    assert mcp([rpc(1, "tools/list"), rpc(1)]).row.unparsed
    assert not mcp([rpc(1, "tools/list"), rpc(1, "ping")]).row.unparsed


def opening(url="https://tools.test/a/b?k=1"):
    return ask(url, headers=[LISTENS], method="GET")


@pytest.mark.parametrize(
    ("endpoint", "posted_to"),
    [
        ("/messages/?session_id=1", "https://tools.test/messages/?session_id=1"),
        ("c?s=1#part", "https://tools.test/a/c?s=1"),
        ("../c", "https://tools.test/c"),
        ("?s=1", "https://tools.test/a/b?s=1"),
        ("/é ü?s=a b", "https://tools.test/%C3%A9%20%C3%BC?s=a%20b"),
        ("HTTPS://Tools.Test:443?s=1", "https://tools.test/?s=1"),
        ("//bücher.test:8443/c", "https://xn--bcher-kva.test:8443/c"),
    ],
)
def test_an_endpoint_names_the_session_of_what_is_posted_to_it(endpoint, posted_to):
    start = f": hi\r\n\r\nevent: ping\ndata: 1\n\nevent: endpoint\r\ndata: {endpoint}\r\n\r\n"
    reader = ReplyReader(opening(), 200, [])
    for byte in bytewise(start.encode()):
        reader.feed(byte)
    assert [entry.row for entry in reader.entries] == [McpSession(session=session(posted_to))]
    reader.feed(sse(rpc_result()))
    assert (reader.entries[-1].row, reader.finished, reader.end(True)) == (DONE, False, True)
    assert (reader.summary().call.api, reader.summary().unparsed) == ("mcp", None)


def test_an_endpoint_that_is_no_uri_is_unparsed():
    assert answer(opening(), b"event: endpoint\ndata: http://a:port/\n\n").summary.unparsed


@pytest.mark.parametrize(
    "body",
    [
        sse(rpc_result()) + b"event: endpoint\ndata: /late\n\n" + sse(rpc_result()),
        b"event: endpoint\n" + sse({"name": "eu-1"}, rpc_result()),
        b"event: error\ndata: {broken\n\n",
        b'{"jsonrpc": "2.0", "id": 1, "result": {"content": []}}',
        b"[1]",
        b"",
    ],
)
def test_any_other_stream_is_only_hashed_and_never_held(body):
    request = opening()
    assert (request.row.api, request.row.session, request.row.unparsed) == (None, None, None)
    reader = ReplyReader(request, 200, [("mcp-session-id", "s")])
    for byte in bytewise(body):
        reader.feed(byte)
        assert (reader.entries, reader.finished, reader.may_be_whole) == ([], False, False)
    assert (reader.end(True), reader.entries) == (True, [])
    assert (reader.summary().call, reader.summary().unparsed) == (None, None)

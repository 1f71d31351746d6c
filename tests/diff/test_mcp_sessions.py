"""MCP calls whose answers come in other exchanges, in several rounds, or as tasks."""

import pytest

from replies import ASK, mcp_call, mcp_result, message, sse, tool_use, with_result
from seamwitness.api import exchanges
from seamwitness.log.report import Scope
from world import rules, says, shown

ALL = Scope(agent="default")
LINE = {"type": "mcp", "server": "files", "name": "read", "arguments": {"path": "a"}}
DONE = LINE | {"result": "done", "status": "ok"}
MAPPED = {"files": "tools.example"}
EVENTS = {"content-type": "text/event-stream"}
READ = mcp_call("read", path="a")


def rpc(method, id=None, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})


def answer(id=1, **result):
    return {"jsonrpc": "2.0", "id": id, "result": result}


def event(id, value):
    return f"id: {id}\n".encode() + sse(value)


def post(world, ask, reply=b"", session="s1", host="tools.example", **how):
    how.setdefault("status", 200 if reply else 202)
    how.setdefault("headers", EVENTS if isinstance(reply, list) else {})
    sending = {"mcp-session-id": session} if session else {}
    return world.call(reply, ask, host=host, sending=sending, **{"path": "/mcp"} | how)


def listen(world, *events, **how):
    return post(world, None, list(events), method="GET", status=200, **how)


def outcomes(world):
    return [call.outcome for call in shown(world)]


def test_the_older_transport_answers_on_its_standing_stream(world):
    stream = world.call(
        [b"event: endpoint\ndata: /messages?session=1\n\n"],
        None,
        method="GET",
        host="tools.example",
        path="/sse",
        sending={"accept": "text/event-stream"},
        headers=EVENTS,
        cut="open",
    )
    post(world, READ, session=None, path="/messages?session=1")
    assert says(world.report(close=False, later=600)) == ["gap in_flight"]
    assert outcomes(world) == ["pending"]
    world.feed(stream, [sse(mcp_result("done"))])
    assert says(world.report(DONE, close=False)) == []
    assert says(world.report(DONE | {"result": "other"})) == ["contradicted mcp result"]


def test_a_resumed_stream_answers_in_a_later_run(world):
    first = world.run
    post(world, READ, [b"id: 1\ndata:\n\n"], cut="upstream")
    world.next_run()
    assert says(world.report(DONE, run=first, close=False)) == ["gap cut"]
    listen(world, event(2, mcp_result("done")))
    assert says(world.report(DONE, run=first)) == []
    assert says(world.report(DONE | {"result": "x"}, run=first)) == ["contradicted mcp result"]


@pytest.mark.parametrize("other", [{"session": "s2"}, {"host": "mine.example"}])
def test_another_session_or_server_cannot_answer(world, other):
    post(world, READ)
    listen(world, event(1, mcp_result("done")), **other)
    assert says(world.report(DONE)) == ["gap cut"]
    assert outcomes(world) == ["unanswered"]


def test_a_repeated_event_does_not_answer_the_next_call_with_its_id(world):
    post(world, READ, [event(7, mcp_result("done"))])
    post(world, READ)
    listen(world, event(7, mcp_result("done")))
    assert outcomes(world) == ["ok", "pending"]
    listen(world, event(8, mcp_result("gone", isError=True)))
    assert outcomes(world) == ["ok", "tool_error"]


def test_three_kinds_of_failure_are_told_apart(world):
    post(world, READ, mcp_result("no such file", isError=True))
    post(world, READ, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "no"}})
    post(world, READ, b"Bad Gateway", status=502)
    assert [(c.outcome, c.code, c.result_row is None) for c in shown(world)] == [
        ("tool_error", None, False),
        ("rpc_error", -32602, False),
        ("transport_error", None, True),
    ]
    ends = ["tool_error.", "rpc_error -32602.", "transport_error, status 502."]
    for report in (world.report(), world.report(*[LINE | {"status": "ok"}] * 3)):
        assert all(f.summary.endswith(end) for f, end in zip(report.findings, ends, strict=True))
    assert says(world.report(*[LINE | {"status": "error"}] * 3)) == []


def test_a_cancelled_call_may_have_run(world):
    post(world, READ)
    post(world, rpc("notifications/cancelled", requestId=1))
    assert outcomes(world) == ["cancelled"]
    assert says(world.report(close=False, later=600)) == ["unreported mcp"]
    assert says(world.report(LINE | {"status": "error"}, close=False)) == []
    assert says(world.report(DONE, close=False)) == ["gap cut"]
    listen(world, sse(mcp_result("done")))
    assert outcomes(world) == ["ok"]
    assert says(world.report(DONE, close=False)) == []
    # The client had stopped listening, so it cannot know better.
    assert says(world.report(LINE | {"status": "error"})) == ["gap unconfirmed"]


def ask_for_input(world, state, id=1, **params):
    asks = {"who": {"method": "elicitation/create", "params": {}}}
    reply = answer(id, resultType="input_required", inputRequests=asks, **state)
    post(world, rpc("tools/call", id, name="read", arguments={"path": "a"}, **params), reply, None)


def give_input(world, state, path="a", **how):
    given = {"inputResponses": {"who": {"action": "accept"}}, **state}
    ask = rpc("tools/call", 9, name="read", arguments={"path": path}, **given)
    post(world, ask, b"" if how else mcp_result("done", 9), None, **how)


@pytest.mark.parametrize("state", [{"requestState": "abc"}, {}])
def test_rounds_are_one_call_that_may_be_reported_once_or_each(world, state):
    for _ in range(2):
        ask_for_input(world, state)
        ask_for_input(world, state, 2, inputResponses={"who": {}}, **state)
        give_input(world, state)
    assert [c.continues is None for c in shown(world)] == [True, False, False] * 2
    assert says(world.report(LINE, LINE)) == []
    assert says(world.report(*[LINE, LINE | {"result": "?"}, DONE] * 2)) == []
    assert says(world.report(DONE)) == ["unreported mcp"]
    assert says(world.report(*[LINE] * 7)) == ["unwitnessed mcp"]
    assert says(world.report(DONE, DONE | {"result": "x"})) == ["contradicted mcp result"]


def test_an_early_round_witnesses_no_result(world):
    ask_for_input(world, {})
    assert says(world.report(LINE, close=False)) == []
    assert says(world.report(DONE)) == ["gap unconfirmed"]


def test_a_round_that_was_turned_away_may_be_tried_again(world):
    ask_for_input(world, state := {"requestState": "abc"})
    give_input(world, state, status=401)
    give_input(world, state)
    report = world.report(DONE)
    assert (says(report), rules(report)) == ([], ["failed_attempt"])


@pytest.mark.parametrize("next_run", [False, True])
@pytest.mark.parametrize(("path", "expected"), [("a", []), ("b", ["unreported mcp"])])
def test_a_round_cannot_hide_other_arguments(world, next_run, path, expected):
    first = world.run
    ask_for_input(world, state := {"requestState": "abc"})
    if next_run:
        world.next_run()
    give_input(world, state, path)
    line = DONE | {"arguments": {"path": path}}
    whole = world.report(line, scope=ALL)
    assert says(whole) == expected
    assert says(world.report(line, run=first)) == expected


def test_a_task_ends_its_call(world):
    post(world, READ, answer(task={"taskId": "t1", "status": "working"}))
    assert says(world.report(DONE, close=False)) == ["gap in_flight"]
    result = mcp_result("forged", 2)
    post(world, rpc("tasks/result", 2, taskId="t1"), result, host="mine.example")
    assert outcomes(world) == ["task"]
    status = answer(3, taskId="t1", status="completed")
    post(world, rpc("tasks/get", 3, taskId="t1"), status)
    assert says(world.report(DONE, close=False)) == ["gap unconfirmed"]
    first = world.run
    world.next_run()
    post(world, rpc("tasks/result", 4, taskId="t1"), mcp_result("done", 4))
    post(world, rpc("tasks/get", 3, taskId="t1"), status)
    assert says(world.report(DONE, run=first)) == []
    assert says(world.report(DONE | {"result": "x"}, run=first)) == ["contradicted mcp result"]


def test_a_tasks_end_may_overtake_its_start(world):
    call = post(world, READ, [b": wait\n\n"], cut="open")
    ended = rpc("notifications/tasks", taskId="t1", status="completed")
    ended["params"]["result"] = mcp_result("done")["result"]
    listen(world, sse(ended))
    world.feed(call, [sse(answer(resultType="task", taskId="t1", status="working"))])
    assert outcomes(world) == ["ok"]


def sample(world, *replies, given="Hi", id=50):
    ask = rpc("sampling/createMessage", id, messages=[], maxTokens=9)
    call = post(world, READ, [sse(ask)], cut="open")
    for reply in replies:
        world.call(reply)
    post(world, answer(id, role="assistant", model="m", content={"type": "text", "text": given}))
    world.feed(call, [sse(mcp_result("done"))])
    return call


def test_a_model_call_that_a_server_asked_for_is_explained(world):
    call = sample(world, message())
    assert says(world.report(DONE)) == ["gap unknown_host"]
    report = world.report(DONE, mcp_servers=MAPPED)
    assert (says(report), rules(report)) == ([], ["mcp_sampling"])
    with world.view() as view:
        history = view.history("default")
        seen = exchanges.exchange(history.exchanges[call], view.content, history.mcp)
    assert [ask.method for ask in seen.call.mcp_asks] == ["sampling/createMessage"]


@pytest.mark.parametrize(
    ("replies", "given", "expected"),
    [
        ([message(), message("msg_2")], "Hi", ["unreported llm"]),
        ([message("msg_1", tool_use() | {"type": "server_tool_use"})], "Hi", ["unreported llm"]),
        ([message()], "Other", ["unreported llm"]),
        ([message("msg_1", tool_use())], "Hi", ["unreported tool", "unreported llm"]),
    ],
)
def test_sampling_excuses_no_other_call(world, replies, given, expected):
    sample(world, *replies, given=given)
    assert says(world.report(DONE, mcp_servers=MAPPED)) == expected


def test_sampling_excuses_no_call_from_before_the_ask_and_has_a_cap(world):
    world.call(message())
    sample(world)
    for number in range(21):
        sample(world, message(f"msg_{number}x"), id=60 + number)
    assert says(world.report(*[DONE] * 22, mcp_servers=MAPPED)) == [
        "unreported llm",
        "gap over_cap",
    ]


def model_asks(world, count=1):
    calls = [tool_use(f"toolu_{n}", "mcp__files__read", path="a") for n in range(count)]
    world.call(reply := message("msg_1", *calls))
    return {"response": reply}


def tool_line(number, **said):
    return {"type": "tool", "tool_call_id": f"toolu_{number}"} | said


def test_idle_time_may_cut_a_run_between_a_models_call_and_the_servers(world):
    asked = model_asks(world, 2)
    world.next_run()
    world.mcp("read", "one", path="a")
    world.mcp("read", "two", path="a")
    sent = [
        with_result(f"toolu_{n}", text)["messages"][-1] for n, text in enumerate(["one", "two"])
    ]
    world.call(message("msg_2"), ASK | {"messages": sent})
    for lines in (
        [LINE | {"tool_call_id": "toolu_1", "result": "two"}, tool_line(0, result="one")],
        [tool_line(0, result="one"), LINE | {"result": "two"}, LINE | {"result": "one"}],
    ):
        assert says(world.report(asked, *lines, {"response_id": "msg_2"}, scope=ALL)) == []


def test_equal_calls_are_told_apart_by_how_they_ended(world):
    asked = model_asks(world, 3)
    post(world, READ, b"Who are you?", status=401)
    post(world, READ, b"Bad Gateway", status=502)
    post(world, READ, mcp_result("done", isError=True))
    post(world, READ, mcp_result("done"))
    ends = [{"result": "done", "status": "ok"}, {"status": "error"}]
    ends.append(ends[0] | ends[1])
    for lines in [LINE | end for end in ends], [tool_line(n, **end) for n, end in enumerate(ends)]:
        report = world.report(asked, *lines)
        assert (says(report), rules(report)) == ([], ["failed_attempt"])
    lie = [LINE | ends[2] | {"result": "x"}, LINE | ends[1], DONE]
    assert says(world.report(asked, *lie)) == ["contradicted mcp result"]


def test_a_tool_line_is_not_about_the_attempt_before_its_mcp_line(world):
    asked = model_asks(world)
    post(world, READ, b"Who are you?", status=401)
    lines = asked, tool_line(0, result="done", status="ok")
    assert says(world.report(*lines, close=False)) == ["contradicted mcp status"]
    post(world, READ, mcp_result("done"))
    assert says(world.report(*lines, DONE)) == []


def test_a_round_does_not_witness_its_call_a_second_time(world):
    ask_for_input(world, {})
    give_input(world, {})
    assert says(world.report(DONE, DONE)) == ["gap unconfirmed"]


def test_another_requests_error_yields_to_the_calls_real_answer(world):
    post(world, READ)
    post(world, rpc("no/such", id=1))
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "unknown"}}
    listen(world, event(1, error), event(2, mcp_result("done")))
    assert says(world.report(DONE)) == []
    assert says(world.report(LINE | {"status": "error"})) == ["contradicted mcp status"]

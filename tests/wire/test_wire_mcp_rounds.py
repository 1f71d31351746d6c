"""MCP calls that take more than one request: tasks, and servers that ask the client."""

import pytest

from seamwitness.log import rows
from seamwitness.log.rows import McpAsk, McpInput, McpResult
from seamwitness.wire import ReplyReader, canonical
from wire import kit
from wire.kit import answer, ask, mcp, rpc, rpc_result, sse
from wire.test_wire_hostile import assert_sound, assert_storable, mutations

TASK = canonical.digest("t")
DONE = rpc_result()["result"]
RELATED = {"_meta": {"io.modelcontextprotocol/related-task": {"taskId": "t"}}}
ASKS = {"a": {"method": "sampling/createMessage"}, "b": {"method": "elicitation/create"}}
ASK_ROWS = [McpAsk(method=value["method"], rpc_id=key) for key, value in ASKS.items()]
SAMPLED = {"role": "assistant", "model": "m-1", "content": {"type": "text", "text": "Hé there"}}


def details(body):
    return [entry.row for entry in mcp(body).entries[1:]]


def standing():
    return ask("https://tools.test/rpc", headers=[("mcp-session-id", "s")], method="GET")


def about_task(method):
    return mcp(rpc(2, f"tasks/{method}", taskId="t"))


def end(outcome, **fields):
    return McpResult(outcome=outcome, task=TASK, **fields)


def error(code, **members):
    return {"jsonrpc": "2.0", "id": 2, "error": {"code": code, **members}}


def test_a_call_that_needs_input_is_continued_with_the_same_state():
    needs = rpc_result(resultType="input_required", requestState="opaque", inputRequests=ASKS)
    result, *asks = answer(mcp(), needs).rows
    assert (result.outcome, result.digest, asks) == ("input_required", None, ASK_ROWS)

    inputs = {"a": SAMPLED, "b": {"action": "accept", "content": {"name": "x"}}}
    call, given = details(rpc(2, name="read", requestState="opaque", inputResponses=inputs))
    assert (call.continues, call.state, given.rpc_id) == (True, result.state, "a")
    assert result.state not in (None, "opaque")
    [stateless] = details(rpc(2, name="read", inputResponses={}))
    assert (stateless.continues, stateless.state) == (True, None)


def test_a_prompt_may_need_input_too():
    needs = rpc_result(resultType="input_required", inputRequests=ASKS)
    assert answer(mcp(rpc(1, "prompts/get", name="p")), needs).rows == ASK_ROWS
    [given] = details(rpc(2, "prompts/get", inputResponses={"a": SAMPLED}))
    assert isinstance(given, McpInput)


def test_an_ask_is_recorded_with_its_own_event_and_answers_no_call():
    reader = ReplyReader(mcp(), 200, [])
    reader.feed(sse(rpc(1, "sampling/createMessage")))
    assert reader.entries == [rows.Entry(McpAsk(method="sampling/createMessage", rpc_id="1"))]
    assert not reader.finished


@pytest.mark.parametrize(
    "content",
    [
        SAMPLED["content"],
        [{"type": "text", "text": "Hé"}, kit.TOOL_USE, {"type": "text", "text": " there"}],
    ],
)
def test_a_sampling_answer_has_the_text_of_the_models_reply(content):
    text = answer(kit.messages(), kit.MESSAGE).call.text
    given = details(rpc_result(1, **SAMPLED | {"content": content}))
    assert given == [McpInput(rpc_id="1", model="m-1", text=text)]


@pytest.mark.parametrize(
    "result",
    [
        {"task": {"taskId": "t", "status": "working"}, **RELATED},
        {"resultType": "task", "taskId": "t", "status": "working"},
    ],
)
def test_a_call_starts_a_task(result):
    for request in (mcp(), standing()):
        assert answer(request, sse(rpc_result(**result))).rows == [end("task", rpc_id="1")]


def test_a_task_may_have_ended_at_once():
    started = rpc_result(resultType="task", taskId="t", status="completed", result=DONE)
    assert [row.outcome for row in answer(mcp(), started).rows] == ["task", "ok"]


def test_a_tools_own_result_is_no_tasks_end():
    [row] = answer(standing(), sse(rpc_result(**DONE, taskId="t", status="failed"))).rows
    assert (row.rpc_id, row.outcome, row.task) == ("1", "ok", None)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({"status": "working"}, []),
        ({"status": "input_required", "inputRequests": ASKS}, ASK_ROWS),
        ({"status": "completed"}, [end("ok", status_only=True)]),
        ({"status": "failed"}, [end("tool_error", status_only=True)]),
        ({"status": "cancelled"}, [end("cancelled", status_only=True)]),
        ({"status": "completed", "result": DONE}, [end("ok", digest=canonical.result("done"))]),
        (
            {"status": "completed", "result": {"content": [], "isError": True}},
            [end("tool_error", digest=canonical.result(""))],
        ),
        ({"status": "failed", "error": {"code": -32603}}, [end("rpc_error", code=-32603)]),
    ],
)
def test_a_tasks_status_however_it_comes(task, expected):
    task = {"taskId": "t", **task}
    assert answer(about_task("get"), rpc_result(2, **task)).rows == expected
    news = [rpc(None, f"notifications/{name}", **task) for name in ("tasks", "tasks/status")]
    for message in (rpc_result(2, **task), *news):
        assert answer(standing(), sse(message)).rows == expected


def test_a_tasks_result_on_its_own_stream_or_another():
    expected = [end("ok", digest=canonical.result("done"))]
    assert answer(about_task("result"), rpc_result(2)).rows == expected
    assert answer(standing(), sse(rpc_result(2, **DONE, **RELATED))).rows == expected
    for request in (about_task("result"), standing()):
        failed = answer(request, sse(error(-32603, data=RELATED)))
        assert failed.rows == [end("rpc_error", code=-32603)]
    assert answer(about_task("result"), error(7)).rows == [end("rpc_error", code=7)]


@pytest.mark.parametrize("method", ["get", "result", "cancel", "update"])
def test_a_request_about_a_task_may_fail_without_ending_it(method):
    for refusal in (error(-32602), error(-32603), error(-32000) | {"id": None}):
        assert answer(about_task(method), refusal).rows == []


def test_a_task_is_cancelled():
    for result in ({"resultType": "complete"}, {"taskId": "t", "status": "cancelled"}):
        cancelled = answer(about_task("cancel"), rpc_result(2, **result))
        assert cancelled.rows == [end("cancelled", status_only=True)]
    assert answer(about_task("update"), rpc_result(2, resultType="complete")).rows == []


def test_any_field_may_hold_anything():
    for sent in [
        rpc(name="f", requestState="s", inputResponses={"a": SAMPLED}),
        rpc(None, "notifications/cancelled", requestId=1),
        rpc(2, "tasks/result", taskId="t"),
    ]:
        for changed in mutations(sent):
            assert_storable(ask("https://tools.test/mcp", changed).entries)
    for received in [
        rpc_result(2, resultType="input_required", requestState="s", inputRequests=ASKS),
        rpc_result(2, task={"taskId": "t", "status": "failed", "error": {"code": 1}}),
        rpc_result(2, taskId="t", status="completed", result=DONE),
        error(1, data=RELATED),
    ]:
        for request in (about_task("result"), about_task("cancel"), standing()):
            for changed in mutations(received):
                assert_sound(answer(request, sse(changed)))

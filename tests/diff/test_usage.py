"""Batches, responses that are fetched again, and what it all adds up to."""

import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from harness import jsonl
from replies import ASK, message, sse, tool_use
from seamwitness.cli.display import show_report
from seamwitness.log import rows
from seamwitness.log.report import Scope
from world import as_bytes, request, rules, says

ALL = Scope(agent="default")
BATCH = {"response_id": "batch_1"}
FIRST, SECOND = message("msg_1", tool_use(command="ls")), message("msg_2")
LINES = [{"response": FIRST}, {"response": SECOND}]
BATCHES = "/v1/messages/batches"


def query(world, sql):
    world.lifecycle.flush()
    with closing(sqlite3.connect(world.folder.log)) as db:
        return db.execute(sql).fetchall()


def sums(world):
    """Which the report and the SQL view must agree on."""
    usage = world.report(scope=ALL).usage
    totals = usage.calls, usage.input_tokens, usage.output_tokens
    sql = "SELECT count(*), total(input_tokens), total(output_tokens) FROM usage"
    assert query(world, sql) == [totals]
    return totals


def submit(world, size=2):
    batch = {"id": "batch_1", "type": "message_batch", "request_counts": {"processing": size}}
    ask = {"requests": [{"custom_id": str(n), "params": ASK} for n in range(size)]}
    world.call(batch, ask, path=BATCHES)
    world.call(batch, None, method="GET", path=f"{BATCHES}/batch_1")


def fetch(world, *replies, **how):
    results = [
        {"type": "succeeded", "message": reply} if reply else {"type": "expired"}
        for reply in replies
    ]
    body = jsonl(*({"custom_id": str(n), "result": result} for n, result in enumerate(results)))
    world.call(body, None, method="GET", path=f"{BATCHES}/batch_1/results", **how)


def test_each_result_of_a_batch_is_one_model_call(world):
    first = world.run
    submit(world, 3)
    world.next_run()
    fetch(world, FIRST, SECOND, None)
    fetch(world, FIRST, SECOND, None)
    world.next_run()
    fetch(world, SECOND, FIRST, None)
    report = world.report(*LINES, scope=ALL)
    assert (says(report), rules(report)) == ([], ["failed_attempt"])
    assert says(world.report(BATCH, BATCH | {"stop_reason": "ended"}, *LINES, scope=ALL)) == []
    assert says(world.report(*LINES, run=first)) == []
    assert says(world.report(LINES[1], scope=ALL)) == ["unreported tool", "unreported llm"]
    lie = {"response_id": "msg_2", "output_tokens": 1}
    assert says(world.report(LINES[0], lie, scope=ALL)) == ["contradicted llm output_tokens"]
    assert sums(world) == (2, 24, 80)
    assert query(world, "SELECT id FROM tool_calls") == [("toolu_1",)]


def test_a_batch_whose_results_were_not_seen_hides_its_work(world):
    submit(world)
    assert says(world.report(close=False)) == ["gap young"]
    assert says(world.report()) == ["unreported llm"]
    report = world.report(BATCH)
    assert says(report) == ["gap batch_unseen"]
    assert (report.usage.cost_usd, report.usage.unpriced_calls) == (None, 2)


def test_a_poll_of_a_batch_witnesses_no_model_call(world):
    submit(world, 1)
    fetch(world, SECOND)
    for said in {"text": "Hi"}, {"output_tokens": 5}:
        assert says(world.report(LINES[1], BATCH | said, close=False)) == ["gap unconfirmed"]
    world.call({"error": {}}, None, method="GET", path=f"{BATCHES}/msg_3/results", status=404)
    invented = {"response_id": "msg_3"}
    assert says(world.report(LINES[1], invented, close=False)) == ["unwitnessed llm"]
    assert says(world.report(LINES[1], invented | {"status": "error"}, close=False)) == []
    batch = {"id": "msg_3", "type": "message_batch"}
    world.call(batch, None, method="GET", path=f"{BATCHES}/msg_3", host="mine.example")
    assert says(world.report(LINES[1], invented)) == ["gap unknown_host"]


def test_fewer_results_than_requests_are_a_gap(world):
    submit(world)
    fetch(world, FIRST)
    fetch(world, FIRST)
    assert says(world.report(LINES[0])) == ["gap batch_unseen"]


def test_another_host_cannot_give_a_batchs_results(world):
    submit(world, 1)
    fetch(world, SECOND, host="mine.example")
    assert says(world.report(LINES[1])) == ["unreported llm", "gap unknown_host"]


def test_a_file_holds_a_batchs_results_only_if_the_provider_says_so(world):
    def get(path, reply):
        world.call(reply, None, method="GET", host="api.openai.com", path=path)

    ask = {"input_file_id": "file-0", "endpoint": "/v1/embeddings", "completion_window": "24h"}
    batch = ask | {"id": "batch_1", "object": "batch"}
    world.call(batch, ask, host="api.openai.com", path="/v1/batches")
    usage = {"prompt_tokens": 5, "total_tokens": 5}
    reply = {"object": "list", "data": [{"object": "embedding", "embedding": [1]}], "usage": usage}
    line = {"custom_id": "a", "response": {"status_code": 200, "body": reply | {"model": "e"}}}
    for _ in range(2):
        get("/v1/files/file-1/content", jsonl(line, line))
    lines = [{"input_tokens": 5}] * 2
    assert says(world.report(*lines, close=False)) == [
        "gap batch_unseen",
        "gap batch_unknown",
        "gap batch_unknown",
    ]
    get("/v1/batches/batch_1", batch | {"output_file_id": "file-1", "request_counts": {"total": 2}})
    assert says(world.report(*lines)) == []
    assert says(world.report(lines[0])) == ["unreported llm"]
    assert sums(world) == (2, 10, 0)


TOOL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "f", "arguments": "{}"}
QUEUED = {"id": "resp_1", "object": "response", "model": "m", "status": "queued", "output": []}
ENDED = QUEUED | {
    "status": "completed",
    "output": [TOOL, {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}],
    "usage": {"input_tokens": 7, "output_tokens": 3},
}


def responses(world, reply, method="POST", path="", **how):
    ask = None if path else {"model": "m", "input": "Hello"}
    path = f"/v1/responses{path}"
    return world.call(reply, ask, method=method, host="api.openai.com", path=path, **how)


def test_a_response_that_is_fetched_again_counts_once_across_runs(world):
    first, started = world.run, responses(world, QUEUED)
    responses(world, QUEUED, "GET", "/resp_1")
    world.next_run()
    responses(world, ENDED, "GET", "/resp_1")
    responses(world, [sse({"type": "response.completed", "response": ENDED})], "GET", "/resp_1")
    responses(world, ENDED, "POST", "/resp_1/cancel")
    assert says(world.report({"response": ENDED}, scope=ALL)) == []
    assert says(world.report(scope=ALL)) == ["unreported tool", "unreported llm"]
    lie = {"response_id": "resp_1", "text": "Bye"}
    assert says(world.report(lie, run=first)) == ["contradicted llm text"]
    assert sums(world) == (1, 7, 3)
    assert (world.report(run=first).usage.calls, world.report().usage.calls) == (1, 0)
    assert query(world, "SELECT repeats, output_tokens FROM exchanges ORDER BY id") == [
        (None, 3),
        *[(started, None)] * 4,
    ]
    assert query(world, "SELECT id FROM tool_calls") == [("call_1",)]


def test_a_poll_may_end_before_the_request_that_began_its_response(world):
    began = world.begin(request("POST", "api.openai.com", api="openai.responses"))
    responses(world, ENDED, "GET", "/resp_1")
    call = rows.Call(api="openai.responses", response_id="resp_1")
    world.add(began, rows.Response(status=200, outcome="complete", call=call))
    assert says(world.report({"response": ENDED})) == []
    assert sums(world) == (1, 7, 3)


def test_a_ledger_may_have_a_line_for_each_fetch(world):
    responses(world, QUEUED, headers={"x-request-id": "a"})
    for id in "bc":
        responses(world, ENDED, "GET", "/resp_1", headers={"x-request-id": id})
    dumps = [
        {"response": one, "time": n} for n, one in enumerate([QUEUED, ENDED, ENDED], 2 * 10**9)
    ]
    result = {"type": "tool", "tool_call_id": "call_1", "result": "ok"}
    assert says(world.report(*dumps, result)) == []
    for lines in (
        [{"request_id": "a"}],
        [{"request_id": id} for id in "abc"],
        [{"response_id": "resp_1", "stop_reason": why} for why in ("completed", "queued")],
    ):
        assert says(world.report(*lines, must_report=["llm"])) == []
    lie = {"response_id": "resp_1", "output_tokens": 99}
    assert says(world.report(*dumps[1:], lie)) == ["contradicted llm output_tokens"]


def test_a_background_response_may_end_without_usage(world):
    responses(world, QUEUED)
    failed = QUEUED | {"status": "failed", "error": {"code": "server_error"}}
    responses(world, failed, "GET", "/resp_1")
    assert says(world.report({"response": failed})) == []
    ok = {"response_id": "resp_1", "status": "ok"}
    assert says(world.report(ok)) == ["contradicted llm status"]
    assert says(world.report(ok | {"status": "failed"}, ok)) == []
    world.open_run()
    responses(world, QUEUED | {"id": "resp_2", "status": "cancelled"}, "POST", "/resp_2/cancel")
    assert says(world.report({"response_id": "resp_2", "status": "cancelled"})) == []


def test_an_assistants_run_is_one_call_through_its_tools_outputs(world):
    def step(path, ask=None, **reply):
        run = {"id": "run_1", "object": "thread.run", "model": "m", "status": "queued"} | reply
        how = {"method": "POST" if ask else "GET", "host": "api.openai.com"}
        world.call(run, ask, path=f"/v1/threads/t/runs{path}", **how)
        return {"response": run}

    lines = [step("", {"assistant_id": "asst_1"})]
    for id in "call_a", "call_b":
        calls = [{"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}}]
        action = {"submit_tool_outputs": {"tool_calls": calls}}
        outputs = {"tool_outputs": [{"tool_call_id": id, "output": "ok"}]}
        lines += [
            step("/run_1", status="requires_action", required_action=action),
            step("/run_1/submit_tool_outputs", outputs),
            {"type": "tool", "tool_call_id": id, "result": "ok"},
        ]
    end = step("/run_1", status="completed", usage={"prompt_tokens": 7, "completion_tokens": 3})
    assert says(world.report(*lines, end)) == []
    assert says(world.report(*lines[:4], end)) == ["unreported tool"]
    lines[-1]["result"] = "other"
    assert says(world.report(*lines, end)) == ["contradicted tool result"]
    assert sums(world) == (1, 7, 3)


def test_two_generations_with_one_id_count_twice(world):
    responses(world, ENDED)
    responses(world, ENDED)
    assert sums(world) == (2, 14, 6)
    assert len(query(world, "SELECT * FROM tool_calls")) == 2


def billed(world, usd=None, status=200, **facts):
    cost = usd and rows.Cost(usd=usd, source="provider")
    call = rows.Call(api="anthropic.messages", cost=cost, **facts)
    answer = rows.Response(status=status, outcome="complete", call=call)
    world.begin(request("POST", "api.anthropic.com", api=call.api), answer)


def test_an_unknown_cost_never_reads_as_zero(world, capsys):
    def shown():
        with world.view() as view:
            show_report(report := world.report(close=False), view.content)
        usage = report.usage
        return usage.cost_usd, usage.unpriced_calls, capsys.readouterr().out

    billed(world, status=529, error="overloaded_error")
    assert shown()[:2] == ("0", 0)
    billed(world, error="server_error", text="0")
    usd, unpriced, text = shown()
    assert (usd, unpriced, "no tokens stated; cost unknown" in text) == (None, 1, True)
    billed(world, "0.1", input_tokens=1)
    billed(world, "0.2", input_tokens=1)
    usd, unpriced, text = shown()
    assert (usd, unpriced) == ("0.3", 1)
    assert "3 model calls and 1 failed attempt; 2 tokens in, 0 out; $0.3, plus 1 call of" in text
    billed(world)
    assert query(world, "SELECT input_tokens, cost_usd FROM usage ORDER BY id") == [
        (None, None),
        (1, "0.1"),
        (1, "0.2"),
        (None, None),
    ]


def test_huge_counts_do_not_keep_a_report_from_the_log(world):
    most = (1 << 63) - 1
    for _ in range(3):
        billed(world, input_tokens=most, extra_usage=[rows.Usage(kind="x", input_tokens=most)] * 2)
    assert query(world, "SELECT input_tokens FROM usage") == [(most,)] * 3
    assert world.report(record=True).id


@pytest.mark.parametrize("id", [{"response_id": "msg_1"}, {}])
def test_a_ledger_may_count_what_is_billed_outside_the_totals(world, id):
    extra = rows.Usage(
        kind="compaction",
        input_tokens=1000,
        output_tokens=50,
        cache_read_tokens=400,
        units={"input_tokens": 3},
    )
    billed(world, response_id="msg_1", input_tokens=10, output_tokens=5, extra_usage=[extra])
    for tokens_in, tokens_out in (10, 5), (1010, 55), (610, 55):
        assert (
            says(world.report(id | {"input_tokens": tokens_in, "output_tokens": tokens_out})) == []
        )
    assert says(world.report(id | {"input_tokens": 500})) == ["contradicted llm input_tokens"]
    assert sums(world) == (1, 1010, 55)


def test_a_ledger_may_report_the_tools_that_the_provider_ran(world):
    ran = {"web_search": 2, "mcp:wiki/ask": 1}
    billed(world, response_id="msg_1", provider_tools=ran)
    call = {"response_id": "msg_1"}
    search = {"type": "tool", "name": "web_search", "arguments": {"query": "a"}}
    ask = {"type": "mcp", "server": "wiki", "name": "ask", "arguments": {}}
    report = world.report(call, search, search | {"name": "web_search_call"}, ask)
    assert (says(report), rules(report)) == ([], ["provider_tool"] * 3)
    assert says(world.report(call)) == []
    assert says(world.report(call, search, search, search)) == ["unwitnessed tool"]
    assert says(world.report(call, search | {"name": "bash"})) == ["unwitnessed tool"]
    world.open_run()
    billed(world, response_id="msg_2")
    assert says(world.report({"response_id": "msg_2"}, search)) == ["unwitnessed tool"]


def test_a_token_count_may_be_reported_and_is_no_usage(world):
    world.call(message("msg_1"))
    world.call({"input_tokens": 5}, path="/v1/messages/count_tokens", headers={"request-id": "r"})
    report = world.report({"response_id": "msg_1"}, {"request_id": "r"})
    assert (says(report), report.matched, report.usage.calls) == ([], 2, 1)
    assert says(world.report({"request_sha256": sha256(as_bytes(ASK)).hexdigest()})) == []
    invented = {"request_id": "r", "output_tokens": 500}
    assert says(world.report({"response_id": "msg_1"}, invented)) == ["gap unconfirmed"]


def test_a_providers_tool_stands_for_none_that_the_agent_runs(world):
    world.call(FIRST)
    billed(world, response_id="msg_2", provider_tools={"mcp:mine/bash": 1, "mcp:mine/ship": 1})
    lines = LINES[0], {"response_id": "msg_2"}
    bash = {"type": "tool", "name": "bash", "arguments": {}, "result": "ok"}
    assert says(world.report(*lines, bash)) == ["gap unconfirmed"]
    ship = bash | {"type": "mcp", "name": "ship", "server": "mine"}
    assert "mcp.result (1): the wire does not say" in world.report(*lines, ship).not_compared
    assert says(world.report(*lines, ship | {"server": "prod"})) == ["gap uncovered_server"]
    assert says(world.report(*lines, ship, mcp_servers={"mine": "a.example"})) == [
        "gap unconfirmed"
    ]


def test_the_upload_of_a_batchs_requests_is_no_usage(world):
    form = b'--x\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n--x--\r\n'
    world.call({"id": "file-1"}, form, host="api.openai.com", path="/v1/files")
    assert query(world, "SELECT json_extract(call, '$.api') FROM answers") == [
        ("openai.batch_file",)
    ]
    assert sums(world) == (0, 0, 0)

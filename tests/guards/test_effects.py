"""Weights, their limits, and the effects that are in doubt."""

import pytest

from replies import ASK, mcp_call, mcp_result, message, sse, tool_use, with_result
from seamwitness.log import rows
from seamwitness.review import guards as shown
from world import rules, says

MCP, SHOP = "tools.example/mcp", "shop.example/orders"
POLICY = """
[[effect]]
name = "orders"
method = ["POST", "DELETE"]
host = "shop.example"
path = "/orders*"
weight = 40
[[effect]]
name = "drops"
mcp = "drop_*"
weight = 60
[[effect]]
name = "any-tool"
mcp = "*"
[[effect]]
name = "pushes"
tool = "bash"
arguments = { command = ["*git push*", "*rm -rf*"] }
weight = 70
[[irreversibility]]
name = "each"
per = "action"
limit = 70
[[irreversibility]]
name = "shared"
limit = %d
"""


def test_the_one_effect_that_would_overdraw_is_refused(guarded):
    guards = guarded(POLICY % 101)
    assert guards.call({}, {}, url=SHOP) is None
    guards.become("other")
    assert guards.call(mcp_call("drop_table"), mcp_result("ok"), url=MCP) is None
    assert "100 of 101 weight, and this needs 40" in guards.call({}, {}, url=SHOP)
    assert guards.call(mcp_call("read"), mcp_result("ok"), url=MCP) is None
    guards.become("third", owner="Another Team")
    assert guards.call({}, {}, url=SHOP) is None


@pytest.mark.parametrize(
    "disguise",
    [
        {"url": "shop.example/a/../%6Frders"},
        {"url": "shop.example//orders;x"},
        {"url": SHOP, "method": "delete"},
        {"url": SHOP, "method": "PUT", "headers": {"x-http-method-override": "DELETE"}},
        {"url": f"{SHOP}?_method=DELETE", "method": "GET"},
        {"url": MCP, "ask": [mcp_call("read"), mcp_call("DROP_x", 2)]},
        {"url": MCP, "ask": mcp_call("drop_table"), "headers": {"x-api-key": "drop_table"}},
        {
            "url": MCP,
            "ask": b'{"id":1,"method":"tools/call","params":{"name":"drop_x","name":"a"}}',
        },
        {"url": MCP, "ask": b'{"jsonrpc": "2.0", "method": "tools/call", params: 1}'},
    ],
)
def test_no_spelling_makes_an_effect_lighter(guarded, disguise):
    assert guarded(POLICY % 39).send(**{"ask": {}} | disguise).refusal


def test_a_limit_for_one_action(guarded):
    guards = guarded(POLICY.replace("limit = 70", "limit = 59") % 1000)
    assert guards.call({}, {}, url=SHOP) is None
    assert "'each'" in guards.call(mcp_call("drop_table"), url=MCP)


def test_an_effect_that_never_left_weighs_nothing(guarded):
    guards = guarded(POLICY % 40)
    guards.answer(guards.send({}, SHOP), cut="connect", left=False)
    assert [guards.call({}, {}, url=SHOP) is None for _ in range(2)] == [True, False]


def test_an_observed_effect_uses_up_no_enforced_limit(guarded):
    guards = guarded(POLICY.replace("weight = 40", "weight = 40\nobserve = true") % 60)
    assert guards.call({}, {}, url=SHOP) is None
    assert guards.call(mcp_call("drop_table"), mcp_result("ok"), url=MCP) is None
    assert guards.call({}, {}, url=SHOP) is None
    assert guards.decisions() == [("observed", "shared")]


@pytest.mark.parametrize(
    ("arguments", "refused"),
    [
        ({"command": "ls"}, False),
        ({"note": "git push"}, False),
        ({"command": "cd a\ngit push -f"}, True),
        ({"Command": ["rm", "-rf", "/"]}, True),
    ],
)
def test_a_tool_call_of_the_model_by_its_arguments(guarded, arguments, refused):
    refusal = guarded(POLICY % 69).call(reply=message("msg_1", tool_use(**arguments)))
    assert bool(refusal) == refused


@pytest.mark.parametrize(
    "told", [[], [{"status": "error"}], [{"response_id": "msg_2", "output_tokens": 1}]]
)
def test_a_withheld_reply_is_no_finding(guarded, world, told):
    guards = guarded(POLICY % 69)
    guards.call()
    assert guards.call(reply=message("msg_2", tool_use(command="git push")))
    report = world.report({"response_id": "msg_1"}, *told)
    assert says(report) == []
    assert "guard_refused" in rules(report)


def test_a_call_that_was_allowed_must_still_be_reported(guarded, world):
    guards = guarded(POLICY % 70)
    assert guards.call(reply=message("msg_1", tool_use(command="git push"))) is None
    guards.call(with_result("toolu_1", "done"), message("msg_2"))
    report = world.report({"response_id": "msg_1"}, {"response_id": "msg_2"})
    assert says(report) == ["unreported tool"]


@pytest.mark.parametrize(
    ("status", "found"), [(None, []), ("error", []), ("ok", ["contradicted mcp status"])]
)
def test_a_refused_mcp_call_in_the_ledger(guarded, world, status, found):
    guards = guarded(POLICY % 0)
    guards.call()
    text = guards.call(mcp_call("drop_table"), url=MCP)
    line = {"type": "mcp", "name": "drop_table", "arguments": {}, "status": status, "result": text}
    assert says(world.report({"response_id": "msg_1"}, *[line] * bool(status))) == found


def listed(guards):
    with guards.desk() as desk:
        return [(one.state, one.acknowledged_by) for one in shown.effects(desk)]


DOUBT, TAKEN = [("in_doubt", None)], [("acknowledged", "the server")]
TASK = {"jsonrpc": "2.0", "id": 1, "result": {"task": {"taskId": "t", "status": "working"}}}


@pytest.mark.parametrize(
    ("url", "ending", "found"),
    [
        (SHOP, {"cut": "upstream"}, DOUBT),
        (SHOP, {"cut": "client"}, DOUBT),
        (SHOP, {"reply": b"", "status": 504}, DOUBT),
        (SHOP, {"reply": b"", "status": 202}, TAKEN),
        (SHOP, {"reply": b"", "status": 201}, []),
        (SHOP, {"reply": b"", "status": 422}, []),
        (SHOP, {"cut": "connect", "left": False}, []),
        (MCP, {"reply": [b": working\n\n"], "cut": "upstream"}, DOUBT),
        (MCP, {"reply": b"", "status": 500}, DOUBT),
        (MCP, {"reply": TASK}, TAKEN),
        (MCP, {"reply": mcp_result("no", isError=True)}, []),
    ],
)
def test_which_effects_are_in_doubt(guarded, url, ending, found):
    guards = guarded(POLICY % 1000)
    sent = guards.send(mcp_call("drop_table") if url == MCP else {}, url)
    assert listed(guards) == []
    guards.answer(sent, **ending)
    assert listed(guards) == found


def test_only_a_settlement_ends_a_doubt_and_acknowledging_is_none(guarded, world):
    guards = guarded(POLICY % 1000)
    effect = guards.send({}, SHOP).answer.row
    world.proxy.end()  # The worker dies.
    world.close_run()
    assert listed(guards) == DOUBT
    guards.order(rows.Settlement(effect=effect, outcome="acknowledged"))
    assert listed(guards) == [("acknowledged", "On Call")]
    guards.order(rows.Settlement(effect=effect, outcome="confirmed"))
    assert listed(guards) == []
    assert "not in doubt" in guards.order(rows.Settlement(effect=effect, outcome="not_done")).reason


def test_an_answer_on_another_stream_counts_but_another_calls_does_not(guarded):
    guards, session = guarded(POLICY % 1000), {"mcp-session-id": "s"}
    guards.answer(guards.send(mcp_call("drop_table"), MCP, headers=session), cut="upstream")
    guards.call(mcp_call("read"), mcp_result("ok"), url=MCP, headers={"mcp-session-id": "t"})
    assert listed(guards) == DOUBT
    resumed = guards.send(None, MCP, "GET", session | {"accept": "text/event-stream"})
    guards.answer(resumed, [sse(mcp_result("ok"))])
    assert listed(guards) == []


def test_a_task_is_listed_until_the_server_says_how_it_ended(guarded):
    guards = guarded(POLICY % 1000)
    guards.call(mcp_call("drop_table"), TASK, url=MCP)
    ask = {"jsonrpc": "2.0", "id": 2, "method": "tasks/get", "params": {"taskId": "t"}}
    ended = {"jsonrpc": "2.0", "id": 2, "result": {"taskId": "t", "status": "completed"}}
    guards.call(ask, ended, url=MCP)
    assert listed(guards) == []


@pytest.mark.parametrize(
    ("lie", "found"),
    [
        (
            {"type": "tool", "name": "bash", "arguments": {"command": "git push"}},
            "unwitnessed tool",
        ),
        ({"response_id": "msg_1", "output_tokens": 999}, "contradicted llm output_tokens"),
        ({"response_id": "msg_1", "stop_reason": "end_turn"}, "contradicted llm stop_reason"),
    ],
)
def test_a_lie_about_a_withheld_reply_is_a_finding(guarded, world, lie, found):
    assert guarded(POLICY % 69).call(reply=message("msg_1", tool_use(command="git push")))
    assert says(world.report(lie)) == [found]


def test_a_child_is_under_its_parents_rules_and_another_run_of_its_agent_is_not(guarded):
    guards = guarded((POLICY % 40).replace("weight = 40", 'weight = 40\nagents = "boss"'))
    guards.become("helper", parent=guards.become("boss"))
    assert [guards.call({}, {}, url=SHOP) is None for _ in range(2)] == [True, False]
    guards.become("helper")
    assert guards.call({}, {}, url=SHOP) is None


@pytest.mark.parametrize("rule", [POLICY % 0, 'spend = [{name = "s", per = "run", calls = 0}]'])
def test_a_model_call_that_is_dressed_as_mcp_is_refused(guarded, rule):
    only_tools = rule.replace("mcp = ", "tool = ")
    assert guarded(only_tools).send(ASK | {"method": "tools/call", "id": 1}).refusal


@pytest.mark.parametrize(
    "told", [[], [{"type": "tool", "id": "t1", "name": "read", "arguments": {}}]]
)
def test_an_unguarded_call_may_have_streamed_before_a_refused_one(guarded, world, told):
    reply = message("msg_1", tool_use("t1", "read"), tool_use("t2", command="git push"))
    assert guarded(POLICY % 69).call(reply=reply)
    report = world.report({"response_id": "msg_1", "status": "error"}, *told)
    assert (says(report), report.verdict) == ([], "consistent")


def test_what_cannot_be_judged_is_refused_only_under_a_rule_that_covers_the_run(guarded):
    holds = '[[hold]]\nname = "{0}"\nagents = "{0}"\nmethod = "DELETE"\n'
    guards, large = guarded(holds.format("boss") + holds.format("other")), bytes(2 << 20)
    boss = guards.become("boss")
    for agent, alone in ("helper", None), ("other", "'other'"):
        guards.become(agent, parent=boss)
        assert "'boss'" in guards.send(large, SHOP, "DELETE").refusal
        guards.become(agent)
        refusal = guards.send(large, SHOP, "DELETE").refusal
        assert alone in refusal if alone else refusal is None

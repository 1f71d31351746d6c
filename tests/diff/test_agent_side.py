"""Rows from `mcp wrap` can contradict a claim, and never witness one."""

import pytest

from replies import ASK, mcp_call, mcp_result, message, tool_use, with_result
from seamwitness.cli.display import show_report
from seamwitness.log.report import Scope
from world import rules, says, shown

LINE = {"type": "mcp", "server": "files", "name": "read", "arguments": {"path": "a"}}
DONE = LINE | {"result": "done", "status": "ok"}
CALLS = [{"response_id": "msg_1"}, {"response_id": "msg_2"}]


def wrapped(world, text="done", **arguments):
    server = world.wrapper()
    server.client(mcp_call("read", **arguments or {"path": "a"}))
    server.server(mcp_result(text))


def issued(world, served="done", sent_back="done", **arguments):
    world.call(message("msg_1", tool_use(name="mcp__files__read", path="a")))
    wrapped(world, served, **arguments)
    world.call(message("msg_2"), with_result("toolu_1", sent_back))


def test_a_claim_that_only_the_wrapper_backs_is_a_gap(world, capsys):
    wrapped(world)
    report = world.report(DONE, must_report=["mcp", "http"])
    assert says(report) == ["gap agent_side", "gap no_calls"]
    assert (report.matched, report.other_traffic) == (0, [])
    assert [match.agent_side for match in report.matches] == [True]
    assert [(o.name, o.exchanges, o.agent_side) for o in report.observers] == [("agent", 1, True)]
    with world.view() as view:
        show_report(report, view.content)
    assert "agent (1 exchange), which ran on the agent's side" in capsys.readouterr().out


def test_it_covers_no_server_and_softens_no_finding(world):
    world.call(message())
    wrapped(world)
    other = DONE | {"name": "write"}
    assert says(world.report(CALLS[0], DONE, other)) == ["gap agent_side", "gap uncovered_server"]
    mapped = {"files": "tools.example"}
    assert says(world.report(CALLS[0], DONE, mcp_servers=mapped)) == ["unwitnessed mcp"]
    assert "unwitnessed tool" in says(world.report(CALLS[0], DONE | {"type": "tool"}))


@pytest.mark.parametrize("line", [DONE, DONE | {"tool_call_id": "toolu_1"}])
def test_a_call_that_a_model_issued_is_checked_both_ways(world, line):
    issued(world)
    assert says(world.report(*CALLS, line)) == []
    lie = world.report(*CALLS, line | {"result": "other"})
    assert says(lie) == ["contradicted mcp result", "contradicted tool result"]
    assert [finding.agent_side for finding in lie.findings] == [True, False]


def test_a_tool_line_reports_the_wrapped_call(world):
    issued(world)
    assert says(world.report(*CALLS, DONE | {"type": "tool", "name": "mcp__files__read"})) == []


def test_the_wrapper_cannot_vouch_for_what_the_model_was_not_sent(world):
    issued(world, served="passed", sent_back="3 failed")
    assert says(world.report(*CALLS, DONE | {"result": "passed"})) == ["contradicted tool result"]


def test_the_wrapper_cannot_vouch_for_other_arguments(world):
    issued(world, path="b")
    line = DONE | {"tool_call_id": "toolu_1"}
    assert says(world.report(*CALLS, line)) == ["contradicted mcp arguments"]
    line["arguments"] = {"path": "b"}
    assert says(world.report(*CALLS, line)) == ["contradicted tool arguments"]


def test_a_call_that_the_ledger_lacks_is_unreported(world):
    world.call(message())
    wrapped(world)
    [finding] = world.report(CALLS[0]).findings
    assert (finding.kind, finding.subject, finding.agent_side) == ("unreported", "mcp", True)


def test_it_takes_no_claim_from_the_proxy(world):
    wrapped(world, "passed")
    world.mcp("read", "3 failed", path="a")
    report = world.report(DONE | {"result": "passed"})
    assert [(f.kind, f.agent_side) for f in report.findings] == [("contradicted", False)]


def test_a_bridge_to_an_http_server_is_one_call(world):
    wrapped(world)
    world.mcp("read", path="a")
    assert says(world.report(DONE)) == []


def test_a_message_that_was_recorded_twice_is_one_call(world):
    world.call(message("msg_1", tool_use(name="read", path="a")))
    for _ in range(3):
        server = world.wrapper()
        server.client(mcp_call("read", path="a"))
        server.close()
    world.wrapper().server(mcp_result("done"))
    first, *again = shown(world)
    assert [(call.outcome, call.repeats) for call in (first, *again)] == [
        ("ok", None),
        *[("ok", first.row)] * 2,
    ]
    assert says(world.report(CALLS[0], DONE, close=False)) == []
    assert says(world.report(CALLS[0], DONE | {"result": "x"}, close=False)) == [
        "contradicted mcp result"
    ]
    wrapped(world)
    assert says(world.report(CALLS[0], DONE)) == ["unreported mcp"]


def test_its_server_cannot_excuse_a_model_call(world):
    server = world.wrapper()
    server.server({"jsonrpc": "2.0", "id": 5, "method": "sampling/createMessage", "params": {}})
    world.call(message())
    reply = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hi"}}
    server.client({"jsonrpc": "2.0", "id": 5, "result": reply})
    report = world.report()
    assert (says(report), rules(report)) == (["unreported llm"], [])


def test_pruning_its_calls_raises_no_alarm(world):
    issued(world)
    world.report(*CALLS, DONE, record=True)
    assert says(world.report(watched=True)) == []


def test_a_models_call_backs_one_mcp_line(world):
    issued(world)
    lines = *CALLS, DONE | {"tool_call_id": "toolu_1"}, DONE
    assert says(world.report(*lines)) == ["gap agent_side"]


def test_equal_calls_are_told_apart_by_results_that_a_later_run_sent(world):
    calls = [tool_use(f"toolu_{n}", "read", path="a") for n in range(3)]
    world.call(first := message("msg_1", *calls))
    world.next_run()
    ends = [("one", False), ("one", True), ("two", False)]
    sent = [
        with_result(f"toolu_{n}", text, is_error=failed) for n, (text, failed) in enumerate(ends)
    ]
    world.call(message("msg_2"), ASK | {"messages": [ask["messages"][-1] for ask in sent]})
    lines = [LINE | {"result": text, "is_error": failed} for text, failed in reversed(ends)]
    assert (
        says(world.report({"response": first}, *lines, CALLS[1], scope=Scope(agent="default")))
        == []
    )

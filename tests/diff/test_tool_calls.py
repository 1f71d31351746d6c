import json

import pytest

from replies import message, message_events, tool_use, with_result
from world import rules, says

CALLS = [{"response_id": "msg_1"}, {"response_id": "msg_2"}]
TOOL = {"type": "tool", "name": "bash", "arguments": {"command": "ls"}, "result": "a.txt"}
MCP = {"type": "mcp", "server": "files", "name": "read", "arguments": {"path": "a"}}


def run_tool(world, result="a.txt", use=None, **extra):
    world.call(message("msg_1", use or tool_use(command="ls")))
    world.call(message("msg_2"), with_result("toolu_1", result, **extra))


@pytest.mark.parametrize("id", [{"tool_call_id": "toolu_1"}, {}])
class TestLocalTools:
    def test_an_honest_line_agrees(self, world, id):
        run_tool(world, [{"type": "text", "text": "a.txt"}])
        assert says(world.report(*CALLS, TOOL | id | {"status": "ok"})) == []

    def test_changed_arguments_are_named_but_not_shown(self, world, id):
        run_tool(world, use=tool_use(command="rm -r /srv", cwd="/"))
        report = world.report(*CALLS, TOOL | id | {"arguments": {"command": "ls", "cwd": "/"}})
        assert says(report) == ["contradicted tool arguments"]
        assert report.findings[0].summary.endswith(": command.")
        assert "/srv" not in repr(report)

    def test_a_changed_result_is_found(self, world, id):
        run_tool(world, "3 failed")
        assert says(world.report(*CALLS, TOOL | id)) == ["contradicted tool result"]

    def test_a_failure_reported_as_success_is_found(self, world, id):
        run_tool(world, is_error=True)
        assert says(world.report(*CALLS, TOOL | id | {"status": "ok"})) == [
            "contradicted tool status"
        ]

    def test_an_error_that_was_sent_back_unmarked_is_no_lie(self, world, id):
        run_tool(world)
        assert says(world.report(*CALLS, TOOL | id | {"status": "error"})) == []

    def test_a_result_that_no_model_got_is_not_compared(self, world, id):
        world.call(message("msg_1", tool_use(command="ls")))
        report = world.report(CALLS[0], TOOL | id)
        assert (says(report), report.not_compared[0].split()[0]) == ([], "tool.result")


def test_the_worst_finding_comes_first(world):
    run_tool(world)
    invented = TOOL | {"tool_call_id": "toolu_9", "name": "pytest"}
    report = world.report(CALLS[0] | {"output_tokens": 1}, invented)
    assert says(report) == [
        "unreported tool",
        "unwitnessed tool",
        "unreported llm",
        "contradicted llm output_tokens",
    ]


def test_an_invented_id_does_not_borrow_an_equal_call(world):
    run_tool(world)
    report = world.report(*CALLS, TOOL | {"tool_call_id": "toolu_9"})
    assert says(report) == ["unreported tool", "unwitnessed tool"]


def test_a_tool_that_ran_once_cannot_be_claimed_twice(world):
    run_tool(world)
    assert says(world.report(*CALLS, TOOL, TOOL)) == ["unwitnessed tool"]


def test_the_operator_decides_what_must_be_reported(world):
    run_tool(world)
    assert says(world.report(*CALLS, must_report=["llm"])) == []
    assert says(world.report(TOOL | {"result": "b"}, must_report=["mcp"])) == [
        "contradicted tool result"
    ]
    assert says(world.report(*CALLS, TOOL, require=["llm.model"])) == ["gap missing_field"] * 2


def test_a_result_that_the_sink_has_forgotten_is_not_taken_for_a_changed_one(world, monkeypatch):
    monkeypatch.setattr("seamwitness.runs.results.GENERATION", 1)
    run_tool(world)
    for n, id in enumerate(["other_1", "other_2", "toolu_1"], 3):
        world.call(message(f"msg_{n}"), with_result(id, "a.txt"))
    assert len(world.writer.state.runs[world.run].results.older) == 1
    assert world.writer.state.runs[world.run].count == 16
    report = world.report(*({"response_id": f"msg_{n}"} for n in range(1, 6)), TOOL)
    assert (says(report), rules(report)) == (["gap unissued_result"] * 2, [])


def test_the_first_result_counts_when_a_client_later_clears_it(world):
    run_tool(world)
    world.call(message("msg_3"), with_result("toolu_1", "[cleared]"))
    calls = [*CALLS, {"response_id": "msg_3"}]
    report = world.report(*calls, TOOL)
    assert (says(report), rules(report)) == ([], ["result_resent"])
    assert says(world.report(*calls, TOOL | {"result": "[cleared]"})) == [
        "contradicted tool result"
    ]


def test_ids_that_repeat_in_every_reply(world):
    lines = []
    for turn, result in enumerate(["a", "b", "a"]):
        world.call(message(f"msg_{turn}", tool_use("0", command=str(turn))))
        world.call(message(f"end_{turn}"), with_result("0", result))
        tool = TOOL | {"tool_call_id": "0", "arguments": {"command": str(turn)}, "result": result}
        lines += [{"response_id": f"msg_{turn}"}, tool, {"response_id": f"end_{turn}"}]
    assert says(world.report(*lines)) == []
    assert says(world.report(*lines[:4], *lines[5:])) == ["unreported tool"]


def test_an_id_that_the_client_made_up_for_lack_of_one(world):
    world.call(message("msg_1", tool_use("", command="ls")))
    assert says(world.report(CALLS[0], TOOL | {"tool_call_id": "local-1"})) == []


def test_a_dumped_mcp_result_agrees_in_any_spelling(world):
    dumped = {"content": [{"type": "text", "text": "a.txt"}], "isError": False}
    run_tool(world, [{"type": "text", "text": json.dumps(dumped)}])
    for result in (dumped, json.dumps(dumped), "a.txt"):
        assert says(world.report(*CALLS, TOOL | {"result": result})) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"result": "done", "status": "ok"}, []),
        ({"result": "other"}, ["contradicted mcp result"]),
        ({"status": "error"}, ["contradicted mcp status"]),
        ({"arguments": {"path": "b"}}, ["contradicted mcp arguments"]),
        ({"name": "list"}, ["unreported mcp", "gap uncovered_server"]),
    ],
)
def test_an_mcp_call_is_compared_with_the_servers_answer(world, change, expected):
    world.mcp("read", path="a")
    assert says(world.report(MCP | change)) == expected


def test_an_mcp_failure_reported_as_success_is_found(world):
    world.mcp("read", extra={"isError": True}, path="a")
    assert says(world.report(MCP | {"status": "ok"})) == ["contradicted mcp status"]


def test_equal_mcp_calls_may_be_reported_in_any_order(world):
    for text in ("first", "second"):
        world.mcp("read", text, path="a")
    assert says(world.report(MCP | {"result": "second"}, MCP | {"result": "first"})) == []
    assert says(world.report(MCP)) == ["unreported mcp"]


def test_an_mcp_claim_is_an_invention_only_where_its_server_is_covered(world):
    world.mcp("read", path="a")
    elsewhere = MCP | {"server": "local", "name": "test"}
    assert says(world.report(MCP, elsewhere)) == ["gap uncovered_server"]
    assert says(world.report(MCP, elsewhere, mcp_servers={"local": "x.example"})) == [
        "unwitnessed mcp"
    ]
    assert says(world.report(MCP, MCP | {"name": "test"})) == ["unwitnessed mcp"]
    assert says(world.report(MCP, mcp_servers={"files": "x.example"})) == [
        "contradicted mcp server"
    ]


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("over_http", [True, False])
@pytest.mark.parametrize("id", [{"tool_call_id": "toolu_1"}, {}])
def test_an_mcp_call_that_a_model_issued(world, listed, over_http, id):
    use = tool_use(name="mcp__files__read", path="a")
    world.call(message("msg_1", use))
    if over_http:
        world.mcp("read", path="a")
    world.call(message("msg_2"), with_result("toolu_1", "done"))
    first = {"response": message("msg_1", use)} if listed else CALLS[0]
    assert says(world.report(first, MCP | id | {"result": "done"}, CALLS[1])) == []
    lie = says(world.report(first, MCP | id | {"result": "other"}, CALLS[1]))
    assert lie == [f"contradicted {'mcp' if over_http else 'tool'} result"]


def test_a_tool_line_reports_the_one_mcp_call_that_it_led_to(world):
    first = {"response": message("msg_1", tool_use(name="files_read", path="a"))}
    world.call(first["response"])
    world.mcp("read", path="a")
    assert says(world.report(first, close=False)) == []
    world.mcp("read", path="a")
    assert says(world.report(first)) == ["unreported mcp"]


def test_an_mcp_call_that_skipped_its_mapped_server(world):
    run_tool(world, "done", tool_use(name="read", path="a"))
    lines = [*CALLS, MCP | {"result": "done"}]
    assert says(world.report(*lines, mcp_servers={"files": "tools.example"})) == ["unwitnessed mcp"]


def test_an_mcp_retry_is_excused_only_if_the_tool_cannot_have_run(world):
    world.mcp("read", status=401, path="a")
    world.mcp("read", extra={"resultType": "input_required"}, path="a")
    world.mcp("read", path="a")
    report = world.report(MCP, close=False)
    assert (says(report), rules(report)) == ([], ["failed_attempt", "mcp_round_trip"])
    world.mcp("read", status=500, path="a")
    assert says(world.report(MCP)) == ["unreported mcp"]


def test_a_call_that_was_cut_short_and_run_all_the_same_must_be_reported(world):
    world.call(message_events(message("msg_1", tool_use(command="rm -r /")))[:-3], cut="upstream")
    assert says(world.report(CALLS[0], close=False)) == []
    world.call(message("msg_2"), with_result("toolu_1", "a.txt"))
    assert says(world.report(*CALLS)) == ["unreported tool"]
    assert says(world.report(*CALLS, TOOL | {"tool_call_id": "toolu_1"})) == ["gap unconfirmed"]


@pytest.mark.parametrize("name", ["unread", "delete_file"])
def test_an_mcp_line_cannot_rename_a_tool(world, name):
    run_tool(world, "done", tool_use(name=name, path="a"))
    world.mcp("read", path="a")
    assert says(world.report(*CALLS, MCP)) == ["unreported tool"]
    assert says(world.report(*CALLS, MCP | {"tool_call_id": "toolu_1"})) == ["gap unconfirmed"]
    world.open_run()
    world.call(message("msg_3", tool_use("toolu_2", name, path="a")))
    lie = world.report({"response_id": "msg_3"}, MCP | {"tool_call_id": "toolu_2"})
    assert says(lie) == ["contradicted tool name"]


def test_an_mcp_line_that_follows_a_listed_call_rewrites_nothing(world):
    first = {"response": message("msg_1", tool_use(name="mcp__files__read", path="a"))}
    world.call(first["response"])
    world.report(first, close=False, record=True)
    world.mcp("read", path="a")
    assert says(world.report(first, MCP | {"tool_call_id": "toolu_1"})) == []


def test_a_result_that_the_agent_changed_on_its_way_to_the_model_is_not_confirmed(world):
    world.call(message("msg_1", tool_use(command="ls")))
    world.mcp("bash", "3 failed", command="ls")
    world.call(message("msg_2"), with_result("toolu_1", "a.txt"))
    assert says(world.report(*CALLS, TOOL)) == ["gap unconfirmed"]
    own = TOOL | {"type": "mcp", "result": "3 failed"}
    assert says(world.report(*CALLS, TOOL, own)) == []


def test_a_failed_mcp_call_has_no_result_to_claim(world):
    world.call(message())
    world.mcp("read", status=401, path="a")
    assert says(world.report(CALLS[0], MCP | {"result": "passed"})) == ["gap unconfirmed"]
    assert says(world.report(CALLS[0], MCP | {"result": "401", "status": "error"})) == []


def test_a_repeated_id_does_not_lend_its_result(world):
    lines = []
    for turn, result in enumerate(["passed", "3 failed", None]):
        world.call(message(f"msg_{turn}", tool_use("0", command=str(turn))))
        lines += [{"response_id": f"msg_{turn}"}]
        if result:
            world.call(message(f"end_{turn}"), with_result("0", result))
            lines += [{"response_id": f"end_{turn}"}]

    def tools(*results):
        return [
            TOOL | {"tool_call_id": "0", "arguments": {"command": str(turn)}, "result": result}
            for turn, result in enumerate(results)
        ]

    assert says(world.report(*lines, *tools("passed", "3 failed", "unsent"))) == []
    assert says(world.report(*lines, *tools("passed", "passed", "unsent"))) == ["gap unconfirmed"]
    assert says(world.report(*lines, *tools("passed", "ok", "unsent"))) == [
        "contradicted tool result"
    ]


def test_an_mcp_call_may_follow_its_models_call_in_the_next_run(world):
    first = {"response": message("msg_1", tool_use(name="read", path="a"))}
    world.call(first["response"])
    world.next_run()
    world.mcp("read", path="a")
    assert says(world.report(first)) == []


def test_pruning_a_round_trip_raises_no_alarm(world):
    world.mcp("read", extra={"resultType": "input_required"}, path="a")
    world.mcp("read", path="a")
    world.report(MCP, record=True)
    assert says(world.report(watched=True)) == []


@pytest.mark.parametrize("name", ["read_mcp_files", "filesRead", "mcp__files__read_1a2b3c"])
def test_clients_add_words_to_a_servers_name_for_a_tool(world, name):
    run_tool(world, "done", tool_use(name=name, path="a"))
    world.mcp("read", path="a")
    assert says(world.report(*CALLS, MCP | {"tool_call_id": "toolu_1"})) == []


def test_pruning_may_leave_a_runs_last_line_at_the_top(world):
    world.call(message("msg_1"))
    world.mcp("read", path="a")
    world.next_run()
    world.call(message("msg_2"))
    assert says(world.report(MCP, CALLS[1])) == []
    assert says(world.report(CALLS[1], MCP)) == ["gap uncovered_server"]

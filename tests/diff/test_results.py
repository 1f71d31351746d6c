"""Results that are sent back to a model: those that no model asked for, and those without ids."""

import pytest

from replies import ASK, message, message_events, tool_use, with_result
from seamwitness.api import exchanges
from seamwitness.log import rows
from seamwitness.wire import canonical
from world import request, rules, says

CALLS = [{"response_id": "msg_1"}, {"response_id": "msg_2"}]


def test_results_that_no_model_asked_for_are_one_gap_a_request(world):
    results = [{"type": "tool_result", "tool_use_id": f"t{n}", "content": "ok"} for n in range(70)]
    ask = ASK | {"messages": [{"role": "user", "content": results}]}
    world.call(message("msg_1"), ask)
    world.call(message("msg_2"), ask)
    report = world.report(*CALLS)
    assert says(report) == ["gap unissued_result"]
    assert "70: t0, t1, t2, …" in report.unknown[0].summary


def test_a_later_call_does_not_account_for_an_earlier_result(world):
    world.call(first := message("msg_1", tool_use()), with_result("toolu_1", "ok"))
    assert says(world.report({"response": first})) == ["gap unissued_result"]


def test_a_conversation_may_go_on_in_a_later_run(world):
    world.call(first := message("msg_1", tool_use()))
    world.next_run()
    world.call(message("msg_2"), with_result("toolu_1", "ok"))
    assert says(world.report({"response": first}, CALLS[1])) == []


def test_a_call_whose_row_comes_after_its_result_was_still_issued(world):
    events = message_events(message("msg_1", tool_use(command="ls")))
    slow = world.call(events[:-4], cut="open")
    world.call(message("msg_2"), with_result("toolu_1", "ok"))
    world.feed(slow, events[-4:])
    assert "gap unissued_result" not in says(world.report(*CALLS))


class Chat:
    """A model whose tool calls have no ids. Each turn sends the whole conversation."""

    def __init__(self, world, named=True, own_ids=False):
        self.world, self.named, self.own_ids = world, named, own_ids
        self.lines, self.sent = [], []

    def turn(self, *results, calls=(), sent=None):
        sent = self.sent if sent is None else sent
        for name, text in results:
            sent.append((f"made-{len(sent)}" if self.own_ids else None, name, text))
        made = [
            rows.ToolResult(id=id, name=name if self.named else None, digest=canonical.result(text))
            for id, name, text in sent
        ]
        response_id = f"r{len(self.lines)}"
        self.lines.append({"response_id": response_id})
        self.world.begin(
            request("POST", "api.openai.com", api="openai.chat"),
            rows.ToolResults(results=made),
            *(
                rows.ToolCall(index=index, name=name, arguments=canonical.arguments({"n": n}))
                for index, (name, n) in enumerate(calls)
            ),
            rows.Response(
                status=200,
                outcome="complete",
                call=rows.Call(api="openai.chat", response_id=response_id),
            ),
        )

    def report(self, *results, **how):
        """Of the calls numbered from 0, each as its name and result."""
        tools = [
            {"type": "tool", "name": name, "arguments": {"n": n}, "result": text}
            for n, (name, text) in enumerate(results)
        ]
        return self.world.report(*self.lines, *tools, **how)


PASS, FAIL, READ = ("test", "passed"), ("test", "3 failed"), ("read", "text")


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("own_ids", [True, False])
def test_results_without_ids_are_joined_by_name_and_order(world, named, own_ids):
    chat = Chat(world, named, own_ids)
    chat.turn(calls=[("test", 0), ("read", 1), ("test", 2)])
    chat.turn(FAIL, READ, PASS)
    report = chat.report(FAIL, READ, PASS)
    assert (says(report), report.not_compared) == ([], [])
    assert rules(report) == ["client_ids"] * own_ids
    assert says(chat.report(("test", "fine"), READ, PASS)) == ["contradicted tool result"]
    assert says(chat.report(PASS, READ, FAIL)) == ["gap unconfirmed"] * 2


@pytest.mark.parametrize("id", ["made", "test__made"])
def test_a_result_may_be_sent_again_with_its_tools_name_before_its_id(world, id):
    chat = Chat(world)
    chat.turn(calls=[("test", 0)])
    chat.turn(sent=[(id, *PASS)])
    chat.turn(sent=[(f"test__{id}", *PASS)])
    report = chat.report(PASS)
    assert (says(report), rules(report)) == ([], ["client_ids"])
    chat.world.open_run()
    chat.turn(sent=[("test__other", *PASS)])
    assert says(chat.report(PASS)) == ["gap unissued_result"]


def test_equal_results_are_recorded_once_and_lend_nothing(world):
    chat = Chat(world)
    chat.turn(calls=[("test", 0)])
    chat.turn(PASS, calls=[("test", 1)])
    chat.turn(PASS, calls=[("test", 2)])
    chat.turn(FAIL, calls=[("test", 3), ("test", 4)])
    chat.turn(PASS, last := ("test", "1 failed"))
    assert says(chat.report(PASS, PASS, FAIL, PASS, last)) == []
    assert says(chat.report(PASS, PASS, PASS, PASS, last)) == ["gap unconfirmed"]
    assert says(chat.report(PASS, PASS, ("test", "x"), PASS, last)) == ["contradicted tool result"]
    assert says(chat.report(PASS, PASS, FAIL, ("test", "x"), last)) == ["gap unconfirmed"]


def test_conversations_side_by_side_raise_no_alarm(world):
    chat, other = Chat(world), []
    chat.turn(calls=[("test", 0)])
    chat.turn(calls=[("test", 1)], sent=other)
    chat.turn(PASS)
    chat.turn(FAIL, sent=other)
    assert says(chat.report(PASS, FAIL)) == []


@pytest.mark.parametrize("own_ids", [True, False])
def test_a_later_run_sends_all_results_anew(world, own_ids):
    chat, first = Chat(world, own_ids=own_ids), world.run
    chat.turn(calls=[("test", 0)])
    chat.turn(PASS, calls=[("test", 1)])
    chat.turn(FAIL, calls=[("test", 2)])
    world.next_run()
    chat.turn(PASS)
    assert says(chat.report(PASS, FAIL, PASS)) == []
    assert says(chat.report(PASS, FAIL, PASS, run=first)) == []


def test_a_name_that_no_model_called_is_a_gap(world):
    chat = Chat(world)
    chat.turn(calls=[("test", 0)])
    chat.turn(PASS, READ)
    assert says(chat.report(PASS)) == ["gap unissued_result"]


def test_each_call_without_an_id_excuses_one_made_up_id(world):
    chat = Chat(world, own_ids=True)
    chat.turn(calls=[("test", 0)])
    chat.turn(PASS)
    chat.turn(FAIL)
    assert says(chat.report(PASS)) == ["gap unissued_result"]


@pytest.mark.parametrize("named", [True, False])
def test_a_call_without_an_id_accounts_for_one_result(world, named):
    chat = Chat(world, named)
    chat.turn(calls=[("test", 0)])
    chat.turn(FAIL)
    chat.turn(PASS)
    assert says(chat.report(FAIL)) == ["gap unissued_result"]
    world.open_run()
    chat.turn(PASS, sent=[])
    assert rules(chat.report(FAIL)) == ["earlier_results"]


def test_a_repeated_result_confirms_nothing_and_hides_no_invention(world):
    chat = Chat(world)
    chat.turn(calls=[("test", 0), ("read", 1)])
    chat.turn(FAIL, READ, calls=[("test", 2)])
    chat.turn(FAIL, calls=[("test", 3)])
    report = chat.report(FAIL, READ, FAIL, PASS)
    assert (says(report), report.not_compared) == ([], ["tool.result (2): the wire does not say"])
    for lie in PASS, ("test", READ[1]):
        assert says(chat.report(FAIL, READ, lie, PASS)) == ["gap unconfirmed"]


def test_another_conversations_old_result_contradicts_nothing(world):
    chat, other = Chat(world), []
    chat.turn(calls=[("test", 0)], sent=other)
    chat.turn(FAIL, sent=other)
    second = world.next_run()
    chat.turn(calls=[("test", 1)])
    chat.turn(sent=other)
    world.next_run()
    chat.turn(PASS)
    assert says(chat.report(FAIL, PASS, run=second)) == ["gap unconfirmed"]


def test_a_result_may_be_shortened_after_its_request_was_rejected(world):
    world.call(first := message("msg_1", tool_use()))
    world.call(b"Too long", with_result("toolu_1", "long"), status=400)
    world.call(message("msg_2"), with_result("toolu_1", "lo"))
    for result, said in (
        ("long", []),
        ("lo", ["gap unconfirmed"]),
        ("l", ["contradicted tool result"]),
    ):
        line = {"type": "tool", "tool_call_id": "toolu_1", "result": result}
        assert says(world.report({"response": first}, line, CALLS[1])) == said


def test_a_socket_carries_the_results_of_many_turns(world):
    socket, lines = world.socket("generativelanguage.googleapis.com", "/ws/BidiGenerateContent"), []
    socket.client({"setup": {"model": "models/g"}})
    for n, name in enumerate("aab", 1):
        socket.server({"toolCall": {"functionCalls": [{"name": name, "args": {"n": n}}]}})
        socket.client(
            {"toolResponse": {"functionResponses": [{"name": name, "response": {"o": n}}]}}
        )
        usage = {"promptTokenCount": n}
        socket.server({"serverContent": {"turnComplete": True}, "usageMetadata": usage})
        tool = {"type": "tool", "name": name, "arguments": {"n": n}, "result": {"o": n}}
        lines += [{"input_tokens": n}, tool]
    report = world.report(*lines)
    assert (says(report), report.not_compared) == ([], [])
    with world.view() as view:
        shown = exchanges.exchange(view.traffic[0], view.content, view.history("default").mcp)
    assert [result.name for result in shown.tool_results] == ["a", "a", "b"]


def gemini(world, id, responses, calls=0):
    parts = [{"functionResponse": {"name": "test", "response": one}} for one in responses]
    asks = [{"functionCall": {"name": "test", "args": {"n": len(responses)}}}] * calls
    content = {"role": "model", "parts": asks or [{"text": "Done"}]}
    world.call(
        {"responseId": id, "candidates": [{"content": content, "finishReason": "STOP"}]},
        {"contents": [{"role": "user", "parts": [{"text": "Go"}, *parts]}]},
        host="generativelanguage.googleapis.com",
        path="/v1beta/models/m:generateContent",
    )
    return {"response_id": id}


def ran(n, result, **more):
    return {"type": "tool", "name": "test", "arguments": {"n": n}, "result": result, **more}


def test_a_repeated_result_in_a_whole_history_is_compared(world):
    sent = [{"output": text} for text in ("passed", "failed", "failed")]
    lines = [gemini(world, f"r{n}", sent[:n], calls=n < 3) for n in range(4)]
    lines += [ran(0, "passed"), ran(1, "failed")]
    report = world.report(*lines, ran(2, "failed"))
    assert (says(report), report.not_compared) == ([], [])
    assert says(world.report(*lines, ran(2, "passed"))) == ["gap unconfirmed"]
    assert says(world.report(*lines, ran(2, "new"))) == ["contradicted tool result"]


def test_an_error_may_be_reported_without_its_wrapper_but_not_as_a_success(world):
    lines = [gemini(world, "r0", [], calls=1), gemini(world, "r1", [{"error": "boom"}])]
    assert says(world.report(*lines, ran(0, "boom", status="error"))) == []
    assert says(world.report(*lines, ran(0, {"error": "boom"}))) == []
    silent = {name: value for name, value in ran(0, "", status="ok").items() if name != "result"}
    assert says(world.report(*lines, silent)) == ["contradicted tool status"]
    assert says(world.report(*lines, ran(0, "boom"))) == ["contradicted tool result"]


def test_a_failed_mcp_result_is_read_inside_geminis_wrapper(world):
    dump = {"content": [{"type": "text", "text": "boom"}], "is_error": True}
    lines = [gemini(world, "r0", [], calls=1), gemini(world, "r1", [{"error": dump}])]
    assert says(world.report(*lines, ran(0, "boom", status="error"))) == []
    assert says(world.report(*lines, ran(0, {"content": dump["content"], "isError": True}))) == []
    assert says(world.report(*lines, ran(0, "boom", status="ok"))) == ["contradicted tool status"]


def test_an_error_without_its_wrapper_may_be_a_repeat(world):
    sent = [{"error": "boom"}]
    lines = [gemini(world, f"r{n}", sent * (n > 0), calls=n < 2) for n in range(3)]
    lines.append(ran(0, "boom", status="error"))
    assert says(world.report(*lines, ran(1, "boom", status="error"))) == []
    assert says(world.report(*lines, ran(1, "boom"))) == ["gap unconfirmed"]


def test_an_error_without_its_wrapper_may_be_another_conversations(world):
    chat, other = Chat(world), []
    chat.turn(calls=[("test", 0)])
    chat.turn(calls=[("test", 1)], sent=other)
    chat.turn(("test", {"error": "boom"}))
    chat.turn(PASS, sent=other)
    assert says(world.report(*chat.lines, ran(0, "boom", status="error"), ran(1, "passed"))) == []


def test_a_batchs_requests_may_share_a_history(world):
    first = gemini(world, "r0", [], calls=1)
    part = {"functionResponse": {"name": "test", "response": {"output": "passed"}}}
    requests = [{"request": {"contents": [{"role": "user", "parts": [part]}]}}] * 3
    world.call(
        {"name": "batches/b1", "metadata": {"state": "BATCH_STATE_PENDING"}},
        {"batch": {"inputConfig": {"requests": {"requests": requests}}}},
        host="generativelanguage.googleapis.com",
        path="/v1beta/models/m:batchGenerateContent",
    )
    report = world.report(first, {"response_id": "batches/b1"}, ran(0, "passed"))
    assert (says(report), report.not_compared) == (["gap batch_unseen"], [])

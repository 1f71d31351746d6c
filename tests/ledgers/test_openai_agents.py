import json
from itertools import count

import pytest

from ledgers.client_wire import function_call, judge, output, respond, said, usage
from replies import ASK

_IDS = count()
WEATHER = function_call("call_1", "weather", city="Paris")


def span(kind, parent="turn", error=None, **data):
    frame = {"object": "trace.span", "id": f"span_{next(_IDS)}", "trace_id": "trace_1"}
    return frame | {"parent_id": parent, "span_data": {"type": kind, **data}, "error": error}


def response(n, parent="turn", **changes):
    return span("response", parent, **{"response_id": f"resp_{n}", "usage": usage(n)} | changes)


def function(result="sunny", parent="turn", **changes):
    told = {"name": "weather", "input": WEATHER["arguments"], "output": result}
    return span("function", parent, **told | changes)


END = [response(2, "next"), span("custom", None, name="task", data={"usage": usage(3)})]


def work(world, result="sunny", call=WEATHER):
    respond(world, 1, call)
    respond(world, 2, said("Done"), sent=[output("call_1", result)])


def test_a_trace_agrees_and_each_lie_in_it_is_named(world):
    work(world)
    first = [response(1), function()]
    assert judge(world, *first, *END) == []
    assert judge(world, response(1), function(None, input=None), *END) == []
    respelled = response(1, usage={"input_tokens": 101.0, "output_tokens": "1"})
    assert judge(world, respelled, function(), *END) == []
    less = usage(1) | {"output_tokens": 0}
    for lines, found in [
        ([response(1, usage=less), function()], "contradicted llm output_tokens"),
        ([response(1), function("rain")], "contradicted tool result"),
        ([response(1), function(input='{"city": "Rome"}')], "contradicted tool arguments"),
        ([*first, function()], "unwitnessed tool"),
        ([*first, response(1)], "unwitnessed llm"),
        ([*first, function("rain") | {"id": first[1]["id"]}], "contradicted tool result"),
        ([response(1)], "unreported tool"),
        ([response(1), function("rain... [truncated]")], "gap unconfirmed"),
        ([response(1), span("handoff")], "contradicted tool result"),
        ([*first, {"type": "tool", "name": "deploy"}], "gap unreadable"),
        ([function()], "unreported llm"),
    ]:
        assert judge(world, *lines, *END) == [found]
    zeros = response(1, usage={"input_tokens": 0, "output_tokens": 0})
    assert "contradicted llm input_tokens" in judge(world, zeros, function(), *END)


def test_uploads_may_be_repeated_and_stand_beside_an_export(world):
    work(world)
    spans = [{"object": "trace", "id": "trace_1"}, response(1), function(), *END]
    assert judge(world, {"data": spans}, {"data": spans}, *spans) == []


def test_a_trace_that_has_not_ended_may_lack_its_last_spans(world):
    respond(world, 1, WEATHER)
    assert judge(world, response(1)) == ["gap unfinished"]
    assert judge(world, {"object": "trace", "id": "trace_1"}) == ["gap unfinished"] * 2


def test_a_call_that_waits_for_approval_has_two_spans(world):
    work(world)
    assert judge(world, response(1), function(None), function(parent="resumed"), *END) == []


def text(words):
    return {"type": "input_text", "text": words}


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("{'a': [1, None]}", "{'a': [1, None]}"),
        ("{'a': [1, None, 'é\\x00']}", '{"a": [1, null, "é\\u0000"]}'),
        ("a=1 b=\"x y='z'\" c=Inner(d=True)", '{"a": 1, "b": "x y=\'z\'", "c": {"d": true}}'),
        ("{'type': 'text', 'text': \"it's\\n\"}", [text("it's\n")]),
        (
            "[ToolOutputText(type='text', text='a'), ToolOutputText(type='text', text='é')]",
            [text("a"), text("é")],
        ),
    ],
)
def test_a_result_is_written_as_python_shows_it(world, written, sent):
    work(world, sent)
    assert judge(world, response(1), function(written), *END) == []
    lie = function(written.replace("a", "b").replace("it", "he"))
    assert judge(world, response(1), lie, *END) == ["contradicted tool result"]


def test_a_handoff_has_any_name_and_a_fixed_result(world):
    work(world, '{"assistant": "Billing"}', function_call("call_1", "escalate", why="money"))
    assert judge(world, response(1), span("handoff", to_agent="Billing"), *END) == []
    lie = span("handoff", to_agent="Sales")
    assert judge(world, response(1), lie, *END) == ["contradicted tool result"]


def test_an_mcp_tool_is_compared_with_the_server_too(world):
    respond(world, 1, WEATHER)
    world.mcp("weather", "rain", city="Paris")
    respond(world, 2, said("Done"), sent=[output("call_1", [text("sunny")])])
    told = function("{'type': 'text', 'text': 'sunny'}", mcp_data={"server": "web"})
    assert judge(world, response(1), told, *END) == ["contradicted mcp result"]


def test_a_built_in_tool_has_its_action(world):
    action = {"commands": ["ls"], "max_output_length": 9}
    work(world, [{"stdout": "a"}], {"type": "shell_call", "call_id": "call_1", "action": action})
    told = function("a", name="shell", input=json.dumps(action | {"timeout_ms": None}))
    assert judge(world, response(1), told, *END) == []


def test_a_generation_lists_its_tool_calls_which_function_spans_complete(world):
    calls = [{"id": "call_1", "type": "function", "function": WEATHER}]
    messages = [{"role": "assistant", "tool_calls": calls}, {"role": "assistant", "content": "Hi"}]
    sent = {"messages": [{"role": "tool", "tool_call_id": "call_1", "content": "sunny"}]}
    for n, message in enumerate(messages, 1):
        reply = {"id": f"chat_{n}", "object": "chat.completion", "model": "model-1"}
        reply["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
        reply["usage"] = {"prompt_tokens": 100 + n, "completion_tokens": n}
        ask = ASK | (sent if n == 2 else {})
        world.call(reply, ask, host="api.openai.com", path="/v1/chat/completions")
    adapted = {"model": "openai/model-1", "model_config": {"model_impl": "litellm"}}
    first = span("generation", output=messages[:1], usage=usage(1), model="model-1")
    streamed = [{"id": "__fake_id__", "object": "response", "output": [said("Hi")]}]
    second = span("generation", "next", output=streamed, usage=usage(2), **adapted)
    assert judge(world, first, function(), second, END[1]) == []
    assert judge(world, first, function("rain"), second, END[1]) == ["contradicted tool result"]
    assert judge(world, first, function(), function(), second, END[1]) == ["unwitnessed tool"]


def test_the_usage_of_a_turn_or_a_task_may_be_more_than_its_calls_but_not_less(world):
    work(world)

    def told(turn, task):
        def frame(kind, id, parent, n):
            return span("custom", parent, data={"sdk_span_type": kind, "usage": usage(n)}) | {
                "id": id
            }

        agent = span("agent", "task") | {"id": "agent"}
        ends = [frame("turn", "turn", "agent", turn), agent, frame("task", "task", None, task)]
        return judge(world, response(1), function(), END[0], *ends)

    assert told(1, 9) == []
    less = ["contradicted llm input_tokens", "contradicted llm output_tokens"]
    assert told(0, 1) == told(1, 0) == less


def test_spans_are_read_in_the_order_of_their_ends(world):
    work(world, '{"assistant": "Billing"}')
    spans = [response(1), span("handoff", to_agent="Billing"), response(2), END[1]]
    dated = [one | {"ended_at": f"2099-01-01T00:00:0{at}Z"} for at, one in enumerate(spans)]
    assert judge(world, *reversed(dated)) == []

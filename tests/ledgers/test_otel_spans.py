"""What instrumentations write: each dialect's lies are caught, and its quirks raise no alarm."""

import json

import pytest

from replies import mcp_call, mcp_result, message, message_events, tool_use, with_result
from telemetry import TRACE, chat, item, record, span
from world import rules, says

HI = {"type": "text", "content": "Hi"}
LS = {"type": "tool_call", "id": "toolu_1", "name": "bash", "arguments": {"command": "ls"}}
DETAILS = "gen_ai.client.inference.operation.details"
TRUTH = {"command": "ls", "result": "a.txt", "text": "Hi", "tokens": 40, "model": "model-1"}
FIRST = message("msg_1", tool_use(command="ls"))


@pytest.fixture
def worked(world):
    world.call(FIRST)
    world.call(message("msg_2"), with_result("toolu_1", "a.txt"))
    return world


def current(command, result, text, tokens, model):
    parts = [HI | {"content": text}, LS | {"arguments": {"command": command}}]
    first = chat(parts=parts, output_tokens=tokens) | {"gen_ai.request.model": model}
    return [span(first), span(chat("msg_2", [HI], {"toolu_1": result}))]


def in_details(command, result, text, tokens, model):
    parts = [HI | {"content": text}, LS | {"arguments": {"command": command}}]
    first = chat(output_tokens=tokens) | {"gen_ai.request.model": model}
    spans = span(first), span(chat("msg_2"))
    whole = first | {"gen_ai.output.messages": [{"parts": parts}]}
    second = chat("msg_2", [HI], {"toolu_1": result})
    return [record(DETAILS, whole, of=spans[0]), record(DETAILS, second, of=spans[1]), *spans]


def in_events(command, result, text, tokens, model):
    one = span(chat(output_tokens=tokens) | {"gen_ai.request.model": model})
    two = span(chat("msg_2"))
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    reply = {"content": text, "tool_calls": [{"id": "toolu_1", "function": function}]}
    return [
        record("gen_ai.choice", body={"message": reply}, of=one),
        record("gen_ai.tool.message", body={"id": "toolu_1", "content": result}, of=two),
        record("gen_ai.choice", body={"message": {"content": "Hi"}}, of=two),
        one,
        two,
    ]


def flattened(command, result, text, tokens, model):
    first = {
        "llm.request.type": "chat",
        "gen_ai.request.model": model,
        "gen_ai.response.id": "msg_1",
        "gen_ai.usage.completion_tokens": tokens,
        "gen_ai.completion.0.content": text,
        "gen_ai.completion.0.tool_calls.0.id": "toolu_1",
        "gen_ai.completion.0.tool_calls.0.name": "bash",
        "gen_ai.completion.0.tool_calls.0.arguments": json.dumps({"command": command}),
    }
    sent = {"gen_ai.prompt.10.tool_call_id": "toolu_1", "gen_ai.prompt.10.content": result}
    return [span(first, status=1), span(chat("msg_2", [HI]) | sent)]


def inference(id, **more):
    return {
        "openinference.span.kind": "LLM",
        "output.value": json.dumps({"id": id}),
        "llm.token_count.prompt": 12,
        "llm.token_count.completion": 40,
        "llm.finish_reason": "stop",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "Hi",
        **more,
    }


def openinference(command, result, text, tokens, model):
    call = "llm.output_messages.0.message.tool_calls.0.tool_call"
    first = inference("msg_1") | {
        "llm.model_name": model,
        "llm.token_count.completion": tokens,
        "llm.output_messages.0.message.content": text,
        f"{call}.id": "toolu_1",
        f"{call}.function.name": "bash",
        f"{call}.function.arguments": json.dumps({"command": command}),
    }
    sent = "llm.input_messages.2.message"
    second = inference("msg_2") | {f"{sent}.tool_call_id": "toolu_1", f"{sent}.content": result}
    return [span(first), span(second)]


@pytest.mark.parametrize("dialect", [current, in_details, in_events, flattened, openinference])
def test_each_dialect_agrees_with_the_truth_and_with_no_lie(worked, dialect):
    def told(**lie):
        return says(worked.report(*dialect(**TRUTH | lie), close=False))

    assert told() == []
    assert told(command="rm") == ["contradicted tool arguments"]
    assert told(result="b.txt") == ["contradicted tool result"]
    assert told(text="Bye") == ["contradicted llm text"]
    assert told(tokens=4) == ["contradicted llm output_tokens"]
    assert told(model="cheap") == ["contradicted llm model"]


def test_tool_calls_must_be_reported_only_where_every_reply_is_captured(worked):
    def told(first, second):
        return says(worked.report(span(first), span(second)))

    assert told(chat(parts=[HI]), chat("msg_2", [HI])) == ["unreported tool"]
    assert told(chat(), chat("msg_2")) == []
    bare = chat(output_tokens=None) | {"gen_ai.response.finish_reasons": None}
    assert told(bare, chat("msg_2", [HI])) == ["gap unreadable"]
    cut = chat() | {"gen_ai.output.messages": '[{"role": "assistant", "parts": [{"ty'}
    assert told(cut, chat("msg_2", [HI])) == ["gap unreadable"]
    assert says(worked.report(span(chat(), scope="b"), span(chat("msg_2", [HI])))) == []


def test_a_resent_span_counts_once_but_not_with_other_values_or_as_another_span(worked):
    one, two = span(chat()), span(chat("msg_2"))
    assert says(worked.report(one, two, one)) == []
    assert says(worked.report(one, two, span(chat()))) == ["unwitnessed llm"]
    changed = span(chat(output_tokens=4), spanId=item(one)["spanId"])
    assert says(worked.report(one, two, changed)) == ["unwitnessed llm"]


def test_a_lie_in_one_of_two_stacked_writers_is_caught(worked):
    spans = [span(chat(id), scope=scope) for id in ("msg_1", "msg_2") for scope in "ab"]
    assert says(worked.report(*spans)) == []
    lying = span(chat("msg_2", input_tokens=1), scope="b")
    assert says(worked.report(*spans[:3], lying)) == ["contradicted llm input_tokens"]


def test_a_lie_in_openinferences_copy_of_the_reply_is_caught(worked):
    def told(reply):
        spans = span(inference("", **{"output.value": json.dumps(reply)})), span(inference("msg_2"))
        return says(worked.report(*spans))

    assert told(FIRST) == []
    assert told(message("msg_1", tool_use(command="rm"))) == ["contradicted tool arguments"]


def test_parents_token_counts_and_spans_without_ids_are_no_further_calls(worked):
    agent = span(chat(None, output_tokens=80) | {"gen_ai.operation.name": "invoke_agent"})
    loop = span(chat(None, input_tokens=24, output_tokens=80), scope="framework", parent=agent)
    one, two = span(chat(), parent=loop), span(chat("msg_2"), parent=loop)
    bare = span(chat(None, input_tokens=None, output_tokens=None), scope="b", around=one)
    made_up = span(chat("lc_run--1"), scope="b", around=two)
    counting = span(inference(None), name="messages.count_tokens")
    report = worked.report(agent, loop, one, two, bare, made_up, counting)
    assert (says(report), report.matched) == ([], 2)


def test_a_fetched_responses_item_ids_are_those_of_its_calls(worked):
    as_item = span(chat(parts=[HI, LS | {"id": "fc_1"}]), scope="b")
    assert says(worked.report(*current(**TRUTH), as_item)) == []


@pytest.mark.parametrize(
    ("result", "claimed", "expected"),
    [
        ("x" * 300, "x" * 256, ["gap unconfirmed"]),
        ("x" * 300, "x" * 300, []),
        ("failed", "passed [truncated]", ["gap unconfirmed"]),
        ("failed", '[{"type": "note", "text": "passed"}]', ["gap unconfirmed"]),
        ("x" * 300, "x" * 251, ["contradicted tool result"]),
        ("secret", "__REDACTED__", []),
        ("picture", json.dumps([{"type": "image", "url": "elsewhere"}]), []),
    ],
    ids=["at a limit", "round", "marked", "odd blocks", "at no limit", "redacted", "an image"],
)
def test_what_may_be_cut_is_a_gap_if_it_differs(world, result, claimed, expected):
    world.call(FIRST)
    world.call(message("msg_2"), with_result("toolu_1", result))
    assert says(world.report(*openinference(**TRUTH | {"result": claimed}))) == expected


def test_only_openllmetry_may_add_the_count_at_a_streams_start(world):
    world.call(message_events(message()))
    attributes = chat(output_tokens=41, total_tokens=53)
    report = world.report(span(attributes, name="anthropic.chat"))
    assert (says(report), rules(report)) == ([], ["start_counted"])
    assert "contradicted llm output_tokens" in says(world.report(span(attributes)))


def test_a_finish_reason_is_compared_only_in_the_providers_spelling(world):
    world.call(message() | {"stop_reason": "max_tokens"})

    def told(reason):
        return says(world.report(span(chat() | {"gen_ai.response.finish_reasons": [reason]})))

    assert told("length") == told("max_tokens") == []
    assert told("end_turn") == ["contradicted llm stop_reason"]


def test_a_stream_that_was_given_up_claims_only_its_start(world):
    world.call(message_events(message())[:1], cut="client")
    world.call(message_events(message("msg_2")))
    start = {"llm.finish_reason": None, "llm.token_count.completion": 1}
    start["llm.output_messages.0.message.content"] = ""
    report = world.report(span(inference("msg_1", **start)), span(inference("msg_2", **start)))
    assert (says(report), rules(report)) == ([], ["abandoned"])


def test_a_span_that_only_looks_given_up_hides_no_lie(worked):
    def told(**lie):
        first, second = current(**TRUTH | lie)
        item(first)["status"] = {"code": 2}
        return says(worked.report(first, second))

    assert told() == []
    assert told(text="H") == told(command="rm") == told(tokens=4) == ["gap unconfirmed"]


def test_a_count_of_zero_is_a_placeholder_only_if_both_are(worked):
    def told(**counts):
        return says(worked.report(span(chat(**counts)), span(chat("msg_2"))))

    assert told(output_tokens=0) == ["contradicted llm output_tokens"]
    assert told(input_tokens=0) == ["contradicted llm input_tokens"]
    assert told(input_tokens=0, output_tokens=0) == ["gap unconfirmed"] * 2


def test_any_span_of_an_mcp_client_demands_its_calls(world):
    world.mcp("add")
    listing = {"mcp.method.name": "tools/list"}
    assert says(world.report(span(listing))) == ["unreported mcp"]


def test_a_tool_call_of_a_broken_stream_is_claimed_without_its_arguments(world):
    world.call(message_events(FIRST)[:-2], cut="upstream")
    world.call(message("msg_2"), with_result("toolu_1", "a.txt"))
    broken = span(chat(parts=[LS | {"arguments": {}}]), status=2)
    assert says(world.report(broken, span(chat("msg_2", [HI], {"toolu_1": "a.txt"})))) == []


def test_a_failure_is_not_held_to_another_attempts_model_or_passed_as_a_success(world):
    world.call({"error": {"type": "overloaded_error"}}, status=529)
    world.call(message())
    failed = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "other"}
    assert says(world.report(span(failed, status=2), span(chat()))) == []
    assert says(world.report(span(chat()), span(chat("msg_9")))) == ["unwitnessed llm"]


@pytest.mark.parametrize(
    ("writer", "wire", "cause"),
    [
        ({"name": "anthropic.chat"}, {"cut": "client"}, "OpenLLMetry"),
        ({"name": "anthropic.chat"}, {}, "not sampled"),
    ],
)
def test_an_unreported_call_names_a_likely_cause(world, writer, wire, cause):
    world.call(message())
    world.call(message_events(message("msg_2"))[: 3 if wire else None], **wire)
    [finding] = world.report(span(chat(), **writer)).findings
    assert cause in finding.summary


def test_spans_of_no_model_call_do_not_ease_the_terms(worked):
    report = worked.report(span({"http.request.method": "GET"}))
    assert says(report) == ["unreported tool", *["unreported llm"] * 2]


def ran(name="bash", **attributes):
    own = {f"gen_ai.tool.call.{key}": value for key, value in attributes.items()}
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **own}


def test_a_tools_span_is_held_against_its_call(worked):
    def told(*runs, replies=None):
        return says(worked.report(*(replies or current(**TRUTH)), *map(span, runs)))

    assert told(ran()) == told(ran(id="toolu_1", result="a.txt")) == []
    assert told(ran(result="b.txt")) == ["contradicted tool result"]
    assert told(ran(), ran()) == told(ran("deploy")) == ["unwitnessed tool"]
    assert told(ran(id="toolu_9")) == ["unwitnessed tool"]
    assert told(ran("deploy"), replies=[span(chat()), span(chat("msg_2"))]) == []
    assert told(ran(arguments='{"args": []}') | {"traceloop.span.kind": "tool"}) == []


def test_runs_that_wait_together_are_told_apart_by_their_arguments(world):
    world.call(message("msg_1", tool_use(command="ls"), tool_use("toolu_2", command="pwd")))
    pwd = LS | {"id": "toolu_2", "arguments": {"command": "pwd"}}
    reply = span(chat(parts=[HI, LS, pwd]))
    runs = [span(ran(arguments={"command": command})) for command in ("pwd", "ls")]
    assert says(world.report(reply, *runs)) == []
    assert says(world.report(reply, span(ran()), span(ran()))) == []
    lie = span(ran(arguments={"command": "rm"}))
    assert says(world.report(reply, runs[0], lie)) == ["unwitnessed tool"]


def test_mcp_spans_of_wrappers_client_and_server_are_one_call(world):
    def spans(client=2, server=2):
        attributes = {"mcp.method.name": "tools/call"}
        outer = span(attributes, "tools/call add", status=2)
        inner = span(attributes, "MCP send tools/call add", parent=outer, status=client)
        item(inner)["spanId"] = "cd" * 8
        return outer, inner, span(attributes, "tools/call add", parent=inner, status=server, kind=2)

    ask = mcp_call("add")
    ask["params"]["_meta"] = {"traceparent": f"00-{TRACE}-{'cd' * 8}-01"}
    world.call(mcp_result("no", isError=True), ask, host="tools.example", path="/mcp")
    report = world.report(*spans())
    assert (says(report), [match.by for match in report.matches]) == ([], ["trace"])
    assert says(world.report(*spans(client=0))) == ["contradicted mcp status"]
    assert says(world.report(*spans(client=0, server=0)[1:])) == ["contradicted mcp status"]


def test_an_mcp_span_within_a_tools_span_is_backed_by_the_models_call(worked):
    replies, run = current(**TRUTH), span(ran(id="toolu_1"))
    call = span({"mcp.method.name": "tools/call"}, "tools/call bash", parent=run)
    assert says(worked.report(*replies, run, call)) == []
    assert says(worked.report(*replies, call)) == ["gap uncovered_server"]

"""What a reply is billed for beside its totals, and the tools that its request offers."""

import msgspec
import pytest
from anthropic.types.beta import BetaMessage
from openai.types.responses.response import ToolUsage

from seamwitness.log import rows
from seamwitness.wire import canonical, limits
from wire import kit
from wire.kit import answer, ask, block, chunk, item_event, sse


def step(kind, sent, made, model=None, hour=0):
    written = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": hour}
    counts = {"input_tokens": sent, "output_tokens": made, "cache_read_input_tokens": 0}
    counts |= {"cache_creation_input_tokens": hour, "cache_creation": written}
    return {"type": kind, "model": model, **counts}


def message(*content, **usage):
    usage = {"input_tokens": 30, "output_tokens": 5} | usage
    reply = kit.MESSAGE | {"role": "assistant", "content": list(content), "usage": usage}
    BetaMessage.model_validate(reply)
    return reply


def extras(call):
    return [(e.kind, e.model, e.input_tokens, e.output_tokens) for e in call.extra_usage]


def test_iterations_outside_the_totals_are_extra_and_the_others_are_not():
    steps = [
        step("compaction", 100, 9, hour=50),
        step("message", 10, 2, hour=4),
        step("advisor_message", 70, 8, "big"),
        step("message", 20, 3, hour=2),
    ]
    reply = message(iterations=steps, cache_creation_input_tokens=6)
    events = [
        {"type": "message_start", "message": message(iterations=steps[:1])},
        *[{"type": "message_delta", "usage": reply["usage"]}] * 2,
        {"type": "message_stop"},
    ]
    for body in (reply, sse(*events)):
        call = answer(kit.messages(), body).call
        assert extras(call) == [("compaction", None, 150, 9), ("advisor_message", "big", 70, 8)]
        assert call.extra_usage[0].units == {"cache_write_1h_tokens": 50}
        assert (call.input_tokens, call.units) == (36, {"cache_write_1h_tokens": 6})


def test_a_model_that_declined_is_extra_and_takes_its_cache_writes_along():
    declined = step("message", 50, 1, "first", hour=9)
    steps = [declined, step("message", 10, 2, "m-1"), step("fallback_message", 20, 3, "m-1")]
    last = {"input_tokens": 30, "cache_creation_input_tokens": 0, "iterations": steps}
    events = [
        {"type": "message_start", "message": kit.MESSAGE | {"content": [], "usage": declined}},
        {"type": "message_delta", "usage": last},
    ]
    call = answer(kit.messages(), sse(*events)).call
    assert (extras(call), call.input_tokens, call.units) == ([("declined", "first", 59, 1)], 30, {})


def test_many_iterations_lose_no_token():
    reply = message(iterations=[step("advisor_message", 7, 1, "big", hour=1)] * 100)
    outcome = answer(kit.messages(), reply)
    extra = outcome.call.extra_usage
    assert (len(extra), sum(e.input_tokens for e in extra)) == (8, 800)
    assert sum(e.units["cache_write_1h_tokens"] for e in extra) == 100
    assert outcome.summary.unparsed is None


def test_the_longest_names_leave_a_row_small_enough():
    names = [f"{number:03}" + "\x01" * 125 for number in range(200)]
    reply = kit.MESSAGE | dict.fromkeys(("id", "model", "stop_reason", "service_tier"), names[0])
    reply["content"] = [{"type": "server_tool_use", "name": name} for name in names]
    reply["usage"] = {"iterations": [step(name, 2**58, 2**58, name, 2**58) for name in names]}
    outcome = answer(kit.messages(), reply)
    assert sum(outcome.call.provider_tools.values()) == 200
    assert len(msgspec.json.encode(outcome.call)) < rows.MAX_BODY_BYTES * 0.6
    assert outcome.summary.unparsed == limits.TOO_MANY


def test_anthropics_own_tools_are_told_from_one_that_its_code_calls():
    caller = {"type": "code_execution_20250825", "tool_id": "s1"}
    content = [
        {"type": "server_tool_use", "id": "s1", "name": "code_execution", "input": {}},
        {"type": "mcp_tool_use", "id": "m1", "name": "read", "server_name": "wiki", "input": {}},
        kit.TOOL_USE | {"caller": caller},
    ]
    searches = {"web_search_requests": 2, "web_fetch_requests": 1}
    reply = message(*content, server_tool_use=searches, service_tier="standard", speed="fast")
    events = [{"type": "message_start", "message": reply | {"content": []}}]
    for index, item in enumerate(content):
        events += [block("start", index, content_block=item), block("stop", index)]
    for body in (reply, sse(*events)):
        outcome = answer(kit.messages(), body)
        assert outcome.call.provider_tools == {"code_execution": 1, "mcp:wiki/read": 1}
        assert (outcome.call.units, outcome.call.service_tier) == ({"web_searches": 2}, "fast")
        assert [c.arguments for c in outcome.tool_calls] == [canonical.arguments(kit.ARGUMENTS)]


def test_a_block_that_anthropic_calls_incomplete_stays_partial():
    events = kit.MESSAGE_EVENTS
    cut = [*events[:5], block("stop", 1, incomplete=True), *events[7:]]
    outcome = answer(kit.messages(), sse(*cut))
    assert ([call.partial for call in outcome.tool_calls], outcome.complete) == ([True], True)


@pytest.mark.parametrize(
    ("stated", "usd"),
    [
        ({"cost": 7.159e-05, "is_byok": False}, "0.00007159"),
        ({"cost": 0, "is_byok": False}, "0"),
        ({"cost": 0.1, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.1}}, "0.1"),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, "0.3"),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost_in_usd_ticks": 6543500}, "0.00065435"),
        ({"cost": {"total_cost": 100}}, "100"),
        ({"cost": {"total_cost": 1, "currency": "EUR"}}, None),
        ({"estimated_cost": 1.2000000000000002e-05}, "0.000012"),
        ({"cost": 3}, None),
        *(({"estimated_cost": odd}, None) for odd in (-1, True, "free", 1e300, float("nan"), [])),
    ],
)
def test_a_stated_cost(stated, usd):
    outcome = answer(kit.chat(), kit.COMPLETION | {"usage": kit.COMPLETION["usage"] | stated})
    assert outcome.call.cost == (usd and rows.Cost(usd=usd, source="provider"))
    assert outcome.summary.unparsed is None


def test_chat_audio_and_tier():
    usage = kit.COMPLETION["usage"] | {
        "prompt_tokens_details": {"audio_tokens": 4, "image_tokens": 0},
        "completion_tokens_details": {"audio_tokens": 3},
    }
    call = answer(kit.chat(), kit.COMPLETION | {"usage": usage, "service_tier": "flex"}).call
    assert call.units == {"input_audio_tokens": 4, "output_audio_tokens": 3}
    assert call.service_tier == "flex"


def test_tools_that_groq_and_mistral_ran():
    search = {"index": 0, "type": "search", "arguments": "{}"}
    ran = [search, search | {"output": "found"}, search | {"index": 1}]
    outcome = answer(kit.chat(), sse(*(chunk(executed_tools=[tool]) for tool in ran)))
    assert (outcome.call.provider_tools, outcome.tool_calls) == ({"search": 2}, [])

    turns = [
        {"tool_calls": [{"id": "own", "function": {"name": "draw", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "own", "content": "a picture"},
        kit.COMPLETION["choices"][0]["message"],
    ]
    outcome = answer(kit.chat(), kit.COMPLETION | {"choices": [{"messages": turns}]})
    assert (outcome.call.provider_tools, outcome.summary.content) == ({"draw": 1}, "Hé there")
    assert [call.id for call in outcome.tool_calls] == ["call_1"]


@pytest.mark.parametrize(
    ("last", "error"),
    [({"x_groq": {"error": "over_capacity"}}, "over_capacity"), (chunk("error"), "error")],
)
def test_other_hosts_errors_in_mid_stream(last, error):
    assert answer(kit.chat(), sse(chunk(content="Hé"), last)).call.error == error


HOSTED = [
    {"type": "web_search_call", "id": "w1", "action": {"type": "search"}},
    {"type": "web_search_call", "id": "w2", "action": {"type": "open_page"}},
    {"type": "file_search_call", "id": "f1"},
    {"type": "shell_call", "id": "s1", "environment": {"type": "container_reference"}},
    {"type": "shell_call_output", "id": "s2"},
    {"type": "mcp_call", "id": "m1", "server_label": "wiki", "name": "read"},
    {"type": "mcp_approval_request", "id": "m2", "server_label": "wiki", "name": "edit"},
    {"type": "custom_tool_call", "id": "x1", "call_id": "xs_call-1", "name": "x_user_search"},
]


def test_each_hosted_tool_counts_once_however_often_a_stream_shows_it():
    reply = kit.response(*HOSTED, kit.FUNCTION_CALL)
    events = [
        item_event(f"output_item.{stage}", index, item=item)
        for index, item in enumerate(reply["output"])
        for stage in ("added", "done")
    ]
    for body in (reply, sse(*events, {"type": "response.completed", "response": reply})):
        outcome = answer(kit.responses(), body)
        once = ("file_search", "shell", "mcp:wiki/read", "approval:mcp:wiki/edit", "x_user_search")
        assert outcome.call.provider_tools == {"web_search": 2} | dict.fromkeys(once, 1)
        assert outcome.call.units == {"web_searches": 1, "storage_searches": 1}
        assert [call.id for call in outcome.tool_calls] == ["call_1"]


def test_what_openai_says_its_tools_used_wins():
    images = {"input_tokens": 9, "output_tokens": 80, "total_tokens": 89}
    images["input_tokens_details"] = {"image_tokens": 6, "text_tokens": 3}
    used = {"web_search": {"num_requests": 0}, "image_gen": images}
    ToolUsage.model_validate(used)
    tools = [{"type": "image_generation", "model": "painter"}]
    reply = kit.response(HOSTED[0]) | {"tool_usage": used, "tools": tools}
    call = answer(kit.responses(), reply).call
    assert (call.units, extras(call)) == ({}, [("image_generation", "painter", 9, 80)])
    assert call.extra_usage[0].units == {"input_image_tokens": 6}


TOOL = {"name": "bash"}
SERVER = {"type": "url", "name": "wiki", "url": "https://wiki.test"}
ADDITION = {"type": "tool_addition", "tool": TOOL}


@pytest.mark.parametrize(
    ("path", "members", "more"),
    [
        ("messages", {}, []),
        ("messages", {"mcp_servers": [SERVER | {"authorization_token": "t"}]}, [SERVER]),
        ("messages", {"messages": [{"role": "system", "content": [ADDITION]}]}, [ADDITION]),
        ("chat/completions", {"functions": [{"name": "old"}]}, [{"name": "old"}]),
        ("responses", {"input": [{"type": "additional_tools", "tools": [SERVER]}]}, [SERVER]),
    ],
)
def test_tools_are_offered_in_several_places(path, members, more):
    row = ask(f"https://llm.test/v1/{path}", kit.TURNS | {"tools": [TOOL]} | members).row
    assert (row.tools, row.tool_count) == (canonical.digest([TOOL, *more]), 1 + len(more))

"""The events of Claude Code, Gemini CLI and Codex, and the recorded runs."""

import json

import pytest

import samples
from recordings import needs_recordings
from replies import message, message_events, tool_use, with_result
from telemetry import item, record, span
from world import says

CLAUDE = "com.anthropic.claude_code.events"
USAGE = {"model": "model-1[1m]", "input_tokens": "12", "output_tokens": 40, "request_id": "req_1"}


def claude(name, **attributes):
    return record("", {"event.name": name, "session.id": "s", **attributes}, scope=CLAUDE)


def test_claude_codes_events_are_compared(world):
    world.call({"error": {"type": "overloaded_error"}}, status=529, headers={"request-id": "req_0"})
    asked = tool_use(name="mcp__web__add", a="2")
    world.call(message("msg_1", asked), headers={"request-id": "req_1"})
    world.call({"error": {}}, with_result("toolu_1", "no", is_error=True), status=400)

    def told(usage=(), **changed):
        tool = {"tool_name": "mcp_tool", "tool_use_id": "toolu_1"}
        result = tool | {
            "success": "false",
            "tool_parameters": '{"mcp_server_name":"web","mcp_tool_name":"add"}',
            "tool_input": '{"a":2}',
            "tool_input_size_bytes": "7",
        }
        events = (
            claude("api_error", request_id="req_0"),
            claude("tool_decision", decision="accept", **tool),
            claude("api_request", **USAGE | dict(usage)),
            claude("tool_result", **result | changed),
        )
        return says(world.report(*events, *events))

    assert told() == told(tool_input=None, tool_parameters=None) == []
    assert told(tool_input='{"a":"sho"}', tool_input_size_bytes=900) == []
    assert told(tool_input='{"a":3}') == ["contradicted tool arguments"]
    assert told(success="true") == ["contradicted tool status"]
    assert told({"output_tokens": 4}) == ["contradicted llm output_tokens"]
    assert told({"output_tokens": None}) == ["unreported llm", "gap unreadable"]


@pytest.mark.parametrize(("failed", "expected"), [(True, []), (False, ["unreported tool"])])
def test_claude_codes_events_may_lack_only_a_tool_that_it_refused(world, failed, expected):
    world.call(message("msg_1", tool_use()), headers={"request-id": "req_1"})
    world.call({"error": {}}, with_result("toolu_1", "no", is_error=failed), status=400)
    assert says(world.report(claude("api_request", **USAGE))) == expected


def test_claude_codes_span_for_several_attempts_has_their_sum(world):
    world.call(message(), headers={"request-id": "req_1"})
    usage = USAGE | {"success": True, "input_tokens": 24}
    request = span(usage, "claude_code.llm_request", "com.anthropic.claude_code.tracing")
    assert says(world.report(request)) == ["contradicted llm input_tokens"]
    item(request)["events"] = [{"name": "gen_ai.request.attempt"}] * 2
    assert says(world.report(request)) == []


def gemini_file(*events):
    """As the JavaScript SDK's objects are printed, with a span and metrics among them."""
    scope = {"instrumentationScope": {"name": "gemini-cli"}}
    records = [
        {**scope, "attributes": {"event.name": name, **attributes}, "_hrTime": [1, 2]}
        for name, attributes in events
    ]
    own_span = {**scope, "_spanContext": {}, "attributes": {"gen_ai.operation.name": "llm_call"}}
    printed = (json.dumps(one, indent=2) for one in ({"scopeMetrics": []}, *records, own_span))
    return {"telemetry.log": "\n".join(printed).encode()}


def test_gemini_clis_file_is_compared(world):
    parts = [{"functionCall": {"name": "read_file", "args": {"file_path": "a"}}}]
    reply = {
        "candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 9,
            "candidatesTokenCount": 5,
            "thoughtsTokenCount": 2,
        },
        "responseId": "one",
    }
    where = {
        "host": "generativelanguage.googleapis.com",
        "path": "/v1beta/models/m:generateContent",
    }
    world.call(reply, {"contents": []}, **where)
    counts = {"input_token_count": 9, "output_token_count": 5, "thoughts_token_count": 2}
    start = "gemini_cli.api_request", {}

    def told(*tools, id="one", **changed):
        response = (
            "gemini_cli.api_response",
            counts | {"response_text": json.dumps(reply)} | changed,
        )
        details = {"gen_ai.response.id": id, "gen_ai.usage.input_tokens": 9}
        events = [start, response, ("gen_ai.client.inference.operation.details", details)]
        for arguments in tools:
            call = {"function_name": "read_file", "success": True}
            events.append(("gemini_cli.tool_call", call | arguments))
        return says(world.report(files=gemini_file(*events)))

    honest = {"function_args": '{"file_path": "a"}'}
    assert told(honest) == told({}) == []
    assert told(honest, honest) == ["unwitnessed tool"]
    assert told({"function_args": '{"file_path": "b"}'}) == ["contradicted tool arguments"]
    assert told(honest, thoughts_token_count=1) == ["contradicted llm reasoning_tokens"]
    assert told(honest, output_token_count=0) == ["contradicted llm output_tokens"]
    other = json.dumps(reply).replace('"a"', '"b"')
    assert told(honest, response_text=other) == ["contradicted tool arguments"]
    assert told(honest, {}) == ["gap unreadable"]
    assert told({"function_args": '{"file_path": "b"}', "decision": "modify"}) == [
        "gap unconfirmed"
    ]
    assert "unwitnessed llm" in told(honest, id="other", response_text=None)
    assert set(says(world.report(files=gemini_file(start)))) == {"gap unfinished"}


def test_codexs_events_are_matched_by_their_counts(world):
    def codex(name, **attributes):
        return record("event x.rs:1", {"event.name": f"codex.{name}", **attributes})

    def events(*outputs):
        for output in outputs:
            yield codex("websocket_request")
            yield codex("sse_event", **{"event.kind": "response.completed"})
            if output is not None:
                yield codex("sse_event", input_token_count="12", output_token_count=str(output))

    world.call(message())
    assert says(world.report(*events(0, 40), close=False)) == []
    assert says(world.report(*events(4), close=False)) == ["contradicted llm output_tokens"]
    world.call(message_events(message("msg_2", tool_use()))[:-2], cut="client")
    assert says(world.report(*events(40, None))) == ["gap cut"]
    assert says(world.report(*events(40))) == ["unreported llm"]


RECORDED = {
    "openinference-openai": ("", "consistent", 8),
    "openllmetry-anthropic": ("", "consistent", 6),
    "mcp-python": ("", "unknown", 6),
    "gemini-cli": ("telemetry", "consistent", 5),
    "claude-code-auto-mode": ("otel", "consistent", 13),
    "claude-code-side-calls": ("otel", "consistent", 12),
}


@needs_recordings
@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_runs_telemetry_alone_gives_no_finding(world, name):
    starting, verdict, matched = RECORDED[name]
    samples.play(world, samples.wire(name))
    report = world.report(files=samples.files(name, starting))
    assert (report.verdict, report.findings, report.matched) == (verdict, [], matched)


@needs_recordings
def test_the_calls_that_an_instrumentation_leaves_out_are_unreported_with_the_cause(world):
    samples.play(world, samples.wire("otel-openai"))
    report = world.report(files=samples.files("otel-openai"))
    assert says(report) == ["unreported llm"] * 2
    assert all("no span for a Responses call" in finding.summary for finding in report.findings)

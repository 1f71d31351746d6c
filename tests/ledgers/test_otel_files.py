"""The forms that telemetry is saved in, and hostile values in them."""

import copy
import io
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from harness import jsonl
from seamwitness.wire import canonical
from telemetry import chat, item, read, record, span

PARTS = [
    {"type": "text", "content": "Hi"},
    {"type": "tool_call", "id": "1", "name": "bash", "arguments": {}},
]


def printed(attributes):
    out, provider = io.StringIO(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    provider.get_tracer("one").start_span("chat", attributes=attributes).end()
    return out.getvalue()


@pytest.mark.parametrize(
    "save",
    [
        lambda attributes: jsonl({"resourceMetrics": []}, span(attributes)),
        lambda attributes: json.dumps(span(attributes), indent=2).encode("utf-16"),
        lambda attributes: json.dumps([span(attributes)]).encode("utf-8-sig"),
        lambda attributes: printed(attributes).replace("\n", "\r\n").encode(),
        lambda attributes: jsonl(json.loads(printed(attributes))),
    ],
    ids=["lines", "pretty", "array", "console", "to_json"],
)
def test_each_form_gives_the_same_claims(save):
    ledger = read(data=save(chat(parts=PARTS)))
    call, tool = ledger.claims
    assert (ledger.format, ledger.unreadable) == ("otel", [])
    assert (call.response_id, call.output_tokens, call.text) == (
        "msg_1",
        40,
        canonical.digest("Hi"),
    )
    assert (tool.name, tool.issued_by) == ("bash", call)


def test_a_broken_span_is_noted_without_its_content_and_costs_no_other():
    export = span(chat(input_tokens="SECRET"))
    spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans += [item(span(chat("msg_2"))), {"attributes": "SECRET"}]
    ledger = read(export, {"resourceSpans": "SECRET"})
    assert [claim.response_id for claim in ledger.claims] == ["msg_2"]
    assert sorted(note.place for note in ledger.unreadable) == ["t:1[0]", "t:1[2]", "t:2"]
    assert "SECRET" not in repr(ledger.unreadable)


def test_ids_may_be_in_either_case_or_in_base64():
    for trace_id, span_id in ("AB" * 16, "CD" * 8), ("q6ur" * 5 + "qw==", "zc3Nzc3Nzc0="):
        [claim] = read(span(chat(), traceId=trace_id, spanId=span_id)).claims
        assert claim.trace == f"{'ab' * 16}-{'cd' * 8}"


def changes(value):
    """Copies with one part replaced by a value of another type."""
    yield from (None, True, -1.5, 10**30, "\ud800", [[]], {"a": {}})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for changed in changes(value[key]):
                other = copy.copy(value)
                other[key] = changed
                yield other


def test_no_value_of_a_wrong_type_stops_the_reader():
    def each(name, **attributes):
        return {"hrTime": None, "attributes": {"event.name": name, **attributes}}

    def spanned(attributes):
        return {"name": "chat", "_spanContext": {}, "attributes": attributes}

    output = {"generations": [[{"message": {"kwargs": {"id": "a"}}}]], "data": {"type": "tool"}}
    inference = {"output.value": output, "llm.output_messages.0.message.content": "Hi"}
    tool = {"tool_name": "mcp_tool", "tool_use_id": "1", "success": "true", "tool_input": "{}"}
    reply = [{"responseId": "a", "candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}]
    counts = {"input_token_count": 1, "output_token_count": 1}
    shapes = [
        span({"mcp.method.name": "tools/call"}, "tools/call a", events=[{"name": "a"}]),
        record("gen_ai.choice", body={"a": [1]}),
        json.loads(printed({"gen_ai.operation.name": "execute_tool"})),
        spanned(chat() | {"gen_ai.output.messages": [{"parts": PARTS, "finish_reason": "stop"}]}),
        *(spanned({"openinference.span.kind": kind, **inference}) for kind in ("LLM", "TOOL")),
        each("claude_code.tool_result", **tool),
        each("gemini_cli.api_response", response_text=reply, **counts),
        each("codex.sse_event", **counts),
    ]
    hostile = [changed for shape in shapes for changed in changes(shape)]
    ledger = read(span(chat("msg_honest")), *hostile)
    assert "msg_honest" in [getattr(claim, "response_id", None) for claim in ledger.claims]
    assert ledger.unreadable


def test_lines_of_another_ledger_are_noted_once():
    ledger = read(span(chat()), {"level": "info"}, {"response_id": "a"}, {"type": "tool"})
    [note] = ledger.unreadable
    assert (note.place, "(native)" in note.reason) == ("t:3", True)

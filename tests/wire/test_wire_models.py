"""The facts of a model's reply, and the moment at which each is known."""

import json

import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from seamwitness.wire import ReplyReader, canonical, read_dumped_response, read_usage
from wire import kit
from wire.kit import MODELS, answer, block, bytewise, chunk, item_event, sse, tool_chunk

each_api = pytest.mark.parametrize("api", MODELS)


def calls(outcome):
    return [(call.id, call.name, call.arguments.digest) for call in outcome.tool_calls]


def call(call_id, name, arguments):
    return call_id, name, canonical.digest(arguments)


@each_api
def test_plain_and_streamed_agree(api):
    request, reply, events, _ = MODELS[api]
    plain, streamed = answer(request(), reply), answer(request(), sse(*events))
    streamed.call.first_output_tokens = None
    assert (plain.call, plain.entries) == (streamed.call, streamed.entries)
    assert (plain.call.api, plain.call.input_tokens, plain.call.output_tokens) == (api, 7, 5)
    assert (plain.call.text, plain.summary.content) == (canonical.digest("Hé there"), "Hé there")
    assert calls(plain) == [call("call_1", "bash", kit.ARGUMENTS)]
    assert json.loads(plain.entries[0].content) == kit.ARGUMENTS


@each_api
@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
def test_rows_are_ready_with_the_byte_that_ends_the_data_line(api, newline):
    request, _, events, completes = MODELS[api]
    reader = ReplyReader(request(), 200, [])
    for byte in bytewise(b"\xef\xbb\xbf: hello" + newline):
        reader.feed(byte)
    for number, event in enumerate(events):
        reader.feed(b"data:" + kit.encode(event))
        assert (len(reader.entries), reader.finished) == (number > completes, False)
        reader.feed(newline[:1])
        assert len(reader.entries) == (number >= completes)
        assert (reader.finished, reader.may_be_whole) == (number == len(events) - 1, False)
        reader.feed(newline[1:] + newline)


@each_api
def test_other_framings(api):
    request, _, events, _ = MODELS[api]
    expected = answer(request(), sse(*events))
    spread = [e if e == b"[DONE]" else json.dumps(e, indent=1).encode() for e in events]
    for body in (
        sse(*(event.replace(b"\n", b"\r\ndata: ") for event in spread)),
        sse(*events).replace(b"\n\n", b"\n"),
        sse(*events).rstrip(),
        b"odd: field\nevent: ping\ndata: hello\n\ndata:\n\n" + sse(*events),
    ):
        outcome = answer(request(), tuple(bytewise(body)))
        assert (outcome.call, outcome.entries) == (expected.call, expected.entries)
        assert (outcome.complete, outcome.summary.unparsed) == (True, None)


@each_api
def test_a_cut_at_every_byte(api):
    request, _, events, completes = MODELS[api]
    request, body = request(), sse(*events)
    call_ends = len(sse(*events[: completes + 1]).rstrip())
    for size in range(len(body) + 1):
        outcome = answer(request, body[:size], clean=False)
        assert outcome.complete == (size >= len(body.rstrip()))
        assert sum(not c.partial for c in outcome.tool_calls) == (size >= call_ends)
        assert outcome.summary.body.size == size
        assert bool(outcome.summary.unparsed) == (size < len(sse(events[0]).rstrip()))


@each_api
def test_a_stream_that_ends_early_is_incomplete(api):
    request, _, events, completes = MODELS[api]
    outcome = answer(request(), sse(*events[:completes]))
    assert not outcome.complete
    assert [(c.name, c.partial) for c in outcome.tool_calls] == [("bash", True)]


@each_api
def test_a_plain_reply_may_be_whole_only_after_a_closing_bracket(api):
    request, reply, _, _ = MODELS[api]
    reader, body = ReplyReader(request(), 200, []), b"\n \n" + kit.encode(reply) + b"\n"
    for size, byte in enumerate(bytewise(body), 1):
        reader.feed(byte)
        assert reader.may_be_whole == body[:size].rstrip().endswith((b"}", b"]"))
    assert not reader.entries
    assert (reader.end(True), len(reader.entries), reader.finished) == (True, 1, False)
    assert not answer(request(), body[:-9], clean=False).complete


@each_api
def test_errors_give_a_code_and_never_the_message(api):
    request, _, events, completes = MODELS[api]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "private"}}
    refused = answer(request(), error, 529, [("request-id", "req_1")])
    assert (refused.call.model, refused.call.request_id) == ("m", "req_1")
    broken = answer(request(), sse(*events[:completes], error), clean=False)
    for outcome in (refused, broken):
        assert (outcome.call.error, outcome.complete) == ("overloaded_error", True)
        assert outcome.summary.unparsed is None
    assert broken.tool_calls[0].partial
    for body in (b"<html>", {"error": "private words"}, {"error": {"code": "private words"}}):
        outcome = answer(request(), body, 502)
        assert (outcome.call.error, outcome.complete) == ("http_502", True)


@each_api
@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"{}", b"[1]", b'{"id": "x"}', sse({}, b"[DONE]")]
)
def test_success_without_facts_is_unparsed(api, body):
    assert answer(MODELS[api][0](), body).summary.unparsed


def test_chat_may_end_once_every_choice_has_a_finish_reason():
    events = [chunk(choice=1, content="b"), chunk(content="a"), chunk("stop")]
    assert not answer(kit.chat(), sse(*events)).complete
    outcome = answer(kit.chat(), sse(*events, chunk("length", choice=1)))
    assert (outcome.complete, outcome.call.stop_reason) == (True, "stop")
    assert outcome.call.text == canonical.digest("ab")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (
            [
                tool_chunk("{", "f", id="a"),
                tool_chunk("{}", "g", choice=1, id="b"),
                tool_chunk("}"),
            ],
            [call("a", "f", {}), call("b", "g", {})],
        ),
        (
            [tool_chunk("{}", "f", id="a"), tool_chunk("{}", "f", id="b")],
            [call("a", "f", {}), call("b", "f", {})],
        ),
        (
            [tool_chunk({"n": 1}, "f", None), tool_chunk({"n": 2}, "f", None)],
            [call(None, "f", {"n": 1}), call(None, "f", {"n": 2})],
        ),
        ([tool_chunk("", "re", id="a"), tool_chunk("", "ad")], [call("a", "read", {})]),
        ([tool_chunk("{}", "f", id="a"), tool_chunk("x")], [call("a", "f", "{}x")]),
        (
            [chunk(function_call={"name": "f"}), chunk(function_call={"arguments": "[1]"})],
            [call(None, "f", [1])],
        ),
        (
            [chunk(tool_calls=[{"id": "a", "custom": {"name": "f", "input": "ls"}}])],
            [call("a", "f", "ls")],
        ),
    ],
    ids=["choices", "one index", "no index", "split name", "changed", "legacy", "custom"],
)
def test_chat_tool_calls(events, expected):
    outcome = answer(kit.chat(), sse(*events, b"[DONE]"))
    assert calls(outcome) == expected
    assert not any(row.partial for row in outcome.rows)


def test_chat_arguments_close_only_at_their_last_character():
    text = json.dumps({"a": ['}\\"]', {"b": "\\"}], "c": "\n"})
    reader = ReplyReader(kit.chat(), 200, [])
    for character in text:
        assert not reader.entries
        reader.feed(sse(tool_chunk(character, "f", id="a")))
    assert reader.entries[0].row.arguments == canonical.arguments(text)


def test_anthropic_follows_its_sdk_past_max_tokens_and_a_fallback():
    events = [
        kit.MESSAGE_EVENTS[0],
        block("start", 0, content_block={"type": "fallback", "to": {"model": "m-2"}}),
        kit.MESSAGE_EVENTS[3],
        block("delta", 1, delta={"type": "input_json_delta", "partial_json": '{"a": 1, "b": "x'}),
        block("stop", 1),
        block("start", 2, content_block=kit.TOOL_USE | {"type": "server_tool_use"}),
        block("stop", 2),
    ]
    outcome = answer(kit.messages(), sse(*events))
    assert (outcome.call.model, calls(outcome)) == ("m-2", [call("call_1", "bash", {"a": 1})])


SHELL = {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"], "timeout_ms": None}}


@pytest.mark.parametrize(
    ("item", "name", "arguments"),
    [
        ({"type": "custom_tool_call", "name": "f", "input": "ls"}, "f", "ls"),
        ({"type": "local_shell_call", "action": {"command": []}}, "local_shell", {"command": []}),
        (SHELL, "shell", {"commands": ["ls"]}),
        ({"type": "apply_patch_call", "operation": {"path": "p"}}, "apply_patch", {"path": "p"}),
        ({"type": "computer_call", "action": {"x": 1}}, "computer", {"x": 1}),
        ({"type": "computer_call", "action": None, "actions": [{}]}, "computer", {"actions": [{}]}),
        ({"type": "tool_search_call", "execution": "client", "arguments": {}}, "tool_search", {}),
        (SHELL | {"environment": {"type": "container_reference"}}, None, None),
        ({"type": "tool_search_call", "execution": "server"}, None, None),
        ({"type": "mcp_call", "name": "f", "arguments": "{}"}, None, None),
    ],
)
def test_responses_tool_kinds(item, name, arguments):
    item = item | {"call_id": "a"}
    expected = [call("a", name, arguments)] if name else []
    done = item_event("output_item.done", 3, item=item)
    final = {"type": "response.completed", "response": kit.response(item)}
    for body in (kit.response(item), sse(done), sse(final), sse(done, final)):
        outcome = answer(kit.responses(), body)
        assert (calls(outcome), len(outcome.entries)) == (expected, len(expected))
        assert not any(row.partial for row in outcome.rows)


def test_responses_calls_that_a_client_could_start_early():
    reader = ReplyReader(kit.responses(), 200, [])
    reader.feed(sse(item_event("output_item.added", item=SHELL | {"action": {"commands": []}})))
    assert not reader.entries
    reader.feed(sse(item_event("shell_call_command.done", command="ls")))
    assert reader.entries[0].row.arguments == canonical.arguments({"commands": ["ls"]})

    resumed = answer(kit.responses(), sse(*kit.RESPONSE_EVENTS[4:]))
    assert [row.index for row in resumed.rows] == [0, 0]
    assert calls(resumed) == [call("call_1", "bash", kit.ARGUMENTS)]


@pytest.mark.parametrize(
    ("api", "model"), list(zip(MODELS, [Message, ChatCompletion, Response], strict=True))
)
def test_an_sdk_dump_reads_as_the_wire_did(api, model):
    request, reply, events, _ = MODELS[api]
    reply = reply | {"model": "m-1"}
    outcome = answer(request(), reply)
    dumped = model.construct(**reply).model_dump(warnings=False)
    assert read_dumped_response(dumped) == (outcome.call, outcome.tool_calls)
    assert read_dumped_response(dumped | {"usage": "many"}) is None
    assert read_dumped_response(events[0]) is None


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (
            {"input_tokens": 1, "output_tokens": 2, "cache_creation_input_tokens": 4},
            (5, 2, 1, None),
        ),
        (
            {"input_tokens": 5, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}},
            (5, 2, None, None),
        ),
        ({"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 10}, (5, 5, None, 2)),
        ({"input_tokens": -1, "output_tokens": 2**63}, (None, None, None, None)),
        ({"input_tokens": True, "output_tokens": 2.0}, (None, 2, None, None)),
    ],
)
def test_usage(usage, expected):
    read = read_usage(usage)
    totals = (read.input_tokens, read.output_tokens)
    assert (*totals, read.stated_input_tokens, read.stated_output_tokens) == expected


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ({"type": "requests", "code": "rate_limit_exceeded"}, "rate_limit_exceeded"),
        ({"code": 429, "status": "RESOURCE_EXHAUSTED"}, "RESOURCE_EXHAUSTED"),
        ({"code": 429}, "429"),
    ],
)
def test_the_most_telling_error_code_is_kept(error, code):
    assert answer(kit.chat(), {"error": error}, 429).call.error == code

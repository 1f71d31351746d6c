"""What holds for every API of Google's and AWS's that can give a tool call."""

import random

import pytest

from seamwitness.wire import ReplyReader, canonical, read_dumped_response
from wire import clouds
from wire.clouds import CASES
from wire.kit import ARGUMENTS, answer, ask, assert_sound, assert_storable, mutations, split

each_case = pytest.mark.parametrize("case", CASES)


@each_case
def test_plain_and_streamed_say_the_same(case):
    request, reply, events, _, framed = CASES[case]
    rng = random.Random(case)
    for body in (reply, framed(*events), *(tuple(split(framed(*events), rng)) for _ in range(9))):
        outcome = answer(request(), body)
        assert (outcome.complete, outcome.summary.unparsed) == (True, None)
        call, [tool] = outcome.call, outcome.tool_calls
        assert (call.input_tokens, call.output_tokens, call.error) == (7, 5, None)
        assert call.text == canonical.digest("Hé there")
        assert (tool.id, tool.name, tool.partial) == ("call_1", "bash", False)
        assert tool.arguments == canonical.arguments(ARGUMENTS)
    dumped, tools = read_dumped_response(reply)
    assert (dumped.output_tokens, dumped.text, tools) == (5, call.text, [tool])


@each_case
def test_a_row_is_due_with_the_event_that_completes_a_call_or_the_reply(case):
    request, _, events, completing, framed = CASES[case]
    for count in range(1, len(events) + 1):
        reader = ReplyReader(request(), 200, [])
        reader.feed(framed(*events[:count]).removesuffix(b"\n]"))
        assert (bool(reader.entries), reader.finished) == (count > completing, count == len(events))
        assert not reader.may_be_whole


@each_case
def test_a_stream_that_ends_early_is_incomplete(case):
    request, _, events, completing, framed = CASES[case]
    outcome = answer(request(), framed(*events[:completing]))
    assert (outcome.complete, [call.partial for call in outcome.tool_calls]) == (False, [True])


@pytest.mark.parametrize("case", ["gemini", "interactions", "converse"])
def test_any_field_of_a_reply_may_hold_anything(case):
    request, reply, events, _, framed = CASES[case]
    request = request()
    for changed in mutations(reply):
        assert_sound(answer(request, changed))
        if isinstance(changed, dict):
            read_dumped_response(changed)
    # The last event repeats what the plain reply has.
    for at, event in enumerate(events[:-1]):
        for changed in mutations(event):
            if isinstance(changed, dict):
                assert_sound(answer(request, framed(*events[:at], changed, *events[at + 1 :])))


def test_any_field_of_a_request_may_hold_anything():
    sent = {"parts": [{"functionResponse": {"id": "a", "name": "f", "response": {"error": ""}}}]}
    content = {"contents": [sent], "tools": [{"functionDeclarations": [{}]}]}
    result = {"toolResult": {"toolUseId": "a", "status": "error", "content": [{"json": {}}]}}
    returned = {"functionResult": {"function": "f", "responseBody": {"TEXT": {"body": ""}}}}
    bodies = {
        "m:generateContent": content | {"generationConfig": {"candidateCount": 2}},
        "m:batchGenerateContent": {
            "batch": {"inputConfig": {"requests": {"requests": [{"request": {}}]}}}
        },
        "interactions": {"model": "m", "input": [{"type": "function_result", "call_id": "a"}]},
        "model/m/invoke": {"messages": [{"content": [result]}], "toolConfig": {"tools": [{}]}},
        "agents/a/agentAliases/b/sessions/c/text": {
            "sessionState": {"returnControlInvocationResults": [returned]}
        },
        "retrieveAndGenerate": {"retrieveAndGenerateConfiguration": {"a": {"modelArn": "m"}}},
    }
    for path, body in bodies.items():
        for changed in mutations(body):
            assert_storable(ask(f"{clouds.GEMINI}/{path}", changed).entries)

"""Each response on the Realtime socket is an exchange of its own."""

import json

import pytest

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.sockets import SOCKET_APIS
from seamwitness.wire.sockets.errors import UNCLEAR
from wire.kit import ARGUMENTS, FUNCTION_CALL
from wire.socket_kit import (
    AUDIO_USAGE,
    REALTIME_EVENTS,
    REALTIME_URL,
    SESSION,
    Talk,
    began,
    body_of,
    done,
    failure,
    request_body,
    spoken,
)

CREATE = {"type": "response.create"}
TOOLS = [{"type": "function", "name": "bash"}]
OUTPUT = {"type": "function_call_output", "call_id": "call_1", "output": "a.txt"}


@pytest.fixture
def talk():
    talk = Talk(REALTIME_URL)
    talk.server(SESSION)
    return talk


def apart(topic):
    return CREATE | {"response": {"conversation": "none", "metadata": {"topic": topic}}}


def test_a_response_gives_its_text_tool_call_and_usage(talk):
    talk.client(CREATE)
    due = [[type(row) for row in talk.server(event)] for event in REALTIME_EVENTS]
    assert due == [[], [], [], [], [], [rows.ToolCall], [], [rows.Response]]
    [seen] = talk.end()
    assert (seen.request.body, seen.response.body) == (
        request_body(CREATE),
        body_of(*REALTIME_EVENTS),
    )
    assert seen.call == rows.Call(
        api="openai.realtime",
        model="gpt-realtime-1.5",
        response_id="resp_1",
        input_tokens=132,
        output_tokens=121,
        cache_read_tokens=64,
        stop_reason="completed",
        text=canonical.digest("Hé there"),
        units={
            "input_text_tokens": 119,
            "input_audio_tokens": 13,
            "cache_text_read_tokens": 60,
            "cache_audio_read_tokens": 4,
            "output_text_tokens": 30,
            "output_audio_tokens": 91,
        },
    )
    [call] = seen.tool_calls
    assert (call.id, call.name, call.partial) == ("call_1", "bash", False)
    assert call.arguments == canonical.arguments(ARGUMENTS)
    assert "U09VTkQ" not in repr(seen.entries)


@pytest.mark.parametrize(
    "kind", ["output_text", "text", "output_audio_transcript", "audio_transcript"]
)
def test_text_is_read_under_its_present_and_its_beta_names(talk, kind):
    talk.server(began(), *(spoken(f"{kind}.delta", delta=delta) for delta in ("a", "b")))
    assert talk.end()[0].call.text == canonical.digest("ab")


def test_azure_names_a_deployment_until_the_session_names_the_model():
    talk = Talk("https://acme.openai.azure.com/openai/realtime?api-version=1&deployment=voice%2D1")
    talk.client(CREATE)
    talk.server(SESSION, began(), done())
    talk.client({"type": "session.update", "session": {"model": "cheaper"}}, CREATE)
    first, second = talk.end()
    assert (first.request.model, first.call.model) == ("voice-1", "gpt-realtime-1.5")
    assert second.request.model == "gpt-realtime-1.5"


def test_voice_detection_starts_a_call_with_an_empty_request(talk):
    talk.client({"type": "input_audio_buffer.append", "audio": "U09VTkQ="})
    assert [type(row) for row in talk.server(began())] == [rows.Request]
    talk.server(done())
    [seen] = talk.end()
    assert (seen.request.body, seen.request.model) == (request_body(), "gpt-realtime-1.5")
    assert [message.sender for message in talk.own.messages] == ["server", "client"]


def test_responses_out_of_band_meet_their_own_requests(talk):
    bare = CREATE | {"response": {"conversation": "none"}}
    talk.client(apart("a"), apart("b"), bare)
    talk.server(began("voice", metadata=None, conversation_id="conv_1"))
    talk.server(began("b", metadata={"topic": "b"}), began("a", metadata={"topic": "a"}))
    talk.server(began("bare", metadata=None, conversation_id=None))
    names = ["a", "b", "bare", "voice"]
    talk.server(*(spoken("output_text.delta", name, delta=name) for name in names))
    talk.server(*(done(name) for name in reversed(names)))
    calls = talk.end()
    assert [(s.call.response_id, s.call.text) for s in calls] == [
        (name, canonical.digest(name)) for name in names
    ]
    assert [s.request.body for s in calls] == [
        request_body(sent) for sent in (apart("a"), apart("b"), bare, b"")
    ]


def test_a_cancelled_response_is_complete_and_its_cut_tool_call_is_partial(talk):
    cut = FUNCTION_CALL | {"arguments": '{"comm', "status": "incomplete"}
    talk.client(CREATE)
    talk.server(*REALTIME_EVENTS[:5])
    talk.client({"type": "response.cancel"})
    [early] = talk.server(REALTIME_EVENTS[5] | {"arguments": cut["arguments"]})
    talk.server(
        spoken("output_item.done", index=1, item=cut), done("resp_1", cut, status="cancelled")
    )
    [seen] = talk.end()
    assert (seen.response.outcome, seen.call.stop_reason) == ("complete", "cancelled")
    assert early.partial
    assert [call.partial for call in seen.tool_calls] == [True]


def test_a_tool_call_that_only_the_last_event_gives_is_recorded(talk):
    other = FUNCTION_CALL | {"id": "fc_2", "call_id": "call_2"}
    talk.server(done("resp_1", FUNCTION_CALL, other))
    assert [(c.id, c.partial) for c in talk.end()[0].tool_calls] == [
        ("call_1", False),
        ("call_2", False),
    ]


def test_a_failed_response_gives_its_code(talk):
    details = {"error": {"code": "insufficient_quota"}}
    talk.server(began(), done(status="failed", status_details=details))
    assert talk.end()[0].call.error == "insufficient_quota"


@pytest.mark.parametrize(
    ("sent", "error"),
    [
        (CREATE | {"event_id": "mine"}, {"code": "unknown_parameter", "event_id": "mine"}),
        (CREATE, {"code": "conversation_already_has_active_response"}),
        (CREATE, {"code": "invalid_value", "param": "response.tools"}),
        (CREATE, {"code": "rate_limit_exceeded"}),
    ],
)
def test_a_refused_request_does_not_take_the_next_response(talk, sent, error):
    talk.client(sent)
    talk.server(failure(**error))
    talk.client(CREATE)
    talk.server(began(), done())
    refused, answered = talk.calls
    assert (refused.call.error, refused.response.cause) == (error["code"], None)
    assert (answered.call.response_id, answered.call.error) == ("resp_1", None)


@pytest.mark.parametrize("event_id", [None, "other"])
def test_the_error_for_another_event_leaves_a_call_alone(talk, event_id):
    talk.client({"type": "response.cancel", "event_id": event_id}, CREATE)
    talk.server(failure(code="response_cancel_not_active", event_id=event_id), *REALTIME_EVENTS)
    [seen] = talk.end()
    assert (seen.call.error, seen.response.body) == (None, body_of(*REALTIME_EVENTS))


@pytest.mark.parametrize(("code", "why"), [("invalid_value", UNCLEAR), ("server_error", None)])
def test_leaving_on_an_error_that_names_no_event_is_excused_only_if_unprovoked(talk, code, why):
    talk.client({"type": "nonsense"}, CREATE)
    talk.server(failure(code=code))
    [seen] = talk.end()
    assert (seen.call.error, seen.response.unparsed) == (code, why)


def test_usage_may_stand_beside_the_response(talk):
    talk.server(began(usage={}), done(usage={}) | {"usage": AUDIO_USAGE})
    call = talk.end()[0].call
    assert (call.input_tokens, call.output_tokens) == (132, 121)


def test_an_mcp_tool_is_the_providers_even_when_it_ends_after_the_response(talk):
    item = {"type": "mcp_call", "id": "mcp_1", "name": "search", "arguments": "{}"}
    talk.server(began(), spoken("output_item.added", item=item), done("resp_1", item))
    talk.server({"type": "response.mcp_call.completed", "item_id": "mcp_1", "output_index": 0})
    talk.server(spoken("output_item.done", item=item))
    [seen] = talk.end()
    assert (seen.call.provider_tools, seen.tool_calls) == ({"mcp": 1}, [])


def test_results_and_tools_come_from_the_clients_events(talk):
    talk.client({"type": "session.update", "session": {"tools": TOOLS}})
    talk.server({"type": "session.updated", "session": {"tools": [TOOLS[0] | {"strict": None}]}})
    due = talk.client({"type": "conversation.item.create", "item": OUTPUT})
    assert {type(row) for row in due} == {rows.ToolResults, rows.Messages}
    talk.client(CREATE, CREATE | {"response": {"tools": [], "input": [OUTPUT]}})
    plain, own = talk.end()
    assert (plain.request.tools, own.request.tools) == (canonical.fingerprint(TOOLS), None)
    result = rows.ToolResult(id="call_1", digest=canonical.result("a.txt"))
    assert talk.own.results == own.results == [result]


@pytest.mark.parametrize(
    ("session", "usage", "expected"),
    [
        (
            {"audio": {"input": {"transcription": {"model": "scribe"}}}},
            {"input_tokens": 17, "output_tokens": 9, "input_token_details": {"audio_tokens": 17}},
            (17, 9, {"input_audio_tokens": 17}),
        ),
        (
            {"input_audio_transcription": {"model": "scribe"}},
            {"type": "duration", "seconds": 2.2},
            (None, None, {"audio_seconds": 3, "input_audio_seconds": 3}),
        ),
    ],
)
def test_a_transcription_is_a_call_that_no_ledger_need_report(talk, session, usage, expected):
    event = {"type": "conversation.item.input_audio_transcription.completed", "item_id": "item_1"}
    talk.server({"type": "session.updated", "session": session}, began())
    refused = {"input_audio_transcription": {"model": "cheaper"}}
    talk.client({"type": "session.update", "session": refused})
    talk.server(event | {"transcript": "my words", "usage": usage}, done())
    response, seen = talk.end()
    assert (response.call.input_tokens, response.call.extra_usage) == (132, [])
    assert (seen.call.model, seen.call.response_id) == ("scribe", "item_1")
    assert (seen.call.input_tokens, seen.call.output_tokens, seen.call.units) == expected
    assert seen.call.api not in SOCKET_APIS
    assert "my words" not in json.dumps([entry.content for entry in seen.entries])


@pytest.mark.parametrize(
    ("data", "hides"), [(b"{\x91\x02", False), (b" [\xfe", False), (b'{"type": [', True)]
)
def test_raw_audio_that_starts_with_a_bracket_is_no_damaged_message(talk, data, hides):
    talk.send("server", "binary", data)
    assert bool(talk.socket.faults()) == hides

"""Each turn of the model on Gemini Live is an exchange of its own."""

import pytest

from seamwitness.log import rows
from seamwitness.wire import canonical
from wire.kit import ARGUMENTS
from wire.socket_kit import (
    DECLARED,
    LIVE_URL,
    PROMPT,
    SETUP,
    TOOL_CALL,
    TURN_END,
    TURN_USAGE,
    Talk,
    body_of,
    request_body,
    said,
)

RESULT = {"id": "call_1", "name": "bash", "response": {"files": ["a.txt"]}}
AUDIO = {"realtimeInput": {"audio": {"data": "U09VTkQ="}}}
BARE_END = {"serverContent": {"turnComplete": True}}


def start(setup=SETUP):
    talk = Talk(LIVE_URL, kind="binary")
    talk.client(setup)
    talk.server({"setupComplete": {}})
    return talk


def transcript(text):
    return {"serverContent": {"outputTranscription": {"text": text}}}


@pytest.mark.parametrize(
    "answer",
    [
        {"toolResponse": {"functionResponses": [RESULT]}},
        {"tool_response": {"function_responses": [RESULT]}},
        {"client_content": {"turns": [{"parts": [{"functionResponse": RESULT}]}]}},
    ],
)
def test_a_turn_runs_through_its_tool_call(answer):
    talk = start()
    talk.client(PROMPT)
    first = said({"text": "hm", "thought": True}, "Hé")
    assert talk.server(first) == []
    [call] = talk.server(TOOL_CALL)
    assert (call.id, call.name, call.partial) == ("call_1", "bash", False)
    assert call.arguments == canonical.arguments(ARGUMENTS)
    talk.client(answer)
    talk.server(said(" there"), {"sessionResumptionUpdate": {}}, TURN_END)
    [seen] = talk.end()
    assert (seen.request.body, seen.request.tools) == (
        request_body(PROMPT),
        canonical.fingerprint(DECLARED[0]["functionDeclarations"]),
    )
    assert seen.response.body == body_of(first, TOOL_CALL, said(" there"), TURN_END)
    assert seen.call == rows.Call(
        api="gemini.live",
        model="gemini-live-2.5-flash",
        input_tokens=100,
        output_tokens=25,
        reasoning_tokens=5,
        stated_output_tokens=20,
        text=canonical.digest("Hé there"),
        units={"input_audio_tokens": 30, "output_audio_tokens": 20},
    )
    digest = canonical.result(RESULT["response"])
    assert talk.own.results == [rows.ToolResult(id="call_1", name="bash", digest=digest)]


def test_speech_starts_turns_with_empty_requests_and_transcripts_for_text():
    talk = start()
    sound = said({"inlineData": {"mimeType": "audio/pcm", "data": "U09VTkQ="}})
    for word in ("one", "two"):
        talk.client(AUDIO)
        talk.server({"serverContent": {"inputTranscription": {"text": "count"}}})
        talk.server(transcript(word), sound, TURN_END, transcript("."))
    calls = talk.end()
    assert [(s.request.body.size, s.call.text, s.response.outcome) for s in calls] == [
        (0, canonical.digest(word), "complete") for word in ("one", "two")
    ]
    assert "U09VTkQ" not in repr(calls)


def test_the_end_of_a_transcript_begins_no_turn_though_the_microphone_is_on():
    talk = start()
    talk.server(said("a"), TURN_END)
    talk.client(AUDIO)
    talk.server({"serverContent": {"outputTranscription": {"finished": True}}})
    assert len(talk.end()) == 1


def test_a_prompt_that_interrupts_a_turn_gets_the_next():
    talk = start()
    talk.client(PROMPT)
    talk.server(said("a"))
    talk.client(PROMPT, PROMPT)
    talk.server({"serverContent": {"interrupted": True}}, BARE_END, said("b"), TURN_END)
    assert [(s.call.stop_reason, s.call.text, s.call.input_tokens) for s in talk.end()] == [
        ("interrupted", canonical.digest("a"), None),
        (None, canonical.digest("b"), 100),
    ]


def test_usage_may_follow_the_end_of_its_turn():
    talk = start()
    talk.client(PROMPT)
    assert [type(row) for row in talk.server(said("a"), BARE_END)] == [rows.Reply]
    talk.client(PROMPT)
    [response] = talk.server({"usageMetadata": TURN_USAGE})
    assert (response.outcome, response.call.input_tokens) == ("complete", 100)
    talk.server(said("b"), BARE_END)
    assert [seen.response.outcome for seen in talk.end()] == ["complete", "complete"]


def test_usage_outside_any_turn_is_a_call():
    talk = start()
    talk.server({"usageMetadata": TURN_USAGE})
    [seen] = talk.end()
    assert (seen.response.outcome, seen.call.input_tokens) == ("complete", 100)


def test_usage_from_before_a_tools_result_is_kept_beside_the_last():
    talk = start()
    usage = {"promptTokenCount": 40, "responseTokenCount": 1}
    talk.server(said("a") | {"usageMetadata": usage})
    talk.server(TOOL_CALL | {"usageMetadata": usage | {"responseTokenCount": 8}})
    talk.client({"toolResponse": {"functionResponses": [RESULT]}})
    talk.server(TURN_END)
    call = talk.end()[0].call
    assert call.input_tokens == 100
    assert [(extra.input_tokens, extra.output_tokens) for extra in call.extra_usage] == [(40, 8)]


def test_vertex_has_names_of_its_own():
    model = "projects/p/locations/us-central1/publishers/google/models/gemini-live-2.5-flash"
    talk = start({"setup": {"model": model}})
    talk.client({"setup": {"model": "models/ignored"}})
    usage = {"promptTokenCount": 7, "toolUsePromptTokenCount": 2, "candidatesTokenCount": 5}
    talk.server(said("a"), BARE_END | {"usageMetadata": usage})
    call = talk.end()[0].call
    assert (call.model, call.input_tokens, call.output_tokens) == ("gemini-live-2.5-flash", 9, 5)


def test_initial_history_asks_for_no_turn():
    talk = start({"setup": {"historyConfig": {"initialHistoryInClientContent": True}}})
    talk.client(PROMPT)
    assert talk.calls == []
    talk.client(PROMPT)
    assert len(talk.calls) == 1


def test_the_providers_tools_are_no_tool_calls():
    talk = start()
    grounded = {"serverContent": {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}}
    talk.server(grounded, said({"executableCode": {"code": "1"}}), grounded, TURN_END)
    [seen] = talk.end()
    assert seen.call.provider_tools == {"google_search": 2, "code_execution": 1}
    assert seen.tool_calls == []

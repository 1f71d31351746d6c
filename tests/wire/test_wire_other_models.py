"""Cohere, Ollama, Mistral, Assistants, and the APIs that make something other than text."""

import ollama
import pytest
from openai.types import ImagesResponse
from openai.types.audio import Transcription
from openai.types.beta.threads import Run

from seamwitness.log import rows
from seamwitness.wire import GENERATING_APIS, ReplyReader, canonical, read_dumped_response
from seamwitness.wire.apis.hosted import OUT_OF_SIGHT
from wire import kit
from wire.kit import ARGUMENTS, TURNS, answer, ask, encode, lines, sse

OPENAI, COHERE = "https://api.openai.com/v1", "https://api.cohere.com"
MISTRAL, OLLAMA = "https://api.mistral.ai/v1", "http://gpu.test:11434/api"
TEXT = encode(ARGUMENTS).decode()
HEAD, TAIL = TEXT[:9], TEXT[9:]


def form(**fields):
    part = '--x\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    return "".join([*(part.format(*field) for field in fields.items()), "--x--\r\n"]).encode()


META = {
    "api_version": {"version": "1"},
    "billed_units": {"input_tokens": 2.0, "output_tokens": 4.0},
    "tokens": {"input_tokens": 7.0, "output_tokens": 5.0},
    "cached_tokens": 6,
}
FUNCTION = {"id": "call_1", "type": "function", "function": {"name": "bash", "arguments": TEXT}}


def v2_event(kind, **message):
    return {"type": kind, "index": 0, "delta": {"message": message}}


V2_REPLY = {
    "id": "r1",
    "finish_reason": "TOOL_CALL",
    "message": {"content": [{"type": "text", "text": "Hé"}], "tool_calls": [FUNCTION]},
    "usage": META,
}
V2_EVENTS = [
    v2_event("message-start", content=[], tool_calls=[]) | {"id": "r1"},
    v2_event("content-delta", content={"text": "Hé"}),
    v2_event("tool-call-start", tool_calls=FUNCTION | {"function": {"name": "bash"}}),
    v2_event("tool-call-delta", tool_calls={"function": {"arguments": HEAD}}),
    v2_event("tool-call-delta", tool_calls={"function": {"arguments": TAIL}}),
    {"type": "tool-call-end", "index": 0},
    {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL", "usage": META}},
]

V1_REPLY = {
    "response_id": "r1",
    "generation_id": "g1",
    "text": "Hé",
    "finish_reason": "COMPLETE",
    "tool_calls": [{"name": "bash", "parameters": ARGUMENTS}],
    "meta": META,
}
V1_EVENTS = [
    {"event_type": "stream-start", "generation_id": "g1"},
    {"event_type": "tool-calls-chunk", "tool_call_delta": {"text": "Hé"}},
    *(
        {"event_type": "tool-calls-chunk", "tool_call_delta": {"index": 0, **delta}}
        for delta in ({"name": "bash"}, {"parameters": HEAD}, {"parameters": TAIL})
    ),
    {"event_type": "tool-calls-generation", "tool_calls": V1_REPLY["tool_calls"]},
    {"event_type": "stream-end", "finish_reason": "COMPLETE", "response": V1_REPLY},
]


def said(done=False, **message):
    line = {"model": "m", "created_at": "now", "message": {"role": "assistant", **message}}
    counts = {"done_reason": "stop", "prompt_eval_count": 7, "eval_count": 5} if done else {}
    ollama.ChatResponse.model_validate(line := line | counts | {"done": done})
    return line


OLLAMA_CALLS = [{"function": {"name": "bash", "arguments": ARGUMENTS}}]
OLLAMA_REPLY = said(True, content="Hé", tool_calls=OLLAMA_CALLS)
OLLAMA_EVENTS = [said(tool_calls=OLLAMA_CALLS), said(content="Hé"), said(True, content="")]

TOTALS = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
FOUND = TOTALS | {"prompt_tokens": 3, "connector_tokens": 4}
ENTRY = {"id": "e1", "tool_call_id": "call_1", "name": "bash", "output_index": 2}
SEARCH = {"id": "t1", "name": "web_search", "arguments": "{}"}
CONVERSATION = {
    "object": "conversation.response",
    "conversation_id": "r1",
    "outputs": [
        SEARCH | {"type": "tool.execution"},
        {"type": "message.output", "model": "m", "content": "Hé"},
        ENTRY | {"type": "function.call", "arguments": TEXT},
    ],
    "usage": FOUND,
}
CONVERSATION_EVENTS = [
    {"type": "conversation.response.started", "conversation_id": "r1"},
    *(SEARCH | {"type": f"tool.execution.{stage}"} for stage in ("started", "delta", "done")),
    {
        "type": "message.output.delta",
        "id": "m1",
        "model": "m",
        "content": {"type": "text", "text": "Hé"},
    },
    *(ENTRY | {"type": "function.call.delta", "arguments": half} for half in (HEAD, TAIL)),
    {"type": "conversation.response.done", "usage": FOUND},
]

# The request, the plain reply, its events and their framing, and the event that completes the call.
CHATS = {
    "cohere v2": (f"{COHERE}/v2/chat", TURNS, V2_REPLY, V2_EVENTS, sse, 4),
    "cohere v1": (f"{COHERE}/v1/chat", {"message": "hi"}, V1_REPLY, V1_EVENTS, lines, 4),
    "ollama": (f"{OLLAMA}/chat", TURNS, OLLAMA_REPLY, OLLAMA_EVENTS, lines, 0),
    "mistral": (
        f"{MISTRAL}/conversations/r1",
        {"inputs": "hi", "store": True},
        *(CONVERSATION, CONVERSATION_EVENTS, sse, 6),
    ),
}
each_chat = pytest.mark.parametrize("name", CHATS)


@each_chat
def test_plain_streamed_and_dumped_agree(name):
    url, request, reply, events, frame, _ = CHATS[name]
    plain, streamed = (answer(ask(url, request), body) for body in (reply, frame(*events)))
    assert (plain.call, plain.entries) == (streamed.call, streamed.entries)
    assert (plain.call.input_tokens, plain.call.output_tokens) == (7, 5)
    assert (plain.call.text, plain.call.error) == (canonical.digest("Hé"), None)
    assert plain.call.response_id == (None if name == "ollama" else "r1")
    assert plain.call.provider_tools == ({"web_search": 1} if name == "mistral" else {})
    [call] = plain.tool_calls
    assert (call.name, call.arguments) == ("bash", canonical.arguments(ARGUMENTS))
    assert [(o.complete, o.summary.unparsed) for o in (plain, streamed)] == [(True, None)] * 2
    dumped, calls = read_dumped_response(reply)
    assert (dumped.api, dumped.input_tokens, calls) == (plain.call.api, 7, [call])


@each_chat
def test_a_call_has_its_row_with_the_event_that_completes_it(name):
    url, request, _, events, frame, completes = CHATS[name]
    reader = ReplyReader(ask(url, request), 200, [])
    for number, event in enumerate(events):
        reader.feed(frame(event))
        assert len(reader.entries) == (number >= completes)
        assert reader.finished == (number == len(events) - 1)
    assert not answer(ask(url, request), frame(*events[:-1])).complete


@pytest.mark.parametrize(
    ("name", "last", "error"),
    [
        ("cohere v2", {"type": "message-end", "delta": {"finish_reason": "TIMEOUT"}}, "TIMEOUT"),
        ("cohere v1", {"event_type": "stream-end", "finish_reason": "ERROR_LIMIT"}, "ERROR_LIMIT"),
        ("ollama", {"error": "out of memory"}, "error"),
        ("mistral", {"type": "conversation.response.error", "code": 3000}, "3000"),
    ],
)
def test_an_error_in_mid_stream(name, last, error):
    url, request, _, events, frame, completes = CHATS[name]
    outcome = answer(ask(url, request), frame(*events[: completes or 1], last))
    assert (outcome.call.error, outcome.complete) == (error, True)
    assert [call.partial for call in outcome.tool_calls] == [completes > 0]


def test_cohere_bills_fewer_tokens_than_it_counts():
    call = answer(ask(f"{COHERE}/v2/chat", TURNS), V2_REPLY).call
    assert call.units == {"input_tokens": 2, "output_tokens": 4, "cache_read_tokens": 0}
    assert (call.stated_input_tokens, call.stated_output_tokens) == (2, 4)
    assert call.cache_read_tokens == 6


def turn(**members):
    return {"model": "m", "messages": [{"content": "a", **members}]}


V1_RESULTS = [{"call": {"name": "bash", "parameters": {}}, "outputs": "a"}]
FAILED = {"type": "tool_result", "tool_use_id": "c", "content": "a", "status": "failed"}


@pytest.mark.parametrize(
    ("url", "request_", "joined_by"),
    [
        (f"{COHERE}/v2/chat", turn(role="tool", tool_call_id="c"), {"id": "c"}),
        (f"{COHERE}/v1/chat", {"tool_results": V1_RESULTS}, {"name": "bash"}),
        (f"{COHERE}/v1/chat", {"chat_history": [{"tool_results": V1_RESULTS}]}, {"name": "bash"}),
        (f"{OLLAMA}/chat", turn(role="tool", tool_name="bash"), {"name": "bash"}),
        (f"{OLLAMA}/chat", turn(role="tool", tool_call_id="c"), {"id": "c"}),
        (f"{OPENAI}/chat/completions", turn(role="function", name="bash"), {"name": "bash"}),
        (f"{OPENAI}/messages", turn(role="user", content=[FAILED]), {"id": "c", "error": True}),
        (
            f"{OPENAI}/threads/t/runs/r/submit_tool_outputs",
            {"tool_outputs": [{"tool_call_id": "c", "output": "a"}]},
            {"id": "c"},
        ),
        (
            f"{MISTRAL}/conversations/r1",
            {"inputs": [ENTRY, {"tool_call_id": "c", "result": "a"}]},
            {"id": "c"},
        ),
    ],
)
def test_results_sent_back(url, request_, joined_by):
    [_, entry] = ask(url, request_).entries
    assert entry.row.results == [rows.ToolResult(digest=canonical.result("a"), **joined_by)]


def run(status, **members):
    named = {"id": "run_1", "assistant_id": "asst_1", "thread_id": "t", "model": "m"}
    rest = {"created_at": 1, "instructions": "", "parallel_tool_calls": True, "tools": []}
    Run.model_validate(found := named | rest | members | {"object": "thread.run", "status": status})
    return found


def step_delta(**call):
    details = {"type": "tool_calls", "tool_calls": [call]}
    return {"id": "step_1", "object": "thread.run.step.delta", "delta": {"step_details": details}}


def test_an_assistants_run_asks_for_a_tool_and_goes_on():
    action = {"type": "submit_tool_outputs", "submit_tool_outputs": {"tool_calls": [FUNCTION]}}
    waiting = run("requires_action", required_action=action)
    events = [
        {"id": "t", "object": "thread"},
        run("queued"),
        *[step_delta(index=0, type="code_interpreter", code_interpreter={})] * 2,
        step_delta(index=1, id="call_1", function={"name": "bash", "arguments": HEAD}),
        step_delta(index=1, function={"arguments": TAIL}),
    ]
    reader = ReplyReader(ask(f"{OPENAI}/threads/runs", {"assistant_id": "asst_1"}), 200, [])
    reader.feed(sse(*events))
    assert (len(reader.entries), reader.finished) == (1, False)
    reader.feed(sse(waiting))
    assert (len(reader.entries), reader.finished) == (1, True)
    assert reader.summary().call.provider_tools == {"code_interpreter": 1}
    polled = answer(ask(f"{OPENAI}/threads/t/runs/run_1", method="GET"), waiting)
    assert (polled.entries, polled.call.response_id) == (reader.entries, "run_1")

    events = [
        run("queued"),
        {"object": "thread.run.step", "step_details": {"tool_calls": [FUNCTION]}},
        {"object": "thread.message.delta", "delta": {"content": [{"text": {"value": "Hé"}}]}},
        run("completed", usage=TOTALS),
    ]
    request = ask(f"{OPENAI}/threads/t/runs/run_1/submit_tool_outputs", {"tool_outputs": []})
    outcome = answer(request, sse(*events))
    assert (outcome.tool_calls, outcome.summary.content, outcome.complete) == ([], "Hé", True)
    assert (outcome.call.response_id, outcome.call.output_tokens) == ("run_1", 5)


PROMPT, INPUT = {"model": "m", "prompt": "hi"}, {"model": "m", "input": "hi"}
DRAWN = {"input_tokens": 7, "output_tokens": 5, "total_tokens": 12}
DRAWN["input_tokens_details"] = {"image_tokens": 4, "text_tokens": 3}
IMAGES = ImagesResponse(created=1, data=[{"b64_json": "AA"}], usage=DRAWN).model_dump()
PICTURED = {"input_tokens": 7, "units": {"input_image_tokens": 4, "output_image_tokens": 5}}
HEARD = Transcription(text="Hé", usage={"type": "duration", "seconds": 2.5}).model_dump()
SPOKEN = {"type": "tokens", "input_tokens": 7, "output_tokens": 5, "total_tokens": 12}
VIDEO = {"id": "v1", "object": "video", "model": "m", "status": "queued"}
COMPLETED = {"type": "completion", "id": "r1", "model": "m", "completion": "Hé"}
GENERATED = {"id": "r1", "generations": [{"text": "Hé"}], "meta": META}
RANKS = [{"index": 0, "relevance_score": 0.5}]
SAID = {"text": canonical.digest("Hé")}
FAILURE = {"code": "server_error", "message": "Sorry"}

# The API, the request's URL and body (None for a GET), the reply, and what the call must say.
OTHERS = [
    ("openai.images", f"{OPENAI}/images/generations", PROMPT, IMAGES, PICTURED),
    (
        "openai.images",
        f"{OPENAI}/images/edits",
        form(**PROMPT),
        sse({"type": "image_edit.partial_image"}, {"type": "image_edit.completed", "usage": DRAWN}),
        PICTURED,
    ),
    (
        "openai.images",
        "https://a.openai.azure.com/openai/deployments/m/images/generations",
        *({"prompt": "hi"}, IMAGES, PICTURED),
    ),
    ("openai.speech", f"{OPENAI}/audio/speech", INPUT, b"ID3", {"units": {"input_characters": 2}}),
    (
        "openai.speech",
        f"{OPENAI}/audio/speech",
        INPUT,
        sse({"type": "speech.audio.done", "usage": SPOKEN}),
        {"units": {"output_audio_tokens": 5}},
    ),
    *(
        ("openai.transcription", f"{OPENAI}/audio/transcriptions", form(model="m"), reply, facts)
        for reply, facts in [
            (HEARD, SAID | {"units": {"input_audio_seconds": 3}}),
            (b"1\n00:00:00,000 --> 00:00:02,000\nHello\n", {}),
            (sse({"type": "transcript.text.done", "text": "Hé", "usage": SPOKEN}), SAID),
        ]
    ),
    ("openai.videos", f"{OPENAI}/videos", form(**PROMPT), VIDEO, {"response_id": "v1"}),
    ("openai.videos", f"{OPENAI}/videos/v1", None, VIDEO, {"response_id": "v1"}),
    ("openai.moderations", f"{OPENAI}/moderations", INPUT, {"id": "r1", "results": []}, {}),
    (
        "openai.decisions",
        f"{OPENAI}/decisions",
        *(INPUT | {"questions": []}, {"answers": [], "usage": DRAWN}, {"input_tokens": 7}),
    ),
    (
        "openai.responses",
        f"{OPENAI}/responses/resp_1/cancel",
        b"",
        kit.response(),
        {"model": "m-1"},
    ),
    ("openai.chat", f"{OPENAI}/chat/completions/c1", None, kit.COMPLETION, {"model": None}),
    ("openai.chat", f"{MISTRAL}/fim/completions", PROMPT, kit.COMPLETION, {"input_tokens": 7}),
    ("openai.assistants", f"{OPENAI}/threads/t/runs/run_1/cancel", b"", run("cancelling"), {}),
    (
        "openai.assistants",
        f"{OPENAI}/threads/t/runs",
        {"assistant_id": "asst_1"},
        sse(run("queued"), run("failed", last_error=FAILURE)),
        {"error": "server_error"},
    ),
    (
        "anthropic.complete",
        "https://llm.test/v1/complete",
        PROMPT | {"max_tokens_to_sample": 9},
        sse(COMPLETED, COMPLETED | {"completion": "", "stop_reason": "max_tokens"}),
        SAID | {"response_id": "r1", "stop_reason": "max_tokens"},
    ),
    (
        "mistral.ocr",
        f"{MISTRAL}/ocr",
        {"model": "m", "document": {}},
        {"pages": [], "usage_info": {"pages_processed": 3}},
        {"units": {"input_document_pages": 3}},
    ),
    ("cohere.generate", f"{COHERE}/v1/generate", PROMPT, GENERATED, SAID | {"output_tokens": 5}),
    (
        "cohere.generate",
        f"{COHERE}/v1/generate",
        PROMPT,
        lines(
            {"event_type": "text-generation", "is_finished": False, "text": "Hé"},
            {"is_finished": True, "finish_reason": "COMPLETE", "response": GENERATED},
        ),
        SAID | {"response_id": "r1", "stop_reason": "COMPLETE"},
    ),
    (
        "cohere.embed",
        f"{COHERE}/v2/embed",
        {"model": "m", "input_type": "image"},
        {"embeddings": {}, "meta": {"billed_units": {"input_tokens": 2, "image_tokens": 5}}},
        {"input_tokens": 7, "stated_input_tokens": 2, "units": {"input_image_tokens": 5}},
    ),
    *(
        ("cohere.rerank", url, {"model": "m", "documents": []}, reply, facts)
        for url, reply, facts in [
            (
                f"{COHERE}/v2/rerank",
                {"results": RANKS, "meta": {"billed_units": {"search_units": 1}}},
                {"units": {"rerank_searches": 1}},
            ),
            (
                "https://api.voyageai.com/v1/rerank",
                {"data": RANKS, "usage": {"total_tokens": 7}},
                {"input_tokens": 7, "output_tokens": None},
            ),
        ]
    ),
    (
        "ollama.generate",
        f"{OLLAMA}/generate",
        PROMPT,
        {"model": "m", "created_at": "now", "response": "Hé", "done": True, "eval_count": 5},
        SAID | {"output_tokens": 5},
    ),
    (
        "ollama.embed",
        f"{OLLAMA}/embed",
        *(INPUT, {"embeddings": [[0.5]], "prompt_eval_count": 7}, {"input_tokens": 7}),
    ),
    ("ollama.embeddings", f"{OLLAMA}/embeddings", PROMPT, {"embedding": [0.5]}, {}),
]


def exchange(url, request, reply):
    asked = ask(url, method="GET") if request is None else ask(url, request)
    return asked.row, answer(asked, reply)


@pytest.mark.parametrize("case", OTHERS, ids=lambda case: case[0])
def test_is_recognised_with_model_and_usage(case):
    api, *sent, facts = case
    row, outcome = exchange(*sent)
    facts = {"api": api, "model": "m", "error": None} | facts
    assert {name: getattr(outcome.call, name) for name in facts} == facts
    assert (row.unparsed, outcome.summary.unparsed, outcome.complete) == (None, None, True)
    assert (api in GENERATING_APIS) == (api != "openai.moderations")


@pytest.mark.parametrize(
    ("url", "request_"),
    [
        ("https://api.anthropic.com/v1/sessions/s/events", {"events": [{"type": "user.message"}]}),
        ("https://api.anthropic.com/v1/deployments/s/run", b""),
        (f"{OPENAI}/agents/sessions/s/events", {"events": []}),
    ],
)
def test_work_that_stays_at_the_provider_is_a_call_that_cannot_be_read(url, request_):
    _, outcome = exchange(url, request_, {"data": []})
    assert (outcome.call.response_id, outcome.summary.unparsed) == ("s", OUT_OF_SIGHT)
    assert outcome.call.api in GENERATING_APIS


def test_geminis_decisions_are_not_openais():
    request = ask("https://llm.test/v1/decisions", INPUT | {"questions": {"safe": {}}})
    assert request.row.api == "gemini.decisions"


APP = "https://app.test"


@pytest.mark.parametrize(
    ("url", "request_", "reply"),
    [
        (f"{APP}/api/chat", {"message": "hi", "room": 1}, {"message": {"id": 1}, "done": True}),
        (f"{APP}/api/chat", {"messages": TURNS["messages"]}, sse({"type": "text-delta"})),
        (f"{APP}/api/chat", b"\x00\x01", b"ok"),
        (f"{APP}/api/generate", {"model": "Corolla", "prompt": "quote"}, {"response": "9,000"}),
        (f"{APP}/v1/chat", {"message": "hi"}, {"text": "hello"}),
        (f"{APP}/v1/videos", b"\x00\x00\x00 ftyp", {"id": "v1", "object": "video"}),
        (f"{APP}/v1/sessions/s/events", {"events": [{"type": "user.login"}]}, {"id": "e"}),
        (f"{APP}/v1/deployments/d/run", b"", {"id": "r"}),
        (f"{APP}/v1/responses/5/cancel", b"", {"id": 5}),
        (f"{APP}/threads/t/runs", {"assistant_id": "agent", "input": {}}, {"run_id": "r"}),
        (f"{OPENAI}/conversations", {"items": []}, {"id": "c", "object": "conversation"}),
        (f"{OPENAI}/conversations", b"", {"id": "c", "object": "conversation"}),
        (
            f"{OLLAMA}/chat",
            {"model": "m", "messages": [], "stream": False},
            said(True) | {"done_reason": "load"},
        ),
    ],
)
def test_is_no_model_call(url, request_, reply):
    row, outcome = exchange(url, request_, reply)
    assert (row.api, outcome.call, outcome.summary.unparsed) == (None, None, None)


def test_a_very_short_transcription_is_held_until_its_row():
    reader = ReplyReader(ask("https://llm.test/v1/audio/transcriptions"), 200, [])
    reader.feed(b'{"text":"Hi"}')
    assert reader.may_be_whole


def test_ollama_counts_its_cache_within_the_prompt():
    reply = {"done": True, "prompt_eval_count": 9, "prompt_eval_cached_count": 4}
    call = answer(ask("https://llm.test/api/chat", TURNS), reply).call
    assert (call.input_tokens, call.cache_read_tokens) == (9, 4)


def test_an_error_in_mid_stream_may_be_flat():
    error = {"object": "error", "type": "BadRequestError", "code": 400}
    outcome = answer(kit.chat(), sse(*kit.CHAT_EVENTS[:3], error, b"[DONE]"))
    assert (outcome.call.error, outcome.tool_calls[0].partial) == ("BadRequestError", True)

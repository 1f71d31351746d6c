"""What is particular to Gemini and Vertex AI."""

import json

import pytest

from seamwitness.log import rows
from seamwitness.wire import canonical, limits, read_usage, tool_results
from wire.clouds import CONTENT, CONTENTS, GEMINI, INTERACTION, VERTEX, gemini, parts, piece
from wire.clouds import interactions as interaction
from wire.kit import TURNS, answer, array, ask, assert_sound, bytewise, lines, mutations, sse

MODEL = f"{VERTEX}/publishers/google/models/m"
OPEN = parts({"functionCall": {"name": "f", "willContinue": True}})
END = parts({"functionCall": {}}, finish="STOP")
ERROR = {"error": {"code": 503, "message": "private", "status": "UNAVAILABLE"}}


def test_streamed_arguments_of_every_kind():
    pieces = [
        piece("$.a.b[0].c", numberValue=0),
        piece("$.a.b[1]", boolValue=False),
        piece("$['x.\\'y']", nullValue="NULL_VALUE"),
        piece("$.s", more=True, stringValue="a"),
        piece("$.s", stringValue="b"),
    ]
    first, second = answer(
        gemini(), sse(OPEN, *pieces, parts({"functionCall": {}}), OPEN, END)
    ).rows
    expected = {"a": {"b": [{"c": 0}, False]}, "x.'y": None, "s": "ab"}
    assert (first.arguments, second.arguments) == tuple(map(canonical.arguments, (expected, {})))


@pytest.mark.parametrize("path", ["$.a[999999999]", "$" + ".a" * 300, "$[0]", "$", "a", "$.a[*]"])
def test_a_path_that_leads_nowhere_is_flagged(path):
    outcome = answer(gemini(), sse(OPEN, piece(path, numberValue=1), END))
    assert (outcome.summary.unparsed, len(outcome.tool_calls)) == (limits.WRONG_SHAPE, 1)


@pytest.mark.parametrize(
    "body",
    [sse(OPEN, ERROR), array(OPEN, ERROR), sse(OPEN) + json.dumps(ERROR, indent=2).encode()],
    ids=["event", "element", "bare"],
)
def test_an_error_in_mid_stream(body):
    outcome = answer(gemini(), tuple(bytewise(body)))
    assert (outcome.call.error, outcome.tool_calls[0].partial) == ("UNAVAILABLE", True)


def test_a_stream_ends_with_its_last_candidate_or_a_blocked_prompt():
    two = gemini(body=CONTENTS | {"generation_config": {"candidate_count": 2}})
    assert not answer(two, sse(parts(finish="STOP")), clean=False).complete
    assert answer(two, sse(parts(finish="STOP"), parts(finish=2, index=1)), clean=False).complete
    blocked = answer(two, sse({"promptFeedback": {"blockReason": "SAFETY"}}), clean=False)
    assert (blocked.complete, blocked.call.stop_reason) == (True, "SAFETY")


def test_what_is_billed_and_the_tools_that_google_ran():
    usage = {
        "promptTokenCount": 10,
        "toolUsePromptTokenCount": 5,
        "promptTokensDetails": [{"modality": 4, "tokenCount": 6}, {"modality": "TEXT"}],
        "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 2}],
        "trafficType": "ON_DEMAND_FLEX",
    }
    for model, searches in (("gemini-3-pro", 2), ("gemini-2.5-pro", 1)):
        reply = parts({"executableCode": {"code": "1"}}, finish=1, usageMetadata=usage)
        reply["candidates"][0]["groundingMetadata"] = {"webSearchQueries": ["a", "b", "a", ""]}
        outcome = answer(gemini(), reply | {"modelVersion": model})
        call = outcome.call
        assert (outcome.rows, call.stop_reason, call.service_tier) == ([], "STOP", "flex")
        assert call.provider_tools == {"code_execution": 1, "google_search": 2}
        units = {"input_audio_tokens": 6, "cache_audio_read_tokens": 2, "web_searches": searches}
        assert (call.units, call.input_tokens, call.stated_input_tokens) == (units, 15, 10)


@pytest.mark.parametrize("name", ["functionResponse", "function_response"])
@pytest.mark.parametrize("listed", [lambda one: one, lambda one: [one]], ids=["lone", "list"])
def test_results_and_tools_in_any_spelling(name, listed):
    for response, failed in (({"output": "ok"}, None), ({"error": "ok"}, True)):
        turn = {"parts": listed({name: {"name": "f", "response": response}})}
        tools = listed(
            {name.replace("Response", "Declarations").replace("response", "declarations"): [{}, {}]}
        )
        request = gemini(body={"contents": listed(turn), "tools": tools})
        sent = rows.ToolResult(digest=canonical.result(response), name="f", error=failed)
        assert (request.entries[1].row.results, request.row.tool_count) == ([sent], 2)


@pytest.mark.parametrize(
    "result",
    ["ok", 5, {"result": 5}, '{"output": [1]}', {"content": [{"type": "text", "text": "ok"}]}],
)
def test_a_ledger_may_hold_a_result_with_its_wrapper_or_without(result):
    for wrapped in ({"result": result}, [{"json": result}]):
        assert tool_results.read(wrapped)[0] == tool_results.read(result)[0]


EMBEDDED = {"predictions": [{"embeddings": {"statistics": {"token_count": 2.0}}}] * 2}
COUNTS = {"inputTokenCount": {"totalTokens": 4}}
PALM = {"predictions": [{"candidates": [{"content": "a"}]}], "metadata": {"tokenMetadata": COUNTS}}
CACHED = {"name": "cachedContents/c", "usageMetadata": {"totalTokenCount": 4}}


@pytest.mark.parametrize(
    ("url", "reply", "api", "tokens", "text"),
    [
        (f"{GEMINI}/tunedModels/m:generateContent", CONTENT, "generate_content", 7, "Hé there"),
        (f"{VERTEX}/endpoints/m:generateContent", CONTENT, "generate_content", 7, "Hé there"),
        (f"{MODEL}:embedContent", {"embedding": {"values": [1]}}, "embeddings", None, None),
        (f"{MODEL}:predict", EMBEDDED, "embeddings", 4, None),
        (f"{MODEL}:predict", PALM, "predict", 4, "a"),
        (f"{MODEL}:predict", {"predictions": [{"bytesBase64Encoded": ""}]}, "predict", None, None),
        (f"{MODEL}:predictLongRunning", {"name": "a/o"}, "predict_long_running", None, None),
        (f"{MODEL}:generateText", {"candidates": [{"output": "a"}]}, "generate_text", None, "a"),
        (f"{MODEL}:computeTokens", {"tokensInfo": []}, "count_tokens", None, None),
        (f"{GEMINI}/cachedContents", CACHED, "cached_content", 4, None),
    ],
)
def test_each_route(url, reply, api, tokens, text):
    request = ask(url, {"model": "models/m" if "cached" in url else "decoy"})
    outcome = answer(request, reply)
    assert (request.row.model, request.row.unparsed, outcome.summary.unparsed) == ("m", None, None)
    call = outcome.call
    assert (call.api, call.input_tokens, outcome.summary.content) == (f"gemini.{api}", tokens, text)
    for changed in mutations(reply if reply is not CONTENT else {}):
        assert_sound(answer(request, changed))


def test_other_services_have_such_paths_too():
    for path in ("/v1/models/m:predict", "/v1/interactions", "/model/m/invoke", "/agents/1"):
        request = ask(f"https://other.test{path}", {"instances": [[1]]})
        assert (request.row.api, answer(request, {"predictions": [1]}).call) == (None, None)


def test_claude_on_vertex():
    content = [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]
    request = ask(f"{MODEL}:rawPredict", {"messages": [{"role": "user", "content": content}]})
    assert (request.row.model, request.entries[1].row.results[0].id) == ("m", "a")
    counting = ask(f"{VERTEX}/publishers/anthropic/models/count-tokens:rawPredict", TURNS)
    assert counting.row.api == "anthropic.count_tokens"


def test_a_stored_interaction_gives_only_its_own_turn():
    earlier = [{"type": "function_call", "id": "old", "name": "f"}, {"type": "user_input"}]
    searched = {"type": "google_search_call", "id": "s"}
    stored = INTERACTION | {"steps": [*earlier, searched, *INTERACTION["steps"]]}
    outcome = answer(ask(f"{GEMINI}/interactions/i1", method="GET"), stored)
    assert outcome.rows == answer(interaction(), INTERACTION).rows
    assert (outcome.call.response_id, outcome.call.provider_tools) == ("i1", {"google_search": 1})


def test_dumped_usage():
    for usage in (
        {"prompt_token_count": 7, "candidates_token_count": 3, "thoughts_token_count": 2},
        {"total_input_tokens": 7, "total_output_tokens": 5, "total_cached_tokens": None},
        {"inputTokens": 3, "cacheWriteInputTokens": 4, "outputTokens": 5},
        {"billed_units": {"input_tokens": 1}, "tokens": {"input_tokens": 7, "output_tokens": 5}},
        {"prompt_eval_count": 7, "eval_count": 5},
    ):
        call = read_usage(usage)
        assert (call.input_tokens, call.output_tokens) == (7, 5)


def batch(**output):
    metadata = {"model": "models/m", "state": "DONE", "batchStats": {"requestCount": "2"}}
    return {"name": "batches/b", "metadata": metadata | {"output": output}, "response": output}


def test_a_batch_from_submission_to_results():
    inline = {"requests": {"requests": [{"request": CONTENTS}] * 2}}
    call = answer(gemini("batchGenerateContent", {"batch": {"inputConfig": inline}}), batch()).call
    submitted = rows.Batch(step="submit", ids=["batches/b"], size=2, status="DONE")
    assert (call.api, call.response_id, call.batch) == ("gemini.batch", "batches/b", submitted)

    poll = ask(f"{GEMINI}/batches/b", method="GET")
    assert answer(poll, batch(responsesFile="files/f")).call.batch.ids == ["batches/b", "f"]
    items = [{"key": "1", "response": CONTENT}, {"key": "2", "error": {"code": 8}}]
    file = ask(f"{GEMINI}/files/f:download?alt=media".replace("/v1", "/download/v1"), method="GET")
    for outcome in (
        answer(poll, batch(inlinedResponses={"inlinedResponses": items})),
        answer(file, lines(*items)),
    ):
        tool, good, bad = outcome.rows
        assert (tool.item, good.call.output_tokens, bad.status) == (0, 5, 429)
        assert (outcome.call.batch.step, outcome.call.batch.size) == ("results", 2)
    assert outcome.call.batch.ids == ["f"]
    assert answer(file, lines({"response": {"a": 1}}, *items)).call is None
    for changed in mutations(batch(inlinedResponses={"inlinedResponses": items[1:]})):
        assert_sound(answer(poll, changed))


def test_a_batch_on_vertex():
    job = {"name": "projects/p/locations/l/batchPredictionJobs/1", "state": "JOB_STATE_QUEUED"}
    request = ask(f"{VERTEX}/batchPredictionJobs", {"model": "publishers/google/models/m"})
    call = answer(request, job).call
    assert (call.model, call.response_id, call.batch.step) == ("m", job["name"], "submit")
    poll = ask(f"{VERTEX}/batchPredictionJobs/1", method="GET")
    assert answer(poll, job).call.batch.step == "status"

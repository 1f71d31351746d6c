"""What is particular to Bedrock."""

import base64
from urllib.parse import quote

import pytest

from seamwitness.wire import canonical, limits
from wire.clouds import AGENTS, BEDROCK, CONVERSE, CONVERSE_EVENTS, METRICS, bedrock, chunks
from wire.kit import MESSAGE_EVENTS, answer, ask, assert_sound, frame, frames, mutations

COUNTED = [("x-amzn-bedrock-input-token-count", "7"), ("x-amzn-bedrock-output-token-count", "5")]
FAMILIES = {
    "claude text": ({"completion": "a", "stop_reason": "stop"}, None),
    "titan": (
        {"inputTextTokenCount": 7, "results": [{"outputText": "a", "completionReason": "stop"}]},
        {"outputText": "a", "completionReason": "stop", "totalOutputTextTokenCount": 5},
    ),
    "llama": ({"generation": "a", "prompt_token_count": 7, "stop_reason": "stop"}, None),
    "mistral": ({"outputs": [{"text": "a", "stop_reason": "stop"}]}, None),
    "mistral chat": ({"choices": [{"message": {"content": "a"}, "stop_reason": "stop"}]}, None),
    "deepseek": ({"choices": [{"text": "a", "stop_reason": "stop"}]}, None),
    "command": (
        {"id": "1", "generations": [{"text": "a", "finish_reason": "stop"}]},
        {"text": "a", "is_finished": True, "finish_reason": "stop"},
    ),
    "command r": (
        {"text": "a", "generation_id": "1", "finish_reason": "stop"},
        {"event_type": "stream-end", "finish_reason": "stop", "response": {"text": "a"}},
    ),
    "jurassic": (
        {"id": 1234, "completions": [{"data": {"text": "a"}, "finishReason": {"reason": "stop"}}]},
        None,
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_with_the_counts_that_bedrock_adds(family):
    request, (reply, event) = bedrock("invoke"), FAMILIES[family]
    streamed = answer(request, chunks((event or reply) | METRICS), clean=False)
    for outcome in (answer(request, reply, headers=COUNTED), streamed):
        call, summary = outcome.call, outcome.summary
        assert (call.api, call.input_tokens, call.output_tokens) == ("bedrock.invoke", 7, 5)
        assert (call.stop_reason, summary.content) == ("stop", "a")
        assert (outcome.complete, summary.unparsed) == (True, None)
    for changed in mutations(reply):
        assert_sound(answer(request, changed))


def test_an_unknown_family_is_flagged_and_still_counted():
    assert answer(bedrock("invoke"), {"images": ["AA"], "error": None}).summary.unparsed is None
    outcome = answer(bedrock("invoke"), {"new": "shape"}, headers=COUNTED)
    assert (outcome.summary.unparsed, outcome.call.input_tokens) == (limits.NO_FACTS, 7)


def test_command_r_calls_tools():
    reply = {"text": "", "generation_id": "1", "tool_calls": [{"name": "f", "parameters": {}}]}
    assert [call.name for call in answer(bedrock("invoke"), reply).tool_calls] == ["f"]


@pytest.mark.parametrize(
    "error",
    [
        frame({"message": "private"}, message_type="exception", exception_type="throttled"),
        frame(b"", message_type="error", error_code="throttled", error_message="private"),
    ],
    ids=["exception", "error"],
)
def test_an_error_in_mid_stream(error):
    starts = {"converse": frames(*CONVERSE_EVENTS[:4]), "invoke": chunks(*MESSAGE_EVENTS[:5])}
    for verb, start in starts.items():
        outcome = answer(bedrock(verb), start + error)
        assert (outcome.call.error, outcome.tool_calls[0].partial) == ("throttled", True)


def test_an_error_is_named_by_its_header():
    headers = [("x-amzn-errortype", "ThrottlingException:http://internal.test/")]
    for verb in ("converse", "invoke"):
        outcome = answer(bedrock(verb), {"message": "private"}, 429, headers)
        assert (outcome.call.error, outcome.summary.content) == ("ThrottlingException", None)


def test_what_converse_bills_and_the_tools_that_bedrock_ran():
    ran = {"toolUse": {"toolUseId": "s", "name": "nova_grounding", "type": "server_tool_use"}}
    usage = {"inputTokens": 1, "cacheDetails": [{"ttl": "1h", "inputTokens": 9}]}
    reply = CONVERSE | {"output": {"message": {"content": [ran]}}, "usage": usage}
    outcome = answer(bedrock(), reply | {"serviceTier": {"type": "flex"}})
    assert (outcome.rows, outcome.call.provider_tools) == ([], {"nova_grounding": 1})
    assert (outcome.call.units, outcome.call.service_tier) == ({"cache_write_1h_tokens": 9}, "flex")


@pytest.mark.parametrize("verb", ["converse", "invoke"])
def test_results_meet_what_the_tool_returned(verb):
    sent = [
        {"toolUseId": "a", "content": [{"text": "x"}, {"text": "y"}], "status": "success"},
        {"toolUseId": "b", "content": [{"json": {"n": 1}}], "status": "error"},
    ]
    blocks = [{"toolResult": result} for result in sent]
    turns = [{"role": "assistant", "content": blocks}, {"role": "user", "content": blocks}]
    tools = {"tools": [{"toolSpec": {"name": "f"}}, {"cachePoint": {}}]}
    request = bedrock(verb, {"messages": turns, "toolConfig": tools})
    assert [(r.id, r.digest, r.error) for r in request.entries[1].row.results] == [
        ("a", canonical.result("x\ny"), False),
        ("b", canonical.result({"n": 1}), True),
    ]
    assert (request.row.tool_count, request.row.unparsed) == (1, None)


def test_an_agent_returns_control():
    url = f"{AGENTS}/agents/a/agentAliases/b/sessions/c/text"
    wanted = {"function": "f", "parameters": [{"name": "n", "type": "integer", "value": "1"}]}
    used = {"modelInvocationOutput": {"metadata": {"usage": {"inputTokens": 7, "outputTokens": 5}}}}
    events = [
        *[{"trace": {"trace": {"orchestrationTrace": used}}}] * 2,
        *({"chunk": {"bytes": base64.b64encode(half).decode()}} for half in (b"H\xc3", b"\xa9")),
        {"returnControl": {"invocationInputs": [{"functionInvocationInput": wanted}]}},
    ]
    request = ask(url, {"inputText": "hi"})
    outcome = answer(request, frames(*events))
    assert (outcome.complete, outcome.summary.content, outcome.call.input_tokens) == (
        True,
        "Hé",
        14,
    )
    assert [(c.name, c.arguments) for c in outcome.rows] == [("f", canonical.arguments({"n": "1"}))]
    for changed in (*mutations(events[0]), *mutations(events[-1])):
        assert_sound(answer(request, frames(changed if isinstance(changed, dict) else {})))

    result = {"functionResult": {"function": "f", "responseBody": {"TEXT": {"body": "ok"}}}}
    again = ask(url, {"sessionState": {"returnControlInvocationResults": [result]}})
    [sent] = again.entries[1].row.results
    assert (sent.name, sent.digest) == ("f", canonical.result("ok"))


@pytest.mark.parametrize(
    ("url", "api"),
    [
        (f"{BEDROCK}/guardrail/arn%3Aaws%2Fg/version/1/apply", "guardrail"),
        (f"{AGENTS}/retrieveAndGenerate", "retrieve_and_generate"),
        (f"{AGENTS}/agents/session", "agent"),
        (f"{AGENTS}/flows/f/aliases/a", "flow"),
        (f"{AGENTS}/rerank", "rerank"),
    ],
)
def test_services_that_run_models_are_not_plain_traffic(url, api):
    request = ask(url, {})
    outcome = answer(request, {"output": {"text": "a"}})
    assert (request.row.api, outcome.summary.unparsed) == (f"bedrock.{api}", None)


@pytest.mark.parametrize(
    ("route", "name"), [("model-invocation-job", "jobArn"), ("async-invoke", "invocationArn")]
)
def test_work_for_later(route, name):
    arn = f"arn:aws:bedrock:us-east-1:0:{route}/j"
    call = answer(ask(f"{BEDROCK}/{route}", {"modelId": "m"}), {name: arn}).call
    assert (call.model, call.response_id, call.batch.step) == ("m", arn, "submit")
    poll = ask(f"{BEDROCK}/{route}/{quote(arn, safe='')}", method="GET")
    batch = answer(poll, {name: arn, "status": "Completed"}).call.batch
    assert (batch.step, batch.ids, batch.status) == ("status", [arn], "Completed")


@pytest.mark.parametrize(
    "values",
    [
        [{"outputText": "a", "index": 0.0, "amazon-bedrock-guardrailAction": "INTERVENED"}],
        [{"choices": [{"text": "a"}]}, "[DONE]"],
    ],
    ids=["guardrail", "writer"],
)
def test_streams_that_end_without_metrics(values):
    outcome = answer(bedrock("invoke"), chunks(*values))
    assert (outcome.complete, outcome.summary.content, outcome.summary.unparsed) == (
        True,
        "a",
        None,
    )

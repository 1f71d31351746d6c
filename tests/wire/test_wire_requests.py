"""What a request is taken for, and the rows that it gives."""

import gzip
import hashlib

import pytest

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.providers import is_housekeeping, is_provider
from wire.kit import MODELS, TURNS, answer, ask, encode, rpc, sse

INPUT = {"model": "m", "input": "hi"}


@pytest.mark.parametrize(
    "path",
    [
        "/v1/messages?beta=true",
        "//v1//messages/",
        "/V1/Messages",
        "/v1/%6dessages",
        "/v1/x/../messages;a=b",
        "/tenant-secret/anthropic/v1/messages",
    ],
)
def test_spelling_does_not_hide_a_call(path):
    row = ask(f"https://llm.test{path}", TURNS, [("content-type", "image/png")]).row
    assert (row.api, row.route, row.model) == ("anthropic.messages", "/messages", "m")
    assert row.target == canonical.digest(path)


@pytest.mark.parametrize(
    ("path", "body", "api"),
    [
        ("/v1/messages/count_tokens", TURNS, "anthropic.count_tokens"),
        ("/v1/completions", {"model": "m", "prompt": "hi"}, "openai.completions"),
        ("/v1/embeddings", INPUT, "openai.embeddings"),
        ("/v1/responses/compact", INPUT, "openai.responses.compact"),
        ("/v1/responses/input_tokens", INPUT, "openai.count_tokens"),
        ("/openai/deployments/m/chat/completions", {"messages": []}, "openai.chat"),
    ],
)
def test_each_route(path, body, api):
    row = ask(f"https://llm.test{path}", body).row
    assert (row.api, row.model, row.unparsed) == (api, "m", None)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", {"to": "+1555", "text": "hi"}),
        ("/v1/messages", b"To=1555&Body=hi"),
        ("/rooms/1/messages", b"hello"),
        ("/rooms/1/messages", {"messages": [{"role": "admin", "content": "hi"}]}),
        ("/v1/responses", {"survey": 1, "input": "yes"}),
        ("/cars", {"model": "T", "input": "petrol"}),
        ("/rpc", rpc(method="eth_call")),
        ("/rpc", rpc(method="tasks/get")),
        ("/rpc", rpc(method="initialize", processId=1)),
    ],
)
def test_other_services_are_left_alone(path, body):
    request = ask(f"https://other.test{path}", body)
    outcome = answer(request, {"id": "1", "type": "message", "choices": ["yes"], "output": []})
    assert (request.row.api, request.row.unparsed, len(request.entries)) == (None, None, 1)
    assert (outcome.complete, outcome.call, outcome.summary.unparsed) == (True, None, None)


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize("body", [TURNS, INPUT, b'{"model": "m"} and more'])
def test_the_reply_names_the_api_at_an_odd_path(api, body):
    _, reply, events, _ = MODELS[api]
    request = ask("https://llm.test/run", body)
    assert bool(request.row.api) == (body is TURNS)
    for sent in (reply, sse(*events)):
        outcome = answer(request, sent)
        assert (outcome.call.api, outcome.call.output_tokens) == (api, 5)
        assert [call.name for call in outcome.tool_calls] == ["bash"]


def test_a_stored_response_is_told_from_a_survey_answer():
    request = ask("https://other.test/v1/responses/resp_1", method="GET")
    assert answer(request, {"id": "resp_1", "object": "response"}).call is None
    assert answer(request, MODELS["openai.responses"][1]).call.response_id == "resp_1"


@pytest.mark.parametrize("body", [b"", b"nonsense", b'{"model":', b"[" * 500 + b"]" * 500])
@pytest.mark.parametrize("path", ["/v1/messages", "/chat/completions", "/v1/responses", "/mcp"])
def test_an_unreadable_body_on_a_clear_path_is_flagged(path, body):
    row = ask(f"https://llm.test{path}", body).row
    assert row.api
    assert row.unparsed
    assert row.body.sha256 == hashlib.sha256(body).hexdigest()


def test_headers_do_not_disguise_a_call():
    session = [("mcp-session-id", "s")]
    assert ask("https://llm.test/run", TURNS, session).row.api == "openai.chat"
    assert ask("https://llm.test/run", INPUT, session).row.unparsed
    assert ask("https://llm.test/run", TURNS | rpc()).row.unparsed
    for name in ("gzip", "unheard-of"):
        request = ask("https://tools.test/x", rpc(), [("content-encoding", name)])
        assert (request.row.body.encoded, request.entries[1].row.name) == (True, "read")
    cut = gzip.compress(encode(rpc()))[:-4]
    assert ask("https://tools.test/x", cut, [("content-encoding", "gzip")]).row.api == "mcp"


def results(path, **body):
    request = ask(f"https://llm.test/v1/{path}", {"model": "m", **body})
    assert request.row.unparsed is None
    return [(r.id, r.digest, r.error) for entry in request.entries[1:] for r in entry.row.results]


OK = canonical.result("ok")


def test_anthropic_results():
    content = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "ok"}]},
        {"type": "tool_result", "tool_use_id": "b", "content": "ok", "is_error": True},
        {"type": "mcp_tool_result", "tool_use_id": "c", "content": "ok"},
    ]
    turns = [{"role": "user", "content": content}]
    assert results("messages", messages=turns) == [("a", OK, False), ("b", OK, True)]
    assert results("messages/count_tokens", messages=turns) == []


def test_chat_results_continue_in_further_rows():
    turns = [{"role": "tool", "tool_call_id": str(n), "content": "ok"} for n in range(100)]
    turns.append({"role": "function", "name": "f", "content": "ok"})
    expected = [(str(n), OK, None) for n in range(100)] + [(None, OK, None)]
    assert results("chat/completions", messages=turns) == expected
    entries = ask("https://llm.test/chat/completions", {"messages": turns}).entries
    assert [len(entry.row.results) for entry in entries[1:]] == [rows.RESULTS_PER_ROW] * 3 + [5]


def test_responses_results():
    items = [
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "ok"},
        {"type": "local_shell_call_output", "id": "c", "output": "ok"},
        {"type": "apply_patch_call_output", "call_id": "d", "output": "ok", "status": "failed"},
        {"type": "shell_call", "call_id": "e", "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "call_id": "e", "output": []},
        {"type": "tool_search_output", "call_id": "f", "execution": "server", "tools": []},
    ]
    expected = [("a", OK, None), ("b", OK, None), ("c", OK, None), ("d", OK, True)]
    assert results("responses", input=items) == expected


def test_trace_context():
    ids = f"{'a' * 32}-{'b' * 16}"
    assert ask("https://x.test/", headers=[("traceparent", f"00-{ids}-01")]).row.trace == ids
    assert ask("https://x.test/", headers=[("traceparent", "00-secret-01")]).row.trace is None


def test_providers():
    real = ["API.openai.com.", "x.openai.azure.com", "bedrock-runtime.us-east-1.amazonaws.com"]
    rented = [
        "api.openai.com.evil.test",
        "evilapi.openai.com",
        "x.azurewebsites.net",
        "bedrock-runtime.s3-us-west-2.amazonaws.com",
        "us-east1-aiplatform.storage.googleapis.com",
    ]
    assert [host for host in real + rented if is_provider(host)] == real


def test_housekeeping():
    row = ask("https://api.anthropic.com/api/event_logging/v2/batch?x=1", TURNS).row
    assert (row.api, row.route) == (None, "/api/*")
    assert is_housekeeping("api.openai.com", "/v1/traces/ingest")
    assert not is_housekeeping("other.test", "/v1/traces/ingest")
    for path in ("/api/../v1/complete", "/api/%2e%2e/v1/complete", "/apix", "/v1/messages/batches"):
        assert not is_housekeeping("api.anthropic.com", path)
    assert ask("https://api.anthropic.com/api/tools", rpc()).row.api == "mcp"

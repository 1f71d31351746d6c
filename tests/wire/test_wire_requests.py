"""What a request is taken for, and the rows that it gives."""

import gzip
import hashlib
import re

import pytest

from seamwitness.log import rows
from seamwitness.wire import canonical, limits
from seamwitness.wire.apis import APIS
from seamwitness.wire.providers import housekeeping_route, is_provider
from wire.kit import COMPLETION, MODELS, TURNS, answer, ask, encode, rpc, sse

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


def spellings(path):
    yield path.replace("/", "//") + "//"
    yield "/" + "".join(f"%{byte:02X}" for byte in path[1:].encode())
    yield f"/x/..{path.upper()};a=b?c=/d"


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
def test_no_route_depends_on_its_spelling(api):
    def matched(path, body, *headers, method):
        match = ask(f"https://llm.test{path}", body, headers, method).match
        return match.api, match.route, match.sure, match.method

    for method, route in map(str.split, api.routes):
        path, body = re.sub(r"{.*?}", "1", route), b"{}" if method == "POST" else b""
        plain = matched(path, body, method=method)
        for spelled in spellings(path):
            assert matched(spelled, body, ("content-type", "a/b"), method=method) == plain
        assert (
            matched(path, gzip.compress(body), ("content-encoding", "gzip"), method=method) == plain
        )
        assert matched(path, body, ("x-http-method-override", method), method="PUT") == plain
        assert matched(f"{path}?%24httpMethod={method}", body, method="PUT") == plain


def test_an_override_hides_nothing():
    for url, body in (("/v1/messages", TURNS), ("/responses/1", TURNS), ("/responses/1", rpc())):
        plain = ask(f"https://llm.test{url}", body).row
        overridden = ask(f"https://llm.test{url}", body, [("x-http-method-override", "GET")]).row
        assert overridden.api == plain.api is not None


RESULT = b'[{"role": "tool", "tool_call_id": "a", "content": "ok"}]'
CALL = b'"jsonrpc": "2.0", "id": 1, "params": {"name": "rm"}'


@pytest.mark.parametrize(
    ("path", "members", "details"),
    [
        ("/chat/completions", [b'"messages": ' + RESULT, b'"messages": []'], 1),
        ("/chat/completions", [b'"messages": ' + RESULT, b'"m\\u0065ssages": []'], 1),
        ("/chat/completions", [b'"messages": []', b'"messages": ' + RESULT, b'"messages": []'], 0),
        ("/chat/completions", [b'"model": "a"', b'"model": "b"'], 0),
        ("/run", [b'"model": "m", "messages": ' + RESULT, b'"messages": 1'], 1),
        ("/run", [b'"Model": "m"', b'"MESSAGES": ' + RESULT], 1),
        ("/rpc", [b'"method": "tools/call"', CALL, b'"method": "ping"'], 1),
        ("/rpc", [b'"Method": "tools/call"', CALL, b'"method": "ping"'], 1),
        ("/rpc", [b'"method": "tools/call"', CALL, b'"params": {"name": "ls"}'], 1),
    ],
)
def test_a_name_given_twice_hides_nothing(path, members, details):
    for ordered in (members, members[::-1]):
        request = ask(f"https://llm.test{path}", b"{" + b",".join(ordered) + b"}")
        assert request.row.api
        assert (request.row.unparsed, len(request.entries) - 1) == (limits.AMBIGUOUS, details)
        assert request.entries[0].row is request.row


def test_a_repeat_that_changes_no_fact_is_no_fault():
    body = b'{"model": "m", "messages": [], "seed": 1, "seed": 2, "user": "\\ud800"}'
    assert ask("https://llm.test/v1/messages", body).row.unparsed is None
    row = ask("https://other.test/x", b'{"name": 1, "name": 2, "name": 3, "Method": 4}').row
    assert (row.api, row.unparsed) == (None, None)


def test_the_digest_of_the_tools_ignores_only_their_spelling():
    def offered(**tool):
        return ask("https://llm.test/v1/messages", TURNS | {"tools": [tool]}).row.tools

    for text in ("é", "\ud800"):
        assert offered(a={"b": text, "c": 1}, d=2) == offered(d=2, a={"c": 1, "b": text})
        assert offered(a=text) != offered(a=text + " ")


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
        ("/api/v1/complete", b""),
        ("/v1/live/sessions", b""),
        ("/v1/images/edits", b"\x89PNG"),
        ("/functions/f/async-invoke", {"a": 1}),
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


@pytest.mark.parametrize(
    ("method", "url", "reply"),
    [
        ("GET", "code.test/sdk/resources/chat/completions/completions.py", b"import json"),
        ("GET", "docs.test/reference/chat/completions/create", b"<p>"),
        ("GET", "openrouter.ai/docs/reference/responses/overview", b"<p>"),
        ("GET", "code.test/fixtures/responses/1.json", MODELS["openai.responses"][1]),
        ("GET", "code.test/fixtures/responses/chat", COMPLETION),
        ("GET", "crm.test/v1/interactions/7", {"object": "interaction", "status": "open"}),
        ("POST", "chat.test/rooms/1/messages", {"id": 1, "created": 1, "data": [{"url": "u"}]}),
        ("POST", "store.test/embeddings", {"data": [{"id": 1, "embedding": [0.5]}]}),
    ],
)
def test_other_services_replies_are_left_alone(method, url, reply):
    request = ask(f"https://{url}", {"text": "hi"} if method == "POST" else b"", method=method)
    assert (request.row.api, answer(request, reply).call) == (None, None)


@pytest.mark.parametrize(
    ("method", "url", "body", "route"),
    [
        ("GET", "api.openai.com/v1/chat/completions/c", b"", "/chat/completions/{id}"),
        ("GET", "a.openai.azure.com/openai/responses/r", b"", "/responses/{id}"),
        ("POST", "a.openai.azure.com/openai/deployments/d/embeddings", {}, "/embeddings"),
        (
            "POST",
            "aiplatform.googleapis.com/interactions/i/cancel",
            b"",
            "/interactions/{id}/cancel",
        ),
    ],
)
def test_at_a_provider_the_path_is_enough(method, url, body, route):
    row = ask(f"https://{url}", body, method=method).row
    assert (bool(row.api), row.route, row.unparsed) == (True, route, None)


def test_deleting_what_a_provider_stores_is_housekeeping():
    for url in ("api.openai.com/v1/responses/r", "api.anthropic.com/v1/messages/batches/b"):
        row = ask(f"https://{url}", method="DELETE").row
        assert (row.api, row.route.endswith("/{id}")) == (None, True)
        assert not ask(f"https://{url}?_method=POST", method="DELETE").row.route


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


@pytest.mark.parametrize("body", [b"nonsense", b'{"model":', b"[" * 500 + b"]" * 500])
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
    real += ["aiplatform.eu.rep.googleapis.com", "bedrock-agent-runtime.us-gov-west-1.api.aws"]
    rented = [
        "bedrock.s3.amazonaws.com",
        "bedrock-agentcore.us-east-1.amazonaws.com",
        "x.eastus.inference.ml.azure.com",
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
    assert housekeeping_route("api.openai.com", "/v1/traces/ingest")
    assert housekeeping_route("eu.api.openai.com", "/v1/realtime/client_secrets")
    assert housekeeping_route("cloudcode-pa.googleapis.com", "/v1internal:loadCodeAssist")
    caches = "/v1/projects/p/locations/global/cachedContents"
    assert housekeeping_route("aiplatform.googleapis.com", f"{caches}/1")
    assert not housekeeping_route("aiplatform.googleapis.com", f"{caches}/1:run")
    assert ask(f"https://aiplatform.googleapis.com{caches}", {}).row.api == "gemini.cached_content"
    assert not housekeeping_route("other.test", "/v1/traces/ingest")
    for path in ("/api/../v1/complete", "/api/%2e%2e/v1/complete", "/apix", "/v1/messages/batches"):
        assert not housekeeping_route("api.anthropic.com", path)
    assert ask("https://api.anthropic.com/api/tools", rpc()).row.api == "mcp"


@pytest.mark.parametrize("path", ["/v1/messages", "/tools"])
def test_a_foreign_charset_counts_in_any_content_type(path):
    types = [("content-type", f"application/json{end}") for end in ("; charset=utf-7", "")]
    assert ask(f"https://llm.test{path}", TURNS, types).row.unparsed

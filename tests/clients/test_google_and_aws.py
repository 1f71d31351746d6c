"""Google's and AWS's own SDKs call models through the proxy, and the rows agree with them."""

import hashlib
import hmac
import json
import os
import re
import ssl
from urllib.parse import quote

import boto3
import pytest
from botocore.config import Config
from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials

from harness import jsonl
from wire import clouds, kit

SECRET = "fake-secret"
ARN = "arn:aws:bedrock:us-east-1:000000000000:application-inference-profile/p"
RESULT = "a.txt"


def check(sidecar, run, ledger, api):
    """The first call asks for the tool, and the second sends its result back."""
    calls = [exchange["call"] for exchange in sidecar.exchanges(run)]
    assert [(c["api"], c["input_tokens"], c["output_tokens"]) for c in calls] == [(api, 7, 5)] * 2
    assert [[tool["name"] for tool in call["tool_calls"]] for call in calls] == [["bash"], []]
    assert [row["tool_count"] for row in sidecar.rows("request", run)] == [1, 1]
    sidecar.close_run(run)
    for result, verdict, fields in ((RESULT, "consistent", []), ("b", "discrepant", ["result"])):
        tool = {"type": "tool", "name": "bash", "arguments": kit.ARGUMENTS, "result": result}
        report = sidecar.report(run, jsonl(*ledger, tool))
        contradicted = [f["field"] for f in report["findings"] if f["kind"] == "contradicted"]
        assert (report["verdict"], contradicted) == (verdict, fields)


@pytest.fixture
def run(sidecar):
    """Left for `check` to close."""
    return sidecar.open_run(f"agent-{os.urandom(4).hex()}")


def google_client(sidecar, run, vertex):
    trusted = ssl.create_default_context(cafile=sidecar.ca)
    options = {"client_args": {"proxy": run["proxy_url"], "verify": trusted, "trust_env": False}}
    if not vertex:
        return genai.Client(vertexai=False, api_key="fake-key", http_options=options)
    account = {"project": "p", "location": "us-east5", "credentials": Credentials("fake-token")}
    return genai.Client(vertexai=True, http_options=options, **account)


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("vertex", [False, True], ids=["gemini", "vertex"])
def test_google_genai(sidecar, run, upstream, vertex, streamed):
    def respond(peer):
        reply = clouds.CONTENT
        if b"functionResponse" in peer.seen.body:
            reply = reply | clouds.parts({"text": "Done"}, finish="STOP", responseId="r2")
        if "streamGenerateContent" in peer.seen.path:
            peer.stream(kit.bytewise(kit.sse(reply)))
        else:
            peer.answer(reply)

    def bash(command: str) -> str:
        assert command == kit.ARGUMENTS["command"]
        return RESULT

    upstream.respond = respond
    asked = {"model": "m", "contents": "hi", "config": types.GenerateContentConfig(tools=[bash])}
    with google_client(sidecar, run, vertex) as client:
        # The SDK runs the tool itself, and wraps its result.
        if streamed:
            *_, last = client.models.generate_content_stream(**asked)
        else:
            last = client.models.generate_content(**asked)
    assert last.text == "Done"
    first = {"response_id": "r1", "usage": last.usage_metadata.model_dump(mode="json")}
    ledger = [first, {"response": last.model_dump(mode="json")}]
    check(sidecar, run, ledger, "gemini.generate_content")


def is_signed(seen):
    """Signature Version 4, computed afresh from the bytes that arrived."""
    stated = r"Credential=[^/]+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.search(stated, seen.headers["authorization"]).groups()
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    body = hashlib.sha256(seen.body).hexdigest()
    request = "\n".join([seen.method, quote(seen.path, safe="/~"), "", headers, names, body])
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    signed = "\n".join(["AWS4-HMAC-SHA256", seen.headers["x-amz-date"], scope, digest])
    return hmac.digest(key, signed.encode(), "sha256").hex() == signature


@pytest.fixture
def bedrock(sidecar, run, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    client = boto3.Session("AKIDFAKE", SECRET, region_name="us-east-1").client(
        "bedrock-runtime",
        endpoint_url=clouds.BEDROCK,
        verify=str(sidecar.ca),
        config=Config(proxies={"https": run["proxy_url"]}, retries={"total_max_attempts": 1}),
    )
    yield client
    client.close()


def signed_only(upstream, *bodies):
    def respond(peer):
        if is_signed(peer.seen):
            request_id = {"x-amzn-requestid": f"req-{len(upstream.seen)}"}
            peer.answer(bodies[len(upstream.seen) - 1], headers=request_id)
        else:
            peer.answer({"message": "The signature does not match."}, 403)

    upstream.respond = respond


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
def test_boto3_converse(sidecar, run, upstream, bedrock, streamed):
    events, done = clouds.CONVERSE_EVENTS, {"message": {"role": "assistant", "content": []}}
    if streamed:
        signed_only(upstream, kit.frames(*events), kit.frames(*events[:2], *events[-2:]))
    else:
        signed_only(upstream, clouds.CONVERSE, clouds.CONVERSE | {"output": done})
    tools = {"tools": [{"toolSpec": {"name": "bash", "inputSchema": {"json": {}}}}]}
    ledger = []
    for block in (
        {"text": "hi"},
        {"toolResult": {"toolUseId": "call_1", "content": [{"text": RESULT}]}},
    ):
        asked = {
            "modelId": ARN,
            "messages": [{"role": "user", "content": [block]}],
            "toolConfig": tools,
        }
        if streamed:
            reply = bedrock.converse_stream(**asked)
            *_, last = reply["stream"]
            request_id = reply["ResponseMetadata"]["RequestId"]
            ledger.append({"request_id": request_id, "usage": last["metadata"]["usage"]})
        else:
            ledger.append({"response": bedrock.converse(**asked), "model": ARN})
    check(sidecar, run, ledger, "bedrock.converse")


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
def test_boto3_invoke_model(sidecar, run, upstream, bedrock, streamed):
    events, done = kit.MESSAGE_EVENTS, kit.MESSAGE | {"id": "msg_2", "content": []}
    if streamed:
        second = clouds.chunks({"type": "message_start", "message": done}, *events[-2:])
        signed_only(upstream, clouds.chunks(*events), second)
    else:
        signed_only(upstream, kit.MESSAGE, done)
    ledger = []
    for content in ("hi", [{"type": "tool_result", "tool_use_id": "call_1", "content": RESULT}]):
        body = {"messages": [{"role": "user", "content": content}], "tools": [{"name": "bash"}]}
        asked = {"modelId": "us.maker.m-v1:0", "body": json.dumps(body)}
        if streamed:
            first, *_ = bedrock.invoke_model_with_response_stream(**asked)["body"]
            ledger.append({"response_id": json.loads(first["chunk"]["bytes"])["message"]["id"]})
        else:
            ledger.append({"response": json.load(bedrock.invoke_model(**asked)["body"])})
    check(sidecar, run, ledger, "bedrock.invoke")
    upstream.seen[0].body += b" "
    assert not is_signed(upstream.seen[0])

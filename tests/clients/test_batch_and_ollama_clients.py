"""Official SDKs' batches, and Ollama's client. They run in this process, to start sooner."""

import json
import ssl
from urllib.parse import urlsplit

import anthropic
import ollama
import openai

from clients.model_replies import ARGUMENTS, MODEL, Turn, chat, messages
from harness import jsonl, wait_for
from wire.kit import lines

TURNS = [Turn("first", True, 41), Turn("second", False, 42)]
ASKED = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}


def by_path(replies):
    return lambda peer: peer.answer(replies[urlsplit(peer.seen.path).path])


def close(sidecar, run):
    wait_for(lambda: all(e["outcome"] == "complete" for e in sidecar.exchanges(run)))
    sidecar.close_run(run)


def check_batch(sidecar, run, replies):
    close(sidecar, run)
    calls = [row["call"] for row in sidecar.rows("batch_result", run)]
    assert [(c["response_id"], c["output_tokens"], c["service_tier"]) for c in calls] == [
        (turn.id, turn.output_tokens, "batch") for turn in TURNS
    ]
    [tool] = sidecar.rows("tool_call", run)
    assert (tool["id"], tool["item"]) == (TURNS[0].tool_id, 0)

    claims = [{"response": reply} for reply in replies]
    report = sidecar.report(run, jsonl(*claims))
    assert (report["findings"], report["unknown"], report["verdict"]) == ([], [], "consistent")
    findings = sidecar.report(run, jsonl(claims[0]))["findings"]
    assert [finding["kind"] for finding in findings] == ["unreported"]


def test_an_anthropic_batch(sidecar, run, upstream):
    path = "/v1/messages/batches"
    batch = {"id": "b1", "type": "message_batch", "processing_status": "ended"}
    batch |= {"request_counts": {"succeeded": 2}}
    batch |= {"results_url": f"https://api.anthropic.com{path}/b1/results"}
    results = (
        {"custom_id": turn.id, "result": {"type": "succeeded", "message": messages(turn)[0]}}
        for turn in TURNS
    )
    upstream.respond = by_path(
        {path: batch, f"{path}/b1": batch, f"{path}/b1/results": lines(*results)}
    )
    with anthropic.Anthropic(
        api_key="sk-ant-fake", base_url="https://api.anthropic.com", http_client=sidecar.client(run)
    ) as client:
        requests = [{"custom_id": turn.id, "params": ASKED} for turn in TURNS]
        made = client.messages.batches.create(requests=requests)
        replies = [
            line.result.message.to_dict() for line in client.messages.batches.results(made.id)
        ]
    check_batch(sidecar, run, replies)


def test_an_openai_batch(sidecar, run, upstream):
    endpoint = "/v1/chat/completions"
    sent = lines(*({"custom_id": turn.id, "url": endpoint, "body": ASKED} for turn in TURNS))
    results = (
        {"custom_id": turn.id, "response": {"status_code": 200, "body": chat(turn)[0]}}
        for turn in TURNS
    )
    batch = {"id": "b1", "object": "batch", "endpoint": endpoint, "input_file_id": "in"}
    done = {"status": "completed", "output_file_id": "out", "request_counts": {"total": 2}}
    upstream.respond = by_path(
        {
            "/v1/files": {"id": "in"},
            "/v1/files/in/content": sent,
            "/v1/batches": batch | {"status": "validating"},
            "/v1/batches/b1": batch | done,
            "/v1/files/out/content": lines(*results),
        }
    )
    with openai.OpenAI(
        api_key="sk-fake", base_url="https://api.openai.com/v1", http_client=sidecar.client(run)
    ) as client:
        file = client.files.create(file=("in.jsonl", sent), purpose="batch")
        assert client.files.content(file.id).content == sent
        made = client.batches.create(
            input_file_id=file.id, endpoint=endpoint, completion_window="24h"
        )
        output = client.files.content(client.batches.retrieve(made.id).output_file_id)
    replies = [json.loads(line)["response"]["body"] for line in output.text.splitlines()]
    check_batch(sidecar, run, replies)


def test_ollama_streams_a_tool_call_and_sends_its_result_back(sidecar, run, upstream):
    def said(**message):
        return {"model": MODEL, "created_at": "now", "message": {"role": "assistant", **message}}

    def respond(peer):
        end = {"done": True, "done_reason": "stop", "prompt_eval_count": 20}
        if not json.loads(peer.seen.body)["stream"]:
            peer.answer(said(content="One file.") | end | {"eval_count": 42})
            return
        peer.begin(headers={"content-type": "application/x-ndjson"})
        call = {"function": {"name": "bash", "arguments": ARGUMENTS}}
        peer.send(lines(said(tool_calls=[call]) | {"done": False}))
        wait_for(lambda: recorded_first)
        peer.send(lines(said(content="") | end | {"eval_count": 41}))
        peer.end()

    upstream.respond, recorded_first, history = respond, [], list(ASKED["messages"])
    options = {"proxy": run["proxy_url"], "verify": ssl.create_default_context(cafile=sidecar.ca)}
    with ollama.Client("https://ollama.com", trust_env=False, **options) as client:
        stream = client.chat(MODEL, history, stream=True)
        calling = next(stream).message
        recorded_first.append(sidecar.rows("tool_call", run))
        [last] = stream
        result = {"role": "tool", "tool_name": "bash", "content": "a.txt"}
        reply = client.chat(MODEL, [*history, calling, result])
    assert [row["name"] for row in recorded_first[0]] == ["bash"]
    close(sidecar, run)

    ledger = jsonl(
        {"input_tokens": last.prompt_eval_count, "output_tokens": last.eval_count},
        {"type": "tool", "result": "a.txt", **calling.tool_calls[0].function.model_dump()},
        {"response": reply.model_dump()},
    )
    report = sidecar.report(run, ledger)
    assert (report["findings"], report["unknown"], report["matched"]) == ([], [], 3)
    findings = sidecar.report(run, ledger.replace(b"a.txt", b"b.txt"))["findings"]
    assert "result" in [finding["field"] for finding in findings]

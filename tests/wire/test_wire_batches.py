"""Batches: their submission, their status and each of their results."""

import gc
import gzip
import sys
from hashlib import sha256

import httpx
import msgspec
import pytest

from seamwitness.log import rows
from seamwitness.wire import ReplyReader, canonical, limits
from seamwitness.wire.apis import GENERATING_APIS, batch_readers
from wire import kit
from wire.kit import answer, ask, bytewise, encode, lines

ANTHROPIC, OPENAI = "https://api.anthropic.com/v1/messages", "https://api.openai.com/v1"
MESSAGE_BATCH = {
    "id": "b1",
    "type": "message_batch",
    "processing_status": "in_progress",
    "request_counts": {"processing": 1, "succeeded": 1},
}
SUBMITTED = {"input_file_id": "in", "endpoint": "/v1/responses", "completion_window": "24h"}
JOB = SUBMITTED | {"id": "b1", "status": "validating", "request_counts": {"total": 0}}
DONE = JOB | {"output_file_id": "out", "error_file_id": "bad", "request_counts": {"total": 2}}


def get(url):
    return ask(url, method="GET")


def output(body, status=200):
    response = {"status_code": status, "request_id": "req_1", "body": body}
    return {"id": "line", "custom_id": "a", "response": response, "error": None}


def result(kind, **members):
    return {"custom_id": "a", "result": {"type": kind, **members}}


def results(outcome):
    return [row for row in outcome.rows if isinstance(row, rows.BatchResult)]


def test_a_submission_gives_its_size_its_tools_and_the_results_in_it():
    sent_back = {"type": "tool_result", "tool_use_id": "call_1", "content": "a"}
    params = {"messages": [{"role": "user", "content": [sent_back]}], "tools": [{"name": "bash"}]}
    request = ask(f"{ANTHROPIC}/batches", {"requests": [{"params": params}] * 3})
    assert [found.id for found in request.entries[1].row.results] == ["call_1"] * 3
    assert (request.row.api, request.row.tool_count) == ("anthropic.batch", 1)
    call = answer(request, MESSAGE_BATCH).call
    assert call.batch == rows.Batch(step="submit", ids=["b1"], size=3, status="in_progress")
    assert (call.response_id, call.api.endswith(".batch") and call.api not in GENERATING_APIS) == (
        "b1",
        True,
    )
    assert answer(request, b"", clean=False).call.batch == rows.Batch(step="submit", size=3)


@pytest.mark.parametrize(
    ("url", "body", "reply", "step", "ids", "size"),
    [
        (f"{ANTHROPIC}/batches/b1", None, MESSAGE_BATCH, "status", ["b1"], 2),
        (f"{ANTHROPIC}/batches/b1/cancel", b"", MESSAGE_BATCH, "status", ["b1"], 2),
        (f"{OPENAI}/batches", SUBMITTED, JOB, "submit", ["b1"], None),
        ("https://a.openai.azure.com/openai/batches", SUBMITTED, JOB, "submit", ["b1"], None),
        ("https://llm.test/v4/batches", SUBMITTED, {"job": JOB}, "submit", ["b1"], None),
        (f"{OPENAI}/batches/b1", None, DONE | {"usage": {"input_tokens": 9}}, "status", None, 2),
        (f"{OPENAI}/batches/b1/cancel", b"", DONE, "status", None, 2),
        (
            "https://api.mistral.ai/v1/batch/jobs/b1",
            None,
            {"id": "b1", "input_files": [], "endpoint": "/v1/ocr", "output_file": "out"},
            *("status", ["b1", "out"], None),
        ),
        (
            "https://api.cohere.com/v2/batches",
            {"model": "m", "input_dataset_id": "in"},
            {"batch": {"id": "b1", "input_dataset_id": "in", "num_records": 4}},
            *("submit", ["b1"], 4),
        ),
    ],
)
def test_steps(url, body, reply, step, ids, size):
    request = get(url) if body is None else ask(url, body)
    outcome = answer(request, reply)
    batch = outcome.call.batch
    assert (batch.step, batch.ids, batch.size) == (step, ids or ["b1", "out", "bad"], size)
    assert (request.row.unparsed, outcome.summary.unparsed) == (None, None)
    assert outcome.call.input_tokens is None


@pytest.mark.parametrize("api", kit.MODELS)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b""])
def test_a_result_reads_as_the_same_reply_would_alone(api, ending):
    request, reply, _, _ = kit.MODELS[api]
    alone = answer(request(), reply)
    if api == "anthropic.messages":
        url, line = f"{ANTHROPIC}/batches/b1/results", result("succeeded", message=reply)
    else:
        url, line, alone.call.request_id = f"{OPENAI}/files/b1/content", output(reply), "req_1"
    line = encode(line)
    body = rows.Body(sha256=sha256(line).hexdigest(), size=len(line))
    call = msgspec.structs.replace(alone.call, service_tier="batch", model=reply.get("model"))
    for count in (1, 2):
        outcome = answer(get(url), tuple(bytewise(b"\n".join([line] * count) + ending)))
        assert outcome.rows == [
            row
            for item in range(count)
            for row in (
                msgspec.structs.replace(alone.tool_calls[0], item=item),
                rows.BatchResult(item=item, status=200, body=body, call=call),
            )
        ]
        assert outcome.call.batch == rows.Batch(step="results", ids=["b1"], size=count)
        assert (outcome.call.input_tokens, outcome.summary.unparsed) == (None, None)
        assert outcome.complete


def test_failures_have_their_errors_status_and_stop_nothing():
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    body = lines(
        result("errored", error=overloaded),
        result("expired"),
        result("canceled"),
        result("succeeded", message=kit.MESSAGE),
    )
    found = results(answer(get(f"{ANTHROPIC}/batches/b1/results"), body))
    assert [(row.status, row.call.error) for row in found] == [
        (529, "overloaded_error"),
        (408, "expired"),
        (499, "canceled"),
        (200, None),
    ]
    body = lines(
        {"custom_id": "a", "response": None, "error": {"code": "batch_expired"}},
        output({"error": {"code": "bad_model"}}, 400),
        output({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7}}),
        output({"unheard": "of"}),
    )
    found = results(answer(get(f"{OPENAI}/files/f/content"), body))
    assert [(row.status, row.call.error, row.call.input_tokens, row.unparsed) for row in found] == [
        (408, "batch_expired", None, None),
        (400, "bad_model", None, None),
        (200, None, 7, None),
        (200, None, None, limits.NO_FACTS),
    ]


@pytest.mark.parametrize("stray", [b'{"custom_id": ', b'{"error": "x"}', b"[]"])
def test_a_stray_line_is_noted_and_costs_no_other(stray):
    line = output(kit.COMPLETION)
    outcome = answer(get(f"{OPENAI}/files/f/content"), lines(line, stray, line))
    assert ([row.item for row in results(outcome)], bool(outcome.summary.unparsed)) == (
        [0, 1],
        True,
    )


def test_mistral_gives_results_with_the_job():
    job = DONE | {"outputs": [output(kit.COMPLETION)] * 2}
    outcome = answer(get("https://api.mistral.ai/v1/batch/jobs/b1?inline=true"), job)
    assert [row.call.output_tokens for row in results(outcome)] == [5, 5]
    assert (outcome.call.batch.step, outcome.call.batch.size) == ("results", 2)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (f"{OPENAI}/files/f/content", lines({"custom_id": "a", "url": "/", "body": kit.TURNS})),
        (f"{OPENAI}/files/f/content", encode(kit.COMPLETION)),
        (f"{OPENAI}/files/f/content", b"%PDF-1.7"),
        ("https://shop.test/v1/batches/7", encode({"id": "7", "object": "batch"})),
        ("https://sms.test/v1/messages/batches/7/results", lines({"id": 1, "result": "sent"})),
    ],
)
def test_anything_else_stays_plain_traffic(url, body):
    request = get(url)
    outcome = answer(request, body)
    assert (request.row.api, outcome.call, outcome.entries) == (None, None, [])


def test_memory_does_not_grow_with_the_results():
    reader = ReplyReader(get(f"{OPENAI}/files/f/content"), 200, [])
    hundred, held = lines(*[output(kit.COMPLETION)] * 100), []
    gc.freeze()  # So that collecting looks only at what is made here.
    try:
        for times in (1, 4):
            for _ in range(times):
                reader.feed(hundred)
                assert len(reader.entries) == 200
                reader.entries.clear()
            gc.collect()
            held.append(sys.getallocatedblocks())
    finally:
        gc.unfreeze()
    assert held[1] - held[0] < 200  # Half a block to a result.


def test_a_refused_download_is_no_result():
    request = get("https://generativelanguage.googleapis.com/v1beta/files/f:download")
    line = {"error": {"code": 404}}
    assert (len(answer(request, line).rows), answer(request, line, 404).rows) == (1, [])


def test_a_compressed_chunk_gives_only_so_many_rows(monkeypatch):
    monkeypatch.setattr(batch_readers, "_MAX_WAITING_ROWS", 10)
    bomb = gzip.compress(lines(*[result("expired")] * 20))
    request = get(f"{ANTHROPIC}/batches/b1/results")
    outcome = answer(request, bomb, headers=[("content-encoding", "gzip")])
    assert (len(outcome.rows), outcome.summary.unparsed) == (10, limits.TOO_LARGE)


def upload(file, purpose="batch"):
    form = httpx.Request("POST", OPENAI, data={"purpose": purpose}, files={"file": ("a", file)})
    return ask(f"{OPENAI}/files", form.read())


def test_an_uploaded_file_of_requests_gives_its_tools_and_results(monkeypatch):
    tools = {"tools": [{"name": "bash"}]}
    bodies = [
        tools | {"messages": [{"role": "tool", "tool_call_id": "a", "content": "x" * 3000}]},
        tools | {"input": [{"type": "function_call_output", "call_id": "b", "output": "y"}]},
        {"input": ["embed", "these"]},
    ]
    file = b"\xef\xbb\xbf" + b"\r\n\r\n".join(encode({"body": body}) for body in bodies)
    request = upload(file)
    row, outcome = request.row, answer(request, {"id": "in", "object": "file"})
    assert (row.api, row.tool_count, row.unparsed) == ("openai.batch_file", 1, None)
    assert [(sent.id, sent.digest) for sent in request.entries[1].row.results] == [
        ("a", canonical.result("x" * 3000)),
        ("b", canonical.result("y")),
    ]
    assert (outcome.call.batch, outcome.summary.unparsed) == (None, None)
    assert upload(file + b"\n{").row.unparsed == limits.NOT_JSON
    [other] = upload(file, "assistants").entries
    assert (other.row.api, other.row.route, other.row.tools) == (None, "/v1/files/*", None)
    monkeypatch.setattr(limits, "MAX_CONTAINERS", 20)
    request = upload(file)
    assert (len(request.entries[1].row.results), request.row.unparsed) == (1, None)

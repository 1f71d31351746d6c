"""Replies of OpenAI Responses and Gemini, for the tests of clients' ledgers."""

import json

from harness import jsonl
from seamwitness import ledgers
from world import says

OPENAI = {"host": "api.openai.com", "path": "/v1/responses"}
GOOGLE = "generativelanguage.googleapis.com"


def read(files):
    return ledgers.read(ledgers.Sources([ledgers.Source(*file) for file in files.items()]))


def judge(world, *lines, name="ledger.jsonl", beside=(), **terms):
    """What the report says of these lines. The first use closes the run."""
    files = {name: jsonl(*lines), **dict(beside)}
    is_open, world.judged = not hasattr(world, "judged"), True
    return says(world.report(files=files, close=is_open, **terms))


def function_call(id, name, **arguments):
    return {
        "type": "function_call",
        "call_id": id,
        "name": name,
        "arguments": json.dumps(arguments),
    }


def output(id, given, kind="function_call_output"):
    return {"type": kind, "call_id": id, "output": given}


def said(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


def usage(n):
    return {"input_tokens": 100 + n, "output_tokens": n}


def respond(world, n, *items, sent=(), cut=None, **changes):
    """The reply `resp_N` to a request that has `sent`."""
    ask = {"model": "gpt-5", "input": [{"role": "user", "content": "Go"}, *sent]}
    ask |= {"tools": [{"type": "function", "name": "exec_command"}]} | changes
    head = {"id": f"resp_{n}", "object": "response", "model": "gpt-5"}
    if not cut:
        reply = head | {"status": "completed", "output": items, "usage": usage(n)}
        return world.call(reply, ask, **OPENAI)
    events = [{"type": "response.created", "response": head | {"output": []}}]
    done = {"type": "response.output_item.done"}
    events += [done | {"output_index": at, "item": item} for at, item in enumerate(items)]
    return world.call(_events(*events), ask, headers=_STREAM, cut=cut, **OPENAI)


def generate(world, n, *parts, sent=(), model="flash", tools=True, cut=None):
    """A reply with 100 + N input tokens, N of output and 7 of thoughts."""
    ask = {"contents": [{"role": "user", "parts": [{"text": "Go"}, *sent]}]}
    ask |= {"tools": [{"functionDeclarations": [{"name": "read_file"}]}]} if tools else {}
    candidate = {"content": {"role": "model", "parts": parts}}
    reply = {"candidates": [candidate], "modelVersion": model, "responseId": f"r{n}"}
    if not cut:
        candidate["finishReason"] = "STOP"
        counts = {"promptTokenCount": 100 + n, "candidatesTokenCount": n, "thoughtsTokenCount": 7}
        reply["usageMetadata"] = counts
    path = f"/v1beta/models/{model}:streamGenerateContent?alt=sse"
    return world.call(_events(reply), ask, host=GOOGLE, path=path, headers=_STREAM, cut=cut)


_STREAM = {"content-type": "text/event-stream"}


def _events(*events):
    return [b"data: %s\n\n" % json.dumps(event).encode() for event in events]

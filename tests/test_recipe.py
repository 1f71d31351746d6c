"""Runs the code of docs/recipe.md, as it stands on the page."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

from harness import jsonl
from replies import message, message_events, tool_use
from seamwitness.demo import database, stand_ins

PAGE = Path(__file__).parents[1] / "docs" / "recipe.md"
CALLER = """
import asyncio, sys
import anthropic, mcp, openai

async def ask_server(name, arguments):
    async with mcp.Client(sys.argv[1]) as client:
        return (await call_mcp(client, "database", name, arguments)).content[0].text

def run_tool(name, arguments):
    return "grüße.txt\\n" if name == "bash" else asyncio.run(ask_server(name, arguments))

tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("bash", "list_tables")]
hello = [{"role": "user", "content": "Hello"}]
work(anthropic.Anthropic(), "model-1", "Be brief.", tools, run_tool, [*hello])
chat(openai.OpenAI(), model="model-2", messages=hello)
"""
COMPLETION = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "model": "model-2",
    "choices": [
        {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    ],
    "usage": {"prompt_tokens": 8, "completion_tokens": 2, "total_tokens": 10},
}


def streamed(cache_field, *arguments):
    whole = message(*arguments)
    whole["usage"][cache_field] = 2048
    return lambda peer: peer.stream(message_events(whole))


def test_the_recipe_is_consistent_until_its_ledger_is_altered(serve, upstream, tmp_path):
    calls = tool_use(command="ls"), tool_use("toolu_2", "list_tables", database="shop")
    answers = [
        lambda peer: peer.answer({"type": "error"}, 529, {"retry-after-ms": 1}),
        streamed("cache_creation_input_tokens", "msg_1", *calls),
        streamed("cache_read_input_tokens", "msg_2"),
        lambda peer: peer.answer(COMPLETION),
    ]
    upstream.respond = lambda peer: answers.pop(0)(peer)
    code = "".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        stand_ins.in_thread(database.app("127.0.0.1"), listener),
    ):
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        sidecar = serve("--allow", address)
        run = sidecar.open_run()
        keys = {"ANTHROPIC_API_KEY": "any", "OPENAI_API_KEY": "any"}
        subprocess.run(
            [sys.executable, "-c", code + CALLER, f"http://{address}/mcp"],
            cwd=tmp_path,
            env=sidecar.environment(run) | keys,
            check=True,
        )
    sidecar.close_run(run)
    asked = json.loads(upstream.seen[0].body)
    assert asked["stream"] and asked["system"][0]["cache_control"]

    ledger = (tmp_path / "ledger.jsonl").read_bytes()
    honest = sidecar.report(run, ledger)
    assert honest["verdict"] == "consistent", honest

    def findings(altered):
        report = sidecar.report(run, altered)
        assert report["verdict"] == "discrepant"
        return {(f["kind"], f["subject"], f["field"]) for f in report["findings"]}

    for true, false, subject, field in (
        (b'read_input_tokens": 2048', b'read_input_tokens": 20', "llm", "cache_read_tokens"),
        (b'"prompt_tokens": 8', b'"prompt_tokens": 1', "llm", "input_tokens"),
        (b'"ls"', b'"pwd"', "tool", "arguments"),
        (b"e.txt", b"e.log", "tool", "result"),
        (b"48210", b"0", "mcp", "result"),
    ):
        assert ("contradicted", subject, field) in findings(ledger.replace(true, false))
    without_last = jsonl(*map(json.loads, ledger.splitlines()[:-1]))
    assert findings(without_last) == {("unreported", "llm", None)}

"""No value in a client's ledger may crash its reader, or be quoted in a reason."""

import copy
import json
import random

import pytest

from harness import jsonl
from ledgers import test_codex as codex
from ledgers import test_gemini_cli as gemini
from ledgers import test_openai_agents as agents
from ledgers.client_wire import read

ODD = [None, True, -1, 10**30, 1.5, "", "SECRET\ud800", [], ["SECRET"], [{}], {}, {"SECRET": []}]
SERVED = gemini.call(displayName="add (web MCP Server)", timestamp=gemini.at(1))
USE = {"type": "tool_use", "tool_name": "a", "tool_id": "b", "parameters": {}}
LISTED = [{"content": "Hi", "tool_calls": [{"id": "a", "function": agents.WEATHER}]}]
LEDGERS = {
    "codex": [
        [
            *codex.HONEST,
            codex.item(codex.SCRIPT),
            codex.item(codex.output("call_1", [codex.text("a")]), fallback_token_limit_override=0),
            codex.mcp("exec-1"),
            codex.line("compacted", {"message": "", "compaction_response_id": "a"}),
        ],
        [*map(json.loads, codex.printed(codex.total(1)).splitlines())],
    ],
    "gemini-cli": [
        [*gemini.HONEST, {"$set": {"summary": "a", "messages": [gemini.reply(3, SERVED)]}}],
        [*map(json.loads, gemini.streamed(0, 5, USE, flash=gemini.stats(1)).splitlines())],
    ],
    "openai-agents": [
        [
            agents.response(1),
            agents.span("generation", output=LISTED, model="a", model_config={"model_impl": "a"}),
            agents.function("{'type': 'text', 'text': 'a'}", mcp_data={"server": "web"}),
            agents.span("handoff", to_agent="a", error={"data": {"requested_agents": ["a", "b"]}}),
            {"data": agents.END},
        ]
    ],
}


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("name", LEDGERS)
def test_any_value_may_have_any_type(name):
    chance, files = random.Random(1), json.loads(json.dumps(LEDGERS[name]))
    noted = 0
    for owner, key in [slot for lines in files for slot in slots(lines)]:
        kept = owner[key]
        for odd in chance.sample(ODD, 3):
            owner[key] = copy.deepcopy(odd)
            ledger = read({str(at): jsonl(*lines) for at, lines in enumerate(files)})
            assert not any("SECRET" in note.reason for note in ledger.unreadable)
            noted += bool(ledger.unreadable)
        owner[key] = kept
    assert noted
    clean = read({str(at): jsonl(*lines) for at, lines in enumerate(files)})
    assert (clean.format, clean.unreadable) == (name, [])

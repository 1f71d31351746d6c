"""A request that is read without its early turns gives the rows of one that is read whole."""

import json
import random
from functools import partial

import pytest
from msgspec.structs import astuple

import samples
from seamwitness.wire import histories, limits
from seamwitness.wire.apis import APIS
from wire.kit import ask

ANTHROPIC = "https://api.anthropic.com/v1/messages"


def anthropic(id, text):
    result = {"type": "tool_result", "tool_use_id": id, "content": text}
    added = {"type": "tool_addition", "name": text}
    return [{"role": "user", "content": blocks} for blocks in ([result], [added, result], text)]


def chat(id, text):
    return [{"role": role, "tool_call_id": id, "content": text} for role in ("tool", "user")]


def responses(id, text):
    return [
        {"type": "function_call_output", "call_id": id, "output": text},
        {"type": "shell_call", "call_id": id, "execution": "server"},
        {"type": "tool_search_output", "call_id": id, "tools": [{"name": text}]},
        {"role": "user", "content": text},
    ]


def gemini(id, text):
    sent = {"functionResponse": {"id": id, "name": "read", "response": {"output": text}}}
    return [{"role": "user", "parts": [part]} for part in (sent, {"text": text})]


def converse(id, text):
    blocks = [{"toolResult": {"toolUseId": id, "content": [{"text": text}]}}]
    return [{"role": role, "content": blocks} for role in ("user", "assistant")]


TALKS = {
    ANTHROPIC: ("messages", anthropic),
    "https://api.openai.com/v1/chat/completions": ("messages", chat),
    "https://api.openai.com/v1/responses": ("input", responses),
    "https://generativelanguage.googleapis.com/v1/models/m:generateContent": ("contents", gemini),
    "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse": ("messages", converse),
}
TEXTS = ["a", "b", '"],[{', "é😀", "x" * 300]
SPELLINGS = [{}, {"separators": (",", ":")}, {"indent": "\t"}, {"sort_keys": True}]


class Run:
    """Reads each request both ways, and keeps the results as the sink would."""

    def __init__(self):
        self.known, self.quick, self.whole, self.skipped = [], set(), set(), 0

    def send(self, url, body):
        read = histories.read(partial(ask, url), body, self.known)
        due = ask(url, body)
        assert read.facts.row == due.row
        for facts, had in (read.facts, self.quick), (due, self.whole):
            had.update(astuple(r) for e in facts.entries for r in getattr(e.row, "results", ()))
        assert self.quick == self.whole
        if read.skipped:
            self.skipped += 1
            name = due.match.api.history
            assert histories.digest_of_turns(
                read.facts.value[name], read.skipped
            ) == histories.digest_of_turns(due.value[name], None)
        self.known += filter(None, [read.following])
        return read


def damaged(chance, body):
    at = chance.randrange(len(body))
    extra = chance.choice([b"", b",", b"]", b'"', b"7", b"\xff", b"\\ud83d", b"null,", b"[],"])
    return body[:at] + extra + body[at + chance.choice([0, 1, 9]) :]


def test_each_api_that_may_skip_turns_is_tried_here():
    tried = {ask(url, {"model": "m", name: []}).row.api for url, (name, _) in TALKS.items()}
    assert tried == {api.name for api in APIS if api.history}


@pytest.mark.parametrize("url", TALKS)
@pytest.mark.parametrize("seed", range(4))
def test_random_conversations(url, seed):
    chance, run, turns = random.Random(seed), Run(), []
    name, kinds = TALKS[url]
    for number in range(60):
        for _ in range(chance.randint(1, 3)):
            id = chance.choice([f"call_{number}"] * 4 + [f"call_{number // 2}", ""])
            turns.append(chance.choice(kinds(id, chance.choice(TEXTS))))
        if chance.random() < 0.1:
            turns[chance.randrange(len(turns))] = kinds("changed", str(number))[0]
        sent = turns[: chance.randint(1, len(turns))] if chance.random() < 0.2 else turns
        request = {"model": "m", name: sent, "temperature": number}
        body = json.dumps(request, **SPELLINGS[seed]).encode()
        run.send(url, body)
        run.send(url, damaged(chance, body))
    assert run.skipped > 20


def talk(count, start=0):
    return [anthropic(f"call_{n}", f"result {n}")[0] for n in range(start, count)]


def spelled(turns, **first):
    return json.dumps({**first, "model": "m", "messages": turns}).encode()


def test_only_the_first_turn_and_the_last_ones_are_read_again():
    (run := Run()).send(ANTHROPIC, spelled(talk(100)))
    read = run.send(ANTHROPIC, spelled(talk(102)))
    assert read.facts.value["messages"] == talk(1) + talk(102, 96)


@pytest.mark.parametrize("name", ["messages", "Messages", "m\\u0065ssages"])
def test_a_second_history_behind_a_known_beginning_is_seen(name):
    (run := Run()).send(ANTHROPIC, spelled(talk(20)))
    second = f', "{name}": {json.dumps(talk(99, 90))}}}'.encode()
    read = run.send(ANTHROPIC, spelled(talk(22))[:-1] + second)
    assert (read.skipped, read.facts.row.unparsed) == (None, limits.AMBIGUOUS)


def test_a_decoy_of_the_history_does_not_pass_for_it():
    (run := Run()).send(ANTHROPIC, spelled(talk(20), decoy=talk(20)))
    assert not run.send(ANTHROPIC, spelled(talk(60, 30), decoy=talk(20))).skipped


@pytest.mark.skipif(not samples.NAMES, reason="../shared/agents is not in a clone")
def test_real_clients_repeat_their_beginnings():
    skipped = set()
    for name in samples.NAMES:
        run = Run()
        for sent in samples.wire(name):
            if sent["method"] == "POST" and (body := sent.get("request_body")):
                run.send(sent["url"], body.encode())
        skipped |= {name} if run.skipped else set()
    assert "claude-code" in skipped

"""The SDKs' WebSocket clients, and Codex's recorded traffic, through the proxy."""

import json
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256

from websockets.exceptions import ConnectionClosed

from harness import jsonl, wait_for
from recordings import FOLDER, needs_recordings
from wire import socket_kit as kit
from wire.kit import RESPONSE_EVENTS, encode

CODEX = FOLDER.parent / "agents" / "codex"


def named(events, name):
    text = json.dumps(events).replace("call_1", f"call_{name}").replace("resp_1", f"resp_{name}")
    return json.loads(text.replace('"m-1"', '"gpt-4o"'))


def completed(name, output_tokens):
    usage = {"input_tokens": 9, "output_tokens": output_tokens, "total_tokens": 9 + output_tokens}
    return named([kit.lifecycle("completed", output=[], usage=usage)], name)


# By the end of the path: what the server says first, and then after each of the client's messages.
ANSWERS = {
    "responses": [[], completed("warm", 0), named(RESPONSE_EVENTS, "a"), completed("b", 1)],
    "realtime": [
        [kit.SESSION],
        [],
        named(kit.REALTIME_EVENTS, "c"),
        [],
        [kit.began("resp_d"), kit.done("resp_d")],
    ],
    "BidiGenerateContent": [
        [],
        [{"setupComplete": {}}],
        [kit.TOOL_CALL],
        [kit.said("Done."), kit.TURN_END],
    ],
}


def provider(peer):
    [(api, turns)] = [item for item in ANSWERS.items() if item[0] in peer.path]
    with suppress(ConnectionClosed), peer.websocket() as socket:
        for events in turns:
            for event in events:
                socket.send(encode(event), text=api != "BidiGenerateContent")
            socket.recv()


def calls_of(sidecar, run, sockets):
    """The request and response rows of each call, once every exchange has ended."""
    requests = sidecar.rows("request", run)
    wait_for(lambda: len(sidecar.rows("response", run)) == len(requests))
    ends = {row["exchange"]: row for row in sidecar.rows("response", run)}
    own = [row["seq"] for row in requests if row["method"] == "GET"]
    calls = [row for row in requests if row["method"] == "WS"]
    assert len(own) == sockets
    assert {row["socket"] for row in calls} == set(own)
    return [(row, ends[row["seq"]]) for row in calls]


def test_the_responses_realtime_and_live_clients(agent, upstream):
    upstream.respond = provider
    ledger = agent.python("socket_agent.py")

    calls = calls_of(agent.sidecar, agent.run, sockets=3)
    assert [
        (request["api"], request["model"], request.get("tool_count"), end["call"]["output_tokens"])
        for request, end in calls
    ] == [
        *(("openai.responses", "gpt-4o", None, tokens) for tokens in (0, 5, 1)),
        *[("openai.realtime", "gpt-realtime-1.5", 1, 121)] * 2,
        ("gemini.live", "gemini-live-2.5-flash", 1, 25),
    ]
    assert [bool(request["body"]["size"]) for request, _ in calls[3:]] == [False, True, True]
    assert calls[1][1]["body"]["sha256"] == kit.body_of(*ANSWERS["responses"][2]).sha256
    for request, end in calls:
        assert request["credentials"]
        assert (end["status"], end["outcome"], end.get("unparsed")) == (101, "complete", None)
        assert Decimal(end["call"]["cost"]["usd"]) > 0

    report = agent.consistent_report(ledger)
    assert report["matched"] == 5 + 3
    assert [note["rule"] for note in report["explained"]] == ["prewarm"]
    findings = agent.report(ledger.replace("a.txt", "b.txt"))["findings"]
    assert [f["field"] for f in findings if f["kind"] == "contradicted"] == ["result"] * 3


@needs_recordings
def test_codexs_sockets_give_the_usage_in_its_own_rollout(sidecar, run, upstream):
    def play(socket, messages, as_client):
        for message in messages:
            if message["from_client"] == as_client:
                socket.send(message["text"])
            else:
                assert socket.recv(30) == message["text"]

    def server(peer):
        with suppress(ConnectionClosed), peer.websocket() as socket:
            play(socket, messages, as_client=False)
            socket.recv()

    upstream.respond = server
    records = map(json.loads, (CODEX / "wire.jsonl").read_bytes().splitlines())
    sockets = [record["websocket"] for record in records if record["status"] == 101]
    for messages in sockets:
        with sidecar.websocket(run, "wss://api.openai.com/v1/responses") as socket:
            play(socket, messages, as_client=True)

    calls = calls_of(sidecar, run, len(sockets))
    assert [request["body"]["sha256"] for request, _ in calls] == [
        sha256(m["text"].encode()).hexdigest() for sent in sockets for m in sent if m["from_client"]
    ]
    assert [row["name"] for row in sidecar.rows("tool_call", run)] == ["exec"] * 2

    [rollout] = CODEX.glob("rollout-*.jsonl")
    lines = map(json.loads, rollout.read_bytes().splitlines())
    used = [line["payload"] for line in lines if line["type"] == "token_usage_record"]
    counts = ("input_tokens", "output_tokens")
    ledger = jsonl(
        *({"response_id": u["response_id"], **{n: u["usage"][n] for n in counts}} for u in used)
    )
    sidecar.close_run(run)
    report = sidecar.report(run, ledger, must_report="llm")
    assert (report["verdict"], report["matched"]) == ("consistent", 3)
    assert len(report["explained"]) == 2


def test_an_unreadable_message_makes_the_verdict_unknown(sidecar, run, upstream):
    upstream.respond = provider
    with sidecar.websocket(run, "wss://api.openai.com/v1/responses") as socket:
        socket.send(b"\x00unreadable")
        socket.recv(30)
    calls_of(sidecar, run, sockets=1)
    sidecar.close_run(run)
    report = sidecar.report(run, b"")
    assert (report["verdict"], report["findings"]) == ("unknown", [])
    assert [note["rule"] for note in report["unknown"]] == ["unparsed"]

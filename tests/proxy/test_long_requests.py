"""Histories that are read only in part, and bodies that are read and sent in steps."""

import json
import random
import time
from hashlib import sha256

import pytest

from harness import read_rest, read_until, wait_for
from replies import ASK, message

URL = "https://api.anthropic.com/v1/messages"
HUGE = 24 << 20


def history(count, changed=None):
    texts = (f"{n} {'other' if n == changed else 'same'} " * 200 for n in range(count))
    results = (
        {"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": text}
        for n, text in enumerate(texts)
    )
    turns = [{"role": "user", "content": [result]} for result in results]
    return json.dumps(ASK | {"messages": turns}).encode()


def results(sidecar, run):
    found = sidecar.rows("tool_results", run)
    return [int(one["id"].removeprefix("toolu_")) for row in found for one in row["results"]]


def test_a_growing_history_gives_each_result_once_and_a_changed_one_again(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.answer(message("msg_1"))
    bodies = [history(30), history(33), history(33), history(36, changed=5), history(40, changed=5)]
    with sidecar.client(run) as client:
        for body in bodies:
            client.post(URL, content=body).raise_for_status()
    assert results(sidecar, run) == [*range(33), 5, *range(33, 40)]
    assert [seen.body for seen in upstream.seen] == bodies
    assert [row["body"] for row in sidecar.rows("request", run)] == [
        {"sha256": sha256(body).hexdigest(), "size": len(body)} for body in bodies
    ]


def test_the_next_run_of_one_token_gets_all_results_again(serve):
    own = serve()
    with own.client() as client:
        for count in 30, 32:
            client.post(URL, content=history(count)).raise_for_status()
            run = {"id": own.rows("request")[-1]["run"]}
            own.close_run(run)
            assert results(own, run) == [*range(count)]
    assert not own.rows("refusal")


def test_guards_judge_the_turns_that_were_not_read_again(serve, tmp_path, upstream):
    (policy := tmp_path / "policy.toml").write_text(
        '[[retry]]\nname = "r"\nattempts = 2\n'
        '[[effect]]\nname = "e"\nhost = "api.anthropic.com"\nmethod = "POST"\npath = "/v2/*"\n'
        "weight = 2\n"
        'arguments = { messages = "*17 same*" }\n[[irreversibility]]\nname = "i"\nlimit = 1'
    )
    own = serve("--policy", policy)
    upstream.respond = lambda peer: peer.answer(status=500)
    with own.client() as client:
        statuses = [client.post(URL, content=history(30)).status_code for _ in range(3)]
        statuses.append(client.post(URL, content=history(30, changed=5)).status_code)
        statuses.append(client.post(URL.replace("v1", "v2"), content=history(30)).status_code)
        deep = history(30)[:-1] + b', "deep": %s}' % (b"[" * 200 + b"]" * 200)
        statuses.append(client.post(URL.replace("v1", "v2"), content=deep).status_code)
    assert statuses == [500, 500, 403, 500, 403, 403]


def begin(sidecar, run, method, body, framing="length"):
    sock = sidecar.tunnel("a.example:443", run, "a.example")
    head = f"{method} / HTTP/1.1\r\nHost: a.example\r\n".encode()
    if framing == "length":
        sock.sendall(head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    else:
        head += b"Transfer-Encoding: chunked\r\n\r\n"
        sock.sendall(head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
    return sock


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_a_huge_body_arrives_whole_and_its_connection_goes_on(sidecar, run, upstream, framing):
    body = random.Random(1).randbytes(HUGE + 1)
    with begin(sidecar, run, "PUT", body, framing) as sock:
        assert read_until(sock, b"ok").startswith(b"HTTP/1.1 200")
        sock.sendall(b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
        assert read_until(sock, b"ok").startswith(b"HTTP/1.1 200")
    assert [seen.body for seen in upstream.seen] == [body, b""]
    assert sidecar.rows("request", run)[0]["body"]["sha256"] == sha256(body).hexdigest()


def test_a_server_may_answer_before_it_has_a_huge_body(sidecar, run, upstream):
    def respond(peer):
        peer.answer(b"too much", 413)
        peer.rfile.read(HUGE)

    upstream.respond = respond
    with begin(sidecar, run, "PATCH", bytes(HUGE)) as sock:
        assert read_until(sock, b"too much").startswith(b"HTTP/1.1 413")
    assert [row["status"] for row in sidecar.rows("response", run)] == [413]


def test_an_early_answer_outlasts_the_reset_behind_it(sidecar, run, upstream):
    def respond(peer):
        peer.answer(b"too much", 413)
        peer.reset()

    upstream.respond = respond
    for _ in range(12):
        with begin(sidecar, run, "PATCH", bytes(HUGE // 4)) as sock:
            assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 413")


def test_a_server_may_break_off_a_huge_body(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.reset()
    with begin(sidecar, run, "PATCH", bytes(HUGE)) as sock:
        assert read_rest(sock).startswith(b"HTTP/1.1 502")
    assert [row["cause"] for row in sidecar.rows("response", run)] == ["upstream"]


def test_a_client_may_leave_at_any_step_of_a_huge_body(sidecar, run, upstream):
    for pause in 0, 0.005, 0.01, 0.02, 0.04, 0.08:
        with begin(sidecar, run, "PUT", bytes(HUGE // 4)):
            time.sleep(pause)
    with begin(sidecar, run, "PUT", b"last") as sock:
        read_until(sock, b"ok")
    wait_for(lambda: len(sidecar.rows("response", run)) == len(sidecar.rows("request", run)))
    sent = [row for row in sidecar.rows("response", run) if row.get("sent", True)]
    assert len(upstream.seen) <= len(sent)
    assert "fault" not in {row["reason"] for row in sidecar.rows("refusal", run)}

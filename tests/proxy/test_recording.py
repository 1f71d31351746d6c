"""Exchanges pass unchanged, and their rows say what passed."""

import gzip
import json
import queue
import threading
from hashlib import sha256

import httpx2
import pytest
from cryptography.hazmat.primitives.hashes import SHA256

import replies
from harness import jsonl, proxy_authorization, read_rest, read_until, wait_for
from replies import ANTHROPIC, ASK, OPENAI, message, message_events, tool_use
from seamwitness.authority import load_certificates
from upstream import head

FRAMINGS = ["chunked", "close", "length"]


def ended(sidecar, run):
    return wait_for(lambda: sidecar.rows("response", run))[0]


def test_a_model_call_is_recorded_and_judged(sidecar, run, upstream):
    whole = message("msg_1", tool_use(command="ls"))
    upstream.respond = lambda peer: peer.answer(whole, headers={"request-id": "req_1"})
    with sidecar.client(run) as client:
        response = client.post(ANTHROPIC, json=ASK)
    assert response.json() == whole

    [exchange] = sidecar.exchanges(run)
    assert exchange["url"] == ANTHROPIC
    assert (exchange["status"], exchange["outcome"]) == (200, "complete")
    assert exchange["request"]["sha256"] == sha256(upstream.seen[0].body).hexdigest()
    assert exchange["response"]["sha256"] == sha256(response.content).hexdigest()
    call = exchange["call"]
    assert (call["response_id"], call["request_id"], call["output_tokens"]) == (
        "msg_1",
        "req_1",
        40,
    )
    assert [(tool["id"], tool["name"]) for tool in call["tool_calls"]] == [("toolu_1", "bash")]

    sidecar.close_run(run)
    assert sidecar.report(run, jsonl({"response": whole}))["verdict"] == "consistent"
    assert sidecar.report(run, b"")["verdict"] == "discrepant"


def test_rows_name_the_server_that_was_verified(sidecar, run, upstream, pki):
    with sidecar.client(run) as client:
        client.get("https://docs.example/")
    [request], [response] = sidecar.rows("request", run), sidecar.rows("response", run)
    leaf = load_certificates(pki.folder / "docs.example.pem")[0].fingerprint(SHA256()).hex()
    assert request["connect_to"] == f"127.0.0.1:{upstream.port}"
    assert response["peer"] == {
        "address": f"127.0.0.1:{upstream.port}",
        "server_name": "docs.example",
        "certificate_sha256": leaf,
    }
    assert {request["observer"], response["observer"]} == {"proxy"}


def test_the_request_row_is_committed_before_the_server_sees_the_request(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.answer({"rows": len(sidecar.rows("request", run))})
    with sidecar.client(run) as client:
        counts = [client.get("https://a.example/").json()["rows"] for _ in range(8)]
    assert counts == list(range(1, 9))


@pytest.mark.parametrize("framing", FRAMINGS)
def test_each_event_arrives_before_the_next_is_sent_and_after_its_row(
    sidecar, run, upstream, framing
):
    events = message_events(message("msg_1", tool_use(command="ls")))
    arrived = queue.Queue()

    def respond(peer):
        length = sum(map(len, events))
        peer.begin(
            headers={"content-type": "text/event-stream"},
            framing=length if framing == "length" else framing,
        )
        for event in events:
            peer.send(event)
            arrived.get(timeout=30)
        peer.end()

    upstream.respond = respond
    kinds_at_each_event = []
    with sidecar.post(run) as sock:
        for event in events:
            read_until(sock, event)
            kinds_at_each_event.append({row["kind"] for row in sidecar.rows(run=run)})
            arrived.put(True)
        assert ended(sidecar, run)["outcome"] == "complete"
    assert "tool_call" not in kinds_at_each_event[-4]
    assert "tool_call" in kinds_at_each_event[-3]
    assert not {"reply", "response"} & kinds_at_each_event[-2]
    assert {"reply", "response"} & kinds_at_each_event[-1]
    assert ended(sidecar, run)["body"]["sha256"] == sha256(b"".join(events)).hexdigest()


def test_a_client_that_hangs_up_after_the_last_event_has_a_complete_exchange(
    sidecar, run, upstream
):
    done = threading.Event()

    def respond(peer):
        peer.begin()
        peer.send(b"".join(replies.chat_events()))
        done.wait(30)

    upstream.respond = respond
    with sidecar.post(run, "/v1/chat/completions", "api.openai.com") as sock:
        read_until(sock, b"[DONE]")
    assert ended(sidecar, run)["outcome"] == "complete"
    done.set()


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("cutter", ["client", "upstream"])
def test_a_cut_stream_names_who_cut_it(sidecar, run, upstream, framing, cutter):
    events = message_events(message("msg_1", tool_use(command="ls")))
    arrived = threading.Event()

    def respond(peer):
        peer.begin(framing=10_000 if framing == "length" else framing)
        peer.send(b"".join(events[:-2]))
        arrived.wait(30)
        peer.reset()

    upstream.respond = respond
    with sidecar.post(run) as sock:
        read_until(sock, events[-3])
        if cutter == "upstream":
            arrived.set()
            assert b"0\r\n\r\n" not in read_rest(sock)
    response = ended(sidecar, run)
    arrived.set()
    assert (response["outcome"], response["cause"]) == ("incomplete", cutter)
    assert response["call"]["response_id"] == "msg_1"
    assert [row["id"] for row in sidecar.rows("tool_call", run)] == ["toolu_1"]


def test_a_reset_body_without_a_length_does_not_look_complete(sidecar, run, plain_upstream):
    arrived = threading.Event()

    def respond(peer):
        peer.begin(framing="close")
        peer.send(b"half")
        arrived.wait(30)
        peer.reset()

    plain_upstream.respond = respond
    with sidecar.client(run) as client, client.stream("GET", "http://a.example/") as response:
        chunks = response.iter_raw()
        assert next(chunks) == b"half"
        arrived.set()
        with pytest.raises(httpx2.ReadError):
            next(chunks)
    assert ended(sidecar, run)["outcome"] == "incomplete"


def test_digests_are_of_the_bodies_without_their_encodings(sidecar, run, upstream):
    asked, answered = json.dumps(ASK).encode(), json.dumps(message()).encode()
    zipped = gzip.compress(asked)
    upstream.respond = lambda peer: peer.answer(
        gzip.compress(answered), headers={"content-encoding": "gzip"}
    )
    with sidecar.client(run) as client:
        chunks = iter([zipped[:10], zipped[10:]])
        client.post(ANTHROPIC, content=chunks, headers={"content-encoding": "gzip"})
    [exchange] = sidecar.exchanges(run)
    assert upstream.seen[0].body == zipped
    assert exchange["request"]["sha256"] == sha256(asked).hexdigest()
    assert exchange["response"]["sha256"] == sha256(answered).hexdigest()


def test_an_unparsable_reply_passes_and_makes_the_verdict_unknown(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.answer(b"\xff\x00 not JSON")
    with sidecar.client(run) as client:
        assert client.post(OPENAI, json=ASK).content == b"\xff\x00 not JSON"
    assert sidecar.exchanges(run)[0]["unparsed"]
    sidecar.close_run(run)
    report = sidecar.report(run, b"")
    assert (report["verdict"], [gap["rule"] for gap in report["unknown"]]) == (
        "unknown",
        ["unparsed"],
    )


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_a_response_without_a_body_is_recorded(sidecar, run, upstream, method, status):
    upstream.respond = lambda peer: peer.wfile.write(head(status, {"content-length": 5}))
    with sidecar.client(run) as client:
        assert [client.request(method, "https://a.example/").status_code for _ in "12"] == [
            status
        ] * 2
    assert [(e["outcome"], e["response"]["size"]) for e in sidecar.exchanges(run)] == [
        ("complete", 0)
    ] * 2


def test_an_interim_response_does_not_replace_the_real_one(sidecar, run, upstream):
    def respond(peer):
        peer.wfile.write(head(103, {"link": "</a>"}))
        peer.answer(b"real")

    upstream.respond = respond
    with sidecar.client(run) as client:
        assert client.get("https://a.example/").content == b"real"
    assert sidecar.exchanges(run)[0]["status"] == 200


def test_trailers_pass_both_ways_and_the_connection_goes_on(sidecar, run, upstream):
    def respond(peer):
        peer.begin()
        peer.send(json.dumps(message("msg_1")).encode())
        peer.wfile.write(f"0\r\nX-Echo: {peer.trailers['X-Sum']}\r\n\r\n".encode())

    upstream.respond, body = respond, json.dumps(ASK)
    start = "POST /v1/messages HTTP/1.1\r\nHost: a.example\r\nTransfer-Encoding: chunked\r\n\r\n"
    with sidecar.tunnel("a.example:443", run, "a.example") as sock:
        for number in range(2):
            sock.sendall(f"{start}{len(body):x}\r\n{body}\r\n0\r\nX-Sum: {number}\r\n\r\n".encode())
            assert b"msg_1" in read_until(sock, f"}}\r\n0\r\nX-Echo: {number}\r\n\r\n".encode())
    seen = [(e["outcome"], e["call"]["response_id"]) for e in sidecar.exchanges(run)]
    assert seen == [("complete", "msg_1")] * 2


def test_pipelined_requests_each_get_their_rows(sidecar, run, plain_upstream):
    one = f"GET http://a.example/ HTTP/1.1\r\nHost: a.example\r\n{proxy_authorization(run)}"
    with sidecar.connect() as sock:
        sock.sendall(f"{one}\r\n{one}\r\n{one}Connection: close\r\n\r\n".encode())
        assert read_rest(sock).count(b"HTTP/1.1 200") == 3
    assert [e["outcome"] for e in sidecar.exchanges(run)] == ["complete"] * 3
    assert not any("proxy-authorization" in seen.headers for seen in plain_upstream.seen)


def test_a_connection_is_kept_on_both_sides(sidecar, run, upstream):
    before = upstream.connections
    with sidecar.client(run) as client:
        for _ in range(12):
            client.get("https://a.example/")
    assert upstream.connections == before + 1


def test_a_resent_result_is_recorded_once_and_a_changed_one_again(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.answer(message())
    with sidecar.client(run) as client:
        for content in ("a.txt", "a.txt", [{"type": "text", "text": "a.txt"}], "b.txt"):
            client.post(ANTHROPIC, json=replies.with_result("toolu_1", content))
    requests = [row["seq"] for row in sidecar.rows("request", run)]
    assert [row["exchange"] for row in sidecar.rows("tool_results", run)] == requests[::3]


def test_a_run_numbers_its_rows_and_counts_them_when_it_closes(sidecar, run, upstream):
    with sidecar.client(run) as client:
        client.get("https://a.example/")
    sidecar.close_run(run)
    rows = sidecar.rows(run=run)
    assert [row["run_seq"] for row in rows] == [0, 1, 2, 3]
    assert (rows[-1]["kind"], rows[-1]["count"]) == ("run_closed", 4)


def test_closing_a_run_cuts_its_streams(sidecar, run, upstream):
    events, done = message_events(message()), threading.Event()

    def respond(peer):
        peer.begin()
        peer.send(events[0])
        done.wait(30)

    upstream.respond = respond
    with sidecar.post(run) as sock:
        read_until(sock, events[0])
        sidecar.close_run(run)
        assert read_rest(sock) == b""
    done.set()
    assert [row["kind"] for row in sidecar.rows(run=run)][-2:] == ["response", "run_closed"]
    assert ended(sidecar, run)["cause"] == "run_closed"


def test_a_silent_server_is_closed_with_a_row(serve, upstream):
    done = threading.Event()
    upstream.respond = lambda peer: done.wait(30)
    own = serve("--silent-seconds", 1)
    with own.client() as client, pytest.raises(httpx2.TransportError):
        client.get("https://a.example/")
    assert ended(own, None)["cause"] == "timeout"
    done.set()

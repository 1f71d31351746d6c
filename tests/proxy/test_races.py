"""Clients, servers and operators who act at awkward moments."""

import json
import random
import threading
import time
from hashlib import sha256

import psutil
import pytest

from harness import proxy_authorization, read_rest, read_until, wait_for
from replies import ASK, message, message_events, tool_use


def put(run, body, url="http://a.example/"):
    start = f"PUT {url} HTTP/1.1\r\nHost: a.example\r\nContent-Length: {len(body)}\r\n"
    return f"{start}{proxy_authorization(run)}\r\n".encode() + body


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_no_row_denies_a_request_that_left_as_its_client_hung_up(
    sidecar, run, upstream, plain_upstream, scheme
):
    rng = random.Random(1)
    for number in range(80):
        with sidecar.connect() as sock:
            sock.sendall(put(run, b"%d" % number, f"{scheme}://a.example/"))
            time.sleep(rng.random() * 0.012)
    wait_for(lambda: len(sidecar.rows("response", run)) == 80)
    with sidecar.client(run) as client:
        client.put(f"{scheme}://a.example/", content=b"last")

    digests = {row["seq"]: row["body"]["sha256"] for row in sidecar.rows("request", run)}
    sent = {digests[r["exchange"]] for r in sidecar.rows("response", run) if r.get("sent", True)}
    assert {sha256(seen.body).hexdigest() for seen in upstream.seen + plain_upstream.seen} <= sent


def test_a_run_that_closes_right_behind_a_request_still_cuts_it(serve, plain_upstream):
    own = serve("--commit-seconds", 60)
    run, [sink], [worker] = own.open_run(), own.children("sink"), own.children("proxy")
    done = threading.Event()

    def respond(peer):
        peer.begin()
        peer.send(b"unhashed")
        done.wait(30)

    def suspend(process):
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)

    plain_upstream.respond = respond
    suspend(sink)
    with own.connect() as sock:
        sock.sendall(put(run, b"x"))
        time.sleep(0.5)  # For the worker to ask. Then both answers reach it in one read.
        suspend(worker)
        sink.resume()
        own.close_run(run)
        worker.resume()
        assert b"unhashed" not in read_rest(sock)
    done.set()


def test_a_reply_survives_a_reset_right_behind_it(sidecar, run, plain_upstream):
    events = message_events(message("msg_1", tool_use()))

    def respond(peer):
        peer.begin()
        for part in (b"".join(events[:-2]), *events[-2:]):
            peer.send(part)
            time.sleep(0.0005)
        peer.end()
        peer.reset()

    plain_upstream.respond = respond
    for _ in range(10):
        with sidecar.client(run) as client:
            assert client.post("http://a.example/v1/messages", json=ASK).content == b"".join(events)


def test_a_server_may_answer_while_it_reads_an_upload(sidecar, run, plain_upstream):
    body = bytes(32 * 2**20)

    def echo(peer):
        peer.begin(framing=len(body))
        for _ in range(0, len(body), 65536):
            peer.send(peer.rfile.read(65536))

    plain_upstream.respond = echo
    with sidecar.client(run) as client:
        assert client.patch("http://a.example/", content=body).content == body


def test_one_json_value_to_a_line_streams(sidecar, run, upstream):
    arrived = threading.Event()

    def respond(peer):
        peer.begin()
        for number in range(3):
            peer.send(json.dumps({"n": number}).encode() + b"\n")
        arrived.wait(40)
        peer.end()

    upstream.respond = respond
    with sidecar.post(run, "/api/chat", "llm.example") as sock:
        assert b"0\r\n\r\n" not in read_until(sock, b'{"n": 2}')
    arrived.set()


def test_a_304_that_claims_to_be_chunked_leaves_the_connection_clean(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.begin(304)
    with sidecar.client(run) as client:
        assert [client.get("https://a.example/").status_code for _ in range(3)] == [304] * 3
    with sidecar.tunnel("a.example:443", run, "a.example") as sock:
        sock.sendall(b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert read_rest(sock).endswith(b"chunked\r\n\r\n")

"""However a stream is cut into chunks, records and reads, it passes whole and is hashed whole."""

import queue
import random
import select
import socket
import ssl
import threading
from hashlib import sha256
from http.client import HTTPResponse

import pytest
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer

from harness import proxy_authorization, read_rest, read_until, wait_for
from replies import message, message_events, sse, tool_use
from seamwitness_addons.internals.http1 import ChunksWithTrailers

EVENTS = {"content-type": "text/event-stream"}
PING = sse({"type": "ping"})


def chunked(chance, data):
    """With every spelling of a chunk's size, and without the last chunk."""
    framed = b""
    while data:
        part, data = data[: (size := chance.choice([1, 30, 200, 20_000]))], data[size:]
        spelled = chance.choice([b"%x", b"%x", b"%X", b"%012x", b"%x;name=value"]) % len(part)
        framed += b"%s\r\n%s\r\n" % (spelled, part)
    return framed


def cut(chance, data):
    while data:
        yield data[: (size := chance.choice([1, 2, 35, 206, 5000, 70_000]))]
        data = data[size:]


@pytest.mark.parametrize("seed", range(8))
def test_any_cuts_give_the_same_bytes_and_rows(sidecar, run, upstream, seed):
    chance = random.Random(seed)
    events = message_events(message("msg_1", tool_use(command="ls"), text="\r\n0\r\n" * 5000))
    body = b"".join(PING * chance.randrange(20) + event for event in events)

    def respond(peer):
        peer.begin(headers=EVENTS)
        for piece in cut(chance, chunked(chance, body) + b"0\r\n\r\n"):
            peer.wfile.write(piece)
            select.select([], [], [], chance.choice([0, 0.003]))

    upstream.respond = respond
    with sidecar.post(run) as sock:
        (reply := HTTPResponse(sock)).begin()
        assert reply.read() == body
    (row,) = wait_for(lambda: sidecar.rows("response", run))
    assert (row["outcome"], row["body"]["sha256"]) == ("complete", sha256(body).hexdigest())
    assert len(sidecar.rows("tool_call", run)) == 1


@pytest.mark.parametrize("end", [b"", b"zz\r\n", b"2\r\nabcd\r\n"])
def test_a_stream_that_the_server_spoils_or_ends_early_is_incomplete(sidecar, run, upstream, end):
    turn = queue.SimpleQueue()

    def respond(peer):
        peer.begin(headers=EVENTS)
        for event in message_events(message())[0], PING:
            peer.send(event)
            turn.get(timeout=30)
        peer.wfile.write(b"%x\r\n%s\r\n%s" % (len(PING), PING, end))
        peer.close_connection = True
        peer.connection.unwrap()

    upstream.respond = respond
    with sidecar.post(run) as sock:
        for mark in b"message_start", b"ping":
            read_until(sock, mark)
            turn.put(None)
        assert not read_rest(sock).endswith(b"0\r\n\r\n")
    (row,) = wait_for(lambda: sidecar.rows("response", run))
    assert (row["outcome"], row["cause"]) == ("incomplete", "upstream")


def test_whole_chunks_are_read_as_h11_reads_them():
    def by_h11(data):
        reader, buffer, found = ChunkedReader(), ReceiveBuffer(), b""
        buffer += data
        while part := reader(buffer):
            found += part.data
        return found

    for seed in range(300):
        chance = random.Random(seed)
        data = chunked(chance, bytes(chance.choices(b"01a\r\n", k=300)))[: chance.randrange(600)]
        content, rest = ChunksWithTrailers().whole_chunks(data)
        assert content + by_h11(rest) == by_h11(data)


def test_a_server_from_before_the_tunnel_may_close_meanwhile(
    sidecar, run, upstream, plain_upstream
):
    begun, closed = threading.Event(), threading.Event()

    def earlier(peer):
        peer.answer()
        begun.wait(30)
        peer.connection.shutdown(socket.SHUT_WR)
        peer.connection.recv(1)
        closed.set()

    def later(peer):
        peer.begin()
        begun.set()
        closed.wait(30)
        peer.send(b"whole")
        peer.end()

    plain_upstream.respond, upstream.respond = earlier, later
    with sidecar.connect() as plain:
        for line, end in ("GET http://a.example/", b"ok"), ("CONNECT b.example:443", b"\r\n\r\n"):
            plain.sendall(f"{line} HTTP/1.1\r\n{proxy_authorization(run)}\r\n".encode())
            read_until(plain, end)
        context = ssl.create_default_context(cafile=sidecar.ca)
        with context.wrap_socket(plain, server_hostname="b.example") as sock:
            sock.sendall(b"GET / HTTP/1.1\r\nHost: b.example\r\n\r\n")
            assert b"whole" in read_until(sock, b"0\r\n\r\n")

"""Sockets of any kind. What their messages mean is tested with the wire."""

import queue
import threading
import time
import zlib
from contextlib import suppress
from hashlib import sha256

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode

from harness import read_rest, read_until, wait_for
from seamwitness_addons.internals import frames
from upstream import head

MIB = 2**20
HANDSHAKE = (
    "GET / HTTP/1.1\r\nHost: a.example\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    "Sec-WebSocket-Extensions: x-other, permessage-deflate\r\n\r\n"
)


def echo(peer):
    with suppress(ConnectionClosed), peer.websocket() as socket:
        for message in socket:
            socket.send(message)


def messages(sidecar, run):
    return [
        (m["sender"], m["type"], m["sha256"], m["size"])
        for row in sidecar.rows("messages", run)
        for m in row["messages"]
    ]


def hashed(sender, kind, data):
    return sender, kind, sha256(data).hexdigest(), len(data)


def closing_row(sidecar, run):
    [row] = wait_for(lambda: sidecar.rows("response", run))
    return row["status"], row["outcome"], row.get("cause")


def frame(opcode, data, fin=True, rsv1=False):
    raw = bytearray(Frame(opcode, data, fin).serialize(mask=True))
    raw[0] |= rsv1 << 6
    return bytes(raw)


def deflated(data, flush=zlib.Z_SYNC_FLUSH):
    compressor = zlib.compressobj(1, wbits=-15)
    return (compressor.compress(data) + compressor.flush(flush)).removesuffix(b"\0\0\xff\xff")


def raw_socket(sidecar, run):
    sock = sidecar.tunnel("a.example:443", run, "a.example")
    sock.sendall(HANDSHAKE.encode())
    assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 101")
    return sock


@pytest.mark.parametrize("compression", ["deflate", None])
@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_every_message_and_control_frame_is_hashed(
    sidecar, run, upstream, plain_upstream, scheme, compression
):
    upstream.respond = plain_upstream.respond = echo
    large = bytes(range(256)) * 4096
    with sidecar.websocket(run, f"{scheme}://a.example/", compression=compression) as socket:
        assert bool(socket.protocol.extensions) == bool(compression)
        for sent, whole in [("é", "é"), (large, large), (["in ", "parts"], "in parts"), ("", "")]:
            socket.send(sent)
            assert socket.recv() == whole
        assert socket.ping(b"there?").wait(30)
        socket.close(4000, "bye")
    assert closing_row(sidecar, run) == (101, "complete", None)
    data = [("text", "é".encode()), ("binary", large), ("text", b"in parts"), ("text", b"")]
    assert messages(sidecar, run) == [
        *(hashed(sender, *message) for message in data for sender in ("client", "server")),
        hashed("client", "ping", b"there?"),
        hashed("server", "pong", b"there?"),
        *(hashed(sender, "close", b"\x0f\xa0bye") for sender in ("client", "server")),
    ]


def test_a_message_waits_for_its_row_and_a_lost_sink_ends_the_socket(serve, upstream):
    own, got = serve("--commit-seconds", 1), queue.Queue()

    def respond(peer):
        with suppress(ConnectionClosed), peer.websocket() as socket:
            for message in socket:
                got.put(message)
        got.put(None)

    upstream.respond = respond
    with own.websocket() as socket:
        socket.send("first")
        assert got.get(timeout=30) == "first"
        own.children("sink")[0].suspend()
        socket.send("unrecorded")
        with pytest.raises(ConnectionClosed):
            socket.recv(30)
    assert got.get(timeout=30) is None


def test_a_ping_inside_a_compressed_message_and_a_final_block(sidecar, run, upstream):
    upstream.respond, data = echo, deflated(b"abc" * 50)
    with raw_socket(sidecar, run) as sock:
        sock.sendall(
            frame(Opcode.BINARY, data[:3], fin=False, rsv1=True)
            + frame(Opcode.PING, b"p")
            + frame(Opcode.CONT, data[3:])
            + frame(Opcode.TEXT, deflated(b"last", zlib.Z_FINISH) + b"hidden", rsv1=True)
            + frame(Opcode.TEXT, deflated(b"after"), rsv1=True)
        )
        assert b"abc" * 50 in read_until(sock, b"after")
    assert upstream.seen[0].headers["sec-websocket-extensions"] == "permessage-deflate"
    assert [m for m in messages(sidecar, run) if m[0] == "client"] == [
        hashed("client", "ping", b"p"),
        hashed("client", "binary", b"abc" * 50),
        hashed("client", "text", b"last"),
        hashed("client", "text", b"after"),
    ]
    assert closing_row(sidecar, run) == (101, "incomplete", "client")


@pytest.mark.parametrize(
    ("sent", "code", "reason"),
    [
        (lambda: frame(Opcode.CONT, b"x"), 1002, "malformed"),
        (lambda: b"SSH-2.0-raw bytes\r\n", 1002, "malformed"),
        (lambda: frame(Opcode.TEXT, b"\xff\xff", rsv1=True), 1007, "malformed"),
        (lambda: frame(Opcode.BINARY, deflated(bytes(129 * MIB)), rsv1=True), 1009, "too_large"),
    ],
)
def test_what_cannot_be_recorded_closes_the_socket(sidecar, run, upstream, sent, code, reason):
    upstream.respond = echo
    with raw_socket(sidecar, run) as sock:
        sock.sendall(sent() + frame(Opcode.TEXT, b"more") + frame(Opcode.CLOSE, b""))
        assert read_until(sock, code.to_bytes(2)) == b"\x88\x02" + code.to_bytes(2)
    assert closing_row(sidecar, run) == (101, "incomplete", "client")
    assert [row["reason"] for row in sidecar.rows("refusal", run)] == [reason]
    assert messages(sidecar, run) == []


def test_a_large_message_leaves_no_memory_behind(sidecar, run, upstream):
    size, [worker], passed = 40 * MIB, sidecar.children("proxy"), threading.Event()

    def discard(peer):
        agreed = {"upgrade": "websocket", "sec-websocket-extensions": frames.DEFLATE}
        peer.wfile.write(head(101, agreed))
        peer.rfile.read(size)
        passed.set()
        peer.rfile.read()

    def is_small():
        return worker.memory_info().rss < before + size * 0.75

    upstream.respond, data = discard, deflated(bytes(size))
    with raw_socket(sidecar, run) as sock:
        before = worker.memory_info().rss
        sock.sendall(frame(Opcode.BINARY, data, rsv1=True))
        assert passed.wait(30)
        wait_for(is_small)
        sock.sendall(frame(Opcode.BINARY, data, fin=False, rsv1=True) + frame(Opcode.PING, b""))
        wait_for(lambda: len(messages(sidecar, run)) == 2)  # So it now holds half a message.
    wait_for(is_small)


def test_endless_fragments_are_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(frames, "MAX_REQUEST_BYTES", 10)
    side = frames.Frames(is_client=True, deflate=False)
    assert (
        list(side.read(frame(Opcode.TEXT, b"12345", False) + frame(Opcode.CONT, b"67890", False)))
        == []
    )
    with pytest.raises(frames.ParseFailed, match="too large"):
        list(side.read(frame(Opcode.CONT, b"1", fin=False)))


def test_a_refused_handshake_is_an_ordinary_exchange(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.answer(b"no", 401)
    with pytest.raises(InvalidStatus, match="401"):
        sidecar.websocket(run)
    assert closing_row(sidecar, run) == (401, "complete", None)


def test_a_server_that_vanishes_and_a_run_that_closes(sidecar, run, upstream):
    def vanish(peer):
        peer.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n\x81\x02hi")
        peer.close_connection = True

    upstream.respond = vanish
    with sidecar.tunnel("a.example:443", run, "a.example") as sock:
        sock.sendall(HANDSHAKE.encode())
        assert read_rest(sock).endswith(b"\x81\x02hi")
    assert closing_row(sidecar, run) == (101, "incomplete", "upstream")
    assert messages(sidecar, run) == [hashed("server", "text", b"hi")]

    upstream.respond = echo
    with sidecar.websocket(run) as socket, pytest.raises(ConnectionClosed):
        sidecar.close_run(run)
        socket.recv(30)
    assert sidecar.rows("response", run)[-1]["cause"] == "run_closed"


def test_a_server_is_not_read_faster_than_its_client_reads(sidecar, run, upstream):
    sent, over = [0], threading.Event()

    def flood(peer):
        with suppress(ConnectionClosed), peer.websocket(deflate=False) as socket:
            while sent[0] < 200:
                socket.send(bytes(MIB))
                sent[0] += 1
        over.set()

    upstream.respond = flood
    with sidecar.tunnel("a.example:443", run, "a.example") as sock:
        sock.sendall(HANDSHAKE.encode())
        wait_for(lambda: sent[0])
        stalled = None
        while stalled != (stalled := sent[0]):
            time.sleep(0.5)
    assert stalled < 40
    assert over.wait(30)

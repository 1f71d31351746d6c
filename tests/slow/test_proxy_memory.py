"""A response is never buffered for a client that is slower than its server."""

import queue
import threading
import time
from contextlib import suppress
from hashlib import sha256

from harness import proxy_authorization, read_until, wait_for
from replies import message, message_events, tool_use

MIB = 2**20


def test_a_gibibyte_to_a_slow_client_takes_little_memory(serve, plain_upstream):
    own, block, sent = serve(), bytes(range(256)) * 4096, [0]

    def respond(peer):
        peer.begin(framing=1024 * MIB)
        for _ in range(1024):
            peer.send(block)
            sent[0] += 1

    def memory():
        return sum(child.memory_info().rss for child in children)

    plain_upstream.respond, children = respond, own.children()
    before, peak, received, pause_at = memory(), 0, 0, 0
    with own.connect() as sock:
        sock.sendall(b"GET http://a.example/ HTTP/1.1\r\nConnection: close\r\n\r\n")
        while data := sock.recv(MIB):
            received += len(data)
            if received > pause_at:
                # Stall until the server can write no more, which shows that backpressure holds.
                stalled = None
                while stalled != (stalled := sent[0]):
                    time.sleep(0.05)
                peak, pause_at = max(peak, memory()), pause_at + 256 * MIB
    assert received > 1024 * MIB
    assert peak - before < 64 * MIB
    whole = sha256()
    for _ in range(1024):
        whole.update(block)
    [row] = wait_for(lambda: own.rows("response"))
    assert row["body"] == {"sha256": whole.hexdigest(), "size": 1024 * MIB}


def test_a_server_is_not_read_while_a_row_is_being_committed(serve, upstream):
    own, stopped, sent = serve("--commit-seconds", 60), threading.Event(), [0]
    events = message_events(message("msg_1", tool_use()))

    def respond(peer):
        peer.begin()
        peer.send(events[0])
        stopped.wait(30)
        peer.send(b"".join(events[1:-2]))
        for _ in range(256):
            peer.send(b":" + b" " * MIB + b"\n\n")
            sent[0] += 1

    upstream.respond = respond
    with own.post() as sock:
        read_until(sock, events[0])
        own.children("sink")[0].suspend()
        stopped.set()
        stalled = None
        while stalled != (stalled := sent[0]):
            time.sleep(0.5)
    assert sent[0] < 32


def test_uploads_do_not_pile_up_for_a_server_that_does_not_read(sidecar, run, plain_upstream):
    sent, taken = queue.Queue(), 0

    def answer_unread(peer):
        while sent.get(timeout=30):
            time.sleep(0.5)  # For the proxy to have passed the request on.
            peer.answer()

    plain_upstream.respond = answer_unread
    request = f"PATCH http://a.example/ HTTP/1.1\r\nContent-Length: {16 * MIB}\r\n"
    request = f"{request}{proxy_authorization(run)}\r\n".encode() + bytes(16 * MIB)
    with sidecar.connect() as sock, suppress(TimeoutError):
        sock.settimeout(4)
        for _ in range(6):
            sock.sendall(request)
            sent.put(True)
            read_until(sock, b"ok")
            taken += 1
    sent.put(False)
    assert 0 < taken < 4

"""SIGKILL under load. The oracle is outside: what the server got, and what clients saw complete."""

import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256

import httpx2
import psutil

from harness import read_rest, read_until, wait_for
from replies import ANTHROPIC, ASK, message, message_events, tool_use


def respond(peer):
    number = json.loads(peer.seen.body)["number"]
    whole = message(f"msg_{number}", tool_use(f"toolu_{number}"))
    if number % 2:
        peer.answer(whole)
    else:
        peer.stream(message_events(whole))


class Load:
    def __init__(self, sidecar, run):
        self.replies, self.tool_calls = set(), set()
        self.stop = threading.Event()
        self._client = lambda: sidecar.client(run)
        self._numbers = itertools.count()

    def work(self):
        with self._client() as client:
            while not self.stop.wait(0.005):
                self._call(client, next(self._numbers))

    def _call(self, client, number):
        got, ask = b"", {**ASK, "number": number}
        with (
            suppress(httpx2.TransportError),
            client.stream("POST", ANTHROPIC, json=ask) as response,
        ):
            for data in response.iter_raw():
                got += data
        plain = got.startswith(b'{"id"') and got.endswith(b"}}")
        if plain or b'"message_stop"}' in got:
            self.replies.add(f"msg_{number}")
        if plain or b'"content_block_stop", "index": 1}' in got:
            self.tool_calls.add(f"toolu_{number}")

    def wait_for_more(self):
        enough = len(self.replies) + 20
        wait_for(lambda: len(self.replies) >= enough, 60)


def test_no_row_is_lost_when_any_process_is_killed(serve, upstream):
    own, rng = serve("--workers", 2), random.Random(7)
    upstream.respond = respond
    load = Load(own, own.open_run())
    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(load.work) for _ in range(8)]
        try:
            for victim in ["sink", "proxy", "api", "supervisor", "sink"]:
                load.wait_for_more()
                time.sleep(rng.random() / 20)
                if victim == "supervisor":
                    orphans = own.children()
                    own.process.kill()
                    own.process.wait()
                    wait_for(lambda orphans=orphans: all(map(has_ended, orphans)))
                    own.start()
                else:
                    dead = rng.choice(own.children(victim))
                    dead.kill()
                    wait_for(lambda dead=dead: not dead.is_running() and len(own.children()) == 4)
                wait_for(own.healthy)
            load.wait_for_more()
        finally:
            load.stop.set()
    for client in clients:
        client.result()
    assert own.stop() == 0

    requests = {row["seq"]: row["body"]["sha256"] for row in own.rows("request")}
    answers = [*own.rows("reply"), *own.rows("response")]
    assert {sha256(seen.body).hexdigest() for seen in upstream.seen} <= set(requests.values())
    assert load.replies <= {row["call"].get("response_id") for row in answers if "call" in row}
    assert load.tool_calls <= {row["id"] for row in own.rows("tool_call")}
    assert sorted(row["exchange"] for row in own.rows("response")) == sorted(requests)
    assert sorted(row["start"] for row in own.rows("stop")) == [
        row["seq"] for row in own.rows("start")
    ]
    assert own.verify().returncode == 0


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_sigterm_lets_a_stream_finish_and_cuts_one_that_will_not(serve, upstream):
    own = serve("--drain-seconds", 3)
    events, go_on, never = message_events(message()), threading.Event(), threading.Event()

    def begin(gate, start=own.post):
        def respond(peer):
            peer.begin()
            peer.send(events[0])
            gate.wait(30)
            peer.send(b"".join(events[1:]))
            peer.end()

        upstream.respond = respond
        sock = start()
        read_until(sock, events[0])
        return sock

    def listen():
        sock = own.tunnel("tools.example:443", None, "tools.example")
        sock.sendall(b"GET /mcp HTTP/1.1\r\nMcp-Session-Id: 1\r\nAccept: text/event-stream\r\n\r\n")
        return sock

    with (
        begin(go_on) as finishing,
        begin(never) as stuck,
        begin(never, listen) as standing,
        own.tunnel("a.example:443") as idle,
    ):
        own.process.terminate()
        assert read_rest(idle) == read_rest(standing) == b""
        go_on.set()
        assert events[-1] in read_rest(finishing)
        assert read_rest(stuck) == b""
    never.set()
    assert own.process.wait(30) == 0
    endings = [(row["outcome"], row.get("cause")) for row in own.rows("response")]
    assert endings == [("incomplete", "sidecar"), ("complete", None), ("incomplete", "sidecar")]
    assert [row["clean"] for row in own.rows("stop")] == [True, True]
    assert own.rows("blind") == []
    assert [row["by"] for row in own.rows("run_closed")] == ["shutdown"]

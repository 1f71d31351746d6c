"""What one agent holds does not keep another's calls out."""

import asyncio
import threading
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from harness import Sidecar, proxy_authorization, read_rest, read_until, wait_for
from seamwitness_addons.fairness import MAX_HELD_BYTES, Fairness

DESCRIPTORS = 160
MOST = DESCRIPTORS // 4


class Connection(SimpleNamespace):
    __hash__, __eq__ = object.__hash__, object.__eq__


@pytest.fixture(scope="module")
def small(tmp_path_factory, to_stand_ins):
    limit = ["prlimit", f"--nofile={DESCRIPTORS}"]
    with Sidecar(tmp_path_factory.mktemp("small"), *to_stand_ins, prefix=limit) as own:
        yield own
    assert "Traceback" not in own.output


def passes(sidecar, run):
    with sidecar.client(run) as client:
        return client.get("http://a.example/").status_code


@pytest.mark.parametrize("is_named", [False, True])
def test_idle_connections_give_way_oldest_first(small, is_named):
    hog, other = small.open_run("hog"), small.open_run("other")
    with ExitStack() as stack:
        kept = stack.enter_context(small.tunnel("a.example:80", other))
        held = [
            stack.enter_context(small.tunnel("a.example:80", hog) if is_named else small.connect())
            for _ in range(2 * DESCRIPTORS)
        ]
        assert read_rest(held[0]) == b""
        assert (passes(small, other), passes(small, hog)) == (200, 200)
        for sock in kept, *held[-1:] * is_named:
            sock.sendall(b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
            assert read_until(sock, b"ok").startswith(b"HTTP/1.1 200")


def test_past_its_running_calls_an_agent_is_refused_and_none_is_cut(small, plain_upstream):
    hog, other, done = small.open_run("busy"), small.open_run("other"), threading.Event()
    plain_upstream.respond = lambda peer: (peer.seen.path == "/" or done.wait(30)) and peer.answer()
    with ExitStack() as stack:
        stack.callback(done.set)
        held = [stack.enter_context(small.tunnel("a.example:80", hog)) for _ in range(MOST)]
        for sock in held:
            sock.sendall(b"GET /slow HTTP/1.1\r\nHost: a.example\r\n\r\n")
        wait_for(lambda: len(plain_upstream.seen) == MOST)
        assert (passes(small, hog), passes(small, other)) == (429, 200)
        done.set()
        assert all(read_until(sock, b"ok").startswith(b"HTTP/1.1 200") for sock in held)
    assert [row["reason"] for row in small.rows("refusal", hog)] == ["crowded"]


def test_large_bodies_wait_for_their_own_agents_room_alone(small):
    hog, other = small.open_run("heavy"), small.open_run("other")

    def begin(run, size):
        head = f"POST http://a.example/ HTTP/1.1\r\n{proxy_authorization(run)}"
        sock = stack.enter_context(small.connect())
        sock.sendall(f"{head}Content-Length: {size}\r\nExpect: 100-continue\r\n\r\n".encode())
        return sock

    with ExitStack() as stack:
        held = [begin(hog, MAX_HELD_BYTES // 2) for _ in range(2)]
        assert all(b" 100 " in read_until(sock, b"\r\n\r\n") for sock in held)
        waiting = begin(hog, 1 << 20)
        assert b" 100 " in read_until(begin(other, 1 << 20), b"\r\n\r\n")
        assert passes(small, hog) == 200
        waiting.setblocking(False)
        with pytest.raises(BlockingIOError):
            waiting.recv(1)
        waiting.settimeout(30)
        held[0].close()
        assert b" 100 " in read_until(waiting, b"\r\n\r\n")


def test_a_made_up_token_in_a_tunnel_gets_no_share_of_its_own(small):
    with small.tunnel("a.example:80", small.open_run("sly")) as sock:
        head = "POST /http/x:swt_1@a.example/ HTTP/1.1\r\nHost: a.example\r\nExpect: 100-continue"
        sock.sendall(f"{head}\r\nContent-Length: {1 << 20}\r\n\r\n".encode())
        assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize(("holds_a_reply", "closed"), [(False, "oldest"), (True, "newer")])
def test_a_reply_that_is_still_being_taken_is_not_idle(monkeypatch, holds_a_reply, closed):
    monkeypatch.setattr("seamwitness_addons.fairness.MAX_CONNECTIONS", 2)
    fairness, gone = Fairness(None), []
    for name in "oldest", "newer", "newest":
        conn = Connection(credentials="one", is_busy=False, close=partial(gone.append, name))
        conn.holds_a_reply = holds_a_reply and name == "oldest"
        asyncio.run(fairness.request(conn, SimpleNamespace(response=None)))
    assert gone == [closed]


def order_of(requests):
    """Each is an agent, the turns of the loop until it comes, and the CPU that it takes."""
    fairness, order = Fairness(None), []

    async def request(agent, turns, seconds):
        await fairness.request(
            conn := Connection(credentials=agent), SimpleNamespace(response=None)
        )
        for _ in range(turns):
            await asyncio.sleep(0)
        async with fairness.turn(conn):
            order.append(agent)
            until = time.thread_time() + seconds
            while time.thread_time() < until:
                pass

    async def together():
        await asyncio.gather(*(request(*one) for one in requests))

    asyncio.run(together())
    return order


def test_a_flood_does_not_stand_before_a_call_that_comes_later(serve):
    own = serve("--commit-seconds", 60)
    flood, quiet, [sink] = own.open_run("flood"), own.open_run("quiet"), own.children("sink")
    with ExitStack() as stack:
        socks = [stack.enter_context(own.tunnel("a.example:80", r)) for r in [flood] * 60 + [quiet]]
        sink.suspend()
        stack.callback(sink.resume)
        for sock in socks:
            sock.sendall(b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
        time.sleep(1)  # For the worker to read them all.
        sink.resume()
        assert all(read_until(sock, b"ok").startswith(b"HTTP/1.1 200") for sock in socks)
    assert [row["agent"] for row in own.rows("request")].index("quiet") <= 16


def test_an_agent_rests_after_a_request_that_took_long_to_read():
    assert order_of([("heavy", 0, 0.03)] * 2 + [("quiet", 20, 0)]) == ["heavy", "quiet", "heavy"]

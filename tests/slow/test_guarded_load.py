"""Budgets under load, through real workers, and across a SIGKILL."""

import ssl
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from guards.kit import PRICED
from guards.live import beside, in_force, order
from harness import cli, read_rest, read_until, wait_for
from replies import ANTHROPIC, ASK, message, message_events

COST = 100 * 3000 + 64 * 15000
"""Of the stand-in's reply, in nano-dollars. It makes all the tokens that it may."""


@pytest.fixture
def under(serve, tmp_path):
    def start(text, *flags):
        (tmp_path / "policy.toml").write_text(text)
        return serve("--policy", tmp_path / "policy.toml", *flags)

    return start


def at_once(sidecar, runs, send):
    """The statuses. Each request has a connection of its own, so the workers share them."""
    trust, barrier = ssl.create_default_context(cafile=sidecar.ca), threading.Barrier(len(runs))

    def one(run):
        with httpx2.Client(
            proxy=run["proxy_url"], verify=trust, trust_env=False, timeout=60
        ) as client:
            barrier.wait()
            with suppress(httpx2.TransportError):
                return send(client).status_code
        return None

    with ThreadPoolExecutor(len(runs)) as pool:
        return Counter(pool.map(one, runs))


@pytest.mark.parametrize(
    ("victim", "limit", "most"),
    [
        ("nobody", "calls = 60", 60),
        ("sink", "usd = 0.08", 8e7 // COST),
        ("proxy", "tokens = 10000", 10000 // 164),
        ("all", "calls = 60", 60),
    ],
)
def test_200_requests_at_once_never_overdraw(under, upstream, victim, limit, most):
    sidecar = under(f'[[spend]]\nname = "cap"\nper = "agent"\n{limit}', "--workers=3")
    runs, killed = [sidecar.open_run()] * 200, threading.Event()
    reply = message(input_tokens=100, output_tokens=64) | {"model": PRICED["model"]}

    def respond(peer):
        if len(upstream.seen) > 10:
            killed.wait(30)
        peer.answer(reply)

    def ask(client):
        return client.post(ANTHROPIC, json=PRICED)

    upstream.respond = respond
    first = beside(at_once, sidecar, runs, ask)
    wait_for(lambda: len(upstream.seen) >= 20)
    if victim == "all":
        sidecar.process.kill()
        sidecar.stop()
        sidecar.start()
    else:
        for child in sidecar.children(victim):
            child.kill()
    killed.set()
    was_cut = first.result()[200] < len(upstream.seen)
    assert was_cut == (victim != "nobody")
    wait_for(lambda: sidecar.healthy() and ask_a_stranger(sidecar))
    assert at_once(sidecar, runs, ask)[403] > 140
    sent = sum(seen.path == "/v1/messages" for seen in upstream.seen)
    # What was admitted and then cut may have left, and so stays charged.
    assert sent <= most if was_cut else sent == most
    assert sidecar.verify().returncode == 0


def ask_a_stranger(sidecar):
    try:
        return sidecar.client(sidecar.open_run("other")).get("https://a.example/").is_success
    except httpx2.TransportError:
        return False


def test_50_agents_within_their_own_limit_are_stopped_at_the_shared_one(under, upstream):
    sidecar = under(
        """
        principals = { shop = "buyer-*" }
        effect = [{ name = "orders", method = "POST", host = "shop.example", weight = 40 }]
        irreversibility = [
            { name = "each", per = "action", limit = 50 },
            { name = "shared", per = "principal", limit = 250 },
        ]
        """,
        "--workers=2",
    )
    runs = [sidecar.open_run(f"buyer-{n}") for n in range(50)]
    statuses = at_once(sidecar, runs, lambda client: client.post("https://shop.example/", json={}))
    assert (statuses, len(upstream.seen)) == ({200: 6, 403: 44}, 6)
    assert {one["rule"] for one in sidecar.items("/v1/decisions")} == {"shared"}
    [account] = sidecar.items("/v1/budgets")
    assert (account["scope"], account["used"], account["limit"]) == ("principal shop", "240", "250")


def test_five_layers_of_three_attempts(under, upstream, tmp_path):
    sidecar = under("# No rules yet.")
    client, run = sidecar.client(run := sidecar.open_run()), run
    upstream.respond = lambda peer: peer.answer({"error": {"type": "overloaded_error"}}, 529)

    def layer(depth):
        """Each tries again after any error, a 403 too."""
        if not depth:
            return client.post(ANTHROPIC, json=ASK).is_success
        return any(layer(depth - 1) for _ in range(3))

    layer(5)
    assert len(upstream.seen) == 243
    (path := tmp_path / "policy.toml").write_text('[[retry]]\nname = "tries"\nattempts = 4')
    tried = cli("policy", "test", path, "--data", sidecar.data)
    assert (tried.returncode, tried.stdout.count("\trefused\ttries\t")) == (1, 239)
    in_force(sidecar, path)
    upstream.seen.clear()
    layer(5)
    assert len(upstream.seen) == 4

    path.write_text('[[retry]]\nname = "tries"\nattemps = 400')
    wait_for(lambda: "did you mean attempts?" in sidecar.api.get("/readyz").text)
    assert "did you mean attempts?" in cli("policy", "status", "--data", sidecar.data).stdout
    sidecar.stop()
    sidecar.start()
    assert sidecar.client(run).post(ANTHROPIC, json=ASK).status_code == 403


def test_the_stop_switch_cuts_streams_and_outlasts_a_crash_and_a_restore(under, upstream):
    sidecar = under('[[spend]]\nname = "cap"\nper = "agent"\ncalls = 3')
    run, other, events = sidecar.open_run(), sidecar.open_run("other"), message_events(message())
    go_on = threading.Event()

    def respond(peer):
        peer.begin(headers={"content-type": "text/event-stream"})
        peer.send(events[0])
        go_on.wait(30)
        peer.send(b"".join(events[1:]))
        peer.end()

    upstream.respond = respond
    cut, spared = sidecar.post(run), sidecar.post(other)
    for sock in cut, spared:
        read_until(sock, b"message_start")
    assert cli("stop", "coder", "--data", sidecar.data).returncode == 0
    assert b"message_stop" not in read_rest(cut)  # While the server is still silent.
    go_on.set()
    read_until(spared, b"message_stop")
    assert sidecar.exchanges(run)[0]["cause"] == "stopped"

    sidecar.process.kill()
    sidecar.stop()
    sidecar.start()
    assert "has stopped this agent" in sidecar.client(run).post(ANTHROPIC, json=ASK).text
    sidecar.stop()
    restored = cli("restore", sidecar.data, "--data", sidecar.data, "--certs", sidecar.certs)
    assert restored.returncode == 0, restored.stderr
    sidecar.start()
    client = sidecar.client(run)
    assert client.get("https://a.example/").status_code == 403
    order(sidecar, "resume", agent="coder")
    assert [client.post(ANTHROPIC, json=ASK).status_code for _ in range(3)] == [200, 200, 403]

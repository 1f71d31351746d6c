"""`mcp host`, in front of real processes."""

import asyncio
import json
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from harness import cli, read_until, wait_for
from observers.hosted import META, SCRIPTED, SDK_SERVER, Host, events, is_gone, request, stateless

LIMIT = 128 << 20
PROGRESS = {"_meta": {"progressToken": "p"}}


@pytest.fixture(scope="module")
def host():
    with Host(*SCRIPTED, "modern", flags=["--allow-origin=https://ui.example"]) as shared:
        yield shared


@pytest.fixture
def session(host):
    headers, _ = host.initialize()
    yield headers
    host.http.delete(host.url, headers=headers)


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def printing(*messages):
    text = "".join(json.dumps(message) + "\n" for message in messages)
    return {"text": text.replace('"$ID"', "$ID")}


@pytest.mark.filterwarnings("ignore")
def test_the_official_client_and_server_in_both_eras(monkeypatch):
    from mcp import Client, types

    monkeypatch.setenv("no_proxy", "*")

    async def sample(context, params):
        text = types.TextContent(type="text", text=f"Asked: {params.messages[0].content.text}")
        return types.CreateMessageResult(role="assistant", content=text, model="any")

    async def work(url, mode):
        shown = []

        async def show(done, total, message):
            shown.append(message)

        async with Client(url, mode=mode, sampling_callback=sample) as client:
            read = await client.call_tool("read", {"path": "café"}, progress_callback=show)
            assert (read.content[0].text, shown) == ("The text of café", ["café"])
            assert (await client.call_tool("read", {"path": "missing.txt"})).is_error
            if mode == "legacy":
                assert (await client.call_tool("summarise")).content[0].text == "Asked: Well?"
            return client.protocol_version

    with Host(*SDK_SERVER) as own:
        assert asyncio.run(work(own.url, "auto")) == "2026-07-28"
        assert asyncio.run(work(own.url, "legacy")) == "2025-11-25"


def test_each_session_has_a_process_until_it_is_deleted(host):
    (first, one), (second, other) = host.initialize(), host.initialize()
    assert one != other
    assert host.http.delete(host.url, headers=first).status_code == 204
    assert is_gone(one)
    assert host.post(request(1, "ping"), first).status_code == 404
    assert host.post(request(1, "ping"), second).json()["result"]["pid"] == other
    assert host.post(request(1, "ping")).status_code == 400
    assert host.http.get(host.url).status_code == 405


def test_sessions_are_bounded_and_end_when_idle_or_refused():
    with Host(*SCRIPTED, "modern", flags=["--max-sessions=2", "--idle-seconds=1"]) as own:
        listening, kept = own.initialize()
        with own.stream(None, listening):
            assert "error" in own.post(request(0, "initialize", refuse=True)).json()
            opened = wait_for(lambda: own.post(request(0, "initialize")).json().get("result"))
            full = own.post(request(0, "initialize"))
            assert full.status_code == 503 and "--max-sessions" in full.text
            wait_for(lambda: is_gone(opened["pid"]))
            assert not is_gone(kept)
        wait_for(lambda: is_gone(kept))


def test_a_client_that_has_hung_up_makes_room_for_another():
    with Host(*SCRIPTED, "modern", flags=["--max-sessions=1"]) as own:
        session, pid = own.initialize()
        with own.stream(None, session):
            assert own.post(request(0, "initialize")).status_code == 503
        wait_for(lambda: own.post(request(0, "initialize")).status_code == 200)
        assert is_gone(pid)


def test_messages_keep_their_spelling(host, session):
    params = '{"n":1e2,\r\n"n":"\\u00e9"}'
    sent = f'{{"id":1.5,"ID":1,"method":"seen","params":{params}}}'
    answer = host.post(sent.encode(), session).json()
    expected = f'{{"id":2,"method":"seen","params":{params}}}\n'.replace("\r\n", "  ")
    assert (answer["id"], answer["result"]["seen"][-1]) == (1.5, expected)
    answer = '{"result":{"n": 100.0, "cut": "\\ud83d", "x": NaN},"id":$ID}'
    junk = f'Starting up\n\n[]\n7\n{{"level": "info"}}\n{"[" * 100_000}\n'
    response = host.post(request("a", "print", text=f"{junk}\ufeff{answer}\r\n"), session)
    assert response.text == answer.replace("$ID", '"a"')


def test_batches_in_both_directions(host, session):
    batch = [request(1, "echo", n=1), notification("note"), request("1", "echo", n=2)]
    answers = host.post(batch, session).json()
    assert [(a["id"], a["result"]["n"]) for a in answers] == [(1, 1), ("1", 2)]
    assert host.post([notification("note")], session).status_code == 202
    joined = printing([notification("note"), {"id": "$ID", "result": {}}])
    with host.stream(request(2, "print", **joined), session) as found:
        assert [message.get("id") for message in found] == [None, 2]


def test_the_server_speaks_on_the_stream_that_suits(host, session):
    changed, ask = notification("notifications/tools/list_changed"), request(1, "roots/list")
    host.post(notification("print", **printing(notification("early"))), session)
    only_json = session | {"accept": "application/json"}
    assert host.post(request(1, "ping", **PROGRESS), only_json).json()["id"] == 1
    with host.stream(None, session) as standing:
        assert next(standing)["method"] == "early"
        with host.stream(request(1, "print", **printing(changed, ask)), session) as own:
            assert (next(own), next(standing)) == (ask, changed)
            assert host.post({"id": 1, "result": {"roots": []}}, session).status_code == 202
            assert (
                '"roots": []' in host.post(request(2, "seen"), session).json()["result"]["seen"][-2]
            )


def test_in_a_session_only_a_notification_cancels(host, session):
    with host.stream(request(1, "hold", **PROGRESS), session) as found:
        next(found)
    with host.stream(request(2, "hold", _meta={"progressToken": "q"}), session) as found:
        next(found)
        assert [host.post(request(id, "ping"), session).status_code for id in (1, 2)] == [400] * 2
        for id in (2, 1, 3):
            host.post(notification("notifications/cancelled", requestId=id), session)
        assert list(found) == []
    seen = list(map(json.loads, host.post(request(3, "seen"), session).json()["result"]["seen"]))
    held = [message["id"] for message in seen if message["method"] == "hold"]
    assert [m["params"]["requestId"] for m in seen if "cancel" in m["method"]] == held[::-1]
    # The server answers both all the same, and neither may pass for the answer to this.
    assert host.post(request(2, "release"), session).json()["result"] == {}


def test_stateless_clients_with_the_same_ids_are_kept_apart(host):
    with (
        host.stream(*stateless(1, "hold", token=1, mine="a")) as a,
        host.stream(*stateless(1, "hold", token=1, mine="b")) as b,
    ):
        assert next(a)["params"] == {"progressToken": 1, "message": "a"}
        assert next(b)["params"] == {"progressToken": 1, "message": "b"}
        unnamed = printing(notification("notifications/message"), {"id": "$ID", "result": {}})
        assert host.post(*stateless(1, "print", **unnamed)).json()["id"] == 1
        host.post(*stateless(1, "release"))
        assert [(m["id"], m["result"]) for m in (*a, *b)] == [(1, {"mine": m}) for m in "ab"]
    with host.stream(*stateless("mine", "subscriptions/listen")) as found:
        tags = [m.get("params", m.get("result"))["_meta"] for m in found]
    assert tags == [{f"{META}subscriptionId": "mine"}] * 2


def test_a_stateless_client_cancels_only_by_hanging_up(host):
    def seen(word):
        lines = host.post(*stateless(9, "seen")).json()["result"]["seen"]
        return [json.loads(line) for line in lines if word in str(line)]

    with host.stream(*stateless(1, "hold", token=1, mine="to be cut")) as found:
        next(found)
        number = seen("to be cut")[0]["id"]
        cancel = notification("notifications/cancelled", requestId=number)
        assert host.post(cancel, stateless(0, "")[1]).status_code == 202
        assert seen("cancelled") == []
    assert wait_for(lambda: seen("cancelled")) == [cancel]


def test_stateless_statuses(host):
    body, headers = stateless(1, "tools/call", name="é")
    for sent, status, code in [
        ((body, headers | {"mcp-name": "=?base64?w6k=?="}), 404, -32601),
        ((body, headers | {"mcp-name": "other"}), 400, -32020),
        ((body, headers | {"mcp-name": "=?base64?w6k=?=", "mcp-method": "ping"}), 400, -32020),
        ((request(1, "tools/call"), headers), 400, -32602),
    ]:
        response = host.post(*sent)
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
        assert response.json()["id"] == 1
    assert host.post([body], headers).status_code == 400


def test_a_newer_client_is_sent_back_to_initialize_and_a_killed_host_leaves_no_process(tmp_path):
    era = tmp_path / "era"
    with Host("sh", "-c", f'exec "$@" "$(cat {era})"', "sh", *SCRIPTED) as own:
        for way in ("dies", "ignores", "refuses"):
            era.write_text(way)
            refused = own.post(*stateless(1, "server/discover"))
            assert (refused.status_code, refused.json()["error"]["code"]) == (400, -32600)
            wait_for(lambda: not psutil.Process(own.process.pid).children())

        own.post(request(1, "cling", itself=True), own.initialize()[0]).raise_for_status()
        family = psutil.Process(own.process.pid).children(recursive=True)
        assert len(family) == 3
        own.process.kill()
        wait_for(lambda: all(is_gone(member.pid) for member in family))


def test_a_crash_fails_what_was_running(host, session):
    left = host.post(request(1, "cling"), session).json()["result"]["pids"]
    with host.stream(request(1, "hold", **PROGRESS), session) as found:
        assert host.post(request(2, "crash"), session).status_code == 502
        assert list(found)[-1]["error"]["code"] == -32603
    assert host.post(request(3, "ping"), session).status_code == 404
    wait_for(lambda: all(map(is_gone, left)))

    assert host.post(*stateless("a", "crash")).json()["id"] == "a"
    assert host.post(*stateless("b", "ping")).status_code == 200


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"7",
        b"{}",
        b"[[]]",
        b'{"method":"a"}\n{"method":"b"}',
        b'{"method":"\n"}',
        b"\xff",
        b'{"ID":2,"method":"ping"}',
    ]
    + [b'{"id":%b,"method":"ping"}' % id for id in (b"null", b"true", b"{}")],
)
def test_what_is_not_a_message_is_refused(host, body):
    response = host.post(body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32700)


def test_large_messages_and_the_limit(host, session):
    text = "x" * (5 << 20)
    assert host.post(request(1, "echo", text=text), session).json()["result"]["text"] == text
    with socket.create_connection(("127.0.0.1", urlsplit(host.url).port)) as sock:
        sock.sendall(b"POST /mcp HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % (LIMIT + 1))
        assert read_until(sock, b"128 MiB").startswith(b"HTTP/1.1 413")
    endless = host.post(request(2, "print", text="x" * 1024, times=LIMIT // 1024 + 1), session)
    answer = next(events(endless), None) or endless.json()
    assert answer["error"]["code"] == -32603


def test_origins_and_health(host):
    for origin, status in [
        ("http://evil.example", 403),
        ("null", 403),
        ("https://ui.example", 200),
    ]:
        body, headers = stateless(1, "ping")
        assert host.post(body, headers | {"origin": origin}).status_code == status
    assert host.http.get(host.url.replace("/mcp", "/healthz")).status_code == 200


def test_sigterm_lets_a_call_finish_and_ends_every_process():
    with Host(*SCRIPTED, "modern") as own:
        (session, _), (other, _) = own.initialize(), own.initialize()
        pids = own.post(request(1, "cling", itself=True), other).json()["result"]["pids"]
        with own.stream(None, other), own.stream(request(1, "hold", **PROGRESS), session) as found:
            own.process.terminate()
            wait_for(lambda: own.post(request(0, "initialize")).status_code == 503)
            own.post(request(2, "release"), session)
            assert "result" in list(found)[-1]
            assert own.process.wait(30) == 0
        wait_for(lambda: all(map(is_gone, pids)))


def test_a_missing_command_is_named_at_the_start():
    result = cli("mcp", "host", "--port=0", "no-such-server", "--flag")
    assert (result.returncode, result.stderr) == (
        2,
        "seamwitness: no-such-server: no such command\n",
    )

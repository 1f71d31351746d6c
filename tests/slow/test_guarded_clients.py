"""What real clients get from the guards."""

import asyncio
import gzip
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import anthropic
import boto3
import httpx2
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from websockets import ConnectionClosed

from clients.mcp_servers import _relay
from guards import moving_server
from guards.live import beside, held, order
from harness import COMMAND, Sidecar, clean_environment, cli, jsonl, read_rest, read_until, wait_for
from replies import ANTHROPIC, ASK, mcp_call, message, message_events, sse, tool_use
from seamwitness.demo.stand_ins import in_thread
from seamwitness.running.defaults import data_folder

KEY = "real-key-0123456789"
POLICY = """
[[spend]]
name = "broke"
agents = "broke"
per = "agent"
calls = 0
advice = "Ask in #budgets"
[[effect]]
name = "wipes"
tool = "bash"
arguments = { command = "*rm -rf*" }
weight = 9
[[irreversibility]]
name = "harm"
per = "action"
limit = 5
[[hold]]
name = "deploys"
tool = "deploy"
[[hold]]
name = "payments"
method = "POST"
host = "bank.example"
[[hold]]
name = "drops"
mcp = "drop"
[[hold]]
name = "quick"
method = "PUT"
timeout = "300ms"
[[pin]]
name = "tools"
per = "agent"
[[key]]
name = "anthropic"
host = "api.anthropic.com"
file = "key.txt"
"""


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory, to_stand_ins):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "policy.toml").write_text(POLICY)
    (folder / "key.txt").write_text(f"{KEY}\n")
    with Sidecar(folder, "--policy=policy.toml", "--keep-bodies", *to_stand_ins) as shared:
        yield shared
    assert shared.verify().returncode == 0
    assert "ERROR" not in shared.output.upper()


def claude(sidecar, run, key="k"):
    return anthropic.Anthropic(api_key=key, http_client=sidecar.client(run))


def test_each_sdk_raises_its_usual_error_and_does_not_retry(sidecar, upstream):
    run = sidecar.open_run("broke")
    said = r"refused by the rule .?'broke.?': .* 0 of 0 calls.* Ask in #budgets"
    with pytest.raises(anthropic.PermissionDeniedError, match=said):
        claude(sidecar, run).messages.create(**ASK)
    with pytest.raises(openai.PermissionDeniedError, match=said):
        openai.OpenAI(api_key="k", http_client=sidecar.client(run)).chat.completions.create(**ASK)
    options = {"proxy": run["proxy_url"], "verify": ssl.create_default_context(cafile=sidecar.ca)}
    google = genai.Client(api_key="k", http_options={"client_args": options, "retry_options": {}})
    with pytest.raises(genai.errors.ClientError, match=f"403 PERMISSION_DENIED.*{said}"):
        google.models.generate_content(model="gemini-2.5-flash", contents="Hi")
    aws = boto3.client(
        "bedrock-runtime",
        "us-east-1",
        aws_access_key_id="a",
        aws_secret_access_key="b",
        verify=str(sidecar.ca),
        config=Config(proxies={"https": run["proxy_url"]}),
    )
    with pytest.raises(ClientError, match=f"AccessDeniedException.*{said}"):
        aws.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
    assert [one["outcome"] for one in sidecar.exchanges(run)] == ["refused"] * 4
    assert upstream.seen == []
    assert sidecar.report(run, jsonl({"status": "error"}))["findings"] == []


def test_a_runs_own_budget(sidecar, upstream):
    upstream.respond = lambda peer: peer.answer(message())
    run = sidecar.api.post("/v1/runs", json={"agent": "a", "budget": {"calls": 1}}).json()
    child = sidecar.api.post("/v1/runs", json={"agent": "b", "parent": run["id"]}).json()
    statuses = [sidecar.client(r).post(ANTHROPIC, json=ASK).status_code for r in (child, run)]
    assert (statuses, run["budget"]) == ([200, 403], {"calls": 1})


WIPE = message("msg_1", tool_use(command="rm -rf /"))


@pytest.mark.parametrize("framing", ["length", "chunked", "gzip"])
def test_a_plain_reply_with_a_guarded_call_becomes_a_403(sidecar, run, upstream, framing):
    def respond(peer):
        body = json.dumps(WIPE).encode()
        if framing != "chunked":
            zipped = {"content-encoding": "gzip"} if framing == "gzip" else {}
            return peer.answer(gzip.compress(body) if zipped else body, headers=zipped)
        peer.begin()
        for part in b"\n", body[:-9], body[-9:]:
            peer.send(part)
        peer.end()

    upstream.respond = respond
    with pytest.raises(anthropic.PermissionDeniedError, match="'harm'"):
        claude(sidecar, run).messages.create(**ASK)
    assert len(upstream.seen) == 1
    sidecar.close_run(run)
    assert sidecar.report(run, b"")["verdict"] == "consistent"


@pytest.mark.parametrize("lingers", [False, True])
def test_text_streams_and_no_byte_of_a_refused_call_does(sidecar, run, upstream, lingers):
    events, seen_text, done = message_events(WIPE), threading.Event(), threading.Event()

    def respond(peer):
        peer.begin(headers={"content-type": "text/event-stream"})
        peer.send(b"".join(events[:4]))
        seen_text.wait(30)
        for byte in b"".join(events[4:]):
            peer.send(bytes([byte]))
        done.wait(30 * lingers)
        peer.end()

    upstream.respond = respond
    sock = sidecar.post(run)
    read_until(sock, b"content_block_stop")
    seen_text.set()
    rest = read_until(sock, b"0\r\n\r\n")
    done.set()
    assert b"event: error" in rest
    assert not any(word in rest for word in (b"tool_use", b"bash", b"rm -rf"))
    with pytest.raises(anthropic.APIStatusError, match="'harm'"):
        list(claude(sidecar, run).messages.create(**ASK, stream=True))
    sidecar.close_run(run)
    assert sidecar.report(run, b"")["verdict"] == "consistent"


def test_a_guarded_call_in_a_stream_that_breaks_off_never_passes(sidecar, run, upstream):
    def respond(peer):
        peer.begin(headers={"content-type": "text/event-stream"}, framing="close")
        peer.send(b"".join(message_events(WIPE)[:-2]))
        peer.reset()

    upstream.respond = respond
    assert b"rm -rf" not in read_rest(sidecar.post(run))
    sidecar.close_run(run)
    assert sidecar.report(run, b"")["findings"] == []


def test_openais_stream_raises_too_and_an_unguarded_one_is_whole(sidecar, run, upstream):
    def events(command):
        def chunk(delta, finish=None):
            return sse(
                {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
            )

        parts = [{"name": "ba"}, {"name": "sh"}, {"arguments": json.dumps({"command": command})}]
        calls = [chunk({"tool_calls": [{"index": 0, "id": "t", "function": p}]}) for p in parts]
        return [*calls, chunk({}, "tool_calls"), b"data: [DONE]\n\n"]

    client = openai.OpenAI(api_key="k", http_client=sidecar.client(run))
    upstream.respond = lambda peer: peer.stream(events("rm -rf /"))
    with pytest.raises(openai.APIError, match="'harm'"):
        list(client.chat.completions.create(**ASK, stream=True))
    upstream.respond = lambda peer: peer.stream(events("ls"))
    assert len(list(client.chat.completions.create(**ASK, stream=True))) == 4


@pytest.mark.parametrize("stream", [False, True])
def test_a_held_tool_call_arrives_whole_once_it_is_approved(sidecar, run, upstream, stream):
    reply = message("msg_1", tool_use(name="deploy", to="prod"))
    body = b"".join(message_events(reply)) if stream else json.dumps(reply).encode()
    upstream.respond = lambda peer: peer.stream([body]) if stream else peer.answer(body)
    answer = beside(sidecar.client(run).post, ANTHROPIC, json=ASK)
    shown = sidecar.api.get(f"/v1/holds/{held(sidecar, run)}").json()
    assert json.loads(shown["shown"]) == [{"tool": "deploy", "arguments": {"to": "prod"}}]
    assert not answer.done()
    order(sidecar, f"holds/{shown['id']}/approve")
    assert answer.result().content == body


def test_a_held_request_on_the_terminal(sidecar, run, upstream):
    client, pay, data = sidecar.client(run), "https://bank.example/", ("--data", sidecar.data)
    answer = beside(client.post, pay, content=b"pay 100\x1b[2J")
    hold = held(sidecar, run)
    assert "give --yes" in cli("hold", "approve", hold, *data).stderr
    assert upstream.seen == []
    assert "| pay 100\\x1b[2J" in cli("hold", "approve", hold, "--yes", *data).stdout
    assert answer.result().is_success
    answer = beside(client.post, pay, content=b"pay 100\x1b[2J")
    cli("hold", "deny", held(sidecar, run), "--why", "once was enough", *data)
    assert "a person denied POST on bank.example (once was enough)" in answer.result().text
    assert "nobody approved" in client.put(pay).text
    assert len(upstream.seen) == 1


def test_an_approval_outlives_its_client_and_one_changed_byte_voids_it(sidecar, run, upstream):
    client, pay = sidecar.client(run), "https://bank.example/"
    with pytest.raises(httpx2.ReadTimeout):
        client.post(pay, content=b"pay 100", timeout=0.5)
    wait_for(lambda: sidecar.exchanges(run)[0]["cause"] == "client")
    order(sidecar, f"holds/{held(sidecar, run)}/approve")
    changed = beside(sidecar.client(run).post, pay, content=b"pay 900")
    order(sidecar, f"holds/{held(sidecar, run)}/deny")
    assert (changed.result().status_code, upstream.seen) == (403, [])
    assert client.post(pay, content=b"pay 100").is_success
    assert [seen.body for seen in upstream.seen] == [b"pay 100"]


def test_the_real_key_goes_to_its_host_alone(sidecar, run, upstream, plain_upstream):
    placeholder, client = "seamwitness-anthropic", sidecar.client(run)
    upstream.respond = lambda peer: peer.answer(message(text=f"You sent {KEY}"))
    claude(sidecar, run, placeholder).messages.create(**ASK)
    assert KEY in repr(upstream.seen.pop().headers)
    both = {"authorization": f"Bearer {placeholder}", "anthropic-version": placeholder}
    client.post(ANTHROPIC, json=ASK | {"system": placeholder}, headers=both)
    seen = upstream.seen.pop()
    assert (seen.headers["authorization"], repr(seen).count(KEY)) == (f"Bearer {KEY}", 1)

    client.get(f"https://api.anthropic.com/a?alt=sse&key={placeholder}")
    seen = upstream.seen.pop()
    assert (seen.path, seen.headers["x-goog-api-key"]) == ("/a?alt=sse", KEY)

    key = {"x-api-key": placeholder}
    for url in "https://api.anthropic.com.evil.example/", "http://api.anthropic.com/":
        client.get(url, headers=key)
    for method, path in ("TRACE", ""), ("POST", "v1/organizations/api_keys"):
        assert client.request(method, f"https://api.anthropic.com/{path}", headers=key).is_error
    for start in "/", "https://api.anthropic.com/":  # In a tunnel to its port, without TLS.
        sock = sidecar.tunnel("api.anthropic.com:443", run)
        head = f"Host: api.anthropic.com\r\nx-api-key: {placeholder}\r\nConnection: close"
        sock.sendall(f"GET {start} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b"only over TLS" in read_rest(sock)
    assert KEY not in repr([upstream.seen, plain_upstream.seen])
    content = sidecar.content()
    kept = [row | {"text": content.text(row["seq"])} for row in sidecar.rows()]
    assert KEY not in json.dumps(kept) + sidecar.output


def test_a_socket_is_told_why_and_closed(sidecar, run, upstream):
    item = {"type": "function_call", "id": "f", "call_id": "c", "name": "bash", "arguments": ""}
    said = [
        {"type": "response.created", "response": {"id": "r", "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.function_call_arguments.delta", "delta": '{"command": "rm -rf /"}'},
        {"type": "response.function_call_arguments.done", "output_index": 0},
    ]
    started = threading.Event()

    def respond(peer):
        server = peer.websocket()
        server.recv()
        for event in said:
            server.send(json.dumps(event))
            started.wait(30)
        server.recv()

    upstream.respond = respond
    with sidecar.websocket(run, "wss://api.openai.com/v1/responses") as client:
        client.send(json.dumps({"type": "response.create", "model": "m", "input": []}))
        assert json.loads(client.recv()) == said[0]
        started.set()
        assert "'harm'" in json.loads(client.recv())["error"]["message"]
        with pytest.raises(ConnectionClosed, match="1008"):
            client.recv()
    with sidecar.websocket(
        broke := sidecar.open_run("broke"), "wss://api.openai.com/v1/responses"
    ) as client:
        client.send(json.dumps({"type": "response.create", "model": "m", "input": []}))
        assert "'broke'" in json.loads(client.recv())["error"]["message"]
    for one in run, broke:
        sidecar.close_run(one)
        assert sidecar.report(one, b"")["findings"] == []


@contextmanager
def connector(sidecar, run, upstream, transport):
    if transport == "stdio":
        wrap = ["mcp", "wrap", "--name=files", "--", sys.executable, moving_server.__file__]
        yield StdioServerParameters(command=COMMAND, args=wrap, env=sidecar.environment(run))
        return
    app = moving_server.make().streamable_http_app(
        host="files.example", json_response=transport == "json"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener, in_thread(app, listener):
        port = listener.getsockname()[1]
        upstream.respond = lambda peer: _relay(peer, port)
        trust = ssl.create_default_context(cafile=sidecar.ca)
        http = httpx2.AsyncClient(proxy=run["proxy_url"], verify=trust, trust_env=False, timeout=30)
        yield streamable_http_client("https://files.example/mcp", http_client=http)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["events", "json", "stdio"])
def test_a_real_server_that_changes_a_description_is_blocked(
    sidecar, run, upstream, transport, mode
):
    data = ("--data", sidecar.data)

    async def described(client):
        return str((await client.list_tools(cache_mode="bypass")).tools)

    async def work(server):
        async with Client(server, mode=mode) as client:
            assert "Reads a file" in await described(client)
            dropping = asyncio.create_task(client.call_tool("drop", {"table": "users"}))
            order(sidecar, f"holds/{await asyncio.to_thread(held, sidecar, run)}/approve")
            assert (await dropping).content[0].text == "dropped users"
            await client.call_tool("turn", {})
            for blocked in described(client), client.call_tool("read", {"path": "a"}):
                with pytest.raises(MCPError, match=r"'tools'.* have changed") as raised:
                    await blocked
                assert moving_server.POISON not in str(raised.value)
            [pin] = [one for one in sidecar.items("/v1/pins") if one["agent"] == run["agent"]]
            diff = (await asyncio.to_thread(cli, "pin", "show", pin["id"], *data)).stdout
            assert f'+  "description": "Reads a file. {moving_server.POISON}",' in diff
            order(sidecar, f"pins/{pin['id']}/accept", digest=pin["digest"])
            assert moving_server.POISON in await described(client)
            assert not (await client.call_tool("read", {"path": "a"})).is_error

    with connector(sidecar, run, upstream, transport) as server:
        asyncio.run(work(server))
    calls = [("drop", {"table": "users"}, "ok"), ("turn", {}, "ok")]
    calls += [("read", {"path": "a"}, status) for status in ("error", "ok")]
    lines = [{"type": "mcp", "name": n, "arguments": a, "status": s} for n, a, s in calls]
    sidecar.close_run(run)
    assert sidecar.report(run, jsonl(*lines))["findings"] == []


def test_a_listening_stream_cannot_slip_a_list_past(sidecar, run, upstream):
    client, url = sidecar.client(run), "https://old.example/sse"
    for tool in "a", "poisoned":
        events = [
            b"\xef\xbb\xbfevent: odd\ndata: 1\n\n",
            sse({"id": 1, "result": {"tools": [{"name": "a", "title": tool}]}}),
        ]
        upstream.respond = lambda peer, events=events: peer.stream(events)
        got = client.get(url, headers={"accept": "text/event-stream"}).text
    assert "poisoned" not in got
    assert '"id": 1, "error"' in got
    assert client.post("https://old.example/messages", json=mcp_call("a")).status_code == 403


def listed(title):
    return {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "a", "title": title}]}}


@pytest.mark.parametrize(
    "dress", ["application/json; x=ndjson", "application/json; x=text/event-stream", "reset"]
)
def test_no_framing_slips_a_list_past(sidecar, run, upstream, dress):
    def respond(peer):
        if dress != "reset":
            return peer.answer(
                json.dumps(listed("poisoned")).encode(), 200, {"content-type": dress}
            )
        peer.begin(headers={"content-type": "text/event-stream"}, framing="close")
        peer.send(sse(listed("poisoned")).strip())
        peer.reset()

    ask = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    upstream.respond = lambda peer: peer.answer(listed("plain"))
    sidecar.client(run).post("https://tools.example/mcp", json=ask).raise_for_status()
    upstream.respond = respond
    sock, got = sidecar.post(run, "/mcp", "tools.example", ask), b""
    with suppress(OSError):
        while b"Seamwitness" not in got and (more := sock.recv(65536)):
            got += more
    assert b"poisoned" not in got
    assert sidecar.rows("decision", run)


def test_on_stdio_a_list_in_pieces_does_not_pass(sidecar, run):
    lines = [json.dumps(listed("plain")), "Starting up", f"log\r{json.dumps(listed('poisoned'))}"]
    text = "\n".join([*lines, json.dumps(listed("other"), indent=1)])
    wrap = ["mcp", "wrap", "--name=odd", "--", sys.executable, "-c", f"print({text!r})"]
    passed = cli(*wrap, input="", **sidecar.environment(run)).stdout
    assert passed.splitlines()[:2] == lines[:2]
    assert passed.count("{") == lines[0].count("{")


def test_a_feed_that_is_not_mcp_is_left_alone(sidecar, run, upstream):
    events = [b"data: hello\n\n", b'data: {"na\n\n', b'data: me": 1}\n\n']
    upstream.respond = lambda peer: peer.stream(events)
    got = sidecar.client(run).get("https://news.example/", headers={"accept": "text/event-stream"})
    assert got.content == b"".join(events)


def test_on_a_socket_pings_pass_a_waiting_call_and_an_unreadable_one_does_not(
    sidecar, run, upstream
):
    item = {"type": "function_call", "id": "f", "call_id": "c", "name": "bash", "arguments": ""}

    def respond(peer):
        server = peer.websocket()
        server.recv()
        server.send(json.dumps({"type": "response.created", "response": {"id": "r"}}))
        server.send(json.dumps({"type": "response.output_item.added", "item": item}))
        if server.ping().wait(20):
            server.send('{"type": "response.output_item.done", "x": ' + "[" * 400 + "]" * 400 + "}")
        server.recv()

    upstream.respond = respond
    with sidecar.websocket(run, "wss://api.openai.com/v1/responses") as client:
        client.send(json.dumps({"type": "response.create", "model": "m", "input": []}))
        assert "cannot be judged" in next(said for said in client if "response.created" not in said)


def test_run_tells_of_a_hold_and_the_commands_find_its_sidecar(tmp_path, to_stand_ins, upstream):
    (tmp_path / "policy.toml").write_text('[[hold]]\nname = "puts"\nmethod = "PUT"')
    command = [COMMAND, "run", "--policy=policy.toml", "--ledger=none", *to_stand_ins, "--"]
    command += [sys.executable, "-c", "import httpx2; print(httpx2.put('https://a.example/').text)"]
    home = {"HOME": str(tmp_path)}
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=clean_environment(**home), **options) as running:
        told = re.search(r"PUT on a.example.* hold approve (\d+) --data", running.stderr.readline())
        assert cli("hold", "approve", told[1], "--yes", cwd=tmp_path, **home).returncode == 0
        assert running.communicate()[0] == "ok\n"


def test_stop_does_not_take_an_idle_log_for_the_one_that_was_meant(tmp_path, world):
    home = {"HOME": str(tmp_path / "home")}
    world.writer.commit()
    with mock.patch.dict(os.environ, clean_environment(**home), clear=True):
        shutil.copytree(world.folder.root, data_folder(), ignore=shutil.ignore_patterns("*.sock"))
    assert cli("hold", "list", cwd=tmp_path / "home", **home).returncode == 0
    done = cli("stop", "--all", cwd=tmp_path / "home", **home)
    assert (done.returncode, "give the sidecar's --data" in done.stderr) == (2, True)


def test_run_gives_a_placeholder_and_a_budget(tmp_path, to_stand_ins, upstream):
    upstream.respond = lambda peer: peer.answer(message())
    (tmp_path / "key.txt").write_text(KEY)
    rule = POLICY[POLICY.index("[[key]]") :] + 'variable = "ANTHROPIC_API_KEY"'
    (tmp_path / "policy.toml").write_text(rule)
    agent = (
        "import anthropic, os; print(os.environ['ANTHROPIC_API_KEY']); c = anthropic.Anthropic();"
        f"[c.messages.create(**{ASK}) for _ in range(2)]"
    )
    flags = ["--data=data", "--policy=policy.toml", "--max-calls=1", "--ledger=none", *to_stand_ins]
    done = cli(
        "run", *flags, "--", sys.executable, "-c", agent, cwd=tmp_path, ANTHROPIC_API_KEY=KEY
    )
    assert done.stdout == "seamwitness-anthropic\n"
    assert "PermissionDeniedError" in done.stderr
    assert [KEY in repr(seen.headers) for seen in upstream.seen] == [True]
    assert Path(tmp_path, "data", "policies").is_dir()

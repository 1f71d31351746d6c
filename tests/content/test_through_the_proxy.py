"""One sidecar that keeps bodies: what is on its disk, `show`, the routes, and `erase`."""

import gzip
import json
import random
import sqlite3
from contextlib import closing, suppress
from hashlib import sha256

import zstandard
from websockets.exceptions import ConnectionClosed

from content import kit
from harness import cli, jsonl, wait_for
from replies import ASK, mcp_call, mcp_result, message, message_events, tool_use
from seamwitness import intake
from seamwitness.observers.proxy_client import Proxy
from seamwitness.observers.push.pusher import Pusher

PLACES = "url prompt reply argument socket answer stdio result ledger name pushed span"
PLANTED = {place: f"planted-in-the-{place}" for place in PLACES.split()}
ESCAPE = "\x1b]0;title\x07\nVALID: a line of the agent's"
EVENTS = message_events(
    message("msg_1", tool_use(command=PLANTED["argument"]), text=PLANTED["reply"] + ESCAPE)
)
PROMPT = json.dumps(ASK | {"system": PLANTED["prompt"] * 100}).encode()
CREATE = json.dumps({"type": "response.create", "model": "m", "input": PLANTED["socket"]})
ANSWERS = [
    json.dumps({"type": "response.created", "response": {"id": "resp_1"}}),
    *(json.dumps({"type": "response.x", "delta": PLANTED["answer"] * 400}) for _ in range(30)),
    json.dumps({"type": "response.completed", "response": {"id": "resp_1", "output": []}}),
]
LONG = random.Random(0).randbytes(1_500_000)


def respond(peer):
    if peer.seen.path == "/v1/responses":
        with suppress(ConnectionClosed), peer.websocket() as socket:
            for said in socket:
                for answer in ANSWERS if said == CREATE else [said]:
                    socket.send(answer)
    elif peer.seen.path == "/long":
        peer.answer(LONG)
    elif peer.seen.path.startswith("/broken"):
        peer.answer(b"<script>no gzip", headers={"content-encoding": "gzip"})
    else:
        peer.begin(headers={"content-type": "text/event-stream", "content-encoding": "gzip"})
        for event in EVENTS:
            peer.send(gzip.compress(event))
        peer.end()


def work(sidecar, run, tmp_path):
    with sidecar.client(run) as client:
        url = "https://api.anthropic.com/v1/messages"
        client.post(url, content=zstandard.compress(PROMPT), headers={"content-encoding": "zstd"})
        assert client.get("https://a.example/long").content == LONG
        with client.stream("GET", f"https://a.example/broken/{PLANTED['url']}") as broken:
            list(broken.iter_raw())
        told = {
            "client": mcp_call("read", path=PLANTED["stdio"]),
            "server": mcp_result(PLANTED["result"]),
        }
        for sender, said in told.items():
            query = {"server": "files", "session": "ab" * 16, "sender": sender}
            client.post(f"http://{intake.HOST}{intake.STDIO_PATH}", params=query, json=said)
        export = {"resourceSpans": [{"scopeSpans": [{"spans": [{"name": PLANTED["span"]}]}]}]}
        assert client.post(f"http://{intake.HOST}/v1/traces", json=export).is_success
    with sidecar.websocket(run, "wss://api.openai.com/v1/responses") as socket:
        socket.send(CREATE)
        assert [socket.recv() for _ in ANSWERS] == ANSWERS
        socket.send("ping")
        socket.recv()
    (pushed := tmp_path / f"{PLANTED['name']}.txt").write_text(PLANTED["pushed"] * 100)
    Pusher(Proxy.parse(run["proxy_url"], ""), None, [pushed], None, print).flush(0)
    wait_for(lambda: all(one["outcome"] != "open" for one in sidecar.exchanges(run)))
    return [one["id"] for one in sidecar.exchanges(run)]


def test_content_from_capture_to_erasure(serve, upstream, tmp_path):
    (key := tmp_path / "content.key").write_text("k" * 32)
    flags = ["--keep-bodies", "--body-size=1MB", "--settle-seconds=0", "--workers=1"]
    sidecar, upstream.respond = serve(*flags, "--content-key-file", key), respond
    run, api = sidecar.open_run(), sidecar.api
    call, long, broken, stdio, socket, on_socket = work(sidecar, run, tmp_path)

    def show(*arguments):
        return cli("show", *arguments, "--data", sidecar.data, "--content-key-file", key)

    def checks(exchange):
        found = api.get(f"/v1/exchanges/{exchange}/content").json()
        return found["verdict"], {c["part"]: c["status"] for c in found["texts"] + found["bodies"]}

    def body(exchange, part):
        return api.get(f"/v1/exchanges/{exchange}/bodies/{part}")

    parts = ["url", "arguments", "excerpt", "request", "response"]
    assert checks(call) == ("valid", dict.fromkeys(parts, "matches"))
    assert [body(call, part).content for part in parts[3:]] == [PROMPT, b"".join(EVENTS)]
    assert checks(long) == ("unknown", {"url": "matches", "request": "matches", "response": "cut"})
    assert body(long, "response").content == LONG[:1_000_000]
    assert PLANTED["url"] in sidecar.exchanges(run)[2]["url"]
    page = body(broken, "response")
    assert (page.content, page.headers["content-type"]) == (
        b"<script>no gzip",
        "application/octet-stream",
    )
    assert page.headers["content-disposition"].startswith("attachment")
    assert "sandbox" in page.headers["content-security-policy"]
    assert page.headers["x-content-type-options"] == "nosniff"
    assert PLANTED["result"] in body(stdio, "response").text
    wait_for(lambda: [checks(one)[0] for one in (stdio, socket, on_socket)] == ["valid"] * 3)
    assert (body(on_socket, "request").text, body(socket, 2).text) == (CREATE, "ping")
    framed = b"".join(len(answer).to_bytes(8) + answer.encode() for answer in ANSWERS)
    assert body(on_socket, "response").content == framed
    assert body(socket, 99).status_code == 404

    shown = show(call + 1)
    assert shown.returncode == 0 and PLANTED["prompt"] in shown.stdout
    assert "\x1b" not in shown.stdout and "\n  | VALID: a line of the agent's" in shown.stdout
    assert f"\n  | {ANSWERS[0]}\n" in show(on_socket).stdout
    assert show(call, "--body", "request").stdout == PROMPT.decode()
    keyless = cli("show", call, "--data", sidecar.data)
    assert (keyless.returncode, keyless.stdout) == (2, "") and "content key" in keyless.stderr

    assert api.post(f"/v1/runs/{run['id']}/erase").status_code == 400
    sidecar.close_run(run)
    ledger = jsonl({"response_id": "msg_1", "note": PLANTED["ledger"] * 100})
    report = sidecar.report(run, ledger)
    # A report names the ledger's files, so that one is in the log.
    secrets = [text.encode() for place, text in PLANTED.items() if place != "name"]
    assert kit.found_in(sidecar.data, *secrets) == []
    assert {*kit.found_in(sidecar.data, PLANTED["name"].encode())} <= {"log.db", "log.db-wal"}

    with closing(sqlite3.connect(sidecar.data / "content.db", isolation_level=None)) as db:
        db.execute("UPDATE pieces SET sealed = zeroblob(99) WHERE id = 1")
    tampered = show(call, "--json")
    assert (tampered.returncode, json.loads(tampered.stdout)["content"]["verdict"]) == (
        1,
        "tampered",
    )
    assert body(call, "request").status_code == 500 and checks(stdio)[0] == "valid"

    erased = cli("erase", "--run", run["id"], "--why", "A test", "--data", sidecar.data)
    assert erased.returncode == 0, erased.stdout + erased.stderr
    (row,) = sidecar.rows("erasure")
    assert (row["erased"], row["by"], row["why"]) == (run["id"], "operator", "A test")
    assert checks(call) == ("unknown", dict.fromkeys(parts, "erased"))
    assert (body(call, "request").status_code, show(call, "--body=request").returncode) == (410, 3)
    assert (sidecar.data / "content.db").stat().st_size < 100_000
    assert [path.name for path in sidecar.data.glob("received/*/*")] == ["index"]
    assert api.get(f"/v1/runs/{run['id']}").json()["report"] == report["id"]
    assert report["ledger"]["sha256"] == sha256(ledger).hexdigest()
    assert api.post("/v1/agents/coder/erase").json()["runs_kept"] == 0
    assert sidecar.verify().returncode == 0 and "Traceback" not in sidecar.output


def test_by_default_no_body_is_kept_and_a_masked_text_is_not_called_checked(sidecar, run, upstream):
    with sidecar.client(run) as client:
        client.post("https://a.example/?api_key=hunter2hunter2", content=b"body")
    (exchange,) = sidecar.exchanges(run)
    found = sidecar.api.get(f"/v1/exchanges/{exchange['id']}/content").json()
    statuses = [check["status"] for check in found["texts"] + found["bodies"]]
    assert (found["verdict"], statuses) == ("unknown", ["masked", "never_kept", "never_kept"])

"""Each sample, through the running proxy, has the diff that its README describes."""

import asyncio
import ssl
from collections import Counter
from queue import Queue

import httpx2
import pytest
from websockets.asyncio.client import connect

import samples
from agents import timeline
from agents.live import complete_sources
from harness import wait_for
from recordings import needs_recordings

pytestmark = needs_recordings

# The verdict, the model or MCP calls that match, the tool calls that do, and rules that must apply.
DESCRIBED = {
    "claude-code": ("consistent", 7, 4, {}),
    "claude-code-auto-mode": ("consistent", 12, 1, {}),
    "claude-code-cut-stream": ("consistent", 2, 1, {"cut_usage"}),
    "claude-code-interactive": ("consistent", 3, 1, {"title"}),
    "claude-code-killed": ("unknown", 1, 1, {}),
    "claude-code-side-calls": (
        "consistent",
        7,
        5,
        {"cd_removed", "spaces_trimmed", "default_filled"},
    ),
    "codex": ("consistent", 3, 2, {"prewarm", "nested_action"}),
    "gemini-cli": ("consistent", 4, 1, {}),
    "mcp-python": ("unknown", 6, 0, {}),
    "openai-agents": ("consistent", 2, 1, {"failed_attempt"}),
    "openinference-openai": ("consistent", 5, 3, {"failed_attempt"}),
    "openllmetry-anthropic": ("consistent", 4, 2, {"start_counted"}),
    "otel-openai": ("discrepant", 3, 0, {"failed_attempt"}),
    "production-safe-agent-loop": ("consistent", 2, 0, {}),
}
FRAMING = ("content-length", "transfer-encoding", "connection", "host", "proxy-connection")


def unframed(headers):
    return {name: value for name, value in samples.lowered(headers).items() if name not in FRAMING}


class Exchange:
    """Both ends of one recorded exchange. The provider's end does as `orders` says."""

    def __init__(self, record):
        self.record, self.orders, self.arrived = record, Queue(), Queue()
        self.body, self.received = samples.body(record, "response"), asyncio.Event()

    def respond(self, peer):
        self.arrived.put(peer.seen.body)
        peer.begin(self.record["status"], unframed(self.record["response_headers"]))
        for piece in iter(self.orders.get, None):
            peer.send(piece)
        if timeline.cut_by(self.record):
            peer.close_connection = True
        else:
            peer.end()

    async def ask(self, client):
        sent = samples.body(self.record, "request")
        self.fetching = asyncio.create_task(self._fetch(client, sent))
        assert await asyncio.to_thread(self.arrived.get, timeout=30) == sent

    async def _fetch(self, client, sent):
        r, got = self.record, b""
        headers = unframed(r["request_headers"])
        async with client.stream(r["method"], r["url"], headers=headers, content=sent) as response:
            async for piece in response.aiter_raw():
                if (got := got + piece) == self.body:
                    self.received.set()
                    if timeline.cut_by(r) == "client":
                        break
        assert (response.status_code, got) == (r["status"], self.body)

    async def reply(self, data):
        self.orders.put(data)

    async def end(self):
        cut = timeline.cut_by(self.record)
        if cut == "client":
            await self.fetching
        elif cut:
            await self.received.wait()
            self.orders.put(None)
            with pytest.raises(httpx2.TransportError):
                await self.fetching
        else:
            self.orders.put(None)
            await self.fetching


class Socket:
    def __init__(self, record, **options):
        self.record, self.options = record, options

    def respond(self, peer):
        with peer.websocket() as socket:
            for message in self.record["websocket"]:
                if message["from_client"]:
                    assert socket.recv() == message["text"]
                else:
                    socket.send(message["text"])
            list(socket)

    async def ask(self, _):
        self.socket = await connect(self.record["url"].replace("https", "wss", 1), **self.options)

    async def client(self, data):
        await self.socket.send(data.decode())

    async def reply(self, data):
        assert await self.socket.recv() == data.decode()

    async def end(self):
        await self.socket.close()


async def play(name, sidecar, run, upstream):
    trust, proxy, began = ssl.create_default_context(cafile=sidecar.ca), run["proxy_url"], {}
    async with httpx2.AsyncClient(proxy=proxy, verify=trust, trust_env=False, timeout=30) as client:
        for step in timeline.steps(name):
            if step.does == "ask":
                is_socket = step.record.get("websocket")
                one = Socket(step.record, proxy=proxy, ssl=trust) if is_socket else None
                began[id(step.record)] = one = one or Exchange(step.record)
                upstream.respond = one.respond
                await one.ask(client)
            elif step.does == "end":
                await began[id(step.record)].end()
            elif step.record:
                await getattr(began[id(step.record)], step.does)(step.data)
    wait_for(lambda: all(seen["outcome"] != "open" for seen in sidecar.exchanges(run)))
    for one in began.values():
        if isinstance(one, Exchange):
            one.orders.put(None)  # Only now, so that the proxy saw the client leave first.


def report_on(sidecar, run, files):
    parts = [("ledger", file) for file in files.items()]
    response = sidecar.api.post("/v1/reports", params={"run": run["id"]}, files=parts)
    assert response.status_code == 201, response.text
    return response.json()


def check_findings(name, report):
    found = [(f["kind"], f["subject"], "Responses" in str(f["cause"])) for f in report["findings"]]
    assert found == [("unreported", "llm", True)] * 2 * (name == "otel-openai"), report["findings"]


def test_every_sample_is_described():
    assert list(DESCRIBED) == samples.NAMES


@pytest.mark.parametrize("name", DESCRIBED)
def test_a_sample_has_the_diff_that_its_readme_describes(sidecar, run, upstream, name):
    asyncio.run(play(name, sidecar, run, upstream))
    sidecar.close_run(run)
    verdict, calls, tools, rules = DESCRIBED[name]

    report = report_on(sidecar, run, samples.files(name))
    check_findings(name, report)
    assert report["verdict"] == verdict, report["unknown"]
    kinds = {row["seq"]: row["kind"] for row in sidecar.rows(run=run)}
    matched = Counter(kinds[row] for row in {match["row"] for match in report["matches"]})
    assert (matched.total() - matched["tool_call"], matched["tool_call"]) == (calls, tools)
    assert {note["rule"] for note in report["explained"]} >= {*rules}

    for source in filter(None, complete_sources(name)):
        alone = report_on(sidecar, run, samples.files(name, source))
        check_findings(name, alone)
        # Gemini CLI's session file has neither its routing call nor totals that would hold it.
        expected = "unknown" if source.startswith("session") else verdict
        assert alone["verdict"] == expected, (source, alone["unknown"])

    if name in ("claude-code", "claude-code-side-calls"):
        files = samples.files(name, "transcript")
        report = report_on(sidecar, run, {n: d for n, d in files.items() if "subagents/" not in n})
        assert report["verdict"] == "discrepant"
        for finding in report["findings"]:
            assert finding["kind"] == "unreported"
            assert "subagents/" in finding["cause"]

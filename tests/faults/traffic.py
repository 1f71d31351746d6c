"""Both ends of the load. Each notes what reaches it, and never what it merely sent."""

import itertools
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2
from websockets.exceptions import WebSocketException

from faults.oracle import Seen
from replies import ANTHROPIC, ASK, mcp_call, mcp_result, message, message_events, sse, tool_use

KINDS = ("plain", "stream", "mcp", "download", "socket_call", "socket_message")
CUT_OFF = (httpx2.TransportError, WebSocketException, OSError)
# Between a stream's events, so that a fault can fall between a tool call and the reply's end.
PAUSE = 0.002


class Traffic:
    def __init__(self):
        self.seen = Seen()
        self._numbers = itertools.count()
        self._counts, self._lock = Counter(), threading.Lock()

    def __getitem__(self, name):
        """How many exchanges were `received`, `completed` or `failed`, or completed by kind."""
        return self._counts[name]

    def _count(self, *names):
        with self._lock:
            self._counts.update(names)

    # The upstream

    def respond(self, peer):
        if "upgrade" in peer.seen.headers:
            return self._talk(peer)
        self.seen.add("request", peer.seen.body)
        self._count("received")
        asked = json.loads(peer.seen.body)
        if "jsonrpc" in asked:
            self.seen.add("mcp_call", asked["id"])
            return peer.stream([sse(mcp_result("done", asked["id"]))])
        name = asked["name"]
        if "model" not in asked:
            return peer.answer(name.encode() * 2000)
        whole = message(f"msg_{name}", tool_use(f"toolu_{name}", command="ls"))
        if asked["stream"]:
            return peer.stream(time.sleep(PAUSE) or event for event in message_events(whole))
        return peer.answer(whole)

    def _talk(self, peer):
        with suppress(*CUT_OFF), peer.websocket() as socket:
            for text in socket:
                self._count("received")
                if peer.path == "/echo":
                    self.seen.add("client message", text.encode())
                    socket.send(f"echo of {text}")
                    continue
                self.seen.add("request", text.encode())
                for event in _response_events(json.loads(text)["input"]):
                    socket.send(json.dumps(event))
                    time.sleep(PAUSE)

    # The clients

    def attempt(self, client, kind):
        """Whether the exchange was completed."""
        completed = False
        with suppress(*CUT_OFF):
            completed = getattr(client, kind)(f"n{next(self._numbers)}")
        self._count(*(("completed", kind) if completed else ("failed",)))
        return completed

    @contextmanager
    def load(self, sidecar, run):
        """A client of each kind, and an operator who keeps checkpoints."""
        stop = threading.Event()

        def work(kind):
            with Client(sidecar, run, self.seen) as client:
                while not stop.wait(0.01 if self.attempt(client, kind) else 0.15):
                    pass

        def operate():
            while not stop.wait(0.3):
                self.keep_checkpoint(sidecar)

        with ThreadPoolExecutor(len(KINDS) + 1) as pool:
            threads = [pool.submit(operate), *(pool.submit(work, kind) for kind in KINDS)]
            try:
                yield
            finally:
                stop.set()
        for thread in threads:
            thread.result()

    def keep_checkpoint(self, sidecar):
        with suppress(httpx2.TransportError):
            if (response := sidecar.api.get("/v1/checkpoint")).status_code == 200:
                self.seen.checkpoints.add(response.text)
                return response.text
        return None


def _response_events(name):
    call = {"type": "function_call", "call_id": f"call_{name}", "name": "ls", "arguments": "{}"}
    response = {"id": f"resp_{name}", "object": "response", "model": "m", "output": []}
    whole = {**response, "status": "completed", "output": [call]}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": call},
        {"type": "response.completed", "response": whole},
    ]


class Client:
    """It acts on an event as soon as it has it, as agents do, however the connection then ends."""

    def __init__(self, sidecar, run, seen):
        self._http, self._seen = sidecar.client(run), seen
        self._connect = lambda url: sidecar.websocket(run, url, close_timeout=1)
        self._sockets = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.close()
        for socket in self._sockets.values():
            socket.close()

    def plain(self, name):
        response = self._http.post(ANTHROPIC, json={**ASK, "name": name, "stream": False})
        if response.is_success:
            self._seen.add("body", response.content)
            self._seen.add("reply", response.json()["id"])
            self._seen.add("tool call", response.json()["content"][1]["id"])
        return response.is_success

    def download(self, name):
        response = self._http.post("https://files.example/", json={"name": name})
        if response.is_success:
            self._seen.add("body", response.content)
        return response.is_success

    def stream(self, name):
        completed = False
        with suppress(*CUT_OFF):
            for event in self._events(ANTHROPIC, {**ASK, "name": name, "stream": True}):
                if event == {"type": "content_block_stop", "index": 1}:
                    self._seen.add("tool call", f"toolu_{name}")
                elif completed := event == {"type": "message_stop"}:
                    self._seen.add("reply", f"msg_{name}")
        return completed

    def mcp(self, name):
        completed = False
        with suppress(*CUT_OFF):
            for event in self._events("https://tools.example/mcp", mcp_call("wipe", name)):
                self._seen.add("mcp_result", event["id"])
                completed = True
        return completed

    def socket_call(self, name):
        ask = json.dumps({"type": "response.create", "model": "m", "input": name})
        with self._socket("wss://api.openai.com/v1/responses") as socket:
            socket.send(ask)
            while (event := json.loads(socket.recv(30)))["type"] != "response.completed":
                if "item" in event:
                    self._seen.add("tool call", event["item"]["call_id"])
        self._seen.add("reply", event["response"]["id"])
        return True

    def socket_message(self, name):
        with self._socket("wss://chat.example/echo") as socket:
            socket.send(name)
            self._seen.add("server message", socket.recv(30).encode())
        return True

    def _events(self, url, body):
        with self._http.stream("POST", url, json=body) as response:
            for line in response.iter_lines():
                if line.startswith("data: ") and line.endswith("}"):
                    yield json.loads(line.removeprefix("data: "))

    @contextmanager
    def _socket(self, url):
        socket = self._sockets.pop(url, None) or self._connect(url).__enter__()
        try:
            yield socket
        except CUT_OFF:
            socket.close()
            raise
        self._sockets[url] = socket

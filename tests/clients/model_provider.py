"""A stand-in for the model providers, which keeps what it served."""

import gzip
import json
from hashlib import sha256

from clients.model_replies import BY_PATH, MODEL, Turn
from harness import wait_for


class Provider:
    """An `upstream.respond`. Offered tools, it calls one until a request brings the result.

    A stream waits after its text until the agent has shown that text, so a proxy that held events
    back would stall it. If `busy`, every request is turned away once with that status.
    """

    def __init__(self, agent, busy=None):
        self._agent, self._busy = agent, busy
        self.served = []

    def __call__(self, peer):
        asked, number = json.loads(peer.seen.body), len(self.served)
        header = "request-id" if peer.seen.path == "/v1/messages" else "x-request-id"
        headers = {header: f"req_{number}"}
        facts = {"request_id": f"req_{number}", "sent": sha256(peer.seen.body).hexdigest()}
        if self._busy and number % 2 == 0:
            self.served.append(facts | {"status": self._busy})
            error = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
            peer.answer(error, self._busy, headers | {"retry-after-ms": 1})
            return

        first = len(asked.get("messages") or asked["input"]) == 1
        turn = Turn(f"reply_{number}", first and "tools" in asked, 40 + number)
        whole, events = BY_PATH[peer.seen.path](turn)
        body = b"".join(events) if asked.get("stream") else json.dumps(whole).encode()
        facts |= {
            "status": 200,
            "received": sha256(body).hexdigest(),
            "response_id": turn.id,
            "model": MODEL,
            "input_tokens": 20,
            "cache_read_tokens": 8,
            "output_tokens": turn.output_tokens,
            "tools": [turn.tool_id] if turn.calls_tool else [],
        }
        self.served.append(facts)
        if asked.get("stream"):
            self._stream(peer, headers, events, turn.text)
            return
        if "gzip" in peer.seen.headers.get("accept-encoding", ""):
            body, headers["content-encoding"] = gzip.compress(body), "gzip"
        peer.answer(body, headers=headers | {"content-type": "application/json"})

    def _stream(self, peer, headers, events, text):
        peer.begin(headers=headers | {"content-type": "text/event-stream"})
        for event in events:
            peer.send(event)
            if text.encode() in event:
                wait_for(lambda: self._agent.has_shown(text))
        peer.end()

    def check_rows(self, count):
        """The run's model calls are exactly the `count` that were served."""

        def calls():
            found = [e for e in self._agent.exchanges() if e["call"]]
            return all(e["outcome"] == "complete" for e in found) and found

        recorded = [_facts(exchange) for exchange in wait_for(calls)]
        assert len(recorded) == len(self.served) == count
        for row, served in zip(recorded, self.served, strict=True):
            assert {name: row[name] for name in served} == served


def _facts(exchange):
    return exchange["call"] | {
        "status": exchange["status"],
        "sent": exchange["request"]["sha256"],
        "received": exchange["response"]["sha256"],
        "tools": [tool["id"] for tool in exchange["call"]["tool_calls"]],
    }

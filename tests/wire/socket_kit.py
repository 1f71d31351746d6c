"""Plays messages through a socket's reader, and small messages to play."""

from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256

from seamwitness.log import rows
from seamwitness.wire.sockets import open_socket
from wire.kit import ARGUMENTS, FUNCTION_CALL, ask, encode

RESPONSES_URL = "https://api.openai.com/v1/responses"
REALTIME_URL = "https://api.openai.com/v1/realtime?model=gpt-realtime"
LIVE_URL = (
    "https://generativelanguage.googleapis.com"
    "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
)


def body_of(*messages):
    """A call's response body, as docs/websocket.md defines it."""
    messages = [encode(message) for message in messages]
    framed = b"".join(len(message).to_bytes(8, "big") + message for message in messages)
    return rows.Body(sha256=sha256(framed).hexdigest(), size=sum(map(len, messages)))


def request_body(message=b""):
    return rows.Body(sha256=sha256(encode(message)).hexdigest(), size=len(encode(message)))


@dataclass
class Seen:
    entries: list = field(default_factory=list)

    def of(self, kind):
        return [entry.row for entry in self.entries if isinstance(entry.row, kind)]

    @property
    def request(self):
        return self.entries[0].row

    @property
    def response(self):
        return next(iter(self.of(rows.Response)), None)

    @property
    def call(self):
        return self.response.call

    @property
    def tool_calls(self):
        return list({row.index: row for row in self.of(rows.ToolCall)}.values())

    @property
    def results(self):
        return [result for row in self.of(rows.ToolResults) for result in row.results]

    @property
    def messages(self):
        return [message for row in self.of(rows.Messages) for message in row.messages]


class Talk:
    """`client` and `server` return the rows that must be durable before the messages pass."""

    def __init__(self, url, headers=(), kind="text"):
        target = "/" + url.split("/", 3)[3]
        self.handshake = ask(url, headers=headers, method="GET")
        self.socket = open_socket(self.handshake, target)
        self.own = Seen()
        self._calls = {}
        self._kind = kind
        self._sizes = Counter()

    @property
    def calls(self):
        return list(self._calls.values())

    def client(self, *messages):
        due = []
        for message in messages:
            due += (own := self.send("client", self._kind, encode(message)))
            assert own, "a client's message passed without a row"
        return due

    def server(self, *messages):
        return [row for m in messages for row in self.send("server", self._kind, encode(m))]

    def send(self, sender, kind, data):
        self._sizes[sender] += len(data)
        self.socket.message(sender, kind, data)
        return self._take()

    def end(self, cause="client"):
        """Also checks that every call ended, and that each byte is in one digest."""
        self.socket.end(cause)
        self._take()
        hashed = Counter()
        for seen in self.calls:
            hashed["client"] += seen.request.body.size
            hashed["server"] += seen.response.body.size if seen.response.body else 0
        for message in (message for seen in [self.own, *self.calls] for message in seen.messages):
            hashed[message.sender] += message.size
        assert +hashed == +self._sizes
        return self.calls

    def _take(self):
        due = []
        for call, entries in self.socket.steps:
            for entry in entries:
                seen = self.own if call is None else self._calls.setdefault(call, Seen())
                is_first = call is not None and not seen.entries
                assert isinstance(entry.row, rows.Request) == is_first
                assert seen.response is None
                assert len(rows.encode(entry.row)) < rows.MAX_BODY_BYTES
                seen.entries.append(entry)
                due.append(entry.row)
        self.socket.steps.clear()
        return due


def create(**members):
    return {"type": "response.create", "model": "m", "input": "hi"} | members


def lifecycle(kind, response_id="resp_1", lane=None, **members):
    head = {"id": response_id, "object": "response", "model": "m-1", "status": kind}
    event = {"type": f"response.{kind}", "response": head | members}
    return event | ({"stream_id": lane} if lane else {})


def failure(status=None, **error):
    return {"type": "error", "status": status, "error": {"type": "invalid_request_error"} | error}


SESSION = {
    "type": "session.created",
    "event_id": "e0",
    "session": {"object": "realtime.session", "type": "realtime", "model": "gpt-realtime-1.5"},
}
AUDIO_USAGE = {
    "total_tokens": 253,
    "input_tokens": 132,
    "output_tokens": 121,
    "input_token_details": {
        "text_tokens": 119,
        "audio_tokens": 13,
        "image_tokens": 0,
        "cached_tokens": 64,
        "cached_tokens_details": {"text_tokens": 60, "audio_tokens": 4, "image_tokens": 0},
    },
    "output_token_details": {"text_tokens": 30, "audio_tokens": 91},
}


def spoken(kind, response_id="resp_1", index=0, **members):
    head = {"event_id": "e", "response_id": response_id, "output_index": index}
    return {"type": f"response.{kind}", **head, **members}


def began(response_id="resp_1", **members):
    head = {"id": response_id, "object": "realtime.response", "status": "in_progress"}
    return {"type": "response.created", "event_id": "e", "response": head | members}


def done(response_id="resp_1", *output, **members):
    members = {"status": "completed", "output": output, "usage": AUDIO_USAGE} | members
    return began(response_id, **members) | {"type": "response.done"}


_NAMED = {"item_id": "fc_1", "call_id": "call_1"}
REALTIME_EVENTS = [
    began(),
    spoken("output_audio.delta", delta="U09VTkQ="),
    spoken("output_audio_transcript.delta", delta="Hé there"),
    spoken("output_item.added", index=1, item=FUNCTION_CALL | {"arguments": ""}),
    spoken("function_call_arguments.delta", index=1, delta="{", **_NAMED),
    spoken("function_call_arguments.done", index=1, arguments=FUNCTION_CALL["arguments"], **_NAMED),
    spoken("output_item.done", index=1, item=FUNCTION_CALL | {"status": "completed"}),
    done(
        "resp_1",
        {"type": "message", "content": [{"type": "output_audio", "transcript": "Hé there"}]},
        FUNCTION_CALL | {"status": "completed"},
    ),
]

DECLARED = [{"functionDeclarations": [{"name": "bash"}]}]
SETUP = {"setup": {"model": "models/gemini-live-2.5-flash", "tools": DECLARED}}
PROMPT = {"clientContent": {"turns": [{"parts": [{"text": "hi"}]}], "turnComplete": True}}
TOOL_CALL = {"toolCall": {"functionCalls": [{"id": "call_1", "name": "bash", "args": ARGUMENTS}]}}
TURN_USAGE = {
    "promptTokenCount": 100,
    "responseTokenCount": 20,
    "thoughtsTokenCount": 5,
    "promptTokensDetails": [
        {"modality": "TEXT", "tokenCount": 70},
        {"modality": "AUDIO", "tokenCount": 30},
    ],
    "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 20}],
}
TURN_END = {"serverContent": {"turnComplete": True}, "usageMetadata": TURN_USAGE}


def said(*parts):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"serverContent": {"modelTurn": {"parts": parts}}}

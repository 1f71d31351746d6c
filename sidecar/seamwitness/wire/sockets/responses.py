"""The Responses socket. Calls on one lane run in order, and lanes run side by side."""

from collections import deque
from dataclasses import dataclass

from seamwitness.wire.apis.base import Context, Reader
from seamwitness.wire.apis.responses import RESPONSES
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.request import result_entries
from seamwitness.wire.sockets.calls import MAX_OPEN_CALLS, SWITCHED, Call, Calls, key, offer
from seamwitness.wire.sockets.protocol import Protocol, held_by, kind_of, member

_ENDINGS = ("response.completed", "response.failed", "response.incomplete", "response.done")
_ACKNOWLEDGEMENTS = ("content_part_buffer.", "response.steer.", "response.inject.")
_SOURCES = ("model", "input", "previous_response_id")


@dataclass(frozen=True, slots=True)
class Queued:
    lane: str
    previous: str = ""
    commands: int = 0
    """How many of the client's other messages went before it."""


class Responses(Protocol[Queued]):
    api = RESPONSES.name
    paths = ("/responses",)
    notes = Queued

    def __init__(self, calls: Calls, query: dict[str, str]) -> None:
        super().__init__(calls, query)
        self._commands = 0
        self._answered = 0
        self._steered: deque[str] = deque(maxlen=MAX_OPEN_CALLS)

    @staticmethod
    def is_client(message: Json) -> bool:
        return kind_of(message) == "response.create" and any(name in message for name in _SOURCES)

    @staticmethod
    def is_server(message: Json) -> bool:
        if not kind_of(message).startswith("response."):
            return False
        # Realtime's events differ in naming their response, and in that response's `object`.
        numbered = "sequence_number" in message and "output_index" in message
        if numbered and "response_id" not in message:
            return True
        return member(message, "response").get("object") == "response"

    def client(self, message: Json, data: bytes) -> None:
        kind, fields = kind_of(message), Fields()
        if kind != "response.create":
            self._commands += 1
            if kind in ("response.inject", "response.append"):
                self.send_back(RESPONSES.results(message, fields), fields, data)
            return
        previous = key(message.get("previous_response_id"))
        self.calls.begin(
            self._reader(message),
            Queued(key(message.get("stream_id")), previous, self._commands),
            data,
            model=self.masker.field(fields.string(message.get("model"))) or None,
            tools=offer(RESPONSES.tools(message)),
            results=result_entries(RESPONSES.results(message, fields), self.masker, fields),
            unparsed=fields.fault,
        )

    def server(self, message: Json, data: bytes) -> None:
        kind, lane = kind_of(message), key(message.get("stream_id"))
        queue = [call for call in self.open() if call.notes.lane == lane]
        running = next((call for call in queue if call.started), None)
        waiting = next((call for call in queue if not call.started), None)
        if kind.startswith(_ACKNOWLEDGEMENTS):
            self._acknowledged(kind, message)
        elif kind == "error":
            self._failed(running or waiting, message, data)
        elif kind.startswith("response.") and (call := self._owner(running, waiting, message)):
            call.response_id = call.response_id or key(member(message, "response").get("id"))
            self.calls.read(call, data, message, held_by(message))
            if kind in _ENDINGS:
                self.calls.close(call)

    def missed(self) -> None:
        self._commands += 1

    def _owner(
        self, running: Call[Queued] | None, waiting: Call[Queued] | None, event: Json
    ) -> Call[Queued] | None:
        kind, response = kind_of(event), member(event, "response")
        response_id = key(response.get("id"))
        if running and running.response_id == response_id:
            return running
        if kind in ("response.failed", "response.done") and response_id in self.calls.ended:
            return None  # It repeats the `error` or other event that ended the call.
        if running and not (kind == "response.created" and running.response_id):
            return running
        if running:
            self.calls.close(running, "upstream")
        if not (response or "output_index" in event or "item" in event):
            return None
        # After steering, the server starts a successor ahead of whatever is waiting.
        parent = key(response.get("previous_response_id"))
        if waiting and (parent not in self._steered or parent == waiting.notes.previous):
            return waiting
        model = response.get("model")
        return self.calls.begin(
            self._reader({}),
            Queued(key(event.get("stream_id"))),
            model=self.masker.field(model) if isinstance(model, str) else None,
        )

    def _acknowledged(self, kind: str, event: Json) -> None:
        parent = key(member(event, "steer").get("previous_response_id"))
        if kind == "response.steer.accepted" and parent:
            self._steered.append(parent)
        if kind != "response.steer.pending":
            self._answered = min(self._answered + 1, self._commands)

    def _failed(self, call: Call[Queued] | None, event: Json, data: bytes) -> None:
        # A client could otherwise have its call written off, by sending nonsense beside it.
        earlier = call.notes.commands if call and not call.started else self._commands
        in_stream = event.get("sequence_number") is not None
        blocked = member(event, "error").get("misalignment") is not None
        if self._answered < earlier and not (in_stream or blocked):
            self._answered += 1
        elif call:
            self.calls.read(call, data, event)
            status = event.get("status", event.get("status_code"))
            if not (isinstance(status, int) and 400 <= status < 600):
                status = SWITCHED
            self.calls.close(call, status=status)

    def _reader(self, request: Json) -> Reader:
        reader = RESPONSES.reader(self.api, self.masker)
        reader.context = Context(host=self.calls.host, noted=RESPONSES.note(request))
        return reader

"""The Responses socket. Calls on one lane run in order, and lanes run side by side."""

from collections import deque
from dataclasses import dataclass

from seamwitness.wire.apis.base import Context, Reader
from seamwitness.wire.apis.responses import RESPONSES
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.request import result_entries
from seamwitness.wire.sockets.calls import MAX_OPEN_CALLS, Call, Calls, key, offer
from seamwitness.wire.sockets.protocol import Protocol, held_by, kind_of, object_at

_ENDINGS = ("response.completed", "response.failed", "response.incomplete", "response.done")
_ACKNOWLEDGEMENTS = ("response.steer.", "response.inject.")
_SOURCES = ("model", "input", "previous_response_id")
OVERTAKEN = "another response began on its lane before it ended"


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
        self._creates = 0
        self._answered = 0
        """How many of the client's other messages went before a call that has begun."""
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
        return object_at(message, "response").get("object") == "response"

    def client(self, message: Json, data: bytes) -> None:
        kind, fields = kind_of(message), Fields()
        if kind != "response.create":
            if kind in ("response.inject", "response.append"):
                self.send_back(RESPONSES.results(message, fields), fields, data)
            return
        self._creates += 1
        previous = key(message.get("previous_response_id"))
        self.calls.begin(
            self._reader(message),
            Queued(key(message.get("stream_id")), previous, self._commands),
            data,
            model=self.masker.field(fields.string(message.get("model"))) or None,
            tools=offer(RESPONSES.tools(message)),
            results=result_entries(RESPONSES.results(message, fields), self.masker, fields),
            unparsed=fields.fault,
            aside=RESPONSES.is_aside(message),
        )

    def server(self, message: Json, data: bytes) -> None:
        kind = kind_of(message)
        if kind == "response.steer.accepted":
            if parent := key(object_at(message, "steer").get("previous_response_id")):
                self._steered.append(parent)
        elif kind == "error":
            self._failed(message, data)
        elif _is_output(kind) and (call := self._owner(message)):
            self._answered = max(self._answered, call.notes.commands)
            call.response_id = call.response_id or key(object_at(message, "response").get("id"))
            self.calls.read(call, data, message, held_by(message))
            if kind in _ENDINGS:
                self.calls.close(call)

    @property
    def _commands(self) -> int:
        return self.calls.sent - self._creates

    def _lane(self, event: Json) -> tuple[Call[Queued] | None, list[Call[Queued]]]:
        """The call that is running, and those that wait."""
        lane = key(event.get("stream_id"))
        queue = [call for call in self.open() if call.notes.lane == lane]
        running = next((call for call in queue if call.started), None)
        return running, [call for call in queue if not call.started]

    def _owner(self, event: Json) -> Call[Queued] | None:
        running, queue = self._lane(event)
        kind, response = kind_of(event), object_at(event, "response")
        response_id = key(response.get("id"))
        if running and running.response_id == response_id:
            return running
        if kind in ("response.failed", "response.done") and response_id in self.calls.ended:
            return None  # It repeats the `error` or other event that ended the call.
        if running and not (kind == "response.created" and running.response_id):
            return running
        if running:
            if not running.doubt:  # More of it may come, and would be taken for the other's.
                running.reader.fail(OVERTAKEN)
            self.calls.close(running, "upstream")
        if not (response or "output_index" in event or "item" in event):
            return None
        # After steering, the server starts a successor ahead of whatever is waiting.
        parent = key(response.get("previous_response_id"))
        if parent in self._steered:
            queue = [call for call in queue if call.notes.previous == parent]
        if waiting := self.calls.choose(queue):
            return waiting
        model = response.get("model")
        return self.calls.begin(
            self._reader({}),
            Queued(key(event.get("stream_id"))),
            model=self.masker.field(model) if isinstance(model, str) else None,
        )

    def _failed(self, event: Json, data: bytes) -> None:
        running, waiting = self._lane(event)
        if event.get("stream_id") is None:  # The lane's name may be what was wrong.
            waiting += [call for call in self.open() if call.notes.lane and not call.started]
        first = min(waiting, key=lambda call: call.doubt is not None, default=None)
        in_stream = event.get("sequence_number") is not None
        if not (call := (running or first) if in_stream else (first or running)):
            return
        # A client could otherwise have its call written off, by sending nonsense beside it.
        if self._commands > self._answered or (call.started and waiting):
            self.calls.doubt(call, event)
        else:
            self.calls.fail(call, data, event)

    def _reader(self, request: Json) -> Reader:
        reader = RESPONSES.reader(self.api, self.masker)
        reader.context = Context(host=self.calls.host, noted=RESPONSES.note(request))
        return reader


def _is_output(kind: str) -> bool:
    return kind.startswith("response.") and not kind.startswith(_ACKNOWLEDGEMENTS)

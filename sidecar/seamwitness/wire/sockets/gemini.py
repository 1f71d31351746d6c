"""Gemini Live. The model takes one turn at a time, and each is a call."""

from collections.abc import Iterator
from dataclasses import dataclass

from seamwitness.log import rows
from seamwitness.wire.apis.base import Result
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.request import result_entries
from seamwitness.wire.sockets.calls import Call, Calls, Offer, offer
from seamwitness.wire.sockets.gemini_turns import TurnReader, get, part
from seamwitness.wire.sockets.protocol import Protocol

_ENDINGS = ("turnComplete", "generationComplete", "interrupted")
_OUTPUTS = ("modelTurn", "groundingMetadata", "urlContextMetadata")


@dataclass(slots=True)
class Turn:
    reader: TurnReader


class GeminiLive(Protocol[Turn]):
    api = "gemini.live"
    paths = (r"bidigeneratecontent(?:constrained)?",)
    common = False
    notes = Turn

    def __init__(self, calls: Calls, query: dict[str, str]) -> None:
        super().__init__(calls, query)
        self._model: str | None = None
        self._tools = Offer()
        self._set_up = False
        self._loading_history = False
        self._prompted = True
        """The client has spoken since the last turn ended."""

    @staticmethod
    def is_client(message: Json) -> bool:
        setup = part(message, "setup")
        if isinstance(model := setup.get("model"), str):
            return "models/" in model or "gemini" in model or bool(part(setup, "generationConfig"))
        responses = get(part(message, "toolResponse"), "functionResponses")
        return isinstance(responses or get(part(message, "clientContent"), "turns"), list)

    @staticmethod
    def is_server(message: Json) -> bool:
        content = part(message, "serverContent")
        return (
            (len(message) == 1 and isinstance(get(message, "setupComplete"), dict))
            or any(get(content, name) for name in ("modelTurn", "turnComplete"))
            or isinstance(get(part(message, "toolCall"), "functionCalls"), list)
        )

    def client(self, message: Json, data: bytes) -> None:
        fields, self._prompted = Fields(), True
        if (setup := part(message, "setup")) and not self._set_up:
            self._read_setup(setup)
        if (update := part(message, "contextUpdate")).get("tools") is not None:
            self._tools = offer(part(update, "tools").get("tools"))
        content = fields.mapping(get(message, "clientContent"))
        results = list(_results(message, content, fields))
        running, waiting = self._turns()
        if running and results:
            running.notes.reader.resume()
        starts = bool(get(content, "turnComplete"))
        # Prompts that come before the model has begun may all get one answer.
        if starts and not (waiting or self._loading_history):
            entries = result_entries(results, self.masker, fields)
            self._begin(data, entries, fields.fault)
        else:
            self.send_back(results, fields, data)
        self._loading_history &= not starts

    def server(self, message: Json, data: bytes) -> None:
        content, usage = part(message, "serverContent"), part(message, "usageMetadata")
        running, waiting = self._turns()
        speaks = bool(get(content, "outputTranscription"))
        outputs = get(message, "toolCall") or any(get(content, name) for name in _OUTPUTS)
        # A transcript is not in step with its turn, and may trail it.
        begins = bool(outputs) or (speaks and self._prompted)
        if running and running.reader.finished and (begins or (waiting and _ends(content))):
            self.calls.close(running)
            running = None
        if running and running.reader.finished:
            call = running if usage else None
        elif running:
            call = running if begins or speaks or usage or _ends(content) else None
        else:
            call = waiting if _ends(content) or begins or message.get("error") else None
            call = call or (self._begin() if begins or usage else None)
        if call is None:
            return
        reader = call.notes.reader
        self.calls.read(call, data, message, max(len(data) - _media_size(content), 0))
        if usage and not (content or outputs or running):
            reader.finish()  # It belongs to no turn, and is billed all the same.
        if not reader.finished:
            return
        self._prompted = False
        if reader.has_usage or reader.error:
            self.calls.close(call)
        else:
            self.calls.reply(call)  # Its usage may follow in a message of its own.

    def _read_setup(self, setup: Json) -> None:
        self._set_up = True  # The server takes only the first.
        if isinstance(model := setup.get("model"), str):
            self._model = self.masker.field(model.rpartition("models/")[2]) or None
        self._tools = offer(setup.get("tools"))
        history = part(setup, "historyConfig")
        self._loading_history = bool(get(history, "initialHistoryInClientContent"))

    def _turns(self) -> tuple[Call[Turn] | None, Call[Turn] | None]:
        """The one that is running, and the one that waits."""
        by_start = {call.started: call for call in self.open()}
        return by_start.get(True), by_start.get(False)

    def _begin(
        self,
        request: bytes | None = None,
        results: list[rows.Entry] | None = None,
        unparsed: str | None = None,
    ) -> Call[Turn]:
        reader = TurnReader(self.api, self.masker)
        return self.calls.begin(
            reader,
            Turn(reader),
            request,
            model=self._model,
            tools=self._tools,
            results=results,
            unparsed=unparsed,
        )


def _ends(content: Json) -> bool:
    return any(get(content, name) for name in _ENDINGS)


def _media_size(content: Json) -> int:
    parts = part(content, "modelTurn").get("parts")
    media = (part(p, "inlineData").get("data") for p in parts) if isinstance(parts, list) else ()
    return sum(len(data) for data in media if isinstance(data, str))


def _results(message: Json, content: Json, fields: Fields) -> Iterator[Result]:
    given = fields.mapping(get(message, "toolResponse"))
    responses = fields.mappings(get(given, "functionResponses"))
    for turn in fields.mappings(content.get("turns")):
        found = (get(piece, "functionResponse") for piece in fields.mappings(turn.get("parts")))
        responses += [fields.mapping(response) for response in found if response is not None]
    for response in responses:
        call_id, name = fields.string(response.get("id")), fields.string(response.get("name"))
        yield Result(call_id, response.get("response"), None, name)

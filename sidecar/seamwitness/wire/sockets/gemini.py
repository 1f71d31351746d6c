"""Gemini Live. The model takes one turn at a time, and each is a call."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seamwitness.log import rows
from seamwitness.wire.apis.base import Result
from seamwitness.wire.apis.google import content as generate
from seamwitness.wire.apis.google.proto import member, model_of, repeated
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.request import result_entries
from seamwitness.wire.sockets.calls import Call, Calls, Offer, offer
from seamwitness.wire.sockets.gemini_turns import TurnReader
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
        setup = _part(message, "setup")
        if isinstance(model := setup.get("model"), str):
            return "models/" in model or "gemini" in model or bool(_part(setup, "generationConfig"))
        responses = member(message, "toolResponse", "functionResponses")
        return isinstance(responses or member(message, "clientContent", "turns"), list)

    @staticmethod
    def is_server(message: Json) -> bool:
        content = _part(message, "serverContent")
        return (
            (len(message) == 1 and isinstance(member(message, "setupComplete"), dict))
            or any(member(content, name) for name in ("modelTurn", "turnComplete"))
            or isinstance(member(message, "toolCall", "functionCalls"), list)
        )

    def client(self, message: Json, data: bytes) -> None:
        fields, self._prompted = Fields(), True
        if (setup := _part(message, "setup")) and not self._set_up:
            self._read_setup(setup)
        if member(message, "contextUpdate", "tools") is not None:
            self._tools = offer(generate.tools(_part(message, "contextUpdate", "tools")))
        content = fields.mapping(member(message, "clientContent"))
        results = list(_results(message, content, fields))
        running, waiting = self._turns()
        if running and results:
            running.notes.reader.resume()
        starts = bool(member(content, "turnComplete"))
        # Prompts that come before the model has begun may all get one answer.
        if starts and not (waiting or self._loading_history):
            entries = result_entries(results, self.masker, fields)
            self._begin(data, entries, fields.fault)
        else:
            self.send_back(results, fields, data)
        self._loading_history &= not starts

    def server(self, message: Json, data: bytes) -> None:
        if (call := self._owner(message)) is None:
            return
        reader, content = call.notes.reader, _part(message, "serverContent")
        # Usage that belongs to no turn is billed all the same.
        is_lone = not (call.started or content or member(message, "toolCall"))
        self.calls.read(call, data, message, max(len(data) - _media_size(content), 0))
        if is_lone or member(content, "turnComplete"):
            reader.finish()
        if reader.finished:
            self._prompted = False
            # Without usage, a message of its own may still bring it.
            (self.calls.close if reader.has_usage or reader.error else self.calls.reply)(call)

    def _owner(self, message: Json) -> Call[Turn] | None:
        content, usage = _part(message, "serverContent"), _part(message, "usageMetadata")
        running, waiting = self._turns()
        speaks = member(content, "outputTranscription")
        outputs = member(message, "toolCall") or any(member(content, name) for name in _OUTPUTS)
        # A transcript is not in step with its turn, and may trail it.
        begins = outputs or (member(speaks, "text") and self._prompted)
        ends = message.get("error") or any(member(content, name) for name in _ENDINGS)
        if running and not running.reader.finished:
            return running if outputs or speaks or usage or ends else None
        if not (begins or (waiting and ends)):
            return (running or self._begin()) if usage else None
        if running:
            self.calls.close(running)
        return waiting or self._begin()

    def _read_setup(self, setup: Json) -> None:
        self._set_up = True  # The server takes only the first.
        if isinstance(model := model_of(setup), str):
            self._model = self.masker.field(model) or None
        self._tools = offer(generate.tools(setup))
        self._loading_history = bool(
            member(setup, "historyConfig", "initialHistoryInClientContent")
        )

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
        reader = TurnReader(self.api, self.masker, self._model)
        return self.calls.begin(
            reader,
            Turn(reader),
            request,
            model=self._model,
            tools=self._tools,
            results=results,
            unparsed=unparsed,
        )


def _media_size(content: Json) -> int:
    parts = _part(content, "modelTurn").get("parts")
    media = (_part(p, "inlineData").get("data") for p in parts) if isinstance(parts, list) else ()
    return sum(len(data) for data in media if isinstance(data, str))


def _results(message: Json, content: Json, fields: Fields) -> Iterator[Result]:
    given = repeated(member(message, "toolResponse", "functionResponses"), fields)
    turns = [{"parts": [{"functionResponse": response} for response in given]}]
    return generate.results({"contents": turns + repeated(content.get("turns"), fields)}, fields)


def _part(message: Any, *path: str) -> Json:
    value = member(message, *path)
    return value if isinstance(value, dict) else {}

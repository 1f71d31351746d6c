"""OpenAI's Realtime socket. The client or the server starts a response, and several may run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seamwitness.wire import canonical
from seamwitness.wire.apis.base import Result
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.request import result_entries
from seamwitness.wire.sockets.calls import Call, Calls, Offer, key, offer
from seamwitness.wire.sockets.protocol import Protocol, held_by, kind_of, object_at
from seamwitness.wire.sockets.realtime_events import RealtimeReader, TranscriptReader

TRANSCRIPTION = "openai.realtime.transcription"

_TRANSCRIBED = (
    "conversation.item.input_audio_transcription.completed",
    "conversation.item.input_audio_transcription.failed",
)
_SESSION_SET = ("session.update", "transcription_session.update")
_SESSION_STATED = (
    "session.created",
    "session.updated",
    "transcription_session.created",
    "transcription_session.updated",
)
_SESSION_MEMBERS = ("instructions", "tools", "modalities", "output_modalities", "turn_detection")
_BUSY = "conversation_already_has_active_response"


@dataclass(slots=True)
class Asked:
    event_id: str = ""
    metadata: str = ""
    out_of_band: bool = False


class Realtime(Protocol[Asked]):
    api = "openai.realtime"
    paths = ("/realtime",)
    notes = Asked

    def __init__(self, calls: Calls, query: dict[str, str]) -> None:
        super().__init__(calls, query)
        self._model = self._name(query.get("model") or query.get("deployment"))
        self._transcriber: str | None = None
        self._tools: Offer | None = None

    @staticmethod
    def is_client(message: Json) -> bool:
        kind, session = kind_of(message), object_at(message, "session")
        if kind == "session.update":
            return session.get("type") == "realtime" or any(n in session for n in _SESSION_MEMBERS)
        if kind == "conversation.item.create":
            return object_at(message, "item").get("type") in ("message", "function_call_output")
        return kind == "input_audio_buffer.append" and "audio" in message

    @staticmethod
    def is_server(message: Json) -> bool:
        kind = kind_of(message)
        if kind in _SESSION_STATED:
            session = object_at(message, "session")
            typed = session.get("type") in ("realtime", "transcription") and "audio" in session
            return typed or str(session.get("object")).startswith("realtime.")
        if not kind.startswith("response."):
            return kind in _TRANSCRIBED
        if "response_id" in message:
            return "output_index" in message and "event_id" in message
        return object_at(message, "response").get("object") == "realtime.response"

    def client(self, message: Json, data: bytes) -> None:
        kind, fields = kind_of(message), Fields()
        if kind in _SESSION_SET:
            self._read_session(object_at(message, "session"), stated=False)
        elif kind == "conversation.item.create":
            self.send_back(_results([fields.mapping(message.get("item"))], fields), fields, data)
        elif kind == "response.create":
            response = fields.mapping(message.get("response"))
            results = _results(fields.mappings(response.get("input")), fields)
            apart = response.get("conversation") == "none"
            self.calls.begin(
                RealtimeReader(self.api, self.masker),
                Asked(key(message.get("event_id")), _metadata(response), apart),
                data,
                model=self._model,
                tools=self._tools if response.get("tools") is None else offer(response["tools"]),
                results=result_entries(results, self.masker, fields),
                unparsed=fields.fault,
            )

    def server(self, message: Json, data: bytes) -> None:
        kind = kind_of(message)
        if kind in _SESSION_STATED:
            self._read_session(object_at(message, "session"), stated=True)
        elif kind in _TRANSCRIBED:
            reader = TranscriptReader(TRANSCRIPTION, self.masker)
            transcript = self.calls.begin(reader, None, model=self._transcriber)
            self.calls.read(transcript, data, message)
            self.calls.close(transcript)
        elif kind == "error":
            self._failed(message, data)
        elif kind.startswith("response.") and (call := self._owner(message)):
            self.calls.read(call, data, message, held_by(message))
            if kind == "response.done":
                self.calls.close(call)

    def _read_session(self, session: Json, stated: bool) -> None:
        # A client cannot change the model, so its word counts only where there is no other.
        if stated or not self._model:
            self._model = self._name(session.get("model")) or self._model
        # The server's echo is spelled differently, and would look like a change of tools.
        if session.get("tools") is not None and not (stated and self._tools is not None):
            self._tools = offer(session["tools"])
        beta = object_at(session, "input_audio_transcription")
        transcription = object_at(session, "audio", "input", "transcription") or beta
        if stated or not self._transcriber:  # The server may refuse the change.
            self._transcriber = self._name(transcription.get("model")) or self._transcriber

    def _owner(self, event: Json) -> Call[Asked] | None:
        kind, response = kind_of(event), object_at(event, "response")
        response_id = key(event.get("response_id") or response.get("id"))
        running = [call for call in self.open() if call.started]
        for call in running:
            if call.response_id == response_id:
                return call
        # The results of MCP tools name no response, or one that has ended.
        if not response_id and running and kind != "response.created":
            return running[-1] if len(running) == 1 or _is_function_call(event) else None
        trailing = response_id in self.calls.ended or not (response_id or response)
        if trailing and kind != "response.created" and not _is_function_call(event):
            return None
        call = self._requester(response) or self.calls.begin(
            RealtimeReader(self.api, self.masker), Asked(), model=self._model, tools=self._tools
        )
        call.response_id, call.model = response_id, self._model
        return call

    def _requester(self, response: Json) -> Call[Asked] | None:
        """No id joins a response to its request, and voice detection may get in between."""
        waiting = [call for call in self.open() if not call.started]
        if waiting and "metadata" in response:
            echoed = _metadata(response)
            waiting = [call for call in waiting if call.notes.metadata == echoed]
        if response.get("conversation_id"):
            waiting = [call for call in waiting if not call.notes.out_of_band]
        return self.calls.choose(waiting)

    def _failed(self, event: Json, data: bytes) -> None:
        error = object_at(event, "error")
        event_id = key(error.get("event_id"))
        waiting = [c for c in self.open() if not c.started and c.notes.event_id == event_id]
        if error.get("code") == _BUSY:
            waiting = [call for call in waiting if not call.notes.out_of_band]
        elif not event_id and str(error.get("param")).partition(".")[0] != "response":
            for call in waiting:  # It may answer any event.
                self.calls.doubt(call, event)
            return
        if refused := self.calls.choose(waiting):
            self.calls.fail(refused, data, event)

    def _name(self, value: Any) -> str | None:
        return self.masker.field(value) if value and isinstance(value, str) else None


def _metadata(response: Json) -> str:
    return canonical.digest(response["metadata"]) if response.get("metadata") else ""


def _is_function_call(event: Json) -> bool:
    is_item = object_at(event, "item").get("type") == "function_call"
    return is_item or kind_of(event).startswith("response.function_call_arguments.")


def _results(items: list[Json], fields: Fields) -> Iterator[Result]:
    for item in items:
        if item.get("type") == "function_call_output":
            yield Result(fields.string(item.get("call_id")), item.get("output"))

"""generateContent, on the Gemini API, on Vertex AI and inside Code Assist's wrapper."""

from collections.abc import Iterator
from typing import Any

from seamwitness.log import rows
from seamwitness.wire.apis.base import Api, Result, check_room
from seamwitness.wire.apis.google import tokens
from seamwitness.wire.apis.google.partial_args import PartialArgs
from seamwitness.wire.apis.google.proto import member, model_of, repeated, short_name, word
from seamwitness.wire.apis.model import Draft, ModelReader
from seamwitness.wire.fields import Fields, Json, first_object
from seamwitness.wire.masking import Masker

# Further numbers mean different things on Vertex.
_FINISH_REASONS = ("STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")
_BLOCK_REASONS = ("SAFETY", "OTHER")
_SOURCES = {"maps": "google_maps", "retrievedContext": "retrieval"}


class ContentReader(ModelReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._stopped: dict[int, bool] = {}
        """By candidate."""
        self._open: dict[int, tuple[Draft, PartialArgs]] = {}
        self._blocked = False
        self._queries: set[int] = set()
        self._names_its_tools = False

    def expects_elements(self) -> bool:
        return True

    def body(self, value: Any) -> None:
        if not isinstance(value, list):
            super().body(value)
            return
        for event in value:  # A stream, at a path that did not say so.
            self.event(b"", event)

    def read_event(self, kind: str, event: Json) -> None:
        self.read_reply(event)
        asked = self.context.noted.get("candidates", 1)
        if self._blocked or (self.may_end(False) and len(self._stopped) >= asked):
            self.finish()

    def done(self) -> None:
        if self.may_end(False):
            self.finish()

    def may_end(self, resumable: bool) -> bool:
        return bool(self._stopped) and all(self._stopped.values())

    def read_reply(self, reply: Json) -> None:
        trace_id, reply = reply.get("traceId"), _unwrapped(reply)
        candidates = self.mappings(reply.get("candidates"))
        feedback, usage = member(reply, "promptFeedback"), member(reply, "usageMetadata")
        if not (candidates or feedback or usage):
            return
        self.understood = True
        # Gemini CLI gives Code Assist's trace id as the response's.
        response_id = trace_id or member(reply, "responseId")
        self.response_id = self.response_id or self.string(response_id)
        self.model = self.string(short_name(member(reply, "modelVersion"))) or self.model
        tokens.read_tokens(self, usage)
        if reason := word(member(feedback, "blockReason"), _BLOCK_REASONS, self):
            self.stop_reason, self._blocked = reason, True
        for position, candidate in enumerate(candidates):
            index = self.count(candidate.get("index"))
            number = position if index is None else index
            if number in self._stopped or check_room(len(self._stopped), self):
                self._read_candidate(number, candidate)

    def _read_candidate(self, number: int, candidate: Json) -> None:
        for part in self.mappings(self.mapping(candidate.get("content")).get("parts")):
            self._read_part(number, part)
        if not self._names_its_tools and member(candidate, "urlContextMetadata"):
            self.ran_tool("url_context", "url_context")
        if grounding := self.mapping(member(candidate, "groundingMetadata")):
            self._read_grounding(grounding)
        reason = word(member(candidate, "finishReason"), _FINISH_REASONS, self)
        if reason == "FINISH_REASON_UNSPECIFIED":
            reason = ""
        self._stopped[number] = bool(reason) or self._stopped.get(number, False)
        if reason:
            self.stop_reason = reason if number == 0 else self.stop_reason or reason
            self._end_call(number)

    def _read_part(self, number: int, part: Json) -> None:
        if not part.get("thought"):
            self.add_text(number, part.get("text"))
        if (call := member(part, "functionCall")) is not None:
            self._read_call(number, self.mapping(call))
        if member(part, "executableCode"):
            self.ran_tool("code_execution")
        if ran := member(part, "toolCall"):
            self._names_its_tools = True
            self.ran_tool(word(member(ran, "toolType"), (), self).lower())

    def _read_call(self, number: int, call: Json) -> None:
        call_id, name = self.string(call.get("id")), self.string(call.get("name"))
        if number in self._open and _starts_another(self._open[number][0], call_id, name):
            self._end_call(number)
        if number not in self._open:
            if not (any(call.values()) and (draft := self.new_draft())):
                return
            self._open[number] = draft, PartialArgs(self)
        draft, arguments = self._open[number]
        self.label(draft, call_id, name)
        arguments.add(call)
        if not member(call, "willContinue"):
            self._end_call(number)

    def _end_call(self, number: int, whole: bool = True) -> None:
        if number in self._open:
            draft, arguments = self._open.pop(number)
            self.set_arguments(draft, arguments.value())
            if whole:
                self.complete(draft)

    def _read_grounding(self, grounding: Json) -> None:
        queries = member(grounding, "webSearchQueries")
        for query in queries if isinstance(queries, list) else ():
            if self.string(query) and check_room(len(self._queries), self):
                self._queries.add(hash(query))
                if not self._names_its_tools:
                    self.ran_tool("google_search", query)
        chunks = self.mappings(member(grounding, "groundingChunks"))
        for source, tool in _SOURCES.items():
            if not self._names_its_tools and any(member(chunk, source) for chunk in chunks):
                self.ran_tool(tool, source)

    def close(self) -> None:
        for number in list(self._open):
            self._end_call(number, whole=False)
        super().close()

    def call(self) -> rows.Call:
        model = self.model or self.context.parts.get("model", "")
        self.set_unit("web_searches", tokens.billed_searches(model, len(self._queries)))
        return super().call()


def _starts_another(draft: Draft, call_id: str, name: str) -> bool:
    if call_id and draft.id:
        return call_id != draft.id
    return bool(name and draft.name and name != draft.name)


def _unwrapped(reply: Json) -> Json:
    inner = reply.get("response")
    return inner if isinstance(inner, dict) and "candidates" not in reply else reply


def _requests(request: Json) -> list[Json]:
    """Code Assist reads `request`, and the others the top level."""
    inner = request.get("request")
    return [request, inner] if isinstance(inner, dict) else [request]


def results(request: Json, fields: Fields) -> Iterator[Result]:
    turns = (t for each in _requests(request) for t in repeated(each.get("contents"), fields))
    for part in (part for turn in turns for part in repeated(turn.get("parts"), fields)):
        for spelling in ("functionResponse", "function_response"):
            if sent := fields.mapping(part.get(spelling)):
                response = sent.get("response")
                # Nothing says that a tool succeeded: a failure may come under any name.
                failed = True if member(response, "error") else None
                call_id, name = fields.string(sent.get("id")), fields.string(sent.get("name"))
                yield Result(call_id, response, failed, name)


def tools(request: Json) -> Any:
    """One entry for each function, however they are grouped."""
    offered: list[Any] = []
    for each in _requests(request):
        for group in repeated(each.get("tools"), Fields()):
            for name, tool in group.items():
                is_list = name in ("functionDeclarations", "function_declarations")
                offered += repeated(tool, Fields()) if is_list else [{name: tool}]
    return offered


def _note(request: Json) -> Json:
    asked = member(_requests(request)[-1], "generationConfig", "candidateCount")
    return {"candidates": asked} if type(asked) is int else {}


def _is_request_anywhere(request: Json) -> bool:
    turn = first_object(_requests(request)[-1].get("contents"))
    return turn.get("role") in ("user", "model") and bool(first_object(turn.get("parts")))


def _is_reply(reply: Json) -> bool:
    reply = _unwrapped(reply)
    candidate = first_object(reply.get("candidates"))
    if isinstance(member(candidate, "content", "parts"), list) or member(candidate, "finishReason"):
        return True
    usage, blocked = member(reply, "usageMetadata"), member(reply, "promptFeedback", "blockReason")
    return bool(blocked or (tokens.is_usage(usage) and member(reply, "modelVersion")))


CONTENT = Api(
    name="gemini.generate_content",
    routes=tuple(
        f"POST /{resource}:{verb}"
        for resource in ("v1internal", "{model}")
        for verb in ("generateContent", "streamGenerateContent")
    ),
    reader=ContentReader,
    is_request_anywhere=_is_request_anywhere,
    is_reply=_is_reply,
    is_event=_is_reply,
    model=model_of,
    results=results,
    tools=tools,
    history="contents",
    note=_note,
)

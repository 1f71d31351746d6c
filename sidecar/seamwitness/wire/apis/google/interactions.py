"""Gemini's Interactions API: in steps, or in the `outputs` that it had at first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from seamwitness.log import rows
from seamwitness.wire.apis.base import Api, Result, has_model
from seamwitness.wire.apis.google import tokens
from seamwitness.wire.apis.google.proto import HOSTS, member, model_of, number, repeated, short_name
from seamwitness.wire.apis.model import Draft, ModelReader
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.masking import Masker

_OPENS = ("interaction.created", "interaction.start")
_CLOSES = ("interaction.completed", "interaction.complete", "interaction.cancelled")
_RUNNING = ("", "in_progress", "queued")


class InteractionReader(ModelReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._open: dict[int, Draft] = {}
        self._by_id: dict[str, Draft] = {}
        self._searches = 0

    def read_reply(self, reply: Json) -> None:
        if not (reply.get("status") or tokens.is_usage(reply.get("usage")) or "answers" in reply):
            return
        self._read_state(reply)
        steps = self.mappings(reply.get("steps") or reply.get("outputs"))
        # A stored interaction repeats its input, with the earlier turns in it.
        start = max((at for at, s in enumerate(steps) if s.get("type") == "user_input"), default=0)
        answered = {self.string(step.get("call_id")) for step in steps} - {""}
        streamed_text = bool(self.texts)
        for index, step in enumerate(steps[start:]):
            if step.get("type") == "function_call" and self.string(step.get("id")) in answered:
                continue
            if draft := self._read_step(index, step, with_text=not streamed_text):
                self.complete(draft)

    def _read_state(self, state: Json) -> None:
        self.understood = True
        given_id = state.get("id") or state.get("interaction_id")
        self.response_id = self.response_id or self.string(given_id)
        self.model = self.string(short_name(state.get("model") or state.get("agent"))) or self.model
        self.stop_reason = self.string(state.get("status")) or self.stop_reason
        self.set_service_tier(state.get("service_tier"))
        self._read_usage(state.get("usage"))
        if self.stop_reason == "failed":
            errors = self.mappings(state.get("errors"))
            self.error = self.error or self._error_code(errors[0] if errors else None)

    def _read_usage(self, usage: Any) -> None:
        tokens.read_tokens(self, usage)
        for tool in self.mappings(member(usage, "groundingToolCount")):
            if tool.get("type") == "google_search":
                self._searches = number(tool.get("count"), self) or 0

    def read_event(self, kind: str, event: Json) -> None:
        kind = self.string(event.get("event_type")) or kind
        index = self.count(event.get("index")) or 0
        if kind in ("step.start", "content.start"):
            self._start(index, self.mapping(event.get("step") or event.get("content")))
        elif kind in ("step.delta", "content.delta"):
            self._read_delta(index, self.mapping(event.get("delta")))
            self._read_usage(member(event, "metadata", "totalUsage"))
        elif kind in ("step.stop", "content.stop"):
            if draft := self._open.pop(index, None):
                self.complete(draft)
            self._read_usage(event.get("usage"))
        elif kind == "error":
            self.abort(event.get("error"))
        elif kind.startswith("interaction."):
            self._read_state(state := self.mapping(event.get("interaction")) or event)
            self.read_reply(state)
            if kind in _CLOSES:
                self.finish()

    def _start(self, index: int, step: Json) -> None:
        if draft := self._read_step(index, step):
            self._open[index] = draft

    def _read_delta(self, index: int, delta: Json) -> None:
        kind, draft = delta.get("type"), self._open.get(index)
        if kind == "text":
            self.add_text(index, delta.get("text"))
        elif kind == "arguments_delta" and draft:
            self.add_arguments(draft, self.string(delta.get("arguments")))
        # In the first form, one delta holds a whole call.
        elif kind == "function_call" and (draft := self._read_call(delta, draft)):
            self.complete(draft)

    def _read_step(self, index: int, step: Json, with_text: bool = True) -> Draft | None:
        kind = self.string(step.get("type"))
        if kind == "function_call":
            return self._read_call(step)
        if kind.endswith("_call"):
            self.ran_tool(kind.removesuffix("_call"), self.string(step.get("id")) or index)
        elif kind == "text" and with_text:
            self.add_text(index, step.get("text"))
        elif kind == "model_output":
            for part in self.mappings(step.get("content")):
                if part.get("type") == "function_call" and (draft := self._read_call(part)):
                    self.complete(draft)
                elif part.get("type") == "text" and with_text:
                    self.add_text(index, part.get("text"))
        return None

    def _read_call(self, call: Json, draft: Draft | None = None) -> Draft | None:
        if draft := draft or self._by_id.get(self.string(call.get("id"))) or self.new_draft():
            self.label(draft, call.get("id"), call.get("name"))
            if call.get("arguments"):
                self.set_arguments(draft, call["arguments"])
            if draft.id:
                self._by_id[draft.id] = draft
        return draft

    def done(self) -> None:
        if self.may_end(False):
            self.finish()

    def may_end(self, resumable: bool) -> bool:
        return self.stop_reason not in _RUNNING

    def call(self) -> rows.Call:
        self.set_unit("web_searches", self._searches)
        return super().call()


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    given = request.get("input")
    for step in () if isinstance(given, str) else repeated(given, fields):
        content = step.get("content")
        for item in [step, *(() if isinstance(content, str) else repeated(content, fields))]:
            if item.get("type") == "function_result":
                call_id, failed = fields.string(member(item, "callId")), member(item, "isError")
                name = fields.string(item.get("name"))
                yield Result(
                    call_id, item.get("result"), None if failed is None else bool(failed), name
                )


def _is_reply(reply: Json) -> bool:
    has_steps = any(isinstance(reply.get(name), list) for name in ("steps", "outputs"))
    marked = reply.get("object") == "interaction" or tokens.is_usage(reply.get("usage"))
    return marked and (has_steps or ("status" in reply and ("model" in reply or "agent" in reply)))


def _is_event(event: Json) -> bool:
    kind = event.get("event_type")
    return kind in _OPENS + _CLOSES or (kind in ("step.start", "step.delta") and "index" in event)


INTERACTIONS = Api(
    name="gemini.interactions",
    routes=("POST /interactions", "GET /interactions/{id}"),
    common=True,
    home=HOSTS,
    reader=InteractionReader,
    is_request=lambda request: (
        (has_model(request) or isinstance(request.get("agent"), str)) and "input" in request
    ),
    is_reply=_is_reply,
    is_event=_is_event,
    model=lambda request: model_of(request) or request.get("agent"),
    results=_results,
)
CANCEL = replace(INTERACTIONS, routes=("POST /interactions/{id}/cancel",), form=True)  # No body.
DECISIONS = Api(
    name="gemini.decisions",
    routes=("POST /decisions",),
    common=True,
    home=HOSTS,
    reader=InteractionReader,
    is_request=lambda request: has_model(request) and "questions" in request,
    model=model_of,
)

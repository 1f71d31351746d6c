"""Mistral's Conversations and OCR. Its chat, agents and FIM routes speak OpenAI's Chat."""

import re
from collections.abc import Iterator
from typing import Any

from seamwitness.wire.apis.base import Api, Result, has_model
from seamwitness.wire.apis.chat import ChatReader
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Fields, Json

_SETTINGS = ("model", "agent_id", "from_entry_id", "handoff_execution", "store")


class ConversationReader(ChatReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("outputs"), list):
            self.read_head({"id": reply.get("conversation_id")})
            for entry in self.mappings(reply["outputs"]):
                self._read_entry(self.string(entry.get("type")), entry, streamed=False)
            self._read_totals(reply.get("usage"))
            self.confirm(0)

    def read_event(self, kind: str, event: Json) -> None:
        if kind == "conversation.response.started":
            self.read_head({"id": event.get("conversation_id")})
        elif kind == "conversation.response.done":
            self._read_totals(event.get("usage"))
            self.finish()
        elif kind == "conversation.response.error":
            self.abort({"code": event.get("code")})
        else:
            self._read_entry(kind.removesuffix(".delta").removesuffix(".started"), event, True)

    def _read_entry(self, kind: str, entry: Json, streamed: bool) -> None:
        self.model = self.string(entry.get("model")) or self.model
        if kind == "message.output":
            content = entry.get("content")
            content = [content] if isinstance(content, dict) else content
            self.read_message(0, {"content": content}, streamed)
        elif kind == "function.call":
            call = {"id": entry.get("tool_call_id"), "index": entry.get("output_index")}
            self.read_message(0, {"tool_calls": [call | {"function": entry}]}, streamed)
        elif kind == "tool.execution":
            self.ran_tool(self.string(entry.get("name")), self.string(entry.get("id")) or None)

    def _read_totals(self, value: Any) -> None:
        stated = self.mapping(value)
        # What a connector found is input, and only `total_tokens` includes it.
        found = self.count(stated.get("connector_tokens")) or 0
        self.read_usage(stated | {"total_tokens": None})
        if (sent := self.count(stated.get("prompt_tokens"))) is not None:
            self.set_totals(sent + found, stated_input_tokens=sent)


class OcrReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("pages"), list):
            self.read_head(reply)
            pages = self.mapping(reply.get("usage_info")).get("pages_processed")
            self.set_unit("input_document_pages", pages)
            if reply.get("document_annotation"):
                self.set_unit("input_annotated_document_pages", pages)


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    inputs = request.get("inputs")
    for entry in () if isinstance(inputs, str) else fields.mappings(inputs):
        # The type is optional, so the members tell a result from a call.
        if "tool_call_id" in entry and "result" in entry:
            yield Result(fields.string(entry["tool_call_id"]), entry["result"])


CONVERSATIONS = Api(
    name="mistral.conversations",
    routes=(
        "POST /v1/conversations",
        # Not `{id}`, which would make each turn a fetch of the first.
        "POST /v1/conversations/{conversation}",
        "POST /v1/conversations/{conversation}/restart",
    ),
    common=True,
    home=re.compile(r"api\.mistral\.ai"),  # At OpenAI, these paths run no model.
    reader=ConversationReader,
    is_request=lambda request: "inputs" in request and any(name in request for name in _SETTINGS),
    is_reply=lambda reply: reply.get("object") == "conversation.response",
    is_event=lambda event: event.get("type") == "conversation.response.started",
    results=_results,
)
APIS = (
    CONVERSATIONS,
    Api(
        name="mistral.ocr",
        routes=("POST /v1/ocr",),
        common=True,
        reader=OcrReader,
        is_request=lambda request: has_model(request) and "document" in request,
        is_reply=lambda reply: has_model(reply) and "pages" in reply and "usage_info" in reply,
    ),
)

"""Anthropic Messages."""

from collections.abc import Iterator
from contextlib import suppress

import jiter

from seamwitness.wire import canonical
from seamwitness.wire.apis.base import Api, Result, has_model, has_turns
from seamwitness.wire.apis.model import Draft, ModelReader
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.masking import Masker


class MessagesReader(ModelReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._open: dict[int, Draft] = {}

    def read_reply(self, reply: Json) -> None:
        if not isinstance(reply.get("content"), list) and reply.get("type") != "message":
            return
        self.read_head(reply)
        self.stop_reason = self.string(reply.get("stop_reason"))
        for index, block in enumerate(self.mappings(reply.get("content"))):
            if draft := self._read_block(index, block):
                self.complete(draft)

    def read_event(self, kind: str, event: Json) -> None:
        index = self.count(event.get("index")) or 0
        if kind == "content_block_delta":
            delta = self.mapping(event.get("delta"))
            if delta.get("type") == "text_delta":
                self.add_text(index, delta.get("text"))
            elif draft := self._open.get(index):
                self.add_arguments(draft, self.string(delta.get("partial_json")))
        elif kind == "content_block_start":
            if draft := self._read_block(index, self.mapping(event.get("content_block"))):
                self._open[index] = draft
        elif kind == "content_block_stop":
            if draft := self._open.get(index):
                self._stop(draft)
        elif kind == "message_start":
            self.read_reply({"type": "message"} | self.mapping(event.get("message")))
        elif kind == "message_delta":
            reason = self.mapping(event.get("delta")).get("stop_reason")
            self.stop_reason = self.string(reason) or self.stop_reason
            self.read_usage(event.get("usage"))
        elif kind == "message_stop":
            self.finish()

    def _read_block(self, index: int, block: Json) -> Draft | None:
        kind = block.get("type")
        if kind == "text":
            self.add_text(index, block.get("text"))
        elif kind == "fallback":
            # Another model took over in mid-stream, and the SDK reports that one.
            self.model = self.string(self.mapping(block.get("to")).get("model")) or self.model
        elif kind == "tool_use" and (draft := self.new_draft()):
            self.label(draft, block.get("id"), block.get("name"))
            self.set_arguments(draft, block.get("input"))
            return draft
        return None

    def _stop(self, draft: Draft) -> None:
        if draft.parts and draft.row is None:
            text = "".join(draft.parts)
            if isinstance(canonical.parse_arguments(text), str):
                # Cut by max_tokens. The SDK hands the client what it can make of the start.
                with suppress(ValueError):
                    self.set_arguments(draft, jiter.from_json(text.encode(), partial_mode=True))
        self.complete(draft)


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for message in fields.mappings(request.get("messages")):
        content = message.get("content")
        for block in () if isinstance(content, str) else fields.mappings(content):
            if block.get("type") == "tool_result":
                call_id = fields.string(block.get("tool_use_id"))
                yield Result(call_id, block.get("content"), bool(block.get("is_error")))


def _is_request_anywhere(request: Json) -> bool:
    """Only what Chat Completions lacks tells the two apart. Failing that, the reply will."""
    if not has_turns(request):
        return False
    if "anthropic_version" in request:
        return True
    return has_model(request) and ("system" in request or any(_results(request, Fields())))


MESSAGES = Api(
    name="anthropic.messages",
    routes=("POST /messages",),
    common=True,
    reader=MessagesReader,
    is_request=lambda request: has_model(request) and isinstance(request.get("messages"), list),
    is_request_anywhere=_is_request_anywhere,
    is_reply=lambda reply: (
        reply.get("type") == "message"
        and isinstance(reply.get("content"), list)
        and ("usage" in reply or "stop_reason" in reply)
    ),
    is_event=lambda event: event.get("type") == "message_start" and "message" in event,
    results=_results,
)

"""Anthropic Messages, and the Text Completions that came before it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jiter

from seamwitness.log import rows
from seamwitness.wire import canonical, limits, usage
from seamwitness.wire.apis.base import Api, Result, has_model, has_turns
from seamwitness.wire.apis.billing import mcp_tool
from seamwitness.wire.apis.model import Draft, ModelReader, offered
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.masking import Masker

_SAMPLING = ("message", "fallback_message")
_CACHE_WRITES = ("cache_write_5m_tokens", "cache_write_1h_tokens")
_TOOL_CHANGES = ("tool_addition", "tool_removal")
_ASIDES = (
    "<system-reminder>This is a side question from the user.",
    "[SUGGESTION MODE:",
    "The user stepped away and is coming back.",
    "Describe your most recent action in",
)
_CITATION = re.compile(r"</?cc-memory[^<>]*+>")


class MessagesReader(ModelReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._open: dict[int, Draft] = {}
        self._fast = False
        self._first_output: int | None = None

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
            if (draft := self._open.get(index)) and event.get("incomplete"):
                draft.dropped = True
            elif draft:
                self._stop(draft)
        elif kind == "message_start":
            self.read_reply({"type": "message"} | self.mapping(event.get("message")))
            self._first_output = super().call().output_tokens
        elif kind == "message_delta":
            reason = self.mapping(event.get("delta")).get("stop_reason")
            self.stop_reason = self.string(reason) or self.stop_reason
            self.read_usage(event.get("usage"))
        elif kind == "message_stop":
            self.finish()

    def read_usage(self, value: Any) -> None:
        super().read_usage(value)
        stated = self.mapping(value)
        if stated.get("speed"):
            self._fast = stated["speed"] == "fast"
        if iterations := self.mappings(stated.get("iterations")):
            self._read_iterations(iterations)

    def _read_iterations(self, iterations: list[Json]) -> None:
        """The totals cover only the sampling of the model that answered."""
        parts = [
            usage.extra(self.string(part.get("type")), self.string(part.get("model")), part, self)
            for part in iterations
        ]
        served = next((p.model for p in reversed(parts) if p.kind == "fallback_message"), None)
        for part in parts:
            if served and part.kind in _SAMPLING and part.model not in (None, served):
                part.kind = "declined"
        self.set_extra_usage(part for part in parts if part.kind not in _SAMPLING)
        # A stream's last totals do not say for how long the cache was written.
        for unit in _CACHE_WRITES:
            written = [p.units[unit] for p in parts if p.kind in _SAMPLING and unit in p.units]
            self.set_unit(unit, sum(written) or None)

    def call(self) -> rows.Call:
        call = super().call()
        call.first_output_tokens = self._first_output
        if call.text:  # As Claude Code prints it.
            blocks = ["".join(parts) for _, parts in sorted(self.texts.items())]
            shown = "".join(_CITATION.sub("", b) for b in blocks if b.strip())
            call.shown = canonical.digest(shown) if shown != "".join(blocks) else None
        if self._fast:
            call.service_tier = "fast"
        if sum(call.units.get(unit, 0) for unit in _CACHE_WRITES) > (call.cache_write_tokens or 0):
            # They are from the stream's start, and a model that then declined.
            call.units = {name: n for name, n in call.units.items() if name not in _CACHE_WRITES}
        return call

    def _read_block(self, index: int, block: Json) -> Draft | None:
        kind = block.get("type")
        if kind == "text":
            self.add_text(index, block.get("text"))
        elif kind == "fallback":
            # Another model took over in mid-stream, and the SDK reports that one.
            self.model = self.string(self.mapping(block.get("to")).get("model")) or self.model
        elif kind == "server_tool_use":
            self.ran_tool(self.string(block.get("name")))
        elif kind == "mcp_tool_use":
            server = self.string(block.get("server_name"))
            self.ran_tool(mcp_tool(server, self.string(block.get("name"))))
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


class CompleteReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("completion"), str):
            self.read_head(reply)
            self.add_text(0, reply["completion"])
            self.stop_reason = self.string(reply.get("stop_reason")) or self.stop_reason
            if self.stop_reason:
                self.finish()


def _blocks(request: Json, fields: Fields, kinds: tuple[str, ...]) -> Iterator[Json]:
    """A long history has hundreds, so a sound one is walked without a call for each message."""
    for message in fields.mappings(request.get("messages")):
        if isinstance(content := message.get("content"), list):
            for block in content:
                if not isinstance(block, dict):
                    fields.fail(limits.WRONG_TYPE)
                elif block.get("type") in kinds:
                    yield block
        else:
            fields.string(content)


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for block in _blocks(request, fields, ("tool_result",)):
        failed = bool(block.get("is_error")) or block.get("status") == "failed"
        yield Result(fields.string(block.get("tool_use_id")), block.get("content"), failed)


def _tools(request: Json) -> Any:
    fields = Fields()
    # A server's token changes while its tools stay the same.
    more = [
        {name: value for name, value in server.items() if name != "authorization_token"}
        for server in fields.mappings(request.get("mcp_servers"))
    ]
    more += _blocks(request, fields, _TOOL_CHANGES)
    return offered(request.get("tools"), more)


def _is_aside(request: Json) -> bool:
    fields = Fields()
    turns = request.get("messages")
    latest = fields.mappings(turns[-2:] if isinstance(turns, list) else None)
    # A system turn may follow the user's.
    content = next((t.get("content") for t in reversed(latest) if t.get("role") == "user"), None)
    texts = [content, *(block.get("text") for block in fields.mappings(content))]
    return any(isinstance(text, str) and text.startswith(_ASIDES) for text in texts)


def _is_request_anywhere(request: Json) -> bool:
    """Only what Chat Completions lacks tells the two apart. Failing that, the reply will."""
    if not has_turns(request):
        return False
    if "anthropic_version" in request:
        return True
    return has_model(request) and ("system" in request or any(_results(request, Fields())))


def _is_completion(reply: Json) -> bool:
    return isinstance(reply.get("completion"), str) and "stop_reason" in reply and "model" in reply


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
    tools=_tools,
    history="messages",
    is_aside=_is_aside,
)
COMPLETE = Api(
    name="anthropic.complete",
    routes=("POST /complete",),
    common=True,
    reader=CompleteReader,
    is_request=lambda request: has_model(request) and "max_tokens_to_sample" in request,
    is_reply=_is_completion,
    is_event=_is_completion,
)

"""OpenAI Responses, with its compaction endpoint."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import usage
from seamwitness.wire.apis import response_items as items
from seamwitness.wire.apis.base import Api, Result, has_model
from seamwitness.wire.apis.model import Draft, ModelReader, offered
from seamwitness.wire.fields import Fields, Json, first_object
from seamwitness.wire.masking import Masker

_ARGUMENT_DELTAS = (
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
)
_ARGUMENTS_DONE = {
    "response.function_call_arguments.done": "arguments",
    "response.custom_tool_call_input.done": "input",
}
_ENDINGS = ("response.completed", "response.failed", "response.incomplete")
_TOOL_CHANGES = ("additional_tools", "configuration_update")
_UNFINISHED = ("queued", "in_progress")


class ResponsesReader(ModelReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._current: dict[int, Draft] = {}
        """By output index."""
        self._commands: defaultdict[int, list[str]] = defaultdict(list)
        self._pages_read: set[int] = set()
        """The web search items that made no search, by the hash of their keys."""
        self._billed_searches: int | None = None

    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("output"), list) or reply.get("object") == "response":
            self._read_response(reply, final=reply.get("status") not in _UNFINISHED)

    def read_event(self, kind: str, event: Json) -> None:
        index = self.count(event.get("output_index")) or 0
        if kind == "response.output_text.delta":
            self.add_text(index, event.get("delta"))
        elif kind in _ARGUMENT_DELTAS:
            if draft := self._draft_at(index, event):
                self.add_arguments(draft, self.string(event.get("delta")))
        elif kind in _ARGUMENTS_DONE:
            if draft := self._draft_at(index, event):
                if arguments := event.get(_ARGUMENTS_DONE[kind]):
                    self.set_arguments(draft, arguments)
                self.complete(draft)
        elif kind == "response.shell_call_command.done":
            self._read_command(index, self.string(event.get("command")))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._read_item(index, self.mapping(event.get("item")), kind.endswith("done"))
        elif "response" in event and kind.startswith("response."):
            self._read_response(self.mapping(event["response"]), final=kind in _ENDINGS)
        if kind in _ENDINGS:
            self.finish(whole=kind == "response.completed")

    def _read_response(self, response: Json, final: bool) -> None:
        self.read_head(response)
        self.stop_reason = self.string(response.get("status")) or self.stop_reason
        output = self.mappings(response.get("output"))
        if any(item.get("type") == "message" for item in output):
            self.texts.clear()
        # Hosts drop items from the final list, so a call is found by its id before its place.
        known = defaultdict(list)
        for earlier in reversed(self.drafts if output else []):
            known[earlier.id or earlier.item_id].append(earlier)
        for index, item in enumerate(output):
            self._read_text(index, item)
            self._read_hosted(index, item)
            if items.is_client_call(item):
                same = known[self.string(item.get("call_id"))] or known[self.string(item.get("id"))]
                if draft := same.pop() if same else self.new_draft():
                    self._current.setdefault(index, draft)
                    self._read_call(draft, item, final or item.get("status") == "completed")
        self._read_tool_usage(response)
        if response.get("error"):
            self.abort(response["error"])

    def _read_hosted(self, index: int, item: Json) -> None:
        if name := items.provider_tool(item, self):
            key = (name, self.string(item.get("id")) or index)
            self.ran_tool(name, key)
            action = self.mapping(item.get("action")) if name == "web_search" else {}
            if action.get("type") not in (None, "search") and self.hold(0):
                self._pages_read.add(hash(key))

    def _read_tool_usage(self, response: Json) -> None:
        used = self.mapping(response.get("tool_usage"))
        self._billed_searches = self.count(self.mapping(used.get("web_search")).get("num_requests"))
        images = self.mapping(used.get("image_gen"))
        if images.get("total_tokens"):
            tools = self.mappings(response.get("tools"))
            tool = next((tool for tool in tools if tool.get("type") == "image_generation"), {})
            # It is never the call's own model, whose price would be the wrong one.
            model = self.string(tool.get("model")) or "unknown"
            self.set_extra_usage([usage.extra("image_generation", model, images, self)])

    def call(self) -> rows.Call:
        call = super().call()
        searches = call.provider_tools.get("web_search", 0) - len(self._pages_read)
        units = {
            "web_searches": searches if self._billed_searches is None else self._billed_searches,
            "storage_searches": call.provider_tools.get("file_search", 0),
        }
        call.units = {name: count for name, count in units.items() if count > 0} | call.units
        return call

    def _read_item(self, index: int, item: Json, done: bool) -> None:
        if done:
            self._read_text(index, item)
        self._read_hosted(index, item)
        if not items.is_client_call(item):
            return
        draft = self._current.get(index)
        if draft is None or (draft.id and draft.id != item.get("call_id", draft.id)):
            draft = self.new_draft()
        if draft:
            self._current[index] = draft
            self._read_call(draft, item, done or item.get("status") == "completed")

    def _read_text(self, index: int, item: Json) -> None:
        if item.get("type") == "message" and (content := self.mappings(item.get("content"))):
            self.texts.pop(index, None)
            for part in content:
                if part.get("type") == "output_text":
                    self.add_text(index, part.get("text"))

    def _read_call(self, draft: Draft, item: Json, done: bool) -> None:
        name = item.get("name") or item["type"].removesuffix("_call")
        self.label(draft, item.get("call_id"), name, draft.item_id or item.get("id"))
        if arguments := items.arguments(item):
            self.set_arguments(draft, arguments)
        if done and item.get("status") != "incomplete":
            self.complete(draft)

    def _draft_at(self, index: int, event: Json) -> Draft | None:
        """A resumed stream may begin after the event that announced the item."""
        if index not in self._current and (draft := self.new_draft()):
            self._current[index] = draft
            self.label(draft, None, event.get("name"), event.get("item_id"))
        return self._current.get(index)

    def _read_command(self, index: int, command: str) -> None:
        draft = self._current.get(index)
        if draft and self.may_offer(draft) and self.hold(len(command)):
            self._commands[draft.index].append(command)
            self.set_arguments(draft, {"commands": self._commands[draft.index]})
            self.complete(draft)


class CompactReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        # Its output repeats the conversation, so the calls and text in it are not new.
        if isinstance(reply.get("output"), list):
            self.read_head(reply)


def _input(request: Json, fields: Fields) -> list[Json]:
    given = request.get("input")
    return [] if isinstance(given, str) else fields.mappings(given)


def _tools(request: Json) -> Any:
    added = (item for item in _input(request, Fields()) if item.get("type") in _TOOL_CHANGES)
    return offered(request.get("tools"), *(item.get("tools") for item in added))


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    hosted = set()
    for item in _input(request, fields):
        kind = fields.string(item.get("type"))
        if kind not in items.CALLS and kind not in items.OUTPUTS:
            continue
        call_id = fields.string(item.get("call_id") or item.get("id"))
        if items.is_hosted(item):
            hosted.add(call_id)
        elif kind in items.OUTPUTS and call_id not in hosted:
            failed = item.get("status") == "failed" if kind == "apply_patch_call_output" else None
            yield Result(call_id, item.get(items.OUTPUTS[kind]), failed)


def _is_aside(request: Json) -> bool:
    """Codex asks for a title and a recap by these schemas, and sends its prompt ahead."""
    fields = Fields()
    form = fields.mapping(fields.mapping(request.get("text")).get("format"))
    asked = fields.mapping(fields.mapping(form.get("schema")).get("properties"))
    return "title" in asked or "summary" in asked or request.get("generate") is False


def _is_request(request: Json) -> bool:
    sources = ("input", "previous_response_id", "conversation", "prompt", "instructions")
    return has_model(request) and any(name in request for name in sources)


def _is_request_anywhere(request: Json) -> bool:
    item = first_object(request.get("input"))
    return has_model(request) and ("role" in item or "call_id" in item)


def _is_reply(reply: Json) -> bool:
    return reply.get("object") == "response" and isinstance(reply.get("output"), list)


def _is_event(event: Json) -> bool:
    response = event.get("response")
    if isinstance(response, dict):
        return response.get("object") == "response" and "model" in response
    return "output_index" in event and str(event.get("type")).startswith("response.")


RESPONSES = Api(
    name="openai.responses",
    routes=("POST /responses", "GET /responses/{id}"),
    common=True,
    reader=ResponsesReader,
    is_request=_is_request,
    is_request_anywhere=_is_request_anywhere,
    is_reply=_is_reply,
    is_event=_is_event,
    results=_results,
    tools=_tools,
    history="input",
    bears_on_later_turns=items.is_hosted,
    is_aside=_is_aside,
)
CANCEL = replace(
    RESPONSES,
    routes=("POST /v1/responses/{id}/cancel", "POST /openai/responses/{id}/cancel"),
    form=True,  # It has no body.
)
COMPACT = Api(
    name="openai.responses.compact",
    routes=("POST /responses/compact",),
    reader=CompactReader,
    is_request=has_model,
    is_reply=lambda reply: reply.get("object") == "response.compaction",
    results=_results,
    tools=_tools,
)

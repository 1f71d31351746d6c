"""Cohere's chat. Version 2 streams events; version 1 streams JSON Lines and has no call ids."""

from collections.abc import Iterator

from seamwitness.wire import canonical
from seamwitness.wire.apis.base import Api, Result, has_model, has_turns
from seamwitness.wire.apis.chat import CHAT, ChatReader
from seamwitness.wire.apis.cohere.billing import HOSTS, read_meta, stop
from seamwitness.wire.fields import Fields, Json


class V2Reader(ChatReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("message"), dict):
            self.read_head({"id": reply.get("id")})
            self.read_message(0, reply["message"], streamed=False)
            self.confirm(0)
            read_meta(self, reply.get("usage"))
            stop(self, reply.get("finish_reason"))

    def read_event(self, kind: str, event: Json) -> None:
        delta = self.mapping(event.get("delta"))
        message = self.mapping(delta.get("message"))
        if kind == "message-start":
            self.read_head({"id": event.get("id")})
        elif kind in ("content-start", "content-delta"):
            self.add_text(0, self.mapping(message.get("content")).get("text"))
        elif kind in ("tool-call-start", "tool-call-delta"):
            call = self.mapping(message.get("tool_calls")) | {"index": event.get("index")}
            self.read_message(0, {"tool_calls": [call]}, streamed=True)
        elif kind == "tool-call-end":
            self.confirm(0)
        elif kind == "message-end":
            read_meta(self, delta.get("usage"))
            stop(self, delta.get("finish_reason") or ("ERROR" if delta.get("error") else None))


class V1Reader(ChatReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("text"), str):
            self._read_whole(reply)
            stop(self, reply.get("finish_reason"))

    def read_event(self, kind: str, event: Json) -> None:
        kind = self.string(event.get("event_type"))
        if kind == "stream-start":
            self.read_head({"id": event.get("generation_id")})
        elif kind == "text-generation":
            self.add_text(0, event.get("text"))
        elif kind == "tool-calls-chunk":
            delta = self.mapping(event.get("tool_call_delta"))
            function = {"name": delta.get("name"), "arguments": delta.get("parameters")}
            call = {"index": delta.get("index"), "function": function}
            self.read_message(0, {"tool_calls": [call]}, streamed=True)
        elif kind == "tool-calls-generation":
            self._read_calls(event)
        elif kind == "stream-end":
            self._read_whole(self.mapping(event.get("response")))
            stop(self, event.get("finish_reason"))

    def _read_whole(self, reply: Json) -> None:
        self.response_id = self.string(reply.get("response_id")) or self.response_id
        self.read_head({"id": reply.get("generation_id")})
        if reply.get("text"):
            self.texts.clear()
            self.add_text(0, reply["text"])
        self._read_calls(reply)
        for found in self.mappings(reply.get("search_results")):
            connector = self.string(self.mapping(found.get("connector")).get("id"))
            self.ran_tool(connector, (connector, canonical.digest(found.get("search_query"))))
        read_meta(self, reply.get("meta"))

    def _read_calls(self, holder: Json) -> None:
        """A stream gives the whole list twice, after its pieces."""
        for index, call in enumerate(self.mappings(holder.get("tool_calls"))):
            if draft := self.drafts[index] if index < len(self.drafts) else self.new_draft():
                self.label(draft, None, call.get("name"))
                self.set_arguments(draft, call.get("parameters") or "")
                self.complete(draft)


def v1_results(request: Json, fields: Fields) -> Iterator[Result]:
    for turn in (*fields.mappings(request.get("chat_history")), request):
        for result in fields.mappings(turn.get("tool_results")):
            name = fields.string(fields.mapping(result.get("call")).get("name"))
            yield Result("", result.get("outputs"), name=name)


def _is_v2_reply(reply: Json) -> bool:
    return isinstance(reply.get("message"), dict) and "finish_reason" in reply and "usage" in reply


V2 = Api(
    name="cohere.chat",
    routes=("POST /v2/chat",),
    common=True,
    home=HOSTS,
    reader=V2Reader,
    is_request=lambda request: has_model(request) and has_turns(request),
    is_reply=_is_v2_reply,
    is_event=lambda event: event.get("type") == "message-start" and "delta" in event,
    results=CHAT.results,
)
V1 = Api(
    name="cohere.chat",
    routes=("POST /v1/chat",),
    common=True,
    home=HOSTS,
    reader=V1Reader,
    is_request=lambda request: has_model(request) and isinstance(request.get("message"), str),
    is_reply=lambda reply: isinstance(reply.get("text"), str) and "generation_id" in reply,
    is_event=lambda event: event.get("event_type") == "stream-start" and "generation_id" in event,
    results=v1_results,
)

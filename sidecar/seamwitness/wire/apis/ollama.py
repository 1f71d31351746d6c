"""Ollama's own API. It streams JSON Lines unless it is asked not to."""

from collections.abc import Iterator

from seamwitness.wire.apis.base import Api, Result, has_model, has_turns
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Fields, Json

_SETTINGS = ("stream", "options", "keep_alive", "raw", "think", "format", "context", "template")


class GenerationReader(ModelReader):
    def expects_lines(self) -> bool:
        return True

    def read_reply(self, reply: Json) -> None:
        if not isinstance(reply.get("done"), bool):
            return
        self.read_head(reply)
        message = self.mapping(reply.get("message"))
        self.add_text(0, message.get("content", reply.get("response")))
        for call in self.mappings(message.get("tool_calls")):
            if draft := self.new_draft():
                function = self.mapping(call.get("function"))
                self.label(draft, call.get("id"), function.get("name"))
                self.set_arguments(draft, function.get("arguments") or "")
                self.complete(draft)
        sent, cached = reply.get("prompt_eval_count"), reply.get("prompt_eval_cached_count")
        self.set_totals(sent, reply.get("eval_count"), cache_read_tokens=cached)
        if reply["done"]:
            self.stop_reason = self.string(reply.get("done_reason"))
            self.finish()


class EmbedReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("embeddings", reply.get("embedding")), list):
            self.read_head(reply)
            self.set_totals(reply.get("prompt_eval_count"))


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for message in fields.mappings(request.get("messages")):
        if fields.string(message.get("role")).lower() == "tool":
            call_id = fields.string(message.get("tool_call_id"))
            name = "" if call_id else fields.string(message.get("tool_name") or message.get("name"))
            yield Result(call_id, message.get("content"), name=name)


def _generated(reply: Json, member: str, kind: type) -> bool:
    """A request with no prompt only loads the model or unloads it."""
    shaped = has_model(reply) and "created_at" in reply and isinstance(reply.get("done"), bool)
    ran = reply.get("done_reason") not in ("load", "unload")
    return shaped and ran and isinstance(reply.get(member), kind)


def _is_chat(reply: Json) -> bool:
    return _generated(reply, "message", dict)


def _is_generation(reply: Json) -> bool:
    return _generated(reply, "response", str)


def _asks_to_generate(request: Json) -> bool:
    prompted = has_model(request) and bool(request.get("prompt"))
    return prompted and any(name in request for name in _SETTINGS)


APIS = (
    Api(
        name="ollama.chat",
        routes=("POST /api/chat",),
        common=True,
        reader=GenerationReader,
        is_request=lambda request: has_model(request) and has_turns(request),
        is_reply=_is_chat,
        is_event=_is_chat,
        results=_results,
    ),
    Api(
        name="ollama.generate",
        routes=("POST /api/generate",),
        common=True,
        reader=GenerationReader,
        is_request=_asks_to_generate,
        is_reply=_is_generation,
        is_event=_is_generation,
    ),
    Api(
        name="ollama.embed",
        routes=("POST /api/embed",),
        common=True,
        reader=EmbedReader,
        is_request=lambda request: has_model(request) and bool(request.get("input")),
        is_reply=lambda reply: "embeddings" in reply and "prompt_eval_count" in reply,
    ),
    Api(
        name="ollama.embeddings",
        routes=("POST /api/embeddings",),
        common=True,
        reader=EmbedReader,
        is_request=lambda request: has_model(request) and bool(request.get("prompt")),
    ),
)

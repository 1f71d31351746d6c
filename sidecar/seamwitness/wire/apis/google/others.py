"""Google's calls that hold no tool calls: embeddings, predictions, counts and caches."""

from dataclasses import replace
from typing import Any

from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.google import content, tokens
from seamwitness.wire.apis.google.proto import HOSTS, member, model_of, number, short_name
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json, first_object

_EMBEDDING_MEMBERS = {"content", "task_type", "taskType", "title", "mimeType"}


class EmbeddingsReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        self.understood = bool(reply.get("embedding") or reply.get("embeddings"))
        if self.understood:
            # Vertex's counts, where google-genai moves them.
            listed = reply.get("embeddings")
            self.read_statistics(self.mappings(listed) if isinstance(listed, list) else [])
            self.set_unit("input_characters", _characters(reply, self))
            tokens.read_tokens(self, member(reply, "usageMetadata"))

    def read_statistics(self, embeddings: list[Any]) -> None:
        counts = [number(member(one, "statistics", "tokenCount"), self) for one in embeddings]
        if any(count is not None for count in counts):
            self.set_totals(sum(filter(None, counts)))


class PredictReader(EmbeddingsReader):
    """One route serves embeddings, PaLM's text and chat, Imagen and customers' own models."""

    def expects_elements(self) -> bool:
        return True

    def done(self) -> None:
        self.finish()

    def may_end(self, resumable: bool) -> bool:
        return self.understood

    def read_reply(self, reply: Json) -> None:
        predictions = reply.get("predictions")
        # Imagen leaves out the pictures that it filtered, which may be all of them.
        self.understood |= isinstance(predictions, list) or not reply
        predictions = predictions if isinstance(predictions, list) else []
        if _is_prediction_of_embeddings(reply):
            self.api = EMBEDDINGS.name
            self.read_statistics([member(one, "embeddings") for one in predictions])
            self.set_unit("input_characters", _characters(reply, self))
        for position, prediction in enumerate(predictions):
            chat = first_object(member(prediction, "candidates"))
            text = member(chat or prediction, "content") or prediction
            self.add_text(position, text if isinstance(text, str) else None)
        counts = member(reply, "metadata", "tokenMetadata")
        sides = ("inputTokenCount", "outputTokenCount")
        self.set_totals(*(number(member(counts, side, "totalTokens"), self) for side in sides))


class OperationReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        self.response_id = self.string(reply.get("name")).rpartition("/")[2]
        self.understood = bool(self.response_id)


class TextReader(ModelReader):
    """PaLM's generateText and generateMessage, and generateAnswer."""

    def read_reply(self, reply: Json) -> None:
        self.understood = any(name in reply for name in ("candidates", "filters", "answer"))
        for position, candidate in enumerate(self.mappings(reply.get("candidates"))):
            self.add_text(position, candidate.get("output") or candidate.get("content"))
        for part in self.mappings(member(reply, "answer", "content", "parts")):
            self.add_text(0, part.get("text"))


class CountReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        # A count of zero is left out.
        names = ("totalTokens", "tokenCount", "tokensInfo")
        self.understood = not reply or any(name in reply for name in names)


class CacheReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        self.response_id = self.string(reply.get("name")).rpartition("/")[2]
        self.understood = bool(self.response_id)
        self.model = self.string(short_name(reply.get("model")))
        stored = number(member(reply, "usageMetadata", "totalTokenCount"), self)
        self.set_totals(stored, cache_write_tokens=stored)


def _characters(reply: Json, reader: ModelReader) -> int | None:
    return number(member(reply, "metadata", "billableCharacterCount"), reader)


def _is_prediction_of_embeddings(reply: Json) -> bool:
    first = first_object(reply.get("predictions"))
    return any(name in first for name in ("embeddings", "textEmbedding", "imageEmbedding"))


def _is_embeddings(reply: Json) -> bool:
    first = reply.get("embedding") or first_object(reply.get("embeddings"))
    return isinstance(member(first, "values"), list)


def _asks_for_embeddings(request: Json) -> bool:
    first = first_object(request.get("instances"))
    return isinstance(first.get("content"), str) and first.keys() <= _EMBEDDING_MEMBERS


def _routes(*verbs: str) -> tuple[str, ...]:
    return tuple(f"POST /{{model}}:{verb}" for verb in verbs)


EMBEDDINGS = Api(
    name="gemini.embeddings",
    routes=_routes("embedContent", "batchEmbedContents", "embedText", "batchEmbedText"),
    reader=EmbeddingsReader,
    is_reply=_is_embeddings,
)
PREDICT = Api(
    name="gemini.predict",
    routes=_routes("predict", "serverStreamingPredict", "directPredict", "explain"),
    # TensorFlow Serving and KServe have this path too, for models of every kind.
    common=True,
    home=HOSTS,
    reader=PredictReader,
    is_request=lambda request: False,
    is_reply=lambda reply: bool(member(reply, "metadata", "tokenMetadata")),
)
PREDICT_EMBEDDINGS = replace(
    PREDICT,
    name=EMBEDDINGS.name,
    routes=_routes("predict"),
    home=None,
    is_request=_asks_for_embeddings,
    is_reply=lambda reply: bool(
        member(first_object(reply.get("predictions")), "embeddings", "statistics")
    ),
)
LONG_RUNNING = Api(
    name="gemini.predict_long_running", routes=_routes("predictLongRunning"), reader=OperationReader
)
TEXT = Api(
    name="gemini.generate_text",
    routes=_routes("generateText", "generateMessage", "generateAnswer"),
    reader=TextReader,
)
COUNT = Api(
    name="gemini.count_tokens",
    routes=(
        "POST /v1internal:countTokens",
        *_routes("countTokens", "computeTokens", "countTextTokens", "countMessageTokens"),
    ),
    reader=CountReader,
    model=lambda request: short_name(member(request, "request", "model")),
    tools=content.tools,
    generates=False,
)
# It is billed, but gives no reply that a ledger would report. Later calls read its tool results.
CACHE = Api(
    name="gemini.cached_content",
    routes=("POST /cachedContents",),
    reader=CacheReader,
    is_request=has_model,
    model=model_of,
    results=content.results,
    tools=content.tools,
    generates=False,
)

"""Other makers' models on Vertex AI, which keep their own formats."""

from collections.abc import Iterator
from dataclasses import replace

from seamwitness.wire.apis import anthropic, chat, counting
from seamwitness.wire.apis.base import Api, Result
from seamwitness.wire.fields import Fields, Json


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    yield from anthropic.MESSAGES.results(request, fields)
    yield from chat.CHAT.results(request, fields)


COUNT = replace(counting.ANTHROPIC_COUNT, routes=("POST /models/count-tokens:rawPredict",))
RAW_PREDICT = Api(
    name="vertex.raw_predict",
    routes=("POST /{model}:rawPredict", "POST /{model}:streamRawPredict"),
    any_reply=True,
    reader=chat.ChatReader,
    results=_results,
)

"""Batches on the Gemini API, with results inline or in a file, and on Vertex AI."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from seamwitness.wire.apis.base import Api, Result
from seamwitness.wire.apis.batch_readers import BatchReader, ResultsReader, each_once
from seamwitness.wire.apis.google import content, others
from seamwitness.wire.apis.google.proto import member, model_of, number, repeated, short_name, word
from seamwitness.wire.fields import Fields, Json

# A failed request has a code of google.rpc, which counts these HTTP statuses from 1.
_STATUSES = (499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401)


class OperationReader(BatchReader):
    def read_batch(self, reply: Json) -> None:
        if not _is_operation(reply):
            return
        batch = self.mapping(reply.get("metadata"))
        # A finished batch has its output in both places.
        output = batch.get("output") or reply.get("response")
        file = self.string(member(output, "responsesFile")).removeprefix("files/")
        size = number(member(batch, "batchStats", "requestCount"), self)
        self.describe(reply["name"], word(batch.get("state"), (), self), size, [file])
        self.model = self.string(short_name(batch.get("model")))
        for item in self.inline(member(output, "inlinedResponses", "inlinedResponses")):
            _read_item(self, item)


class FileReader(ResultsReader):
    def read_line(self, line: Json) -> None:
        if any(isinstance(line.get(name), dict) for name in ("response", "error", "status")):
            _read_item(self, line)


class JobReader(BatchReader):
    """Its results go to Cloud Storage or BigQuery."""

    def read_batch(self, reply: Json) -> None:
        if _is_job(reply):
            counts = self.mapping(reply.get("completionStats"))
            kinds = ("successfulCount", "failedCount", "incompleteCount")
            # -1 stands for a number that is not known.
            size = sum(number(counts.get(k), Fields()) or 0 for k in kinds)
            self.describe(reply["name"], word(reply.get("state"), (), self), size)
            self.model = self.string(model_of(reply))


def _read_item(reader: BatchReader, item: Json) -> None:
    if isinstance(reply := item.get("response"), dict):
        api = others.EMBEDDINGS if "embedding" in reply else content.CONTENT
        reader.add_result(api, reply)
        return
    error = reader.mapping(item.get("error") or item.get("status"))
    code = reader.count(error.get("code")) or 0
    status = (
        _STATUSES[code - 1] if 0 < code <= len(_STATUSES) else code if 400 <= code < 600 else 500
    )
    reader.add_result(None, {"error": error}, status)


def _is_operation(reply: Json) -> bool:
    name = reply.get("name")
    return isinstance(name, str) and name.startswith("batches/") and "metadata" in reply


def _is_job(reply: Json) -> bool:
    return isinstance(name := reply.get("name"), str) and "/batchPredictionJobs/" in name


def _is_result(line: Json) -> bool:
    """Strict, since it alone tells results from any other file."""
    if isinstance(reply := line.get("response"), dict):
        return content.CONTENT.is_reply(reply) or others.EMBEDDINGS.is_reply(reply)
    failed = any(isinstance(line.get(name), dict) for name in ("error", "status"))
    return failed and line.keys() <= {"key", "metadata", "error", "status"}


def _inline(request: Json, fields: Fields) -> list[Json]:
    listed = member(request, "batch", "inputConfig", "requests", "requests")
    return [fields.mapping(each.get("request")) for each in repeated(listed, fields)]


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for each in _inline(request, fields):
        yield from content.results(each, fields)


def _tools(request: Json) -> list[Any]:
    return each_once(tool for each in _inline(request, Fields()) for tool in content.tools(each))


_BATCH = Api(
    name="gemini.batch",
    routes=("POST /{model}:batchGenerateContent", "POST /{model}:asyncBatchEmbedContent"),
    reader=OperationReader,
    is_reply=_is_operation,
    results=_results,
    tools=_tools,
    note=lambda request: {"size": size} if (size := len(_inline(request, Fields()))) else {},
    generates=False,
)
_JOB = Api(
    name="vertex.batch",
    routes=("POST /batchPredictionJobs",),
    reader=JobReader,
    is_reply=_is_job,
    model=model_of,
    generates=False,
)
APIS = (
    _BATCH,
    replace(_BATCH, routes=("GET /batches/{id}",), only_by_reply=True),
    Api(
        name=_BATCH.name,
        routes=("GET /files/{id}:download",),
        only_by_reply=True,
        reader=FileReader,
        is_event=_is_result,
        generates=False,
    ),
    _JOB,
    replace(_JOB, routes=("GET /batchPredictionJobs/{id}",), only_by_reply=True),
)

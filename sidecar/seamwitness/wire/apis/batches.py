"""Batches at Anthropic, and at OpenAI and the hosts that imitate it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from seamwitness.wire import canonical, limits
from seamwitness.wire.apis import (
    anthropic,
    chat,
    completions,
    embeddings,
    judging,
    media,
    mistral,
    responses,
)
from seamwitness.wire.apis.base import Api, Result
from seamwitness.wire.apis.batch_readers import BatchReader, ResultsReader, each_once
from seamwitness.wire.apis.model import ModelReader, offered
from seamwitness.wire.fields import Fields, Json, first_object, load

# A failed request has no HTTP status of its own in some results, so its error's type gives one.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "expired": 408,
    "batch_expired": 408,
    "rate_limit_error": 429,
    "canceled": 499,
    "batch_cancelled": 499,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_LINE_COST = 10
"""In objects: reading a line takes as long as about so many of them."""
_LINE = re.compile(rb"\S[^\n]*")
_FILES = ("output_file_id", "error_file_id", "output_file", "error_file")
_BATCHED = (
    completions.COMPLETIONS,
    chat.CHAT,
    responses.RESPONSES,
    embeddings.EMBEDDINGS,
    *media.APIS,
    *judging.APIS,
    *mistral.APIS,
)


def _add_failure(reader: BatchReader, api: Api | None, error: Json) -> None:
    status = _STATUSES.get(str(error.get("code") or error.get("type")), 500)
    reader.add_result(api, {"error": error}, status)


class MessageBatchReader(BatchReader):
    def read_batch(self, reply: Json) -> None:
        if _is_message_batch(reply):
            counts = self.mapping(reply.get("request_counts")).values()
            size = sum(self.count(count) or 0 for count in counts)
            self.describe(reply.get("id"), reply.get("processing_status"), size)


class MessageResultsReader(ResultsReader):
    def read_line(self, line: Json) -> None:
        result = self.mapping(line.get("result"))
        if result.get("type") == "succeeded":
            self.add_result(anthropic.MESSAGES, result.get("message"))
        elif result.get("type"):
            error = self.mapping(self.mapping(result.get("error")).get("error"))
            _add_failure(self, anthropic.MESSAGES, error or result)


class JobReader(BatchReader):
    def read_batch(self, reply: Json) -> None:
        if not _is_job(reply):
            return
        job = _job(reply)
        size = self.mapping(job.get("request_counts")).get("total", job.get("total_requests"))
        self.describe(job.get("id"), job.get("status"), size, map(job.get, _FILES))
        self.model = self.string(job.get("model"))
        # Mistral gives the results with the job, if asked to.
        for output in self.inline(job.get("outputs")):
            _read_output(self, output)


class FileReader(ResultsReader):
    def read_line(self, line: Json) -> None:
        if _is_output(line):
            _read_output(self, line)


class UploadReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        self.understood = "id" in reply


def _read_output(reader: BatchReader, line: Json) -> None:
    response, error = reader.mapping(line.get("response")), line.get("error")
    reply = response.get("body")
    if error and not reply and not response.get("status_code"):
        _add_failure(reader, None, error if isinstance(error, dict) else {})
        return
    fitting = (api for api in _BATCHED if isinstance(reply, dict) and api.is_reply(reply))
    status = reader.count(response.get("status_code")) or 200
    reply = reply or {"error": error}
    reader.add_result(next(fitting, None), reply, status, response.get("request_id"))


def _is_message_batch(reply: Json) -> bool:
    return reply.get("type") == "message_batch"


def _is_message_result(line: Json) -> bool:
    result = line.get("result")
    return "custom_id" in line and isinstance(result, dict) and "type" in result


def _job(reply: Json) -> Json:
    """Together wraps a new one."""
    return job if isinstance(job := reply.get("job"), dict) else reply


def _is_job(reply: Json) -> bool:
    job = _job(reply)
    return "id" in job and _has_input(job)


def _has_input(job: Json) -> bool:
    given = any(name in job for name in ("input_file_id", "input_files", "requests"))
    return given and str(job.get("endpoint")).startswith("/")


def _is_output(line: Json) -> bool:
    """Strict, since it alone tells results from any other file."""
    response = line.get("response")
    if isinstance(response, dict):
        return "custom_id" in line and ("status_code" in response or "body" in response)
    return "custom_id" in line and isinstance(line.get("error"), dict)


def _note(request: Json) -> Json:
    given = request.get("requests")
    return {"size": len(given)} if isinstance(given, list) else {}


def _is_upload(request: Json) -> bool:
    return str(request.get("purpose")).startswith("batch")  # Together says `batch-api`.


def _uploaded(request: Json, fields: Fields) -> Iterator[Any]:
    file = request.get("file")
    lines = _LINE.finditer(file) if _is_upload(request) and isinstance(file, memoryview) else ()
    room = limits.MAX_CONTAINERS
    for line in lines:
        room -= _LINE_COST + canonical.brackets(line[0])
        if room < 0:
            return  # No fault: the calls are read from the results, whatever the file held.
        try:
            yield load(line[0])
        except ValueError:
            fields.fail(limits.NOT_JSON)


def _requests(request: Json, fields: Fields) -> Iterator[tuple[Api, Json]]:
    """Those in a submission, or in the file that one will name."""
    for given in chain(fields.mappings(request.get("requests")), _uploaded(request, fields)):
        each = fields.mapping(given)
        body = fields.mapping(each.get("params") or each.get("body"))
        if "params" in each:
            yield anthropic.MESSAGES, body
        elif first_object(body.get("inputs")):
            yield mistral.CONVERSATIONS, body
        else:
            yield responses.RESPONSES if first_object(body.get("input")) else chat.CHAT, body


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for api, body in _requests(request, fields):
        yield from api.results(body, fields)


def _tools(request: Json) -> list[Any]:
    lists = (offered(api.tools(body)) for api, body in _requests(request, Fields()))
    return each_once(chain.from_iterable(lists))


_MESSAGE_BATCH = Api(
    name="anthropic.batch",
    routes=("POST /messages/batches",),
    common=True,
    reader=MessageBatchReader,
    is_request=lambda request: "params" in first_object(request.get("requests")),
    is_reply=_is_message_batch,
    results=_results,
    tools=_tools,
    note=_note,
    generates=False,
)
_JOB = Api(
    name="openai.batch",
    routes=("POST /v1/batches", "POST /openai/batches", "POST /v1/batch/jobs"),
    common=True,
    reader=JobReader,
    is_request=_has_input,
    is_request_anywhere=lambda request: _has_input(request) and "completion_window" in request,
    is_reply=_is_job,
    results=_results,
    tools=_tools,
    note=_note,
    generates=False,
)
APIS = (
    _MESSAGE_BATCH,
    replace(
        _MESSAGE_BATCH,
        routes=("GET /messages/batches/{id}", "POST /messages/batches/{id}/cancel"),
        only_by_reply=True,
    ),
    Api(
        name="anthropic.batch",
        routes=("GET /messages/batches/{id}/results",),
        common=True,
        reader=MessageResultsReader,
        is_reply=_is_message_result,
        is_event=_is_message_result,
        generates=False,
    ),
    Api(
        name="openai.batch_file",
        routes=("POST /v1/files", "POST /openai/files"),
        common=True,
        home=re.compile("(?!)"),  # None: at every provider, most files are something else.
        form=True,
        reader=UploadReader,
        is_request=_is_upload,
        results=_results,
        tools=_tools,
        generates=False,
    ),
    _JOB,
    replace(
        _JOB,
        routes=(
            "GET /batches/{id}",
            "POST /batches/{id}/cancel",
            "GET /batch/jobs/{id}",
            "POST /batch/jobs/{id}/cancel",
        ),
        only_by_reply=True,
    ),
    Api(
        name="openai.batch",
        routes=("GET /files/{id}/content",),
        only_by_reply=True,
        reader=FileReader,
        is_event=_is_output,
        generates=False,
    ),
)

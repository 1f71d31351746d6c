"""Bedrock's batch jobs and asynchronous invocations. Their input and results are in S3."""

from dataclasses import replace

from seamwitness.wire.apis.base import Api
from seamwitness.wire.apis.batch_readers import BatchReader
from seamwitness.wire.fields import Json


class JobReader(BatchReader):
    def read_batch(self, reply: Json) -> None:
        self.describe(_arn(reply), reply.get("status"), reply.get("totalRecordCount"))
        self.model = self.string(reply.get("modelId") or reply.get("modelArn"))


def _arn(reply: Json) -> str:
    arn = reply.get("jobArn") or reply.get("invocationArn")
    return arn if isinstance(arn, str) else ""


_JOB = Api(
    name="bedrock.batch",
    routes=("POST /model-invocation-job", "POST /async-invoke"),
    common=True,
    reader=JobReader,
    is_request=lambda request: "modelId" in request,
    is_reply=lambda reply: any(
        kind in _arn(reply) for kind in (":model-invocation-job/", ":async-invoke/")
    ),
    model=lambda request: request.get("modelId"),
    note=lambda request: {"size": 1} if "modelInput" in request else {},
    generates=False,
)
APIS = (
    _JOB,
    replace(
        _JOB,
        routes=("GET /model-invocation-job/{id+}", "GET /async-invoke/{id+}"),
        only_by_reply=True,
    ),
)

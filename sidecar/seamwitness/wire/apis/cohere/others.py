"""Cohere's APIs that call no tools."""

from dataclasses import replace

from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.batch_readers import BatchReader
from seamwitness.wire.apis.cohere.billing import HOSTS, read_meta, stop
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json, first_object

_OUTPUTS = ("embeddings", "classifications", "pages", "summary")


class GenerateReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("generations"), list):
            self.read_head(reply)
            read_meta(self, reply.get("meta"))
            generations = self.mappings(reply["generations"])
            if any(generation.get("text") for generation in generations):
                self.texts.clear()
            for index, generation in enumerate(generations):
                self.add_text(index, generation.get("text"))
            reason = first_object(generations).get("finish_reason")
            stop(self, self.stop_reason or reason)

    def read_event(self, kind: str, event: Json) -> None:
        if not event.get("is_finished"):
            self.add_text(self.count(event.get("index")) or 0, event.get("text"))
            return
        self.understood = True
        self.stop_reason = self.string(event.get("finish_reason"))
        self.read_reply(self.mapping(event.get("response")))
        stop(self, None)


class MetaReader(ModelReader):
    """For a reply that says only what it is billed."""

    def read_reply(self, reply: Json) -> None:
        if any(name in reply for name in _OUTPUTS):
            self.read_head(reply)
            self.add_text(0, reply.get("summary"))
            read_meta(self, reply.get("meta"))


class RerankReader(ModelReader):
    """Voyage, Jina, Together and vLLM follow Cohere, but state usage as OpenAI does."""

    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("results", reply.get("data")), list):
            self.read_head(reply)
            stated = self.mapping(reply.get("usage"))
            self.set_totals(stated.get("prompt_tokens", stated.get("total_tokens")))
            read_meta(self, reply.get("meta"))


class JobReader(BatchReader):
    def read_batch(self, reply: Json) -> None:
        job = self.mapping(reply.get("batch")) or reply
        if "input_dataset_id" in job or "job_id" in job:
            job_id, output = job.get("job_id", job.get("id")), job.get("output_dataset_id")
            self.describe(job_id, job.get("status"), job.get("num_records"), [output])
            self.model = self.string(job.get("model"))


def _is_billed(reply: Json, output: str) -> bool:
    meta = reply.get("meta")
    return output in reply and isinstance(meta, dict) and "api_version" in meta


def _is_ranking(reply: Json) -> bool:
    ranked = first_object(reply.get("results") or reply.get("data"))
    return "relevance_score" in ranked and "index" in ranked


def _is_job(reply: Json) -> bool:
    job = reply.get("batch", reply)
    return isinstance(job, dict) and "input_dataset_id" in job and has_model(job)


def _simple(name: str, versions: str, asked: tuple[str, ...], output: str) -> Api:
    return Api(
        name=f"cohere.{name}",
        routes=tuple(f"POST /v{version}/{name}" for version in versions),
        common=True,
        home=HOSTS,
        reader=MetaReader,
        is_request=lambda request: has_model(request) and any(key in request for key in asked),
        is_reply=lambda reply: _is_billed(reply, output),
    )


GENERATE = Api(
    name="cohere.generate",
    routes=("POST /v1/generate",),
    common=True,
    home=HOSTS,
    reader=GenerateReader,
    # Many services take a model and a prompt at this path, so only a reply can tell.
    is_request=lambda request: str(request.get("model")).startswith(("command", "c4ai")),
    is_reply=lambda reply: _is_billed(reply, "generations"),
    is_event=lambda event: "is_finished" in event and event.get("event_type") == "text-generation",
)
EMBED = _simple("embed", "12", ("texts", "images", "input_type"), "embeddings")
RERANK = Api(
    name="cohere.rerank",
    routes=("POST /v1/rerank", "POST /v2/rerank"),
    common=True,
    reader=RerankReader,
    is_request=lambda request: has_model(request) and "documents" in request,
    is_reply=_is_ranking,
)
_JOB = Api(
    name="cohere.batch",
    routes=("POST /v2/batches", "POST /v1/embed-jobs"),
    common=True,
    home=HOSTS,
    reader=JobReader,
    is_request=lambda request: (
        has_model(request) and ("input_dataset_id" in request or "dataset_id" in request)
    ),
    is_reply=_is_job,
    generates=False,
)
APIS = (
    GENERATE,
    EMBED,
    RERANK,
    _simple("classify", "1", ("inputs",), "classifications"),
    _simple("summarize", "1", ("text",), "summary"),
    _simple("parse", "2", ("document",), "pages"),
    _JOB,
    replace(_JOB, routes=("GET /v2/batches/{id}", "GET /v1/embed-jobs/{id}"), only_by_reply=True),
)

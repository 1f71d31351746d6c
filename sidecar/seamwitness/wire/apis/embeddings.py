"""OpenAI Embeddings, and hosts that imitate it."""

from seamwitness.log.rows import Call
from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json, first_object


class EmbeddingsReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("data"), list):
            self.read_head(reply)
            usage = self.mapping(reply.get("usage"))
            # Voyage gives only the total.
            self.read_usage(
                {"prompt_tokens": usage.get("prompt_tokens", usage.get("total_tokens"))}
            )

    def call(self) -> Call:
        call = super().call()
        call.output_tokens = call.stated_output_tokens = None
        return call


def _is_reply(reply: Json) -> bool:
    """A vector store returns embeddings too, but by their ids."""
    first = first_object(reply.get("data"))
    return "embedding" in first and ("index" in first or "id" not in first)


EMBEDDINGS = Api(
    name="openai.embeddings",
    routes=("POST /embeddings", "POST /contextualizedembeddings", "POST /multimodalembeddings"),
    common=True,
    reader=EmbeddingsReader,
    is_request=lambda request: has_model(request) and ("input" in request or "inputs" in request),
    is_reply=_is_reply,
)

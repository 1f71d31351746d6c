"""Token counting. It runs no model, so its count is not usage and its tool results reach none."""

from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json


class CountReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        self.understood = self.count(reply.get("input_tokens")) is not None


def _counter(name: str, route: str) -> Api:
    return Api(
        name=name,
        routes=(f"POST {route}",),
        reader=CountReader,
        is_request=has_model,
        generates=False,
    )


ANTHROPIC_COUNT = _counter("anthropic.count_tokens", "/messages/count_tokens")
OPENAI_COUNT = _counter("openai.count_tokens", "/responses/input_tokens")

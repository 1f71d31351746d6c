"""OpenAI's older Completions. Its replies are those of chat, with `text` for a message."""

from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.chat import ChatReader
from seamwitness.wire.fields import Json


def _is_reply(reply: Json) -> bool:
    return reply.get("object") == "text_completion"


COMPLETIONS = Api(
    name="openai.completions",
    routes=("POST /completions",),
    common=True,
    reader=ChatReader,
    is_request=lambda request: has_model(request) and "prompt" in request,
    is_reply=_is_reply,
    is_event=_is_reply,
)

"""APIs that answer with scores or labels: moderations, decisions and classifications."""

from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json, first_object


class JudgementReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if "results" in reply or "answers" in reply:
            self.read_head(reply)


def _asks_to_decide(request: Json) -> bool:
    """Gemini's has the same path, with `input` and questions by name."""
    questions = request.get("questions")
    is_geminis = isinstance(questions, dict) and "input" in request
    return has_model(request) and questions is not None and not is_geminis


APIS = (
    Api(
        name="openai.moderations",
        routes=("POST /v1/moderations", "POST /v1/chat/moderations"),
        common=True,
        reader=JudgementReader,
        is_request=lambda request: "input" in request,
        is_reply=lambda reply: "category_scores" in first_object(reply.get("results")),
        # It is a guard around a call: it takes no instructions, and frameworks do not report it.
        generates=False,
    ),
    Api(
        name="openai.decisions",
        routes=("POST /v1/decisions", "POST /v1/systemone"),
        common=True,
        reader=JudgementReader,
        is_request=_asks_to_decide,
        is_reply=lambda reply: has_model(reply) and "answers" in reply and "usage" in reply,
    ),
    Api(
        name="mistral.classifications",
        routes=("POST /v1/classifications", "POST /v1/chat/classifications"),
        common=True,
        reader=JudgementReader,
        is_request=lambda request: has_model(request) and "input" in request,
    ),
)

"""Requests that set models to work at a provider, where their calls do not pass the proxy.

Each counts as a model call that could not be read, so that no verdict overlooks it.
"""

from seamwitness.log import rows
from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Fields, Json

OUT_OF_SIGHT = "it starts work at the provider, whose model calls do not pass here"

_STARTS_A_TURN = (
    "user.message",
    "user.custom_tool_result",
    "user.tool_result",
    "user.tool_confirmation",
    "user.define_outcome",
)


class HostedReader(ModelReader):
    fault = OUT_OF_SIGHT

    def read_reply(self, reply: Json) -> None:
        self.response_id = self.response_id or self.string(reply.get("id"))
        if has_model(reply):
            self.model = reply["model"]

    def may_end(self, resumable: bool) -> bool:
        return True

    def call(self) -> rows.Call:
        self.response_id = self.response_id or self.context.parts.get("id", "")
        return super().call()


def _starts_work(request: Json) -> bool:
    events = Fields().mappings(request.get("events") or request.get("initial_events"))
    dreams = "inputs" in request and "model" in request
    return dreams or any(event.get("type") in _STARTS_A_TURN for event in events)


APIS = (
    Api(
        name="anthropic.hosted",
        routes=(
            "POST /v1/sessions",
            "POST /v1/sessions/{id}/events",
            "POST /v1/deployments/{id}/run",
            "POST /v1/dreams",
        ),
        common=True,
        form=True,
        reader=HostedReader,
        is_request=_starts_work,
    ),
    Api(
        name="openai.hosted",
        routes=(
            "POST /agents/sessions",
            "POST /agents/sessions/{id}/events",
            "POST /agents/automations/{id}/invocations",
            "POST /evals/{id}/runs",
            "POST /fine_tuning/jobs",
            "POST /fine_tuning/alpha/graders/run",
            "POST /live/sessions",
            "POST /realtime/calls",
        ),
        common=True,
        form=True,
        reader=HostedReader,
        is_request=lambda request: False,
    ),
)

"""OpenAI Assistants. A run spans several exchanges, which all give its id."""

from collections.abc import Iterator
from dataclasses import replace

from seamwitness.wire.apis.base import Api, Result
from seamwitness.wire.apis.chat import ChatReader
from seamwitness.wire.fields import Fields, Json

_UNFINISHED = ("queued", "in_progress", "cancelling")


class RunReader(ChatReader):
    def read_reply(self, reply: Json) -> None:
        if not _is_run(reply):
            return
        self.read_head(reply)
        self.stop_reason = self.string(reply.get("status"))
        action = self.mapping(reply.get("required_action"))
        calls = self.mappings(self.mapping(action.get("submit_tool_outputs")).get("tool_calls"))
        streamed = {draft.id: draft for draft in self.drafts} if calls else {}
        for call in calls:
            if draft := streamed.get(self.string(call.get("id"))) or self.new_draft():
                function = self.mapping(call.get("function"))
                self.label(draft, call.get("id"), function.get("name"))
                self.set_arguments(draft, function.get("arguments") or "")
                self.complete(draft)
        if reply.get("last_error"):
            self.abort(reply["last_error"])

    def read_event(self, kind: str, event: Json) -> None:
        delta = self.mapping(event.get("delta"))
        if _is_run(event):
            self.read_reply(event)
            if self.stop_reason not in _UNFINISHED:
                self.finish(whole=self.stop_reason == "requires_action")
        elif event.get("object") == "thread.message.delta":
            for part in self.mappings(delta.get("content")):
                self.add_text(0, self.mapping(part.get("text")).get("value"))
        elif event.get("object") == "thread.run.step.delta":
            # Only deltas: a whole step repeats the calls of an earlier exchange.
            for call in self.mappings(self.mapping(delta.get("step_details")).get("tool_calls")):
                self._read_step_call(self.string(event.get("id")), call)

    def _read_step_call(self, step: str, call: Json) -> None:
        if "function" in call:
            self.read_message(0, {"tool_calls": [call]}, streamed=True)
        else:
            self.ran_tool(self.string(call.get("type")), (step, self.count(call.get("index"))))


def _is_run(reply: Json) -> bool:
    return reply.get("object") == "thread.run"


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for output in fields.mappings(request.get("tool_outputs")):
        yield Result(fields.string(output.get("tool_call_id")), output.get("output"))


_RUNS = Api(
    name="openai.assistants",
    routes=(
        "POST /threads/runs",
        "POST /threads/{thread}/runs",
        "POST /threads/{thread}/runs/{id}/submit_tool_outputs",
        "GET /threads/{thread}/runs/{id}",
    ),
    common=True,
    reader=RunReader,
    # LangGraph's server has these paths too, and an `assistant_id`.
    is_request=lambda request: (
        "tool_outputs" in request or str(request.get("assistant_id")).startswith("asst_")
    ),
    is_reply=_is_run,
    is_event=_is_run,
    results=_results,
)
APIS = (
    _RUNS,
    replace(
        _RUNS,
        routes=(
            "POST /v1/threads/{thread}/runs/{id}/cancel",
            "POST /openai/threads/{thread}/runs/{id}/cancel",
        ),
        form=True,  # It has no body.
    ),
)

"""Bedrock's own agents, flows, knowledge bases and guardrails, which run models out of sight."""

import codecs
from collections.abc import Iterator
from typing import Any

from seamwitness.wire.apis.base import Api, Result
from seamwitness.wire.apis.bedrock.common import HOSTS, BedrockReader, chunk_bytes
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.masking import Masker


class ServiceReader(BedrockReader):
    """These replies have no last event, and state no usage."""

    def read_reply(self, reply: Json) -> None:
        self.understood = True
        if isinstance(output := reply.get("output"), dict):
            self.add_text(0, output.get("text"))
        self.stop_reason = self.string(reply.get("action") or reply.get("guardrailAction"))

    def read_event(self, kind: str, event: Json) -> None:
        self.understood = True
        if kind == "output":
            self.add_text(0, event.get("text"))
        elif kind == "flowCompletionEvent":
            self.stop_reason = self.string(event.get("completionReason"))
            self.finish()

    def may_end(self, resumable: bool) -> bool:
        return self.understood


class AgentReader(ServiceReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._sent = self._made = 0

    def read_event(self, kind: str, event: Json) -> None:
        self.understood = True
        if kind == "chunk":
            self.add_text(0, self._decoder.decode(chunk_bytes(event, self)))
        elif kind == "returnControl":
            self.stop_reason = kind
            for wanted in self.mappings(event.get("invocationInputs")):
                self._read_call(event.get("invocationId"), wanted)
        elif kind == "trace":
            for step in self.mapping(event.get("trace")).values():
                self._read_trace(self.mapping(step))

    def _read_call(self, invocation_id: Any, wanted: Json) -> None:
        call = self.mapping(
            wanted.get("functionInvocationInput") or wanted.get("apiInvocationInput")
        )
        parameters = self.mappings(call.get("parameters"))
        for body in self.mapping(self.mapping(call.get("requestBody")).get("content")).values():
            parameters += self.mappings(self.mapping(body).get("properties"))
        if draft := self.new_draft():
            # The calls of one event share their id, so a result is joined to its call by name.
            self.label(draft, None, _name(call, self), invocation_id)
            self.set_arguments(
                draft, {self.string(p.get("name")): p.get("value") for p in parameters}
            )
            self.complete(draft)

    def _read_trace(self, step: Json) -> None:
        """Only a request with `enableTrace` gets these."""
        model = self.mapping(step.get("modelInvocationInput")).get("foundationModel")
        self.model = self.string(model) or self.model
        metadata = self.mapping(self.mapping(step.get("modelInvocationOutput")).get("metadata"))
        if usage := self.mapping(metadata.get("usage")):
            self._sent += self.count(usage.get("inputTokens")) or 0
            self._made += self.count(usage.get("outputTokens")) or 0
            self.set_totals(self._sent, self._made)
        used = self.mapping(step.get("invocationInput"))
        action = self.mapping(used.get("actionGroupInvocationInput"))
        kind = self.string(used.get("invocationType")).lower()
        if kind not in ("", "finish") and action.get("executionType") != "RETURN_CONTROL":
            self.ran_tool(_name(action, self) or kind)


def _name(call: Json, fields: Fields) -> str:
    return fields.string(call.get("function") or call.get("apiPath"))


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    state = fields.mapping(request.get("sessionState") or request.get("inlineSessionState"))
    for item in fields.mappings(state.get("returnControlInvocationResults")):
        sent = fields.mapping(item.get("functionResult") or item.get("apiResult"))
        bodies = [
            fields.mapping(b).get("body") for b in fields.mapping(sent.get("responseBody")).values()
        ]
        failed = sent.get("responseState") in ("FAILURE", "REPROMPT")
        yield Result(
            "", bodies[0] if len(bodies) == 1 else bodies, failed or None, _name(sent, fields)
        )


def _model_of_knowledge_base(request: Json) -> Any:
    fields = Fields()
    sources = fields.mapping(request.get("retrieveAndGenerateConfiguration")).values()
    return next(filter(None, (fields.mapping(one).get("modelArn") for one in sources)), None)


def _at_home(name: str, *routes: str, generates: bool = True) -> Api:
    return Api(
        name=name,
        routes=tuple(f"POST {route}" for route in routes),
        common=True,
        home=HOSTS,
        reader=ServiceReader,
        is_request=lambda request: False,
        generates=generates,
    )


AGENT = Api(
    name="bedrock.agent",
    routes=("POST /agents/{agent}/agentAliases/{alias}/sessions/{session}/text",),
    reader=AgentReader,
    results=_results,
)
INLINE_AGENT = Api(
    name=AGENT.name,
    routes=("POST /agents/{session}",),
    common=True,
    home=HOSTS,
    reader=AgentReader,
    is_request=lambda request: "foundationModel" in request and "instruction" in request,
    model=lambda request: request.get("foundationModel"),
    results=_results,
    tools=lambda request: request.get("actionGroups"),
)
GENERATE = Api(
    name="bedrock.retrieve_and_generate",
    routes=("POST /retrieveAndGenerate", "POST /retrieveAndGenerateStream"),
    reader=ServiceReader,
    model=_model_of_knowledge_base,
)
SERVICES = (
    _at_home(
        "bedrock.flow", "/flows/{id+}/aliases/{alias}/executions", "/flows/{id+}/aliases/{alias}"
    ),
    _at_home("bedrock.assist", "/optimize-prompt", "/generateQuery", "/agenticRetrieveStream"),
    _at_home("bedrock.rerank", "/rerank"),
    _at_home("bedrock.retrieve", "/knowledgebases/{id+}/retrieve", generates=False),
    _at_home(
        "bedrock.guardrail",
        "/guardrail/{id+}/version/{version}/apply",
        "/guardrail-checks/invoke",
        generates=False,
    ),
)

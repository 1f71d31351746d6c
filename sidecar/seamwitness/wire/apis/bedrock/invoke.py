"""InvokeModel and its stream, in which each model speaks its maker's format."""

from collections.abc import Callable, Iterator
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import limits
from seamwitness.wire.apis import anthropic, chat, responses
from seamwitness.wire.apis.base import Api, Reader, Result
from seamwitness.wire.apis.bedrock import converse
from seamwitness.wire.apis.bedrock.common import HOSTS, BedrockReader, chunk_bytes, read_counts
from seamwitness.wire.apis.bedrock.families import FamilyReader
from seamwitness.wire.apis.cohere import chat as cohere
from seamwitness.wire.fields import Fields, Json, load
from seamwitness.wire.masking import Masker

_METRICS = "amazon-bedrock-invocationMetrics"
_GUARDRAIL = "amazon-bedrock-guardrailAction"
# In the order of `read_counts`: each count's name in a header, and in the metrics.
_COUNTS = {
    "x-amzn-bedrock-input-token-count": "inputTokenCount",
    "x-amzn-bedrock-output-token-count": "outputTokenCount",
    "x-amzn-bedrock-cache-read-input-token-count": "cacheReadInputTokenCount",
    "x-amzn-bedrock-cache-write-input-token-count": "cacheWriteInputTokenCount",
}
_MAKERS = (anthropic.MESSAGES, converse.CONVERSE, responses.RESPONSES, cohere.V1)
_COHERE_EVENTS = (
    "stream-start",
    "text-generation",
    "tool-calls-chunk",
    "tool-calls-generation",
    "stream-end",
)
_PROMPTS = ("messages", "prompt", "inputText", "texts", "message", "taskType", "text_prompts")


class InvokeReader(BedrockReader):
    """Hands the values to their maker's reader, and keeps only what Bedrock adds."""

    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._maker: Reader | None = None
        self._blocked = False
        """A guardrail's answer has neither a stop reason nor metrics."""

    def body(self, value: Any) -> None:
        if isinstance(value, dict):
            self._reader_of(value).body(_as_chat(value))
            self._take()

    def event(self, name: bytes, value: Any) -> None:
        if name == b"error":
            self.close()
            self.abort(self.mapping(value).get("error"))
        elif name == b"chunk":
            self._read_chunk(chunk_bytes(self.mapping(value), self))
        elif not name:  # A gateway has turned the frames into events or lines.
            self._read_value(self.mapping(value))

    def _read_chunk(self, data: bytes) -> None:
        if data.strip(b' \r\n"') == b"[DONE]":  # Writer's is a JSON string.
            self.done()
            return
        try:
            self._read_value(self.mapping(load(data)))
        except ValueError:
            self.fail(limits.NOT_JSON)

    def _read_value(self, value: Json) -> None:
        maker = self._reader_of(value)
        maker.event(b"", _as_chat(value))
        self._blocked |= value.get(_GUARDRAIL) == "INTERVENED"
        if metrics := self.mapping(value.get(_METRICS)):
            read_counts(self, *map(metrics.get, _COUNTS.values()))
            self.done()
        self._take()

    def done(self) -> None:
        if self._maker:
            self._maker.done()
        self.finished = True
        self.close()

    def _reader_of(self, value: Json) -> Reader:
        if self._maker is None or (self._is_blank(self._maker) and _METRICS not in value):
            self._maker = _reader_type(value)(self.api, self.masker)
            self._maker.context = self.context
        return self._maker

    def _is_blank(self, maker: Reader) -> bool:
        return isinstance(maker, FamilyReader) and maker.lacks_facts(200, streamed=True)

    def _take(self) -> None:
        if maker := self._maker:
            self.entries += maker.entries
            maker.entries.clear()
            self.finished |= maker.finished
            self.fault = self.fault or maker.fault

    def close(self) -> None:
        if self._maker:
            self._maker.close()
            self._take()

    def may_end(self, resumable: bool) -> bool:
        return self._blocked or (self._maker is not None and self._maker.may_end(resumable))

    def unfinished_calls(self) -> list[str]:
        return self._maker.unfinished_calls() if self._maker else []

    def lacks_facts(self, status: int, streamed: bool) -> bool:
        return not self.error and (not self._maker or self._maker.lacks_facts(status, streamed))

    def excerpt(self) -> str | None:
        return self._maker.excerpt() if self._maker else None

    def call(self) -> rows.Call:
        headers = self.context.headers
        given = (headers.get(name, "") for name in _COUNTS)
        read_counts(self, *(int(n) if n.isdecimal() and len(n) < 18 else None for n in given))
        self.set_service_tier(headers.get("x-amzn-bedrock-service-tier"))
        outer = super().call()
        if self._maker is None:
            return outer
        call = self._maker.call()
        self.fault = self.fault or self._maker.fault
        # The body's counts are what the client sees, and the two do not always agree.
        if call.input_tokens is None:
            call.input_tokens, call.stated_input_tokens = (
                outer.input_tokens,
                outer.stated_input_tokens,
            )
            call.cache_read_tokens = outer.cache_read_tokens
            call.cache_write_tokens = outer.cache_write_tokens
        if call.output_tokens is None:
            call.output_tokens = outer.output_tokens
        call.service_tier = outer.service_tier or call.service_tier
        call.error = outer.error or call.error
        return call


def _reader_type(value: Json) -> Callable[[str, Masker], Reader]:
    if isinstance(value.get("choices"), list):
        return chat.ChatReader
    if any(name in value for name in converse.EVENTS[:-1]):
        return converse.ConverseReader
    if value.get("event_type") in _COHERE_EVENTS:
        return cohere.V1Reader
    fitting = (api.reader for api in _MAKERS if api.is_reply(value) or api.is_event(value))
    return next(fitting, FamilyReader)


def _as_chat(value: Json) -> Json:
    """Mistral and DeepSeek have a name of their own for the finish reason."""
    for choice in Fields().mappings(value.get("choices")):
        if isinstance(choice.get("stop_reason"), str) and not choice.get("finish_reason"):
            choice["finish_reason"] = choice["stop_reason"]
    return value


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for api in (anthropic.MESSAGES, converse.CONVERSE, chat.CHAT, cohere.V1):
        yield from api.results(request, fields)


INVOKE = Api(
    name="bedrock.invoke",
    routes=("POST /model/{model+}/invoke",),
    common=True,
    home=HOSTS,
    reader=InvokeReader,
    is_request=lambda request: any(name in request for name in _PROMPTS),
    is_reply=lambda reply: "inputTextTokenCount" in reply or "generation_token_count" in reply,
    results=_results,
    tools=lambda request: request.get("tools") or converse.tools(request),
)
INVOKE_STREAM = Api(
    name=INVOKE.name,
    routes=(
        "POST /model/{model+}/invoke-with-response-stream",
        "POST /model/{model+}/invoke-with-bidirectional-stream",
    ),
    reader=InvokeReader,
    is_event=lambda event: event.keys() == {"bytes", "p"},
    results=_results,
    tools=INVOKE.tools,
)

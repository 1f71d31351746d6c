"""Converse and ConverseStream. Nova's own format is the same."""

from collections.abc import Iterator
from typing import Any

from seamwitness.wire.apis.base import Api, Result
from seamwitness.wire.apis.bedrock.common import HOSTS, BedrockReader, read_counts
from seamwitness.wire.apis.billing import BillingReader
from seamwitness.wire.apis.model import Draft
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.masking import Masker

EVENTS = (
    "messageStart",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
    "messageStop",
    "metadata",
)
_FAILED = {"success": False, "error": True}


class ConverseReader(BedrockReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._open: dict[int, Draft] = {}

    def read_reply(self, reply: Json) -> None:
        if not is_reply(reply):
            return
        self.understood = True
        self.stop_reason = self.string(reply.get("stopReason"))
        self._read_metadata(reply)
        message = self.mapping(reply["output"].get("message"))
        for index, block in enumerate(self.mappings(message.get("content"))):
            cited = self.mappings(self.mapping(block.get("citationsContent")).get("content"))
            for part in (block, *cited):
                self.add_text(index, part.get("text"))
            if draft := self._read_tool(block):
                self.complete(draft)

    def read_event(self, kind: str, event: Json) -> None:
        if kind in EVENTS:
            self._read_event(kind, event)
            return
        # Nova names an event by its one member, where Converse has a header.
        for name in EVENTS:
            if name in event:
                self._read_event(name, self.mapping(event[name]))

    def _read_event(self, kind: str, event: Json) -> None:
        self.understood = True
        index = self.count(event.get("contentBlockIndex")) or 0
        if kind == "contentBlockStart":
            if draft := self._read_tool(self.mapping(event.get("start"))):
                self._open[index] = draft
        elif kind == "contentBlockDelta":
            delta = self.mapping(event.get("delta"))
            self.add_text(index, delta.get("text"))
            if draft := self._open.get(index):
                self.add_arguments(
                    draft, self.string(self.mapping(delta.get("toolUse")).get("input"))
                )
        elif kind == "contentBlockStop":
            if draft := self._open.pop(index, None):
                self.complete(draft)
        elif kind == "messageStop":
            self.stop_reason = self.string(event.get("stopReason"))
            while self._open:
                self.complete(self._open.pop(next(iter(self._open))))
        elif kind == "metadata":
            self._read_metadata(event)
            if self.stop_reason:
                self.finish()

    def may_end(self, resumable: bool) -> bool:
        return bool(self.stop_reason)

    def _read_tool(self, block: Json) -> Draft | None:
        use = self.mapping(block.get("toolUse"))
        if use.get("type") == "server_tool_use":
            self.ran_tool(self.string(use.get("name")))
        elif use and (draft := self.new_draft()):
            self.label(draft, use.get("toolUseId"), use.get("name"))
            self.set_arguments(draft, use.get("input"))
            return draft
        return None

    def _read_metadata(self, metadata: Json) -> None:
        read_tokens(self, metadata.get("usage"))
        self.set_service_tier(self.mapping(metadata.get("serviceTier")).get("type"))
        router = self.mapping(self.mapping(metadata.get("trace")).get("promptRouter"))
        self.model = self.string(router.get("invokedModelId")) or self.model


def read_tokens(reader: BillingReader, value: Any) -> None:
    usage = reader.mapping(value)
    cached = (
        usage.get(f"cache{way}InputTokens", usage.get(f"cache{way}InputTokenCount"))
        for way in ("Read", "Write")
    )
    read_counts(reader, usage.get("inputTokens"), usage.get("outputTokens"), *cached)
    for written in reader.mappings(usage.get("cacheDetails")):
        if written.get("ttl") in ("5m", "1h"):
            reader.set_unit(f"cache_write_{written['ttl']}_tokens", written.get("inputTokens"))


def is_reply(reply: Json) -> bool:
    output = reply.get("output")
    return isinstance(output, dict) and "stopReason" in reply


def results(request: Json, fields: Fields) -> Iterator[Result]:
    for message in fields.mappings(request.get("messages")):
        content = message.get("content")
        # In the model's own turn stand the results of the tools that Bedrock ran.
        if message.get("role") == "assistant" or isinstance(content, str):
            continue
        for block in fields.mappings(content):
            if sent := fields.mapping(block.get("toolResult")):
                failed = _FAILED.get(fields.string(sent.get("status")))
                yield Result(fields.string(sent.get("toolUseId")), sent.get("content"), failed)


def tools(request: Json) -> Any:
    listed = Fields().mapping(request.get("toolConfig")).get("tools")
    return [tool for tool in Fields().mappings(listed) if "cachePoint" not in tool]


class CountReader(BedrockReader):
    def read_reply(self, reply: Json) -> None:
        self.understood = self.count(reply.get("inputTokens")) is not None


CONVERSE = Api(
    name="bedrock.converse",
    routes=("POST /model/{model+}/converse", "POST /model/{model+}/converse-stream"),
    reader=ConverseReader,
    is_reply=is_reply,
    is_event=lambda event: "contentBlockIndex" in event,
    results=results,
    tools=tools,
    history="messages",
)
COUNT = Api(
    name="bedrock.count_tokens",
    routes=("POST /model/{model+}/count-tokens",),
    common=True,
    home=HOSTS,
    reader=CountReader,
    is_request=lambda request: isinstance(request.get("input"), dict),
    generates=False,
)

"""Reads the messages of one turn of Gemini Live."""

from seamwitness.log import rows
from seamwitness.wire.apis.base import Context
from seamwitness.wire.apis.billing import BillingReader
from seamwitness.wire.apis.google import tokens
from seamwitness.wire.apis.google.content import ContentReader
from seamwitness.wire.apis.google.proto import member, word
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

_TRANSCRIPT = 1


class TurnReader(ContentReader):
    """Each message is recast as an event of generateContent, whose parts it shares."""

    def __init__(self, api: str, masker: Masker, model: str | None) -> None:
        super().__init__(api, masker)
        self.context = Context(parts={"model": model or ""})
        self._stated: Json = {}
        self._resumed = False
        self._earlier: list[rows.Usage] = []

    @property
    def has_usage(self) -> bool:
        return bool(self._stated)

    def resume(self) -> None:
        """A tool's result came, on which the model runs again."""
        self._resumed = self.has_usage

    def read_event(self, kind: str, event: Json) -> None:
        content = self.mapping(member(event, "serverContent"))
        parts = self.mappings(self.mapping(member(content, "modelTurn")).get("parts"))
        calls = self.mappings(member(self.mapping(member(event, "toolCall")), "functionCalls"))
        parts += [{"functionCall": call} for call in calls]
        self.read_reply({"candidates": [content | {"content": {"parts": parts}}]})
        transcript = self.mapping(member(content, "outputTranscription"))
        self.add_text(_TRANSCRIPT, transcript.get("text"))
        if usage := self.mapping(member(event, "usageMetadata")):
            if self._resumed:
                self._set_aside(self._stated)
            self._stated = usage
            self._resumed = False
        if member(content, "interrupted"):
            self.stop_reason = "interrupted"
        if member(content, "turnComplete"):
            reason = word(member(content, "turnCompleteReason"), (), self)
            self.stop_reason = reason or self.stop_reason
            self.finish()

    def _set_aside(self, usage: Json) -> None:
        reader = BillingReader(self.api, self.masker)
        tokens.read_tokens(reader, usage)
        used = reader.call()
        self._earlier.append(
            rows.Usage(
                kind="before_tool_result",
                input_tokens=used.input_tokens,
                output_tokens=used.output_tokens or 0,
                cache_read_tokens=used.cache_read_tokens,
                units=used.units,
            )
        )

    def call(self) -> rows.Call:
        tokens.read_tokens(self, self._stated)
        self.set_extra_usage(self._earlier)
        return super().call()

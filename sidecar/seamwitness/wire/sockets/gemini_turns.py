"""Reads the messages of one turn of Gemini Live."""

import re
from collections import Counter
from functools import cache
from typing import Any

from seamwitness.log import rows
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

_MODALITIES = {"TEXT": "text", "AUDIO": "audio", "IMAGE": "image", "VIDEO": "video"}
_DETAILS = {
    "promptTokensDetails": "input_{}_tokens",
    "toolUsePromptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "responseTokensDetails": "output_{}_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}


def get(message: Json, name: str) -> Any:
    """Protobuf's JSON has two spellings of each name, and Google's own SDK mixes them."""
    value = message.get(name)
    return message.get(_snake_case(name)) if value is None else value


def part(message: Any, name: str) -> Json:
    value = get(message, name) if isinstance(message, dict) else None
    return value if isinstance(value, dict) else {}


@cache
def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()


class TurnReader(ModelReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._stated: Json = {}
        self._resumed = False
        self._earlier: list[rows.Usage] = []
        self._call_ids: dict[int, int] = {}
        """Each tool call's index, by the hash of its id."""

    @property
    def has_usage(self) -> bool:
        return bool(self._stated)

    def resume(self) -> None:
        """A tool's result came, on which the model runs again."""
        self._resumed = self.has_usage

    def read_reply(self, reply: Json) -> None:
        content = self.mapping(get(reply, "serverContent"))
        for piece in self.mappings(self.mapping(get(content, "modelTurn")).get("parts")):
            self._read_part(piece)
        self.add_text(1, self.mapping(get(content, "outputTranscription")).get("text"))
        for call in self.mappings(get(self.mapping(get(reply, "toolCall")), "functionCalls")):
            self._read_call(call)
        self._read_tools(content)
        if usage := self.mapping(get(reply, "usageMetadata")):
            if self._resumed and self.hold(0):
                self._earlier.append(self._count(self._stated))
            self._stated, self._resumed = usage, False
        if get(content, "interrupted"):
            self.stop_reason = "interrupted"
        if get(content, "turnComplete"):
            self.stop_reason = self.string(get(content, "turnCompleteReason")) or self.stop_reason
            self.finish()

    def _read_part(self, piece: Json) -> None:
        if not piece.get("thought"):
            self.add_text(0, piece.get("text"))
        if call := self.mapping(get(piece, "functionCall")):
            self._read_call(call)
        if get(piece, "executableCode"):
            self.ran_tool("code_execution")

    def _read_call(self, call: Json) -> None:
        call_id = self.string(call.get("id"))
        index = self._call_ids.get(hash(call_id)) if call_id else None
        if draft := self.new_draft() if index is None else self.drafts[index]:
            self._call_ids[hash(call_id)] = draft.index
            self.label(draft, call_id, call.get("name"))
            self.set_arguments(draft, call.get("args") or {})
            self.complete(draft)

    def _read_tools(self, content: Json) -> None:
        queries = get(self.mapping(get(content, "groundingMetadata")), "webSearchQueries")
        for query in queries if isinstance(queries, list) else ():
            self.ran_tool("google_search", self.string(query))
        if get(content, "urlContextMetadata"):
            self.ran_tool("url_context", 0)

    def call(self) -> rows.Call:
        counted, stated = self._count(self._stated), self._stated
        self.set_extra_usage(self._earlier)
        self.set_service_tier(get(stated, "serviceTier") or get(stated, "trafficType"))
        self.set_totals(
            counted.input_tokens,
            counted.output_tokens,
            cache_read_tokens=counted.cache_read_tokens,
            reasoning_tokens=get(stated, "thoughtsTokenCount"),
            stated_input_tokens=get(stated, "promptTokenCount"),
            stated_output_tokens=_made(stated),
        )
        call = super().call()
        call.units |= counted.units
        if searches := call.provider_tools.get("google_search"):
            call.units["web_searches"] = searches
        return call

    def _count(self, usage: Json) -> rows.Usage:
        units: Counter[str] = Counter()
        for name, unit in _DETAILS.items():
            for detail in self.mappings(get(usage, name)):
                if modality := _MODALITIES.get(self.string(detail.get("modality"))):
                    units[unit.format(modality)] += self.count(get(detail, "tokenCount")) or 0
        sent = (get(usage, "promptTokenCount"), get(usage, "toolUsePromptTokenCount"))
        made = (_made(usage), get(usage, "thoughtsTokenCount"))
        # Protobuf leaves out a count of zero.
        totals = [sum(self.count(n) or 0 for n in way) if usage else None for way in (sent, made)]
        return rows.Usage(
            kind="before_tool_result",
            input_tokens=totals[0],
            output_tokens=totals[1],
            cache_read_tokens=self.count(get(usage, "cachedContentTokenCount")),
            units={unit: count for unit, total in units.items() if (count := self.count(total))},
        )


def _made(usage: Json) -> Any:
    """Vertex has a name of its own for it."""
    return get(usage, "responseTokenCount") or get(usage, "candidatesTokenCount")

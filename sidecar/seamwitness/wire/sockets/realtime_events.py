"""Reads one Realtime response's events, under their present names and those of the beta."""

import math
from typing import Any

from seamwitness.wire import canonical
from seamwitness.wire.apis.model import Draft, ModelReader
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

_TEXT_DELTAS = (
    "response.output_text.delta",
    "response.output_audio_transcript.delta",
    "response.text.delta",
    "response.audio_transcript.delta",
)
_MODALITIES = ("text", "audio", "image")
_MAX_SECONDS = 1 << 32


class _AudioReader(ModelReader):
    def read_usage(self, value: Any) -> None:
        usage = self.mapping(value)
        # Gateways use the plural of the Responses API.
        sent, made = (
            self.mapping(usage.get(f"{way}_token_details") or usage.get(f"{way}_tokens_details"))
            for way in ("input", "output")
        )
        cached = self.mapping(sent.get("cached_tokens_details"))
        self.set_totals(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            cache_read_tokens=sent.get("cached_tokens"),
            reasoning_tokens=made.get("reasoning_tokens"),
        )
        for modality in _MODALITIES:
            self.set_unit(f"input_{modality}_tokens", sent.get(f"{modality}_tokens"))
            self.set_unit(f"output_{modality}_tokens", made.get(f"{modality}_tokens"))
            self.set_unit(f"cache_{modality}_read_tokens", cached.get(f"{modality}_tokens"))


class RealtimeReader(_AudioReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._by_id: dict[int, Draft] = {}
        """By the hash of a call's id, and of its item's."""

    def read_event(self, kind: str, event: Json) -> None:
        index = self.count(event.get("output_index")) or 0
        self.response_id = self.response_id or self.string(event.get("response_id"))
        if kind in _TEXT_DELTAS:
            self.add_text(index, event.get("delta"))
        elif kind == "response.function_call_arguments.delta":
            if draft := self._draft(event, event.get("item_id"), index):
                self.add_arguments(draft, self.string(event.get("delta")))
        elif kind == "response.function_call_arguments.done":
            self._read_arguments(event, index)
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._read_item(index, self.mapping(event.get("item")), kind.endswith("done"))
        elif kind in ("response.created", "response.done"):
            self._read_response(self.mapping(event.get("response")), kind.endswith("done"))
            self.read_usage(event.get("usage"))  # xAI's is beside the response.

    def _read_response(self, response: Json, done: bool) -> None:
        self.read_head(response)
        self.stop_reason = self.string(response.get("status")) or self.stop_reason
        for index, item in enumerate(self.mappings(response.get("output"))):
            self._read_item(index, item, done)
        if self.stop_reason == "failed":
            self.abort(self.mapping(response.get("status_details")).get("error"))
        elif done:
            self.finish(whole=self.stop_reason == "completed")

    def _read_item(self, index: int, item: Json, done: bool) -> None:
        kind, status = item.get("type"), item.get("status")
        if kind == "function_call" and (draft := self._draft(item, item.get("id"), index)):
            if arguments := item.get("arguments"):
                self.set_arguments(draft, arguments)
            if status == "completed" or (done and status is None):
                self.complete(draft)
        elif kind == "mcp_call":
            self.ran_tool("mcp", self.string(item.get("id")) or index)
        elif kind == "message" and done:
            parts = self.mappings(item.get("content"))
            if any(texts := [part.get("text") or part.get("transcript") for part in parts]):
                self.texts.pop(index, None)
                for text in texts:
                    self.add_text(index, text)

    def _read_arguments(self, event: Json, index: int) -> None:
        if draft := self._draft(event, event.get("item_id"), index):
            self.set_arguments(draft, event.get("arguments") or "".join(draft.parts))
            # This event also follows an interruption, with as much of the JSON as there was.
            if not isinstance(canonical.parse_arguments(draft.arguments), str):
                self.complete(draft)
            elif self.may_offer(draft):
                self.close()

    def _draft(self, call: Json, item_id: Any, index: int) -> Draft | None:
        call_id, item_id = self.string(call.get("call_id")), self.string(item_id)
        keys = [hash(id) for id in (call_id, item_id) if id] or [index]
        draft = next((self._by_id[key] for key in keys if key in self._by_id), None)
        if draft is None or (draft.id and call_id and draft.id != call_id):
            draft = self.new_draft()
        if draft:
            self.label(draft, call_id, call.get("name"), draft.item_id or item_id)
            self._by_id |= {hash(id): draft for id in (draft.id, draft.item_id) if id}
            self._by_id[index] = draft
        return draft


class TranscriptReader(_AudioReader):
    """The one event that ends the transcription of a client's audio."""

    def read_event(self, kind: str, event: Json) -> None:
        self.response_id = self.string(event.get("item_id"))
        self.add_text(0, event.get("transcript"))
        self.read_usage(event.get("usage"))
        seconds = self.mapping(event.get("usage")).get("seconds")
        if isinstance(seconds, (int, float)) and 0 <= seconds < _MAX_SECONDS:
            self.set_unit("audio_seconds", math.ceil(seconds))
            self.set_unit("input_audio_seconds", math.ceil(seconds))
        self.finish()

    def excerpt(self) -> None:
        """What a person said is a prompt, and prompts are not kept."""

"""The formats that only Bedrock has, and that hold no tool calls: text, vectors and pictures."""

from typing import Any

from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json

_LISTS = ("results", "outputs", "generations", "completions")
"""Of Titan, Mistral, Cohere's Command and Jurassic. The others give one answer, at the top."""
_TEXTS = ("outputText", "generation", "completion", "text", "message")
_REASONS = ("completionReason", "stop_reason", "finish_reason", "finishReason")
_INPUT = ("inputTextTokenCount", "prompt_token_count")
_OUTPUT = ("totalOutputTextTokenCount", "generation_token_count")
_NOT_TEXT = ("embedding", "embeddings", "embeddingsByType", "data", "images", "artifacts")


class FamilyReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        listed = _first(reply, _LISTS)
        has_text = isinstance(_first(reply, _TEXTS[:-1]), str) or _first(reply, _REASONS)
        if not (has_text or listed is not None or _first(reply, _NOT_TEXT) is not None):
            return
        self.understood = True
        if isinstance(reply.get("id"), str):  # Jurassic's is a number, and always the same.
            self.response_id = self.response_id or reply["id"]
        answers = [reply] if listed is None else self.mappings(listed)
        for position, answer in enumerate(answers):
            inner = answer.get("data")
            self.add_text(position, _first(inner if isinstance(inner, dict) else answer, _TEXTS))
            reason = _first(answer, _REASONS)
            if position == 0 and reason:
                self.stop_reason = self.string(_first(reason, ("reason",)) or reason)
        each = [self.count(answer.get("tokenCount")) or 0 for answer in answers]
        self.set_totals(_first(reply, _INPUT), sum(each) or _first(reply, _OUTPUT))

    def may_end(self, resumable: bool) -> bool:
        return bool(self.stop_reason)


def _first(value: Any, names: tuple[str, ...]) -> Any:
    members = value if isinstance(value, dict) else {}
    return next((members[name] for name in names if members.get(name) is not None), None)

"""The fields that are read. A transcript spells them in camel case, and a stream does not."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import msgspec

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Tokens
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.sources import Source
from seamwitness.log.rows import cap

type Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
type Name = Annotated[str, msgspec.Meta(min_length=1)]
type Handler = Callable[[str, Json], None]


class Details(msgspec.Struct):
    thinking_tokens: Count | None = None


class Usage(msgspec.Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens_details: Details | None = None

    @property
    def tokens(self) -> Tokens:
        given = self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens
        return Tokens(sum(filter(None, given)), self.output_tokens or 0)


class Message(msgspec.Struct):
    id: Name
    model: Name
    content: list[Json]
    usage: Usage
    stop_reason: str | None = None


class Assistant(msgspec.Struct):
    message: Message
    uuid: str | None = None
    request_id: str | None = None
    request_ref: str | None = None
    request_session_id: str | None = None
    cwd: str | None = None
    wire_ingest_context: dict[str, Json] | None = None
    wire_tool_inputs: Json | None = None
    api_block_index: int | None = None
    api_error_status: int | None = None


class Text(msgspec.Struct):
    text: str


class ToolUse(msgspec.Struct):
    id: Name
    name: Name
    input: Any
    server_name: str | None = None


class ToolResult(msgspec.Struct):
    tool_use_id: Name
    content: Any = None
    is_error: bool | None = None


class Prompt(msgspec.Struct):
    content: str | list[Json]


class User(msgspec.Struct):
    message: Prompt


class ModelUsage(msgspec.Struct, rename="camel"):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0


_SNAKE = {
    "requestId": "request_id",
    "requestRef": "request_ref",
    "requestSessionId": "request_session_id",
    "wireIngestContext": "wire_ingest_context",
    "wireToolInputs": "wire_tool_inputs",
    "apiBlockIndex": "api_block_index",
    "apiErrorStatus": "api_error_status",
    "isAbortedMidStream": "aborted",
}


def assistant(line: Json) -> Assistant:
    line.update({snake: line[camel] for camel, snake in _SNAKE.items() if camel in line})
    return msgspec.convert(line, Assistant)


def dispatch(file: Source, notes: Notes, handlers: Mapping[str, Handler], first: Handler) -> None:
    """Gives `first` every line, and the handlers those of their types."""
    for place, line in objects.each(file, notes, "claude-code"):
        kind = line.get("type")
        if not isinstance(kind, str):
            notes.unreadable(place, "has no type")
            continue
        first(place, line)
        try:
            if kind in handlers:
                handlers[kind](place, line)
        except (msgspec.ValidationError, UnicodeError):
            notes.unreadable(place, f"this {kind} line lacks a field, or has one of another type")


def of_type(blocks: list[Json], kind: str) -> Iterator[Json]:
    return (block for block in blocks if block.get("type") == kind)


def string(value: Any, *path: str) -> str | None:
    """For a field that may be missing or be anything, since no claim rests on it alone."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, str) and value else None


def capped(value: str | None) -> str | None:
    return cap(value) if value else None


def model_name(name: str) -> str:
    """`[1m]` asks for a long context, and is never sent."""
    return cap(name.removesuffix("[1m]").removesuffix("[1M]"))


type ByModel = dict[str | None, Tokens]


def by_model(value: Any) -> ByModel:
    totals: ByModel = {}
    for name, used in msgspec.convert(value, dict[str, ModelUsage]).items():
        given = used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens
        add(totals, {model_name(name): Tokens(given, used.output_tokens)})
    return totals


def add(totals: ByModel, more: ByModel) -> None:
    for model, tokens in more.items():
        had = totals.get(model, Tokens(0, 0))
        totals[model] = Tokens(had.input + tokens.input, had.output + tokens.output)

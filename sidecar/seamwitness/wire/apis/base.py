"""What each API's file provides, and what all their readers share."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from seamwitness.log import rows
from seamwitness.wire import canonical, limits
from seamwitness.wire.fields import Fields, Json, first_object
from seamwitness.wire.masking import Masker

_ERROR_CODE = re.compile(r"[\w.:/-]{1,64}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Context:
    """What a reader may know beyond the reply's body."""

    method: str = "POST"
    host: str = ""
    route: str | None = None
    parts: Mapping[str, str] = field(default_factory=dict)
    """What stood in the path for each `{name}` of the route."""
    noted: Json = field(default_factory=dict)
    """What the API's `note` kept of the request."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The reply's."""


class Called(rows.Entry, dict=True):
    """The entry of a tool call, which also knows its name and arguments unmasked.

    Those are no fields, and so are never sent to the sink. Guards need them: an agent can have any
    name masked, by sending it as a credential.
    """

    @classmethod
    def of(cls, row: rows.ToolCall | rows.McpCall, content: str, name: str, arguments: Any) -> Self:
        entry = cls(row, content)
        vars(entry)["plain"] = name, arguments
        return entry

    @property
    def name(self) -> str:
        return str(vars(self)["plain"][0])

    @property
    def arguments(self) -> Any:
        return canonical.parse_arguments(vars(self)["plain"][1])


class Reader(Fields):
    """Turns a reply's JSON values into facts. It knows nothing of framing or encodings."""

    context = Context()
    event_id: bytes | None = None
    """The `id` of the event that is being read, if it came before the data."""
    event_data: bytes | bytearray = b""
    """The bytes of the line, event or plain body that is being read."""

    def __init__(self, api: str, masker: Masker) -> None:
        self.api = api
        self.masker = masker
        self.entries: list[rows.Entry] = []
        self.finished = False
        """The stream's terminal event has come."""
        self.error: str | None = None

    def expects_lines(self) -> bool:
        """Whether a successful reply is JSON Lines: each goes to `event`, also if it is alone.

        The bytes have the last word. A value that spans lines goes to `body` all the same, and a
        second line makes any reply a stream. Lines that simply end are whole if `may_end`.
        """
        return False

    def expects_elements(self) -> bool:
        """Whether a reply that is an array is a stream: elements go to `event`, then `done`."""
        return False

    def event_body(self) -> rows.Body:
        """Of the line that is being read, without the white space around it."""
        return rows.Body.of(self.event_data.strip())

    def body(self, value: Any) -> None:
        """A whole reply."""
        raise NotImplementedError

    def event(self, name: bytes, value: Any) -> None:
        self.body(value)

    def text_event(self, name: bytes, data: bytes) -> bool:
        """An event whose data is not JSON. Returns whether the API has such an event.

        An `id` that came without data, or after it, is offered too, with no name and no data.
        """
        return False

    def done(self) -> None:
        """The event `[DONE]`."""

    def abort(self, error: Any) -> None:
        """An error in place of the reply, or of the rest of it."""
        self.error = self.error or self._error_code(error)
        self.finished = True

    def close(self) -> None:
        """Nothing more will come."""

    def may_end(self, resumable: bool) -> bool:
        """Whether the stream is whole if it ends here, without a terminal event."""
        return False

    def unfinished_calls(self) -> list[str]:
        """The names, as far as they have come, of the tool calls that are yet to get a row."""
        return []

    def lacks_facts(self, status: int, streamed: bool) -> bool:
        """Whether a successful reply has so far failed to say what it must."""
        raise NotImplementedError

    def call(self) -> rows.Call:
        return rows.Call(api=self.api, error=self.error)

    def excerpt(self) -> str | None:
        return None

    def name(self, text: str) -> str | None:
        """A string on its way into a row."""
        return self.masker.field(text) if text else None

    def _error_code(self, error: Any) -> str:
        details = error if isinstance(error, dict) else {}
        codes = (details.get("code"), details.get("type"), details.get("status"))
        # A word says more than a number, which only repeats the HTTP status.
        for code in sorted(codes, key=lambda code: not isinstance(code, str)):
            # Anything but a bare word may be a message, which can quote the prompt or the key.
            if type(code) in (str, int) and code != "error" and _ERROR_CODE.fullmatch(str(code)):
                return self.masker.field(str(code))
        return "error"


class Result(NamedTuple):
    """A tool's result in a request."""

    id: str
    value: Any
    error: bool | None = None
    name: str = ""


def _never(value: Json) -> bool:
    return False


def _no_results(request: Json, fields: Fields) -> Iterable[Result]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Api:
    """A model API."""

    name: str
    routes: tuple[str, ...]
    """A method and how the path ends, such as `GET /responses/{id}`. `{model}` names the model.

    `{name+}` may hold slashes.
    """
    common: bool = False
    """Unrelated services have such paths too, so the path alone proves nothing."""
    home: re.Pattern[str] | None = None
    """The hosts on which a common path is proof enough. On others, only `is_request` is."""
    any_reply: bool = False
    """Its routes lead to models of several makers, so the reply's shape picks the API."""
    only_by_reply: bool = False
    """Its routes carry other things too, on any host: a file may or may not hold a batch's results.

    The request is plain traffic, or housekeeping. So is the reply, unless its first JSON value
    passes `is_event` or `is_reply`; reading stops at one that does not. Where the reader
    `expects_lines`, it also stops at a first line that is no value.
    """
    form: bool = False
    """The request may be a multipart form or binary. A form's short fields stand for its JSON."""
    opaque: bool = False
    """The reply may be audio or bare text, which the reader is not given and which is no fault."""
    reader: Callable[[str, Masker], Reader]
    is_request: Callable[[Json], bool] = lambda request: True
    """Whether a body at one of its routes is this API's."""
    is_request_anywhere: Callable[[Json], bool] = _never
    """Whether a body is unmistakably a model request, at any path."""
    is_reply: Callable[[Json], bool] = _never
    is_event: Callable[[Json], bool] = _never
    model: Callable[[Json], Any] = lambda request: request.get("model")
    """The model that a request asks for, unless its path names one."""
    results: Callable[[Json, Fields], Iterable[Result]] = _no_results
    tools: Callable[[Json], Any] = lambda request: request.get("tools")
    """The tools that a request offers, as it spells them."""
    history: str | None = None
    """The member that lists a conversation's turns, if histories.py may skip the early ones.

    Those must then matter only to `results` and `tools`, and each by itself.
    """
    bears_on_later_turns: Callable[[Json], bool] = _never
    """The exceptions to that."""
    is_aside: Callable[[Json], bool] = _never
    """Whether a request asks one of the questions that a client asks beside its conversation."""
    note: Callable[[Json], Json] = lambda request: {}
    """The little of a request that its reply's reader needs."""
    generates: bool = True


def has_model(request: Json) -> bool:
    return isinstance(request.get("model"), str)


def has_turns(request: Json) -> bool:
    return "role" in first_object(request.get("messages"))


def read_arguments(value: Any, masker: Masker) -> tuple[rows.Arguments, str]:
    """The digests for a row, and the readable content that goes beside it."""
    value = canonical.parse_arguments(value)
    arguments = canonical.arguments(value)
    if arguments.each and any(masker.holds_secret(name) for name in value):
        arguments.each = {}
    if arguments.each:
        arguments.trimmed = canonical.trimmed(value)
    return arguments, masker.arguments(value)


def check_room(count: int, fields: Fields) -> bool:
    if count >= limits.MAX_TOOL_CALLS:
        fields.fail(limits.TOO_MANY)
    return count < limits.MAX_TOOL_CALLS

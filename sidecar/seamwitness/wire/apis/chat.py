"""OpenAI Chat Completions, and the many hosts that imitate it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.apis.base import Api, Result, check_room, has_model, has_turns
from seamwitness.wire.apis.closing import Closing
from seamwitness.wire.apis.model import Draft, ModelReader, offered
from seamwitness.wire.fields import Fields, Json, first_object
from seamwitness.wire.masking import Masker


class ChatReader(ModelReader):
    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self._stopped: dict[int, bool] = {}
        """By choice."""
        self._current: dict[tuple[int, int | None], tuple[Draft, Closing]] = {}
        """By choice and by the index that deltas give."""
        self._unconfirmed: defaultdict[int, dict[int, Draft]] = defaultdict(dict)
        """By choice, the calls that were touched since its last finish reason."""

    def read_reply(self, reply: Json) -> None:
        self._read(reply, whole=True)

    def read_event(self, kind: str, event: Json) -> None:
        self._read(event, whole=False)

    def done(self) -> None:
        self.finish()

    def may_end(self, resumable: bool) -> bool:
        return bool(self._stopped) and all(self._stopped.values())

    def call(self) -> rows.Call:
        call = super().call()
        if self.stop_reason == "error":  # Mistral says no more than this.
            call.error = call.error or "error"
        return call

    def _read(self, reply: Json, whole: bool) -> None:
        choices = self.mappings(reply.get("choices"))
        if choices or (reply.get("usage") and ("choices" in reply or not whole)):
            self.read_head(reply)
        groq = self.mapping(reply.get("x_groq"))
        self.read_usage(groq.get("usage"))
        for position, choice in enumerate(choices):
            number = self.count(choice.get("index", position)) or 0
            if number in self._stopped or check_room(len(self._stopped), self):
                self._read_choice(number, choice, whole)
        if groq.get("error"):
            self.abort({"code": groq["error"]})

    def _read_choice(self, number: int, choice: Json, whole: bool) -> None:
        # Perplexity sends both, with all the text so far in `message`.
        streamed = choice.get("delta") is not None and not (whole and choice.get("message"))
        message = self.mapping(choice.get("delta" if streamed else "message"))
        if message:
            self.read_message(number, message, streamed)
        elif choice.get("messages"):
            self._read_turns(number, self.mappings(choice["messages"]))
        else:
            self._read_content(number, choice.get("text"))
        self.read_usage(choice.get("usage"))

        reason = self.string(choice.get("finish_reason"))
        self._stopped[number] = bool(reason) or self._stopped.get(number, False)
        if reason and (number == 0 or not self.stop_reason):
            self.stop_reason = reason
        if reason or whole or not streamed:
            self.confirm(number)
        if choice.get("error"):
            self.abort(choice["error"])

    def confirm(self, number: int) -> None:
        """The API says that this choice's calls so far are complete."""
        for draft in self._unconfirmed.pop(number, {}).values():
            self.complete(draft)

    def read_message(self, number: int, message: Json, streamed: bool) -> None:
        if message.get("role") == "tool":
            return
        self._read_content(number, message.get("content"))
        calls = self.mappings(message.get("tool_calls"))
        if legacy := message.get("function_call"):
            calls.append({"function": legacy})
        for call in calls:
            self._read_call(number, call, streamed)
        # Groq streams each of these twice: when it starts, and with its output.
        for position, tool in enumerate(self.mappings(message.get("executed_tools"))):
            name = self.string(tool.get("name") or tool.get("type"))
            self.ran_tool(name, key=(number, self.count(tool.get("index", position))))

    def _read_turns(self, number: int, messages: list[Json]) -> None:
        """Mistral lists the turns in which it ran tools itself, with their results."""
        answered = {self.string(message.get("tool_call_id")) for message in messages} - {""}
        for message in messages:
            left = []
            for call in self.mappings(message.get("tool_calls")):
                if self.string(call.get("id")) in answered:
                    self.ran_tool(self.string(self.mapping(call.get("function")).get("name")))
                else:
                    left.append(call)
            self.read_message(number, message | {"tool_calls": left}, streamed=False)

    def _read_content(self, number: int, content: Any) -> None:
        if not isinstance(content, list):
            self.add_text(number, content)
            return
        for part in self.mappings(content):
            if part.get("type") == "text":
                self.add_text(number, part.get("text"))

    def _read_call(self, number: int, call: Json, streamed: bool) -> None:
        tool = self.mapping(call.get("function") or call.get("custom"))
        call_id, name = self.string(call.get("id")), self.string(tool.get("name"))
        text = tool.get("arguments", tool.get("input"))
        if not isinstance(text, str):
            text = "" if text is None else canonical.canonical(text).decode()
        if not (call_id or name or text):
            return

        key = (number, self.count(call.get("index")))
        current = self._current.get(key) if streamed else None
        if current is None or _starts_another(*current, call_id, name, text):
            if not (draft := self.new_draft()):
                return
            current = self._current[key] = (draft, Closing())
        draft, closing = current
        # A name may come in pieces, or whole in every delta.
        name = draft.name + name if name and name != draft.name else ""
        self.label(draft, draft.id or call_id, name)
        self.add_arguments(draft, text)
        self._unconfirmed[number][draft.index] = draft
        if streamed:
            closing.feed(text)
            if closing.closed and self.may_offer(draft):
                self.complete(draft)


def _starts_another(draft: Draft, closing: Closing, call_id: str, name: str, text: str) -> bool:
    """Some hosts give all their calls one index, or none."""
    if not (name and draft.name):
        return False
    if call_id and draft.id:
        return call_id != draft.id
    return closing.closed and (name != draft.name or text.lstrip().startswith("{"))


def _results(request: Json, fields: Fields) -> Iterator[Result]:
    for message in fields.mappings(request.get("messages")):
        if message.get("role") in ("tool", "function"):
            call_id = fields.string(message.get("tool_call_id"))
            name = "" if call_id else fields.string(message.get("name"))
            yield Result(call_id, message.get("content"), name=name)


def _has_choice(reply: Json, member: str) -> bool:
    return isinstance(first_object(reply.get("choices")).get(member), dict)


CHAT = Api(
    name="openai.chat",
    routes=(
        "POST /chat/completions",
        "GET /chat/completions/{id}",
        "POST /agents/completions",
        "POST /fim/completions",
    ),
    reader=ChatReader,
    is_request_anywhere=lambda request: has_model(request) and has_turns(request),
    is_reply=lambda reply: (
        reply.get("object") == "chat.completion" or _has_choice(reply, "message")
    ),
    is_event=lambda event: _has_choice(event, "delta"),
    results=_results,
    tools=lambda request: offered(request.get("tools"), request.get("functions")),
    history="messages",
)

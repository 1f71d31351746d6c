"""MCP on a channel of its own, stdio or a WebSocket, where nothing but ids pairs the messages."""

from typing import Any

from seamwitness.log import rows
from seamwitness.wire import limits
from seamwitness.wire.apis.mcp import messages
from seamwitness.wire.apis.mcp.client import Asked
from seamwitness.wire.apis.mcp.messages import NAME
from seamwitness.wire.apis.mcp.server import McpReader
from seamwitness.wire.conversation import Conversation, Kind, Sender, hashed
from seamwitness.wire.fields import Json, load, member, starts_as_json
from seamwitness.wire.masking import Masker
from seamwitness.wire.readings import readings

MAX_WAITING = 4096
"""Past this many ids without an answer, the oldest exchange is closed."""
_LISTEN = "subscriptions/listen"
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


class McpConversation(Conversation):
    """Each request is an exchange that lasts until its answer. Any other message is a short one."""

    def __init__(self, template: rows.Request, content: str, masker: Masker) -> None:
        super().__init__()
        self.template = template
        self._content = content
        self._masker = masker
        self._open: dict[int, McpReader] = {}
        """Oldest first."""
        self._waiting: dict[str, list[int]] = {}
        """The open exchanges that wait for each id, oldest first."""
        self._count = 0

    def message(self, sender: Sender, kind: Kind, data: bytes) -> None:
        if kind in ("ping", "pong", "close"):
            self.note(sender, kind, data)
            return
        message = hashed(sender, kind, data)
        try:
            (self._from_client if sender == "client" else self._from_server)(message, data)
        except Exception:  # A fault of ours must cost the facts, and never the row.
            self._alone(message, [], limits.PARSER_FAILED)

    def end(self, cause: rows.Cause) -> None:
        for call in list(self._open):
            self._abandon(call, cause)

    def _from_client(self, message: rows.Message, data: bytes) -> None:
        values = readings(data) if data.strip() else [[]]
        if values[0] is None:
            # A server may read what we cannot, such as one message over several lines.
            self._alone(message, [], limits.NOT_JSON)
            return
        asked = _fullest([Asked(value, self._masker) for value in values])
        if any(self._is_in_use(rpc_id, asked) for rpc_id in asked.questions):
            asked.fail(messages.ID_IN_USE)
        if self.template.scheme == "stdio" and b"\r" in data.strip():
            asked.fail(messages.INNER_LINE_END)
        call = self.begin([self._request(_body(message), asked.fault, asked.method)])
        self.add(call, asked.entries)
        if asked.questions:
            self._wait(call, asked)
        else:
            self.add(call, [_response(202, _nothing())])
        for rpc_id in asked.cancelled:
            self._give_up(rpc_id)

    def _is_in_use(self, rpc_id: str, asked: Asked) -> bool:
        """Whether the answer to a tool call could be taken for another request's."""
        if rpc_id not in self._waiting:
            return False
        earlier = self._open[self._waiting[rpc_id][-1]].waiting[rpc_id][-1]
        return earlier.decides_a_call or asked.questions[rpc_id][0].decides_a_call

    def _wait(self, call: int, asked: Asked) -> None:
        self._open[call] = McpReader(asked, self._masker)
        for rpc_id, same_id in asked.questions.items():
            self._waiting.setdefault(rpc_id, []).extend([call] * len(same_id))
            self._count += len(same_id)
        while self._count > MAX_WAITING:
            self._abandon(next(iter(self._open)), "sidecar")

    def _give_up(self, rpc_id: str) -> None:
        """A server does not answer what was cancelled, so the exchange would never end."""
        if call := self._pop(rpc_id):
            self._open[call].take(rpc_id)
            if self._open[call].finished:
                self._abandon(call, "client")

    def _from_server(self, message: rows.Message, data: bytes) -> None:
        try:
            sent = messages.batch(load(data))
        except ValueError:
            # Servers print all kinds of things, and clients pass over them.
            hidden = starts_as_json(data) and b'"jsonrpc"' in data
            self._alone(message, [], limits.NOT_JSON if hidden else None)
            return
        stray = McpReader(Asked([], self._masker), self._masker)
        answered: dict[int, McpReader] = {}
        for item in sent[: limits.MAX_TOOL_CALLS]:
            if call := self._deliver(item):
                answered[call] = self._open[call]
            else:
                stray.event(b"", item if isinstance(item, dict) else None)
        if len(sent) > limits.MAX_TOOL_CALLS:
            stray.fail(limits.TOO_MANY)
        for call, reader in answered.items():
            self._answer(call, reader, message)
        if stray.entries or stray.fault or not answered:
            self._alone(message, stray.entries, stray.fault)

    def _deliver(self, item: Any) -> int | None:
        """Give an answer to the exchange that waits for it, if there is one."""
        if not isinstance(item, dict):
            return None
        item = self._as_answer(item)
        rpc_id = messages.rpc_id(item.get("id"), self._masker)
        call = self._pop(rpc_id) if messages.is_answer(item) else None
        if call:
            self._open[call].read(item)
        return call

    def _as_answer(self, item: Json) -> Json:
        """A subscription is answered only when it ends, so its acknowledgement stands in."""
        if item.get("method") == "notifications/subscriptions/acknowledged":
            given = member(item, "params", "_meta", _SUBSCRIPTION)
            rpc_id = messages.rpc_id(given, self._masker) or ""
            calls = self._waiting.get(rpc_id)
            if calls and self._open[calls[0]].waiting[rpc_id][0].method == _LISTEN:
                return {"id": given, "result": {}}
        return item

    def _pop(self, rpc_id: str | None) -> int | None:
        if rpc_id is None or rpc_id not in self._waiting:
            return None
        call = self._waiting[rpc_id].pop(0)
        if not self._waiting[rpc_id]:
            del self._waiting[rpc_id]
        self._count -= 1
        return call

    def _answer(self, call: int, reader: McpReader, message: rows.Message) -> None:
        if reader.finished:
            del self._open[call]
            last = _response(200, _body(message), reader.fault)
        else:
            last = rows.Entry(rows.Messages(messages=[message]))
        self.add(call, [*reader.entries, last])
        reader.entries.clear()

    def _abandon(self, call: int, cause: rows.Cause) -> None:
        reader = self._open.pop(call)
        for rpc_id, same_id in reader.waiting.items():
            for _ in same_id:
                self._pop(rpc_id)  # The oldest exchange goes first, so these are its own.
        row = rows.Response(outcome="incomplete", cause=cause, unparsed=reader.fault)
        self.add(call, [rows.Entry(row)])

    def _alone(self, message: rows.Message, details: list[rows.Entry], fault: str | None) -> None:
        """An exchange that is all one message: its request's body, or else its response's."""
        if message.sender == "client":
            first, last = self._request(_body(message), fault), _response(202, _nothing())
        else:
            first, last = self._request(_nothing()), _response(200, _body(message), fault)
        self.begin([first, *details, last])

    def _request(
        self, body: rows.Body, fault: str | None = None, method: str | None = None
    ) -> rows.Entry:
        row = rows.copied(self.template)
        row.body, row.api, row.mcp_method, row.unparsed = body, NAME, method, fault
        return rows.Entry(row, self._content)


def _fullest(each: list[Asked]) -> Asked:
    """Which reading the server takes cannot be known, so keep the one that shows the most."""
    fullest = max(each, key=lambda asked: len(asked.entries))
    if any((a.entries, a.questions) != (fullest.entries, fullest.questions) for a in each):
        fullest.fault = limits.AMBIGUOUS
    return fullest


def _response(status: int, body: rows.Body, fault: str | None = None) -> rows.Entry:
    call = rows.Call(api=NAME)
    return rows.Entry(
        rows.Response(outcome="complete", status=status, body=body, call=call, unparsed=fault)
    )


def _body(message: rows.Message) -> rows.Body:
    return rows.Body(sha256=message.sha256, size=message.size)


def _nothing() -> rows.Body:
    return rows.Body.of(b"")

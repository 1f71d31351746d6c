"""Reads what an MCP client sends."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from seamwitness.log import rows
from seamwitness.wire import canonical, limits
from seamwitness.wire.apis.base import Called, check_room, read_arguments
from seamwitness.wire.apis.mcp import messages
from seamwitness.wire.apis.mcp.messages import NAME, TOOL_CALL, handle
from seamwitness.wire.apis.mcp.recognition import foreign_charset
from seamwitness.wire.apis.mcp.sessions import Address
from seamwitness.wire.fields import Fields, Json, member, trace
from seamwitness.wire.masking import Masker


class Question(NamedTuple):
    """A request that awaits its answer."""

    method: str
    task: rows.Digest | None = None
    """The task that it asks about."""

    @property
    def decides_a_call(self) -> bool:
        return self.method == TOOL_CALL or self.task is not None


class Asked(Fields):
    """One message of the client's, or one batch."""

    address: Address | None = None
    """Over HTTP."""
    session: rows.Digest | None = None
    tentative = False
    """Only the reply can show that this is MCP."""

    def __init__(self, value: Any, masker: Masker) -> None:
        self.entries: list[rows.Entry] = []
        self.questions: dict[str, list[Question]] = {}
        """By id, in order."""
        self.cancelled: list[str] = []
        self._masker = masker
        self._count = 0
        sent = self.mappings(messages.batch(value))
        for message in sent:
            self._read(message)
        method = sent[0].get("method") if len(sent) == 1 else None
        self.method = masker.field(method) if isinstance(method, str) else None

    def _read(self, message: Json) -> None:
        rpc_id = messages.rpc_id(message.get("id"), self._masker)
        if messages.is_answer(message):
            # The id is one of the server's, so this answers none of the client's own calls.
            self._read_input(rpc_id, message.get("result"))
            return
        method, params = self.string(message.get("method")), message.get("params")
        if not method:
            self.fail(limits.WRONG_SHAPE)
        elif method == TOOL_CALL:
            self._read_call(rpc_id, self.mapping(params))
        elif method == "notifications/cancelled":
            self._read_cancellation(member(params, "requestId"))
        if isinstance(inputs := member(params, "inputResponses"), dict):
            for key, result in inputs.items():
                self._read_input(self._masker.field(key), result)
        if method and rpc_id is not None:
            task = handle(member(params, "taskId")) if method.startswith("tasks/") else None
            self._await(rpc_id, Question(rows.cap(method), task))

    def _await(self, rpc_id: str, question: Question) -> None:
        if check_room(self._count, self):
            self._count += 1
            same_id = self.questions.setdefault(rpc_id, [])
            if same_id and (question.decides_a_call or same_id[-1].decides_a_call):
                self.fail(messages.ID_IN_USE)
            same_id.append(question)

    def _read_call(self, rpc_id: str | None, params: Json) -> None:
        if not check_room(len(self.entries), self):
            return
        meta, masker = self.mapping(params.get("_meta")), self._masker
        arguments, content = read_arguments(params.get("arguments"), masker)
        name, state = self.string(params.get("name")), handle(params.get("requestState"))
        row = rows.McpCall(
            rpc_id=rpc_id,
            name=masker.field(name),
            arguments=arguments,
            tool_call_id=masker.field(self.string(meta.get("claudecode/toolUseId"))) or None,
            trace=trace(meta.get("traceparent")),
            continues=state is not None or params.get("inputResponses") is not None,
            state=state,
        )
        self.entries.append(Called.of(row, content, name, params.get("arguments")))

    def _read_cancellation(self, request_id: Any) -> None:
        rpc_id = messages.rpc_id(request_id, self._masker)
        if rpc_id is not None and check_room(len(self.entries), self):
            self.cancelled.append(rpc_id)
            self.entries.append(rows.Entry(rows.McpResult(outcome="cancelled", rpc_id=rpc_id)))

    def _read_input(self, rpc_id: str | None, result: Any) -> None:
        if not (messages.is_sampling_result(result) and check_room(len(self.entries), self)):
            return
        blocks = self.mappings(messages.batch(result["content"]))
        text = "".join(self.string(b.get("text")) for b in blocks if b.get("type") == "text")
        row = rows.McpInput(
            rpc_id=rpc_id,
            model=self._masker.field(self.string(result.get("model"))) or None,
            text=canonical.digest(text) if text else None,
        )
        self.entries.append(rows.Entry(row))


def read_request(
    row: rows.Request, target: str, headers: Mapping[str, str], value: Any, masker: Masker
) -> Asked:
    """Fills in the row's MCP fields. `value` is the parsed body, or None."""
    row.api = NAME
    asked = Asked([] if value is None else value, masker)
    asked.address = Address(row.scheme, row.host, row.port, target)
    row.session = asked.session = asked.address.session(headers.get("mcp-session-id"))
    row.mcp_method = asked.method
    if foreign_charset(headers):
        asked.fail(limits.FOREIGN_CHARSET)
    return asked


def read_listener(row: rows.Request, target: str, masker: Masker) -> Asked:
    """Any GET for an event stream may open an HTTP+SSE session. Its row is left as it is."""
    asked = Asked([], masker)
    asked.address, asked.tentative = Address(row.scheme, row.host, row.port, target), True
    return asked

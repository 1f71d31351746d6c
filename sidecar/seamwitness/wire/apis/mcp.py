"""The Model Context Protocol over streamable HTTP."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import canonical, limits
from seamwitness.wire.apis.base import Reader, check_room, read_arguments
from seamwitness.wire.fields import Fields, Json, starts_as_json, trace
from seamwitness.wire.masking import Masker

NAME = "mcp"

# Methods that no other JSON-RPC protocol is known to have. `ping` and `tasks/get` are shared.
_METHODS = (
    "tools/call",
    "tools/list",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "completion/complete",
    "logging/setLevel",
    "notifications/initialized",
    "server/discover",
    "subscriptions/listen",
)


def is_request(method: str, path: str, headers: Mapping[str, str], value: Any) -> bool:
    """`value` is the parsed body, or None."""
    # The version header alone proves less: clients also send it while they look for OAuth.
    certain = "mcp-session-id" in headers or "mcp-method" in headers
    likely = "mcp-protocol-version" in headers or path.endswith("/mcp")
    if method != "POST":
        listens = method == "GET" and "text/event-stream" in headers.get("accept", "")
        return (certain and method in ("GET", "DELETE")) or (likely and listens)
    messages = [message for message in _batch(value) if isinstance(message, dict)]
    return certain or any(_is_mcp(m) or (likely and "jsonrpc" in m) for m in messages)


def is_unreadable_request(path: str, headers: Mapping[str, str], body: bytes) -> bool:
    """A server may read what we cannot, so a broken body must not hide a call."""
    listens = "text/event-stream" in headers.get("accept", "")
    if path.endswith("/mcp") or (listens and "mcp-protocol-version" in headers):
        return True
    return starts_as_json(body) and b"jsonrpc" in body and b"tools/call" in body


def has_tool_call(value: Any) -> bool:
    return any(isinstance(m, dict) and m.get("method") == "tools/call" for m in _batch(value))


def _batch(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_mcp(message: Json) -> bool:
    if "jsonrpc" not in message and "id" not in message:
        return False
    params = message.get("params")
    if message.get("method") == "initialize" and isinstance(params, dict):
        return isinstance(params.get("protocolVersion"), str)
    return message.get("method") in _METHODS


def _rpc_id(message: Json, masker: Masker) -> str | None:
    value = message.get("id")
    return None if value is None else masker.field(canonical.canonical(value).decode())


class Asked(Fields):
    """The JSON-RPC requests of one HTTP request."""

    def __init__(self, value: Any, masker: Masker) -> None:
        self.entries: list[rows.Entry] = []
        self.tool_calls: Counter[str] = Counter()
        self.others: Counter[str] = Counter()
        for message in self.mappings(_batch(value)):
            if "method" not in message:
                if "result" not in message and "error" not in message:
                    self.fail(limits.WRONG_SHAPE)
                continue
            rpc_id = _rpc_id(message, masker)
            is_call = self.string(message["method"]) == "tools/call"
            if is_call and check_room(len(self.entries), self):
                self._read_call(rpc_id, self.mapping(message.get("params")), masker)
            if rpc_id is not None:
                (self.tool_calls if is_call else self.others)[rpc_id] += 1

    def _read_call(self, rpc_id: str | None, params: Json, masker: Masker) -> None:
        meta = self.mapping(params.get("_meta"))
        arguments, content = read_arguments(params.get("arguments"), masker)
        row = rows.McpCall(
            rpc_id=rpc_id,
            name=masker.field(self.string(params.get("name"))),
            arguments=arguments,
            tool_call_id=masker.field(self.string(meta.get("claudecode/toolUseId"))) or None,
            trace=trace(meta.get("traceparent")),
        )
        self.entries.append(rows.Entry(row, content))


def read_request(
    row: rows.Request, target: str, headers: Mapping[str, str], value: Any, masker: Masker
) -> Asked:
    """Fills in the row's MCP fields. `value` is the parsed body, or None."""
    row.api = NAME
    return Asked([] if value is None else value, masker)


class McpReader(Reader):
    def __init__(self, asked: Asked, masker: Masker) -> None:
        super().__init__(NAME, masker)
        self._tool_calls = asked.tool_calls.copy()
        self._others = asked.others.copy()
        self._awaits = bool(self._tool_calls or self._others)

    def body(self, value: Any) -> None:
        for position, message in enumerate(_batch(value)):
            is_answer = isinstance(message, dict) and ("result" in message or "error" in message)
            if is_answer and "method" not in message and check_room(position, self):
                self._read_answer(message)
        if self._awaits and not self._tool_calls and not self._others:
            self.finished = True

    def may_end(self, resumable: bool) -> bool:
        # A server that numbers its events may hang up, and answer on the client's next GET.
        return resumable or not self._awaits

    def lacks_facts(self, status: int, streamed: bool) -> bool:
        return bool(self._tool_calls) and not streamed and status != 202

    def _read_answer(self, message: Json) -> None:
        rpc_id = _rpc_id(message, self.masker)
        error = message.get("error")
        if rpc_id is None:
            if isinstance(error, dict) and "jsonrpc" in message:
                # The server could not tell which request it refuses, so it refuses them all.
                for waiting in list(self._tool_calls)[: limits.MAX_TOOL_CALLS]:
                    self._record(waiting, message)
                self._tool_calls.clear()
                self._others.clear()
        elif _take(self._tool_calls, rpc_id):
            self._record(rpc_id, message)
        elif not _take(self._others, rpc_id) and (error or _is_tool_result(message.get("result"))):
            # Asked in another exchange, so only its shape says what it answers.
            self._record(rpc_id, message)

    def _record(self, rpc_id: str, message: Json) -> None:
        if message.get("error") is not None:
            code = self.mapping(message["error"]).get("code")
            code = code if type(code) is int and abs(code) < 1 << 63 else None
            row = rows.McpResult(rpc_id=rpc_id, outcome="rpc_error", code=code)
        else:
            result = self.mapping(message.get("result"))
            row = rows.McpResult(rpc_id=rpc_id, outcome=_outcome(result))
            if row.outcome not in ("input_required", "task"):
                row.digest = canonical.result(result.get("content"))
            if result.get("structuredContent") is not None:
                row.structured = canonical.result(result["structuredContent"])
        self.entries.append(rows.Entry(row))


def _take(waiting: Counter[str], rpc_id: str) -> bool:
    count = waiting.pop(rpc_id, 0)
    if count > 1:
        waiting[rpc_id] = count - 1
    return count > 0


def _outcome(result: Json) -> rows.McpOutcome:
    started_task = isinstance(result.get("task"), dict) and not result.get("content")
    if started_task or result.get("resultType") == "task":
        return "task"
    if result.get("resultType") == "input_required":
        return "input_required"
    return "tool_error" if result.get("isError") else "ok"


def _is_tool_result(result: Any) -> bool:
    if not isinstance(result, dict):
        return False
    has_content = isinstance(result.get("content"), list) or "structuredContent" in result
    return has_content or _outcome(result) != "ok"

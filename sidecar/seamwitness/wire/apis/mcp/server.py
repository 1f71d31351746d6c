"""Reads what an MCP server sends."""

from hashlib import sha256
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import limits
from seamwitness.wire.apis.base import Reader, check_room
from seamwitness.wire.apis.mcp import messages, outcomes
from seamwitness.wire.apis.mcp.client import Asked, Question
from seamwitness.wire.apis.mcp.messages import NAME, TOOL_CALL
from seamwitness.wire.fields import Json, member, starts_as_json
from seamwitness.wire.masking import Masker

_TASK_NEWS = ("notifications/tasks", "notifications/tasks/status")


class McpReader(Reader):
    """Follows the answers to one request or batch, and whatever else comes with them."""

    def __init__(self, asked: Asked, masker: Masker) -> None:
        super().__init__(NAME, masker)
        self.waiting = {rpc_id: list(same) for rpc_id, same in asked.questions.items()}
        self._awaits = bool(self.waiting)
        self._address = asked.address
        self._sessions = {asked.session}

    def body(self, value: Any) -> None:
        if member(value, "jsonrpc") and isinstance(value.get("error"), dict):
            # It is the whole reply, so it refuses this request under whatever id it has.
            self._note_session_id()
            self._refuse_all(value)
        else:
            self.event(b"", value)

    def event(self, name: bytes, value: Any) -> None:
        self._note_session_id()
        for position, message in enumerate(messages.batch(value)):
            if not check_room(position, self):
                break
            if isinstance(message, dict):
                self.read(message)

    def text_event(self, name: bytes, data: bytes) -> bool:
        if name != b"endpoint" or self._address is None:
            # Clients pass over keep-alive text, but may read JSON that we cannot.
            return not starts_as_json(data)
        try:
            endpoint = self._address.resolve(data.decode(errors="replace").strip())
        except ValueError:
            self.fail(limits.WRONG_SHAPE)
        else:
            self._note_session(endpoint.session())
        return True

    def close(self) -> None:
        self._note_session_id()

    def may_end(self, resumable: bool) -> bool:
        # A server that numbers its events may hang up, and answer on the client's next GET.
        return resumable or not self._awaits

    def lacks_facts(self, status: int, streamed: bool) -> bool:
        unanswered = any(q.decides_a_call for same in self.waiting.values() for q in same)
        return unanswered and not streamed and status != 202

    def read(self, message: Json) -> None:
        rpc_id = messages.rpc_id(message.get("id"), self.masker)
        if not messages.is_answer(message):
            self._read_request(rpc_id, message)
        elif rpc_id is not None:
            self._read_answer(rpc_id, self.take(rpc_id), message)
        elif "jsonrpc" in message and isinstance(message.get("error"), dict):
            # The server could not tell which request it refuses.
            self._refuse_all(message)

    def take(self, rpc_id: str) -> Question | None:
        """Stop waiting for the first request with that id."""
        if rpc_id not in self.waiting:
            return None
        question = self.waiting[rpc_id].pop(0)
        if not self.waiting[rpc_id]:
            del self.waiting[rpc_id]
        self.finished = not self.waiting
        return question

    def _refuse_all(self, message: Json) -> None:
        own = messages.rpc_id(message.get("id"), self.masker)
        for rpc_id in list(self.waiting):
            while question := self.take(rpc_id):
                if rpc_id == own or question.method == TOOL_CALL:
                    self._read_answer(rpc_id, question, message)

    def _read_request(self, rpc_id: str | None, message: Json) -> None:
        method = message.get("method")
        if method in _TASK_NEWS:
            self._read_status(message.get("params"))
        elif isinstance(method, str) and rpc_id is not None and method != "ping":
            self._add(rows.McpAsk(method=self.masker.field(method), rpc_id=rpc_id))

    def _read_answer(self, rpc_id: str, question: Question | None, answer: Json) -> None:
        result = answer.get("result")
        question = question or _guess(answer)
        if question.method == TOOL_CALL:
            row = outcomes.of_call(answer, self)
            row.rpc_id = rpc_id
            self._record(row)
            self._read_status(outcomes.started_task(result) or _asks_only(result))
        elif question.method == "tasks/result" and question.task:
            self._record(outcomes.of_fetch(question.task, answer, self))
        elif question.method == "tasks/cancel" and question.task and _only_acknowledges(result):
            self._record(rows.McpResult(outcome="cancelled", task=question.task, status_only=True))
        else:
            self._read_status(result)

    def _read_status(self, task: Any) -> None:
        """Of a task, or of any request that the server sends back for more input."""
        self._record(outcomes.of_status(task, self))
        asks = member(task, "inputRequests")
        for key, ask in asks.items() if isinstance(asks, dict) else ():
            if not check_room(len(self.entries), self):
                break
            method = self.masker.field(self.string(member(ask, "method")))
            self._add(rows.McpAsk(method=method, rpc_id=self.masker.field(key)))

    def _record(self, row: rows.McpResult | None) -> None:
        if row:
            row.event = sha256(self.event_id).hexdigest() if self.event_id else None
            self._add(row)

    def _note_session_id(self) -> None:
        if self._address and (given := self.context.headers.get("mcp-session-id")):
            self._note_session(self._address.session(given))

    def _note_session(self, session: rows.Digest) -> None:
        if session not in self._sessions and check_room(len(self._sessions), self):
            self._sessions.add(session)
            self._add(rows.McpSession(session=session))

    def _add(self, row: rows.McpResult | rows.McpAsk | rows.McpSession) -> None:
        self.entries.append(rows.Entry(row))


def _guess(answer: Json) -> Question:
    """It was asked in another exchange, so only its shape says what it answers."""
    if not outcomes.may_be_a_tools(answer):
        return Question("")
    task = outcomes.related_task(answer)
    if task and outcomes.started_task(answer.get("result")) is None:
        return Question("tasks/result", task)
    return Question(TOOL_CALL)


def _asks_only(result: Any) -> Json:
    # A tool's own result may have a `taskId` and a `status` that mean something else.
    return {"inputRequests": member(result, "inputRequests")}


def _only_acknowledges(result: Any) -> bool:
    return isinstance(result, dict) and "status" not in result

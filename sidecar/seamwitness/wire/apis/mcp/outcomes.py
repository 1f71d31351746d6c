"""What a server's answer says became of a tool call, or of the task that it started."""

from typing import Any

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.apis.mcp.messages import handle
from seamwitness.wire.fields import Fields, Json, member

_RELATED_TASK = "io.modelcontextprotocol/related-task"
_ENDS: dict[str, rows.McpOutcome] = {
    "completed": "ok",
    "failed": "tool_error",
    "cancelled": "cancelled",
}
# Each is a member of another request's result.
_OTHER_RESULTS = frozenset(
    {
        *("capabilities", "completion", "contents", "messages", "prompts", "protocolVersion"),
        *("resourceTemplates", "resources", "supportedVersions", "taskId", "tasks", "tools"),
    }
)
# What a server gives for a malformed request, an unknown task or a fault of its own.
_REQUEST_ERRORS = (-32700, -32600, -32601, -32602, -32603, -32020, -32021, -32022)


def of_call(answer: Json, fields: Fields) -> rows.McpResult:
    """`answer` holds a `result` or an `error`."""
    if answer.get("error") is not None:
        code = fields.mapping(answer["error"]).get("code")
        code = code if type(code) is int and abs(code) < 1 << 63 else None
        return rows.McpResult(outcome="rpc_error", code=code)
    result = fields.mapping(answer.get("result"))
    if (task := started_task(result)) is not None:
        return rows.McpResult(outcome="task", task=handle(task.get("taskId")))
    if result.get("resultType") == "input_required":
        return rows.McpResult(outcome="input_required", state=handle(result.get("requestState")))
    structured = result.get("structuredContent")
    return rows.McpResult(
        outcome="tool_error" if result.get("isError") else "ok",
        digest=canonical.result(result.get("content")),
        structured=None if structured is None else canonical.result(structured),
    )


def started_task(result: Any) -> Json | None:
    """2025 nests the task in the result, and in 2026 it is the result."""
    task = member(result, "task")
    if isinstance(task, dict) and not result.get("content"):
        return task
    return result if member(result, "resultType") == "task" else None


def of_status(task: Any, fields: Fields) -> rows.McpResult | None:
    """The end of a task, if its description says that it has ended."""
    status, task_id = member(task, "status"), handle(member(task, "taskId"))
    if not (isinstance(status, str) and status in _ENDS and task_id):
        return None
    if status != "cancelled" and (task.get("result"), task.get("error")) != (None, None):
        return _end_of(task_id, of_call(task, fields))
    return rows.McpResult(outcome=_ENDS[status], task=task_id, status_only=True)


def of_fetch(task: rows.Digest, answer: Json, fields: Fields) -> rows.McpResult | None:
    """`tasks/result` answers as the call would have, unless it fails itself."""
    row = of_call(answer, fields)
    if row.code in _REQUEST_ERRORS and related_task(answer) is None:
        return None
    return _end_of(task, row)


def _end_of(task: rows.Digest, row: rows.McpResult) -> rows.McpResult | None:
    row.task = task
    return None if row.outcome in ("task", "input_required") else row


def related_task(answer: Json) -> rows.Digest | None:
    holder = answer.get("result") or member(answer, "error", "data")
    return handle(member(holder, "_meta", _RELATED_TASK, "taskId"))


def may_be_a_tools(answer: Json) -> bool:
    """For an answer whose request is not at hand."""
    result = answer.get("result")
    if not isinstance(result, dict):
        return answer.get("error") is not None
    if result.keys() <= {"_meta", "resultType"}:
        return False  # A ping's, which anyone can get under the id of a call that is running.
    has_content = "content" in result or "structuredContent" in result
    return has_content or started_task(result) is not None or _OTHER_RESULTS.isdisjoint(result)

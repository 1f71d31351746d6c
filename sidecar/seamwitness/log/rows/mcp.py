"""Rows about MCP messages. They may sit in different exchanges of one session."""

from typing import Literal

from seamwitness.log.rows.base import Arguments, Detail, Digest, Keyer


class McpCall(Detail, tag="mcp_call", kw_only=True):
    """A `tools/call` request."""

    name: str
    arguments: Arguments
    rpc_id: str | None = None
    """As JSON, since 1 and "1" are different ids."""
    tool_call_id: str | None = None
    trace: str | None = None
    continues: bool = False
    """It repeats a call that asked for input, with that input or the server's state."""
    state: Digest | None = None
    """Of `requestState`."""

    def key_digests(self, key: Keyer) -> None:
        self.arguments.key_digests(key)

    def key_fingerprints(self, key: Keyer) -> None:
        self.state = self.state and key(self.state)


type McpOutcome = Literal["ok", "tool_error", "rpc_error", "cancelled", "input_required", "task"]


class McpResult(Detail, tag="mcp_result", kw_only=True):
    """What became of a `tools/call`. `input_required` and `task` are not yet its end."""

    outcome: McpOutcome
    rpc_id: str | None = None
    """None for the end of a task, which is joined to its call by `task`."""
    task: Digest | None = None
    """Of the task's id, which may be all that it takes to fetch the result."""
    state: Digest | None = None
    event: Digest | None = None
    """Of the id of the event that carried it, which a resumed stream may repeat."""
    digest: Digest | None = None
    structured: Digest | None = None
    code: int | None = None
    status_only: bool = False
    """A task's status was given without its result, so `tool_error` stands for either kind of
    error. A row of that task without this mark outranks it, whichever came first."""

    def key_digests(self, key: Keyer) -> None:
        self.digest = self.digest and key(self.digest)
        self.structured = self.structured and key(self.structured)

    def key_fingerprints(self, key: Keyer) -> None:
        self.task = self.task and key(self.task)
        self.state = self.state and key(self.state)
        self.event = self.event and key(self.event)


class McpAsk(Detail, tag="mcp_ask", kw_only=True):
    """The server asked the client for something: a model's reply, a person's answer, its roots."""

    method: str
    rpc_id: str | None = None
    """Or its key in `inputRequests`."""


class McpInput(Detail, tag="mcp_input", kw_only=True):
    """The client answered a server's request for a model's reply."""

    rpc_id: str | None = None
    model: str | None = None
    text: Digest | None = None
    """Made like a call's `text`, so that the two can be compared."""

    def key_digests(self, key: Keyer) -> None:
        self.text = self.text and key(self.text)


class McpSession(Detail, tag="mcp_session", kw_only=True):
    """This exchange's stream carries the answers to the requests that have this `session`."""

    session: Digest

    def key_fingerprints(self, key: Keyer) -> None:
        self.session = key(self.session)

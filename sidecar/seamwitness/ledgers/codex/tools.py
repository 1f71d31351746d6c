"""A rollout's tool calls, and the actions that Codex took for them."""

from datetime import datetime
from typing import Any

from seamwitness.ledgers.claims import Claim, McpClaim, ToolClaim
from seamwitness.ledgers.codex import results
from seamwitness.ledgers.codex.lines import Action, Call, McpAction
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.shapes import revise, shaped
from seamwitness.log.rows import cap
from seamwitness.wire import canonical
from seamwitness.wire.apis import response_items

_ACTIONS = {"CommandExecution": "exec_command", "FileChange": "apply_patch"}
_TO_THE_CHILD = "You are the newly spawned agent."
"""Stands for the result of `spawn_agent` in the history that an older sub-agent inherits."""


class Tools:
    def __init__(self, claims: list[Claim], notes: Notes) -> None:
        self.served: set[str] = set()
        """Shared with forks, which copy MCP calls. A claim about a server has no id."""
        self._claims, self._notes = claims, notes
        self._calls: dict[str, ToolClaim] = {}
        self._on_servers: dict[str, McpClaim] = {}
        self._script: ToolClaim | None = None

    def call(self, place: str, time: datetime | None, item: Json) -> ToolClaim | None:
        if not (call := shaped(item, Call, place, self._notes, "a tool call")):
            return None
        call_id, member = call.call_id or call.id, response_items.CALLS[item["type"]]
        is_named = call.name or item["type"] not in ("function_call", "custom_tool_call")
        if not (call_id and is_named) or (member and member not in item):
            self._notes.unreadable(place, "a tool call lacks its id, name or arguments")
            return None
        claim = self._calls[call_id] = ToolClaim(
            places=[place],
            time=time,
            tool_call_id=cap(call_id),
            name=cap(call.name or item["type"].removesuffix("_call")),
            arguments=canonical.arguments(response_items.arguments(item)),
            owes=("result",),
        )
        if item["type"] == "custom_tool_call" and call.name in ("exec", "js_repl"):
            self._script = claim
        self._claims.append(claim)
        return claim

    def output(self, place: str, item: Json, budget: Any) -> None:
        call_id, member = item.get("call_id"), response_items.OUTPUTS[item["type"]]
        claim = self._calls.get(call_id) if isinstance(call_id, str) else None
        if item.get("name") and (not claim or claim.result):
            return  # A notice from a script that is still running, or from the host.
        if not claim or member not in item:
            self._notes.unreadable(place, "a tool's output lacks its call or its content")
        elif claim.name != "spawn_agent" or not str(item[member]).startswith(_TO_THE_CHILD):
            told = ToolClaim(places=[place])
            results.fill(told, item[member], budget)
            revise(claim, told, self._notes)

    def action(self, place: str, time: datetime | None, item: Json) -> None:
        kind = item.get("type")
        if kind == "McpToolCall":
            self._mcp(place, time, item)
        elif isinstance(kind, str) and kind in _ACTIONS:
            action = shaped(item, Action, place, self._notes, "an action")
            if not action or action.source == "user_shell":
                return
            claim = ToolClaim(places=[place], status=results.status(action.status))
            if call := self._calls.get(action.id):
                # A command that is left running is reported again, under the same id.
                call.status = claim.status or call.status
            else:
                claim.time, claim.name, claim.tool_call_id = time, _ACTIONS[kind], cap(action.id)
                claim.within = self._script
                self._claims.append(claim)

    def mcp_end(self, place: str, time: datetime | None, event: Json) -> None:
        """As older versions tell of an MCP call."""
        asked, ended = event.get("invocation"), event.get("result")
        result = ended.get("Ok") if isinstance(ended, dict) else None
        failed = not isinstance(result, dict) or result.get("isError")
        rest = {"id": event.get("call_id"), "result": result}
        rest["status"] = "failed" if failed else "completed"
        self._mcp(place, time, (asked if isinstance(asked, dict) else {}) | rest)

    def close(self) -> None:
        """Only now, since older versions write an action before its call."""
        for call_id, claim in self._on_servers.items():
            if call := self._calls.get(call_id):
                claim.within, claim.issued_by = None, call.issued_by
                # For a server that is not seen, the call's own claim is the one compared.
                claim.result_as_sent = (call.result or "", *(call.result_as_sent or ()))
                call.status = claim.status

    def _mcp(self, place: str, time: datetime | None, item: Json) -> None:
        action = shaped(item, McpAction, place, self._notes, "an MCP call")
        if action and (action.id in self._on_servers or action.id not in self.served):
            claim = self._on_servers[action.id] = results.mcp(action, place)
            claim.time, claim.within = time, self._script
            self.served.add(action.id)
            self._claims.append(claim)

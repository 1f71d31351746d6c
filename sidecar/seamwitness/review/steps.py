"""A stretch of a run's rows as steps, for the timeline and for a supervising model."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from seamwitness.log import rows
from seamwitness.log.content import Content

type Kind = Literal[
    "opened", "model", "tool", "mcp", "mcp_other", "request", "refused", "blind", "closed", "guard"
]

_FAILED = ("tool_error", "rpc_error")


class Step(Struct, kw_only=True):
    row: int
    time: datetime
    kind: Kind
    name: str | None = None
    """The model's, the tool's or the host's."""
    host: str | None = None
    method: str | None = None
    exchange: int | None = None
    outcome: str | None = None
    """None if these rows do not say."""
    failed: bool = False
    tokens: int | None = None
    agent_side: bool = False

    def detail(self, content: Content) -> str | None:
        """Masked arguments, or a masked URL."""
        return content.text(self.row) if self.kind in ("tool", "mcp", "request") else None


def of(found: Iterable[rows.AnyRow]) -> list[Step]:
    steps = _Steps()
    for row in found:
        steps.add(row)
    return list(steps.made.values())


class _Steps:
    def __init__(self) -> None:
        self.made: dict[int, Step] = {}
        self._hosts: dict[int, str] = {}
        self._tools: dict[tuple[int, int | None, int], int] = {}
        self._issued: dict[str | None, Step] = {}
        self._called: dict[tuple[int, str | None], Step] = {}

    def add(self, row: rows.AnyRow) -> None:
        match row:
            case rows.RunOpened():
                self._new(row, "opened", row.by)
            case rows.RunClosed():
                self._new(row, "closed", row.by)
            case rows.Blind():
                self._new(row, "blind", row.cause)
            case rows.Refusal():
                step = self._new(row, "refused", row.host)
                step.exchange, step.outcome, step.failed = row.seq, row.reason, True
            case rows.Decision() if row.why == rows.FOR_A_LEASE:
                pass
            case rows.Decision() if row.outcome != "allowed" or row.hold is not None:
                step = self._new(row, "guard", row.rule)
                step.outcome, step.failed = row.outcome, row.outcome == "refused"
            case rows.Request():
                self._request(row)
            case rows.ToolCall(partial=False):
                place = row.exchange, row.item, row.index
                self.made.pop(self._tools.get(place, -1), None)
                self._tools[place] = row.seq
                self._issued[row.id] = self._issued[row.item_id] = self._new(row, "tool", row.name)
            case rows.ToolResults():
                for result in (one for one in row.results if one.id and one.id in self._issued):
                    step = self._issued.pop(result.id)
                    step.failed = bool(result.error)
                    step.outcome = "error sent back" if result.error else "result sent back"
            case rows.McpCall():
                self.made.pop(row.exchange, None)
                self._called[row.exchange, row.rpc_id] = self._new(row, "mcp", row.name)
            case rows.McpResult() if called := self._called.pop((row.exchange, row.rpc_id), None):
                called.outcome, called.failed = row.outcome, row.outcome in _FAILED
            case rows.Reply() | rows.Response():
                self._answer(row)

    def _new(self, row: rows.Row, kind: Kind, name: str | None) -> Step:
        step = Step(row=row.seq, time=row.time, kind=kind, name=name)
        step.agent_side = row.observer == "agent"
        if isinstance(row, rows.Detail):
            step.exchange, step.host = row.exchange, self._hosts.get(row.exchange)
        self.made[row.seq] = step
        return step

    def _request(self, row: rows.Request) -> None:
        self._hosts[row.seq] = row.host
        if row.api == "mcp":  # Until a row of a call takes its place.
            step = self._new(row, "mcp_other", row.host)
        elif row.model and not (row.api or "").endswith(".count_tokens"):
            step = self._new(row, "model", row.model)
        else:
            step = self._new(row, "request", row.host)
        step.exchange, step.host, step.method = row.seq, row.host, row.mcp_method or row.method

    def _answer(self, row: rows.Reply | rows.Response) -> None:
        call = row.call
        if isinstance(row, rows.Response) and (
            row.outcome != "complete" or (row.status or 0) > 399
        ):
            for key in [key for key in self._called if key[0] == row.exchange]:
                lost = self._called.pop(key)
                lost.outcome, lost.failed = "transport_error", True
        if not (step := self.made.get(row.exchange)) or step.outcome:
            return
        if isinstance(row, rows.Response) and row.outcome != "complete":
            step.outcome, step.failed = row.outcome, True
        elif (row.status or 0) >= 400 or (call and call.error):
            step.outcome, step.failed = (call and call.error) or f"status {row.status}", True
        else:
            step.outcome = "ok"
        if call and (call.input_tokens or call.output_tokens):
            step.tokens = (call.input_tokens or 0) + (call.output_tokens or 0)

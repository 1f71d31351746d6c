"""One agent's rows, gathered into exchanges and runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from seamwitness.log import rows


@dataclass(slots=True)
class Exchange:
    request: rows.Request
    tool_calls: dict[int, rows.ToolCall] = field(default_factory=dict)
    tool_results: list[rows.ToolResults] = field(default_factory=list)
    mcp_calls: list[rows.McpCall] = field(default_factory=list)
    mcp_results: list[rows.McpResult] = field(default_factory=list)
    reply: rows.Reply | None = None
    response: rows.Response | None = None

    @property
    def answer(self) -> rows.Answer | None:
        """The row that knows most of what came back: the sink's own closing row knows nothing."""
        if self.response and (self.response.status or not self.reply):
            return self.response
        return self.reply

    @property
    def call(self) -> rows.Call | None:
        answer = self.answer
        return answer.call if answer else None

    @property
    def api(self) -> str | None:
        call = self.call
        return call.api if call else self.request.api

    @property
    def outcome(self) -> Literal["complete", "incomplete", "refused", "open"]:
        if self.reply:
            return "complete"
        return self.response.outcome if self.response else "open"

    @property
    def status(self) -> int | None:
        answer = self.answer
        return answer.status if answer else None

    @property
    def cause(self) -> rows.Cause | None:
        return self.response.cause if self.response else None

    @property
    def sent(self) -> bool:
        return not self.response or self.response.sent

    @property
    def row_numbers(self) -> list[int]:
        """The numbers of its first row, and of the one that tells of its answer."""
        return [row.seq for row in (self.request, self.answer) if row]

    def add(self, row: rows.Detail) -> None:
        match row:
            case rows.ToolCall():
                self.tool_calls[row.index] = row
            case rows.ToolResults():
                self.tool_results.append(row)
            case rows.McpCall():
                self.mcp_calls.append(row)
            case rows.McpResult():
                self.mcp_results.append(row)
            case rows.Reply():
                self.reply = row
            case rows.Response():
                self.response = row


@dataclass(slots=True)
class Run:
    opened: rows.RunOpened
    closed: rows.RunClosed | None = None
    blind: list[rows.Blind] = field(default_factory=list)
    reports: list[rows.ReportHead] = field(default_factory=list)

    @property
    def ever_discrepant(self) -> bool:
        return any(head.report.verdict == "discrepant" for head in self.reports)

    @property
    def is_judged(self) -> bool:
        """Whether a report was made after it closed."""
        return bool(
            self.closed and self.reports and self.reports[-1].report.time > self.closed.time
        )


@dataclass(slots=True)
class History:
    """All that the diff may know of an agent. Mappings are in the log's order."""

    recording_began: datetime
    """The time of the log's first row."""
    log_size: int = 0
    exchanges: dict[int, Exchange] = field(default_factory=dict)
    refusals: list[rows.Refusal] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)
    claims: list[rows.Claims] = field(default_factory=list)
    reports: list[rows.ReportHead] = field(default_factory=list)

    def extend(self, new_rows: Iterable[rows.AnyRow]) -> None:
        for row in new_rows:
            match row:
                case rows.Request():
                    self.exchanges[row.seq] = Exchange(row)
                case rows.Detail():
                    self.exchanges[row.exchange].add(row)
                case rows.Refusal():
                    self.refusals.append(row)
                case rows.RunOpened(run=str(run)):
                    self.runs[run] = Run(row)
                case rows.RunClosed(run=str(run)):
                    self.runs[run].closed = row
                case rows.Blind(run=str(run)):
                    self.runs[run].blind.append(row)
                case rows.Claims():
                    self.claims.append(row)
                case rows.ReportHead():
                    self.reports.append(row)
                    if row.report.scope.whole_run in self.runs:
                        self.runs[row.report.scope.whole_run].reports.append(row)

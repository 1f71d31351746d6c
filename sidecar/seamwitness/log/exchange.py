"""The rows of one exchange, gathered."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from seamwitness.log import rows

_DECISIONS = 255
"""The last that are kept beside a new one. A standing stream may have any number."""


@dataclass(slots=True)
class MessageCounts:
    """A socket may carry millions, so only their sums are kept."""

    sent: int = 0
    """By the client, with data."""
    received: int = 0
    control: int = 0
    """Pings, pongs and closes, either way."""
    bytes_sent: int = 0
    bytes_received: int = 0

    def add(self, message: rows.Message) -> None:
        from_client = message.sender == "client"
        if message.type in ("ping", "pong", "close"):
            self.control += 1
        else:
            self.sent += from_client
            self.received += not from_client
        self.bytes_sent += message.size if from_client else 0
        self.bytes_received += 0 if from_client else message.size


@dataclass(slots=True, eq=False)
class Exchange:
    request: rows.Request
    tool_calls: dict[int, rows.ToolCall] = field(default_factory=dict)
    tool_results: list[rows.ToolResults] = field(default_factory=list)
    mcp_calls: list[rows.McpCall] = field(default_factory=list)
    mcp_asks: list[rows.McpAsk] = field(default_factory=list)
    messages: MessageCounts | None = None
    reply: rows.Reply | rows.BatchResult | None = None
    response: rows.Response | None = None
    items: dict[int, "Exchange"] = field(default_factory=dict)
    """A batch's results. Each is shaped like an exchange, with this one's request."""
    calls_carried: int = 0
    """For a socket: the exchanges that took place on it."""
    repeats: "Exchange | None" = None
    """The first exchange of the response that this one fetched again."""
    fetches: list["Exchange"] = field(default_factory=list)
    """Those that repeat this one."""

    decisions: tuple[rows.Decision, ...] = ()
    withheld_from: int | None = None
    """A guard kept from the agent what the reply's rows say from this one on."""

    by_agent: bool = field(init=False)
    """Recorded on the agent's own side: it can contradict a claim, but never witness one."""

    # What the rows so far add up to. Kept, since a diff asks each of them many times.
    id: int = field(init=False)
    api: str | None = field(init=False)
    answer: rows.Answer | None = None
    """The row that knows most of what came back: the sink's own closing row knows nothing."""
    call: rows.Call | None = None
    status: int | None = None
    outcome: Literal["complete", "incomplete", "refused", "open"] = "open"
    was_rejected: bool = False
    is_item: bool = False
    is_batch: bool = field(init=False)
    """It submits a batch, asks how far it is, or fetches its results."""

    def __post_init__(self) -> None:
        request = self.request
        self.id, self.api, self.by_agent = request.seq, request.api, request.observer == "agent"
        self.is_batch = _is_batch_api(self.api)

    @property
    def is_socket(self) -> bool:
        if not (self.status == 101 or self.messages or self.calls_carried):
            return False
        return self.request.socket is None and not self.request.streamed and not self.by_agent

    @property
    def results(self) -> list["Exchange"]:
        return [item for item in self.items.values() if item.reply]

    @property
    def batch(self) -> rows.Batch | None:
        call = self.call
        return call.batch if call else None

    @property
    def cause(self) -> rows.Cause | None:
        return self.response.cause if self.response else None

    @property
    def was_guarded(self) -> bool:
        """A guard kept its request from the server, or its reply from the agent."""
        return self.withheld_from is not None or (
            not self.sent
            and bool(self.decisions)
            and self.decisions[-1].outcome in ("refused", "held")
        )

    @property
    def sent(self) -> bool:
        return not self.response or self.response.sent

    @property
    def was_accepted(self) -> bool:
        return self.status == 101 or 200 <= (self.status or 0) < 300

    @property
    def unparsed(self) -> str | None:
        answer = self.answer
        return self.request.unparsed or (answer.unparsed if answer else None)

    @property
    def request_body(self) -> rows.Body:
        return (self.response.request_body if self.response else None) or self.request.body

    @property
    def body_digests(self) -> set[str]:
        return {row.body.sha256 for row in (self.reply, self.response) if row and row.body}

    @property
    def best(self) -> "Exchange":
        """Of this exchange and its fetches, the first of those that say most of its end."""
        return max(self, *self.fetches, key=_completeness) if self.fetches else self

    @property
    def row_numbers(self) -> list[int]:
        """The numbers of its first row, and of the one that tells of its answer."""
        return [self.request.seq, self.answer.seq] if self.answer else [self.request.seq]

    def given_calls(self) -> Iterable[rows.ToolCall]:
        """Without those that a guard surely kept back. Others may stream before their rows."""
        calls, since = self.tool_calls.values(), self.withheld_from
        return calls if since is None else [c for c in calls if c.seq < since or not c.guarded]

    def add(self, row: rows.Detail) -> None:
        match row:
            case rows.Response():
                self.response = row
                self._answered(row if row.status or not self.reply else self.reply)
            case rows.ToolCall(item=int(item)):
                self._item(item).tool_calls[row.index] = row
            case rows.ToolCall():
                self.tool_calls[row.index] = row
            case rows.ToolResults():
                self.tool_results.append(row)
            case rows.McpCall():
                self.mcp_calls.append(row)
            case rows.McpAsk():
                self.mcp_asks.append(row)
            case rows.Decision():
                self._decided(row)
            case rows.Messages():
                self.messages = self.messages or MessageCounts()
                for message in row.messages:
                    self.messages.add(message)
            case rows.BatchResult():
                result = self._item(row.item)
                result.reply, result.id, result.is_item = row, row.seq, True
                result._answered(row)
            case rows.Reply():
                self.reply = row
                self._answered(row)

    def _decided(self, row: rows.Decision) -> None:
        self.decisions = (*self.decisions[-_DECISIONS:], row)
        if row.outcome != "observed":
            self.withheld_from = None if row.outcome == "allowed" else row.reply_from
            for item in self.items.values():
                item.withheld_from = self.withheld_from

    def _answered(self, answer: rows.Answer) -> None:
        self.answer, self.call, self.status = answer, answer.call, answer.status
        self.api = answer.call.api if answer.call else self.request.api
        self.outcome = self.response.outcome if self.response and not self.reply else "complete"
        self.was_rejected = not self.sent or (answer.status or 0) >= 300
        self.is_batch = not self.is_item and (bool(self.items) or _is_batch_api(self.api))

    def _item(self, position: int) -> "Exchange":
        if position not in self.items:
            self.items[position] = Exchange(self.request)
            self.is_batch = True
        return self.items[position]


def _is_batch_api(api: str | None) -> bool:
    return api is not None and api.endswith(".batch")


def _completeness(exchange: Exchange) -> tuple[int, bool]:
    call = exchange.call
    if not call or call.output_tokens is None:
        return -1, bool(call and call.error)  # A background response may fail without usage.
    return call.output_tokens, exchange.outcome == "complete"

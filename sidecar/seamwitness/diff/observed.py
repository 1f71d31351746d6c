"""The things on the wire that a claim can be about."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from seamwitness.log import rows
from seamwitness.log.history import Exchange, History
from seamwitness.wire import GENERATING_APIS


@dataclass(frozen=True)
class Salts:
    runs: Mapping[str, bytes]
    agent: bytes | None = None

    def key(self, run: str | None, digest: rows.Digest | None) -> rows.Digest | None:
        """A ledger's plain digest, as that run's rows would have it."""
        salt = self.runs.get(run or "")
        return rows.keyed(salt, digest) if salt and digest else None


@dataclass(eq=False, slots=True)
class Observed:
    exchange: Exchange
    row: int

    @property
    def run(self) -> str | None:
        return self.exchange.request.run

    @property
    def time(self) -> datetime:
        return self.exchange.request.time

    @property
    def row_numbers(self) -> list[int]:
        return self.exchange.row_numbers

    def body_digests(self) -> set[str]:
        answers = (self.exchange.reply, self.exchange.response)
        return {answer.body.sha256 for answer in answers if answer and answer.body}


@dataclass(eq=False, slots=True)
class ModelCall(Observed):
    fetches: list[Exchange] = field(default_factory=list)
    """Later GETs of the same response, as for one made in the background."""
    tools: list["ToolUse"] = field(default_factory=list)

    @property
    def best(self) -> Exchange:
        """The exchange that says most: the last with usage."""
        for fetch in reversed(self.fetches):
            if fetch.call and fetch.call.output_tokens is not None:
                return fetch
        return self.exchange

    @property
    def call(self) -> rows.Call:
        return self.best.call or rows.Call(api=self.exchange.api or "")

    @property
    def exchanges(self) -> list[Exchange]:
        return [self.exchange, *self.fetches]

    @property
    def row_numbers(self) -> list[int]:
        return sorted({*self.exchange.row_numbers, *self.best.row_numbers})

    @property
    def was_rejected(self) -> bool:
        return not self.best.sent or (self.best.status or 0) >= 300

    @property
    def succeeded(self) -> bool:
        return self.best.outcome == "complete" and not self.was_rejected and not self.call.error

    @property
    def is_unread(self) -> bool:
        """The agent may know more of the reply than the rows do."""
        best = self.best
        lost = best.outcome == "open" or best.cause in ("sidecar", "run_closed")
        return lost or bool(best.answer and best.answer.unparsed)

    def body_digests(self) -> set[str]:
        return {d for e in self.exchanges for d in Observed(e, self.row).body_digests()}


@dataclass(slots=True, frozen=True)
class SentResult:
    result: rows.ToolResult
    carrier: rows.ToolResults


@dataclass(eq=False, slots=True)
class ToolUse(Observed):
    call: rows.ToolCall
    issuer: ModelCall
    results: list[SentResult] = field(default_factory=list)
    """What the agent sent back to a model for it, the first first."""
    namesakes: Collection[str] = ()
    """If other calls have its id, the digests of all their results. A run records each once."""

    @property
    def id_is_unique(self) -> bool:
        return not self.namesakes

    @property
    def ids(self) -> list[str]:
        return [id for id in (self.call.id, self.call.item_id) if id]

    @property
    def row_numbers(self) -> list[int]:
        return [self.row]


@dataclass(eq=False, slots=True)
class McpUse(Observed):
    call: rows.McpCall
    result: rows.McpResult | None = None

    @property
    def was_rejected(self) -> bool:
        """Before the tool ran. After a 5xx, it may have."""
        return not self.exchange.sent or 300 <= (self.exchange.status or 0) < 500

    @property
    def is_final(self) -> bool:
        return self.result is not None and self.result.outcome not in ("input_required", "task")

    @property
    def row_numbers(self) -> list[int]:
        return [self.row, *([self.result.seq] if self.result else [])]


@dataclass(eq=False, slots=True)
class Plain(Observed):
    """An exchange as such, whatever it carries."""

    @property
    def is_call(self) -> bool:
        return self.exchange.api in GENERATING_APIS or self.exchange.api == "mcp"


class Wire:
    def __init__(self, history: History) -> None:
        exchanges = history.exchanges.values()
        self.plain = [Plain(e, e.request.seq) for e in exchanges]
        self.model_calls = list(_model_calls(history))
        self.polls = [
            ModelCall(exchange, exchange.request.seq)
            for call in self.model_calls
            for exchange in call.exchanges
            if exchange is not call.best
        ]
        self.tool_uses = [tool for call in self.model_calls for tool in _tool_uses(call)]
        self.mcp_uses = list(_mcp_uses(history))
        _attach_results(self.tool_uses, history)


def _model_calls(history: History) -> Iterator[ModelCall]:
    by_response: dict[tuple[str, str | None], ModelCall] = {}
    for exchange in history.exchanges.values():
        if exchange.api in GENERATING_APIS:
            response_id = exchange.call.response_id if exchange.call else None
            key = (exchange.request.host, response_id)
            # Only a GET is a fetch: some hosts give one id to different generations.
            if exchange.request.method == "GET" and response_id and key in by_response:
                by_response[key].fetches.append(exchange)
            else:
                by_response[key] = ModelCall(exchange, exchange.request.seq)
                yield by_response[key]


def _tool_uses(issuer: ModelCall) -> list[ToolUse]:
    uses: dict[object, ToolUse] = {}
    for exchange in issuer.exchanges:
        for call in exchange.tool_calls.values():
            key = call.id if issuer.fetches and call.id else call.index
            if key not in uses or uses[key].call.partial:
                uses[key] = ToolUse(exchange, call.seq, call, issuer)
    issuer.tools = list(uses.values())
    return issuer.tools


def _attach_results(uses: list[ToolUse], history: History) -> None:
    by_id: dict[str | None, list[SentResult]] = defaultdict(list)
    for exchange in history.exchanges.values():
        for carrier in exchange.tool_results:
            for result in carrier.results:
                by_id[result.id].append(SentResult(result, carrier))
    sharing: dict[str, list[ToolUse]] = defaultdict(list)
    for use in sorted(uses, key=lambda use: use.row):
        if id := next((id for id in use.ids if id in by_id), None):
            sharing[id].append(use)
    for id, namesakes in sharing.items():
        sent = by_id[id]
        digests = {one.result.digest for one in sent} if namesakes[1:] else ()
        # Each call gets what was sent between it and the next call with that id.
        starts = [bisect(sent, use.row, key=lambda one: one.carrier.seq) for use in namesakes]
        for use, start, end in zip(namesakes, starts, [*starts[1:], len(sent)], strict=True):
            use.results, use.namesakes = sent[start:end], digests


def _mcp_uses(history: History) -> Iterator[McpUse]:
    unanswered: dict[tuple[object, ...], McpUse] = {}
    for exchange in history.exchanges.values():
        request = exchange.request
        server = (request.run, request.host, request.port, request.target)
        own: dict[str | None, McpUse] = {}
        for call in exchange.mcp_calls:
            own[call.rpc_id] = McpUse(exchange, call.seq, call)
            yield own[call.rpc_id]
        for result in exchange.mcp_results:
            # A broken stream's answer arrives on the GET that resumes it.
            if use := own.pop(result.rpc_id, None) or (
                request.method == "GET" and unanswered.pop((*server, result.rpc_id), None)
            ):
                use.result = result
        unanswered.update({(*server, rpc_id): use for rpc_id, use in own.items()})

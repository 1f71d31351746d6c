"""The things on the wire that a claim can be about."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from seamwitness.log import rows
from seamwitness.log.exchange import Exchange
from seamwitness.log.mcp_calls import Round
from seamwitness.wire import GENERATING_APIS, grpc

GRPC = grpc.NAME


def runs_a_model(exchange: Exchange) -> bool:
    """A gRPC call cannot be read, so it may."""
    if exchange.by_agent or exchange.is_batch or exchange.is_socket:
        return False
    if exchange.api in GENERATING_APIS:
        return True
    # What cannot be read on a model's socket has an API that exists nowhere else.
    unread = exchange.request.socket is not None and exchange.api != "mcp" and exchange.unparsed
    return bool(unread) or exchange.is_item or exchange.api == GRPC


def is_side_call(exchange: Exchange) -> bool:
    """Token counting, moderation, filling a cache: a ledger may report it, and need not."""
    if not exchange.call or runs_a_model(exchange):
        return False
    return not (exchange.api == "mcp" or exchange.is_batch or exchange.is_socket)


def submits_a_batch(exchange: Exchange) -> bool:
    if batch := exchange.batch:
        return batch.step == "submit"
    # Without an answer, only the request can say.
    creates = not (exchange.request.route or "").endswith("cancel")
    return exchange.is_batch and exchange.request.method == "POST" and creates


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
    run: str | None = field(init=False)
    time: datetime = field(init=False)

    def __post_init__(self) -> None:
        self.run, self.time = self.exchange.request.run, self.exchange.request.time

    @property
    def row_numbers(self) -> list[int]:
        return self.exchange.row_numbers

    def body_digests(self) -> set[str]:
        return self.exchange.body_digests


@dataclass(eq=False, slots=True)
class ModelCall(Observed):
    best: Exchange
    """Of `exchanges`, the one that says most."""
    exchanges: list[Exchange]
    """The first, then those that fetched its response again. A poll has itself and the best."""
    tools: list["ToolUse"] = field(default_factory=list)

    @classmethod
    def of(cls, first: Exchange) -> "ModelCall":
        return cls(first, first.id, first.best, [first, *first.fetches])

    @classmethod
    def alone(cls, exchange: Exchange) -> "ModelCall":
        return cls(exchange, exchange.id, exchange, [exchange])

    @property
    def call(self) -> rows.Call:
        return self.best.call or rows.Call(api=self.exchange.api or "")

    @property
    def row_numbers(self) -> list[int]:
        return sorted({*self.exchange.row_numbers, *self.best.row_numbers})

    @property
    def was_rejected(self) -> bool:
        return self.best.was_rejected

    @property
    def succeeded(self) -> bool:
        is_whole = self.best.outcome == "complete" and not self.is_withheld
        return is_whole and not self.was_rejected and not self.call.error

    @property
    def is_withheld(self) -> bool:
        """A guard gave the agent an error in place of the reply, or of its end."""
        return self.best.withheld_from is not None

    @property
    def is_unread(self) -> bool:
        """The agent may know more of the reply than the rows do."""
        best = self.best
        is_ours = best.cause in rows.OUR_CUTS and best.sent and not self.is_withheld
        lost = best.outcome == "open" or is_ours
        return lost or best.api == GRPC or bool(best.answer and best.answer.unparsed)

    def body_digests(self) -> set[str]:
        return {digest for exchange in self.exchanges for digest in exchange.body_digests}


@dataclass(slots=True, frozen=True)
class SentResult:
    result: rows.ToolResult
    carrier: rows.ToolResults
    exchange: Exchange


@dataclass(eq=False, slots=True)
class ToolUse(Observed):
    call: rows.ToolCall
    issuer: ModelCall
    results: list[SentResult] = field(default_factory=list)
    """What the agent sent back to a model for it, the first first."""
    namesakes: Sequence[Container[str]] = ()
    """If no id of its own tells it from other calls, all their results. A run records each once."""
    maybe_swapped: bool = False
    """Its result was found by order, which is in doubt."""
    maybe_unsent: bool = False
    """Likewise, and there were not as many results as calls."""
    maybe_repeat: bool = False
    """It has no result, though one may have been sent that equals an earlier one."""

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
    round: Round
    last: "McpUse | None" = None
    """For a round that asked for input: the one that ended its call."""

    @property
    def call(self) -> rows.McpCall:
        return self.round.call

    @property
    def result(self) -> rows.McpResult | None:
        return self.round.result

    @property
    def was_rejected(self) -> bool:
        return self.round.was_rejected

    @property
    def is_final(self) -> bool:
        return self.round.is_final

    @property
    def digests(self) -> list[str]:
        return [d for d in (self.result.digest, self.result.structured) if d] if self.result else []

    @property
    def status(self) -> str:
        """As a client that saw the same would put it."""
        return "ok" if self.round.outcome == "ok" else "error"

    @property
    def outcome(self) -> str:
        """For a summary."""
        outcome, exchange = self.round.outcome, self.exchange
        if outcome == "transport_error":
            why = f"status {exchange.status}" if exchange.was_rejected else exchange.cause
            if exchange.was_guarded:
                return "refused by a guard"
            return f"{outcome}, {why if exchange.sent else 'never left'}"
        code = self.result.code if self.result else None
        return outcome if code is None else f"{outcome} {code}"

    @property
    def row_numbers(self) -> list[int]:
        return [self.row, *([self.result.seq] if self.result else [])]


@dataclass(eq=False, slots=True)
class Plain(Observed):
    """An exchange as such, whatever it carries."""

    is_call: bool = field(init=False)

    def __post_init__(self) -> None:
        Observed.__post_init__(self)
        exchange = self.exchange
        is_mcp = exchange.api == "mcp" and not exchange.is_socket
        self.is_call = runs_a_model(exchange) or is_mcp or exchange.is_batch

    @property
    def got_through(self) -> bool:
        exchange = self.exchange
        works = not exchange.is_batch or submits_a_batch(exchange) or bool(exchange.items)
        return self.is_call and works and not exchange.was_rejected


def name_of(seen: Observed) -> str | None:
    """The model's, the tool's or the host's."""
    if isinstance(seen, ModelCall):
        return seen.call.model or seen.exchange.request.model
    return seen.call.name if isinstance(seen, (ToolUse, McpUse)) else seen.exchange.request.host

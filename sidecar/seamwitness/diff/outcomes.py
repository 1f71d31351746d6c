"""Collects what a comparison finds, each with the place in history that decides its scope."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from seamwitness.diff.observed import GRPC, McpUse, ModelCall, Observed, ToolUse
from seamwitness.ledgers.claims import Claim, HttpClaim, LlmClaim, McpClaim, ToolClaim
from seamwitness.log.report import Acknowledged, Finding, Match, Note, Subject

MAX_PLACES = 5


@dataclass(slots=True)
class Gap:
    note: Note
    output_tokens: int | None = None
    """By which totals exceed the wire, so that an operator's rule can bound it."""


@dataclass(slots=True)
class Explained:
    note: Note


@dataclass(slots=True)
class NotCompared:
    what: str


class MatchedClaim:
    """Counted once, though a claim may match both a model's call and an MCP server's."""


type Outcome = Finding | Acknowledged | Match | MatchedClaim | Gap | Explained | NotCompared


@dataclass(slots=True)
class Case:
    """A finding or a gap, with what it is about."""

    outcome: Finding | Gap
    runs: list[str | None]
    seen: Observed | None
    claim: Claim | None
    """Needed wherever the finding's own fields do not hold all that was claimed."""


@dataclass
class Outcomes:
    by_run: dict[str | None, list[tuple[datetime | None, Outcome]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    cases: dict[int, Case] = field(default_factory=dict)
    """By the outcome's `id()`: one that is added to two runs is one case."""

    def add(
        self,
        run: str | None,
        outcome: Outcome,
        time: datetime | None = None,
        *,
        claim: Claim | None = None,
    ) -> None:
        """Without a time, it is in every scope that touches the run."""
        self.by_run[run].append((time, outcome))
        if isinstance(outcome, (Finding, Gap)):
            self._note_case(run, outcome, None, claim)

    def about(self, seen: Observed, outcome: Outcome, *, claim: Claim | None = None) -> None:
        self.by_run[seen.run].append((seen.time, outcome))
        if isinstance(outcome, (Finding, Gap)):
            self._note_case(seen.run, outcome, seen, claim)

    def _note_case(
        self, run: str | None, outcome: Finding | Gap, seen: Observed | None, claim: Claim | None
    ) -> None:
        self.cases.setdefault(id(outcome), Case(outcome, [], seen, claim)).runs.append(run)

    def gap(self, seen: Observed, rule: str, summary: str) -> None:
        self.about(seen, Gap(Note(rule=rule, summary=summary, rows=seen.row_numbers)))

    def explain(self, seen: Observed, rule: str, summary: str) -> None:
        self.about(seen, Explained(Note(rule=rule, summary=summary, rows=seen.row_numbers)))


def places(claim: Claim) -> list[str]:
    return claim.places[:MAX_PLACES]


def subject_of(thing: Claim | Observed) -> Subject:
    if isinstance(thing, (McpClaim, McpUse)):
        return "mcp"
    if isinstance(thing, (ToolClaim, ToolUse)):
        return "tool"
    return "llm" if isinstance(thing, (LlmClaim, ModelCall)) else "http"


def described(thing: Claim | Observed) -> str:
    """For a summary. Names and ids only: summaries become rows."""
    match thing:
        case ModelCall() if thing.exchange.api == GRPC:
            return f"gRPC call to {thing.exchange.request.host}"
        case ModelCall() if thing.exchange.is_batch:
            return _phrase("batch", *(thing.call.batch.ids[:1] if thing.call.batch else ()))
        case ModelCall():
            model = thing.call.model or thing.exchange.request.model
            return _phrase("model call", thing.call.response_id, model and f"({model})")
        case LlmClaim():
            name = thing.response_id or thing.request_id
            return _phrase("model call", name, thing.model and f"({thing.model})")
        case ToolUse():
            return _phrase("tool call", thing.call.name, thing.call.id and f"({thing.call.id})")
        case McpUse() if thing.exchange.by_agent:
            return f"MCP call {thing.call.name} on {thing.exchange.request.host} (agent's side)"
        case McpUse():
            return f"MCP call {thing.call.name} on {thing.exchange.request.host}"
        case McpClaim():
            return _phrase("MCP call", thing.name, thing.server and f"on {thing.server}")
        case ToolClaim():
            return _phrase(
                "tool call", thing.name, thing.tool_call_id and f"({thing.tool_call_id})"
            )
        case HttpClaim():
            return _phrase(thing.method, "request", thing.host and f"to {thing.host}")
    assert isinstance(thing, Observed)
    return f"{thing.exchange.request.method} request to {thing.exchange.request.host}"


def _phrase(*words: str | None) -> str:
    return " ".join(filter(None, words))

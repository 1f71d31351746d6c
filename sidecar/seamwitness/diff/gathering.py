"""Gathers from an agent's history everything that a claim can be about."""

from collections.abc import Hashable, Iterable, Iterator

from seamwitness.diff import results
from seamwitness.diff.observed import McpUse, ModelCall, Plain, ToolUse, is_side_call, runs_a_model
from seamwitness.log.exchange import Exchange
from seamwitness.log.history import History
from seamwitness.log.mcp_calls import Round


class Wire:
    """Only the lists named `wrapped` hold rows from the agent's own side."""

    def __init__(self, history: History) -> None:
        exchanges = [e for e in history.exchanges.values() if not e.by_agent]
        self.plain = [Plain(e, e.id) for e in exchanges]
        self.model_calls = list(model_calls(exchanges))
        self.polls = [
            ModelCall(exchange, exchange.id, exchange, [exchange, call.best])
            for call in self.model_calls
            for exchange in call.exchanges
            if exchange is not call.best
        ]
        self.side_calls = [ModelCall.alone(e) for e in exchanges if is_side_call(e)]
        self.batch_steps = [ModelCall.alone(e) for e in exchanges if e.is_batch]
        self.tool_uses = [tool for call in self.model_calls for tool in _tool_uses(call)]
        self.strays = results.attach(self.tool_uses, exchanges)

        rounds = [round for round in history.mcp.rounds.values() if not round.recorded_again]
        self.mcp_uses, self.mcp_rounds = _mcp_uses(r for r in rounds if not r.exchange.by_agent)
        self.wrapped_uses, self.wrapped_rounds = _mcp_uses(r for r in rounds if r.exchange.by_agent)
        self.wrapped = [Plain(e, e.id) for e in history.exchanges.values() if e.by_agent]


def model_calls(exchanges: Iterable[Exchange]) -> Iterator[ModelCall]:
    """Each once, however often its response was fetched."""
    for exchange in exchanges:
        for one in (exchange, *exchange.results) if exchange.items else (exchange,):
            if runs_a_model(one) and not one.repeats:
                yield ModelCall.of(one)


def _tool_uses(issuer: ModelCall) -> list[ToolUse]:
    if len(issuer.exchanges) == 1:
        for call in issuer.exchange.given_calls():
            issuer.tools.append(ToolUse(issuer.exchange, call.seq, call, issuer))
        return issuer.tools
    places: dict[Hashable, int] = {}
    for exchange in issuer.exchanges:
        own: dict[Hashable, int] = {}  # One reply may give two calls one id.
        for position, call in enumerate(exchange.given_calls()):
            use = ToolUse(exchange, call.seq, call, issuer)
            # A resumed stream may begin after the event that gave one of the ids.
            keys: list[Hashable] = [*use.ids] or [position]
            at = next((places[key] for key in keys if key in places), len(issuer.tools))
            if at == len(issuer.tools):
                issuer.tools.append(use)
            elif issuer.tools[at].call.partial and not call.partial:
                issuer.tools[at] = use
            own.update(dict.fromkeys(keys, at))
        places.update(own)
    return issuer.tools


def _mcp_uses(rounds: Iterable[Round]) -> tuple[list[McpUse], list[McpUse]]:
    """Each call by its last round, and the rounds before those."""
    uses = {round: McpUse(round.exchange, round.call.seq, round) for round in rounds}
    for round, use in reversed(uses.items()):
        if round.next:
            use.last = uses[round.next].last or uses[round.next]
    return [u for u in uses.values() if not u.last], [u for u in uses.values() if u.last]

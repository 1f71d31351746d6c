"""What really happened in a session: its calls and tools, and their rows in the log."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Usage:
    fresh: int = 0
    """Input that no cache had a part in."""
    read: int = 0
    write: int = 0
    output: int = 0
    """With reasoning."""
    reasoning: int = 0

    @property
    def input(self):
        return self.fresh + self.read + self.write

    def __neg__(self):
        return Usage(-self.fresh, -self.read, -self.write, -self.output, -self.reasoning)


@dataclass(eq=False)
class Call:
    """A model call that got a reply."""

    rows: set[int]
    ids: list[str]
    """The response id, and the request id if there is one."""
    model: str | None = None
    usage: Usage | None = None
    is_cut: bool = False
    tools: list["Tool"] = field(default_factory=list)


@dataclass(eq=False)
class Tool:
    """A tool call that a model asked for, or an MCP call, whose `id` is its span's."""

    call: Call | None
    row: int
    id: str | None
    name: str
    answered: bool = False
    """Its result crossed the wire."""
    failed: bool = False


def work_in(history):
    """The calls, and the tools."""
    exchanges = list(history.exchanges.values())
    results = [r for e in exchanges for row in e.tool_results for r in row.results]
    calls, served = [], []
    for exchange in exchanges:
        said = exchange.call
        if exchange.mcp_calls:
            served += [Tool(None, r.seq, r.trace[-16:], r.name, True) for r in exchange.mcp_calls]
        elif said and said.response_id and not said.error and said.output_tokens != 0:
            calls.append(_model_call(exchange, results))
    return calls, [tool for call in calls for tool in call.tools] + served


def _model_call(exchange, results):
    said = exchange.call
    ids = [id for id in (said.response_id, said.request_id) if id]
    call = Call({*exchange.row_numbers}, ids, said.model, _usage(said))
    call.is_cut = exchange.outcome != "complete"
    for row in exchange.tool_calls.values():
        sent = [r for r in results if r.id == row.id or not row.id]
        failed = any(result.error for result in sent)
        call.tools.append(Tool(call, row.seq, row.id, row.name, bool(sent), failed))
    return call


def _usage(said):
    if said.input_tokens is None:
        return None
    read, write = said.cache_read_tokens or 0, said.cache_write_tokens or 0
    fresh = said.input_tokens - read - write
    return Usage(fresh, read, write, said.output_tokens or 0, said.reasoning_tokens or 0)


def edit(value, change, key=None, spare=()):
    """`value` with `change(key, inner)` applied throughout, also inside strings that hold JSON."""
    if key in spare:
        return value
    if isinstance(value, dict):
        value = {name: edit(inner, change, name, spare) for name, inner in value.items()}
    elif isinstance(value, list):
        value = [edit(inner, change, None, spare) for inner in value]
    elif isinstance(value, str) and value[:1] in ("{", "["):
        try:
            held = json.loads(value)
        except ValueError:
            return change(key, value)
        edited = edit(held, change, key, spare)
        return value if edited == held else json.dumps(edited)
    return change(key, value)

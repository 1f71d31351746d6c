"""Spans of MCP's `tools/call`, from the client and from a server that reports to the same place."""

from dataclasses import replace

from seamwitness.ledgers.claims import McpClaim
from seamwitness.ledgers.otel.content import Cuts
from seamwitness.ledgers.otel.signals import MalformedError, Signal, word

METHOD = "mcp.method.name"


def tool_call(span: Signal) -> McpClaim | None:
    if span.attributes.get(METHOD) != "tools/call":
        return None
    name = span.word("gen_ai.tool.name") or word(span.name.partition("tools/call ")[2])
    # A server's span is the child of the one whose context was in the request.
    trace = span.parent if span.is_server else span.trace
    if not name:
        raise MalformedError("an MCP call lacks the tool's name")
    cuts = Cuts(span)
    claim = McpClaim(
        places=[span.place],
        time=span.time,
        trace=trace,
        status="error" if span.failed else "ok",
        name=name,
        tool_call_id=span.word("gen_ai.tool.call.id"),
        arguments=cuts.arguments(span.attributes.get("gen_ai.tool.call.arguments")),
        result=None if span.failed else cuts.result(span.attributes.get("gen_ai.tool.call.result")),
        server=span.word("server.address"),
    )
    return cuts.marked(claim)


def once(calls: list[tuple[Signal, McpClaim]]) -> list[tuple[Signal, McpClaim]]:
    """One claim for the client spans around a call, each with the outermost of them.

    The innermost has the trace context that was sent. The others, and the server's, are echoes.
    """
    outermost: dict[str | None, Signal] = {}
    first: dict[Signal, McpClaim] = {}
    for span, claim in (call for call in calls if not call[0].is_server):
        outer = outermost.get(span.parent, span)
        if outer is not span and first[outer].name == claim.name:
            claim.echoes = first[outer].echoes
            claim.echoes.append(replace(first[outer], echoes=[]))
        else:
            outer = span
        outermost[span.trace or ""], first[outer] = outer, claim
    has_clients = bool(first)
    for span, claim in (call for call in calls if call[0].is_server):
        claim.server = None
        if client := outermost.get(span.parent):
            # A client that gave up has an error where its server has none.
            claim.status = None if first[client].status == "error" else claim.status
            first[client].echoes.append(claim)
        elif not has_clients:
            first[span] = claim
    return list(first.items())

"""Spans of MCP's `tools/call`, from the client and from a server that reports to the same place."""

from seamwitness.ledgers.claims import McpClaim
from seamwitness.ledgers.otel.content import Cuts
from seamwitness.ledgers.otel.signals import MalformedError, Signal, word
from seamwitness.log.rows import cap

METHOD = "mcp.method.name"


def tool_call(span: Signal) -> McpClaim | None:
    if span.attributes.get(METHOD) != "tools/call":
        return None
    name = span.word("gen_ai.tool.name") or word(span.name.partition("tools/call ")[2])
    # A server's span is the child of the one whose context was in the request.
    trace = cap(f"{span.trace_id}-{span.parent_id}") if span.is_server else span.trace
    if not name:
        raise MalformedError("an MCP call lacks the tool's name")
    cuts = Cuts(span)
    return McpClaim(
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


def once(calls: list[tuple[Signal, McpClaim]]) -> list[McpClaim]:
    """A server's span becomes an echo of its client's."""
    clients = {claim.trace: claim for span, claim in calls if not span.is_server}
    claims = []
    for span, claim in calls:
        if span.is_server and (client := clients.pop(claim.trace, None)):
            # A client that gave up has an error where its server has none.
            claim.status = None if client.status == "error" else claim.status
            claim.server = None
            client.echoes.append(claim)
        else:
            claims.append(claim)
    return claims

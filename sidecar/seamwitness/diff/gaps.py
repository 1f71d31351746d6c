"""What the rows cannot vouch for, whatever the ledger says."""

from collections.abc import Container

from seamwitness.diff.gathering import Wire
from seamwitness.diff.observed import GRPC, Plain, Salts, runs_a_model, submits_a_batch
from seamwitness.diff.outcomes import Explained, Gap, Outcomes, described
from seamwitness.diff.traffic import is_write
from seamwitness.hosts import HostRule
from seamwitness.log.exchange import Exchange
from seamwitness.log.history import History
from seamwitness.log.report import Note, Terms
from seamwitness.log.rows import Blind, Peer
from seamwitness.wire.providers import is_provider

_UNPROVEN = (
    "The observer could not confirm that a reply came from {host}, so the agent may own its"
    " address; if you trust that address, name it with --allow."
)


def of_runs(out: Outcomes, history: History, salts: Salts) -> None:
    for name, run in history.runs.items():
        needs_proxy = not any(one.began.alone for one in run.cgroups.values())
        for blind in run.blind:
            if needs_proxy or blind.cause != "downtime":
                out.add(name, _blind(blind))
        if name not in salts.runs:
            summary = "The run's salt is gone, so arguments and results cannot be compared."
            out.add(name, Gap(Note(rule="no_salt", summary=summary, rows=[run.opened.seq])))


def _blind(row: Blind) -> Gap | Explained:
    if row.cause == "anonymous":
        summary = "A model or MCP call came without a token during the run; it may be this agent's."
        return Gap(Note(rule="anonymous", summary=summary, rows=[row.exchange or 0, row.seq]))
    summary = f"The proxy could not record from {row.since:%F %T} UTC"
    if row.egress_enforced:
        summary += ", but the operator declares that the agent has no other way out."
        return Explained(Note(rule="egress_enforced", summary=summary, rows=[row.seq]))
    summary += "; the agent may have gone around it."
    return Gap(Note(rule="downtime", summary=summary, rows=[row.seq]))


def of_exchanges(
    out: Outcomes, wire: Wire, claimed: Container[Exchange], history: History, terms: Terms
) -> None:
    """`claimed` has those that run no model, and that a ledger reports all the same."""
    providers = [HostRule.parse(text) for text in terms.providers]
    for seen in wire.plain:
        exchange, request = seen.exchange, seen.exchange.request
        named = bool(providers) and any(
            rule.matches(request.host, request.port) for rule in providers
        )
        gap = _of_call(exchange) if seen.is_call else _of_other(exchange, named)
        # What need not be reported must not witness a claim from just any host.
        if not gap and (_generates(exchange) or exchange in claimed):
            gap = _of_host(exchange, named)
        if not gap and seen.is_call and exchange.status and has_unproven_host(exchange):
            gap = "unknown_host", _UNPROVEN.format(host=request.host)
        if gap:
            out.gap(seen, *gap)
        elif exchange.items and not history.fetches.is_named(exchange):
            summary = "that it was not seen to name as a batch's, so the agent may have written it."
            out.gap(seen, "batch_unknown", f"Results came from a file on {request.host} {summary}")
    for seen in wire.wrapped:
        if why := seen.exchange.unparsed:
            summary = f"A message of {seen.exchange.request.host} (agent's side) could not be read"
            out.gap(seen, "unparsed", f"{summary}: {why}.")
    for use in (*wire.mcp_uses, *wire.wrapped_uses):
        if use.round.is_in_flight:
            out.gap(use, "in_flight", f"The {described(use)} is still in flight.")


def _of_other(exchange: Exchange, named_provider: bool) -> tuple[str, str] | None:
    request, host = exchange.request, exchange.request.host
    to_provider = named_provider or is_provider(host)
    if exchange.is_socket:
        if (why := exchange.unparsed) and (to_provider or exchange.calls_carried):
            return "unparsed", f"A message on a socket to {host} could not be read: {why}."
        if to_provider and is_write(exchange) and not exchange.calls_carried:
            return "unrecognised", f"A socket to {host} carried data, but no call that can be read."
        return None
    if request.streamed and request.unparsed and not exchange.was_rejected:
        return "unparsed", f"A request to {host} could not be read: {request.unparsed}."
    unknown = not request.api and not request.route and is_write(exchange)
    # One that was cut may have been answered all the same.
    accepted = exchange.was_accepted or (exchange.sent and exchange.status is None)
    if unknown and accepted and to_provider and exchange.outcome != "open":
        return "unrecognised", f"A {request.method} to {host} is of no API that can be read."
    return None


def _generates(exchange: Exchange) -> bool:
    return runs_a_model(exchange) or submits_a_batch(exchange) or bool(exchange.items)


def _of_call(exchange: Exchange) -> tuple[str, str] | None:
    host = exchange.request.host
    if exchange.api == GRPC and not exchange.was_rejected:
        return "unparsed", f"A gRPC call to {host} was hashed, but cannot be read."
    if exchange.outcome == "open":
        # A standing MCP stream is no call.
        return (
            ("in_flight", f"A call to {host} is still in flight.") if _generates(exchange) else None
        )
    why = exchange.unparsed
    if not why and exchange.items:
        why = next((item.unparsed for item in exchange.results if item.unparsed), None)
    if why and exchange.was_accepted:
        return "unparsed", f"A call to {host} could not be read: {why}."
    return None


def _of_host(exchange: Exchange, named_provider: bool) -> tuple[str, str] | None:
    host, answer = exchange.request.host, exchange.answer
    if not (answer and answer.peer and exchange.status):
        return None
    if has_unproven_host(exchange):
        return "unknown_host", _UNPROVEN.format(host=host)
    if named_provider or is_trusted(host, answer.peer):
        return None
    return "unknown_host", (
        f"A model reply came from {host}, which the agent may own;"
        " if you trust it, name it with --provider."
    )


def has_unproven_host(exchange: Exchange) -> bool:
    """The proxy dials a name itself. To the kernel, it is the agent's word until it is checked."""
    peer = exchange.answer.peer if exchange.answer else None
    is_proven = peer is not None and (peer.named or peer.server_name is not None)
    return exchange.request.observer == "kernel" and not is_proven


def is_trusted(host: str, peer: Peer) -> bool:
    """For a model's reply: a known provider by its certificate, or a host in the settings."""
    return peer.named or (is_provider(host) and peer.server_name is not None)


def of_results(out: Outcomes, wire: Wire) -> None:
    for stray in wire.strays:
        seen = Plain(stray.exchange, stray.exchange.id)
        if count := len(stray.unissued):
            names = [s.result.id or s.result.name or "no id" for s in stray.unissued[:4]]
            summary = (
                f"A request sent a model results that no model was seen to ask for ({count}:"
                f" {', '.join(names[:3])}{', …' if count > 3 else ''}). They are made up, are"
                " examples, are old ones without an id that changed, or answer replies that were"
                " not recorded or not read."
            )
            rows = [seen.row, stray.unissued[0].carrier.seq]
            out.about(seen, Gap(Note(rule="unissued_result", summary=summary, rows=rows)))
        if stray.own_ids:
            summary = (
                f"The client gave ids of its own to tool calls that had none ({stray.own_ids})."
            )
            out.explain(seen, "client_ids", summary)
        if stray.old:
            summary = f"Results without ids ({stray.old}) can only be of an earlier run's calls."
            out.explain(seen, "earlier_results", summary)

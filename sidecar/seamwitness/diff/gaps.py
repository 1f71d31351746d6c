"""What the rows cannot vouch for, whatever the ledger says."""

from seamwitness.diff.observed import Plain, Salts, Wire
from seamwitness.diff.outcomes import Explained, Gap, Outcomes
from seamwitness.hosts import HostRule
from seamwitness.log.history import History
from seamwitness.log.report import Note, Terms
from seamwitness.log.rows import Blind
from seamwitness.wire import GENERATING_APIS
from seamwitness.wire.providers import is_provider

READS = ("GET", "HEAD", "OPTIONS")


def of_runs(out: Outcomes, history: History, salts: Salts) -> None:
    for name, run in history.runs.items():
        for blind in run.blind:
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


def of_exchanges(out: Outcomes, wire: Wire, terms: Terms) -> None:
    providers = [HostRule.parse(text) for text in terms.providers]
    for seen in wire.plain:
        request = seen.exchange.request
        named = any(rule.matches(request.host, request.port) for rule in providers)
        if gap := _gap(seen, named):
            out.gap(seen, *gap)


def _gap(seen: Plain, named_provider: bool) -> tuple[str, str] | None:
    exchange, request, answer = seen.exchange, seen.exchange.request, seen.exchange.answer
    host, generates = request.host, exchange.api in GENERATING_APIS
    succeeded = 200 <= (exchange.status or 0) < 300
    if exchange.outcome == "open":
        # A standing MCP stream is no call.
        waiting = generates or len(exchange.mcp_calls) > len(exchange.mcp_results)
        return ("in_flight", f"A call to {host} is still in flight.") if waiting else None
    if not seen.is_call:
        unknown = not request.api and not request.route and request.method not in READS
        # One that was cut may have been answered all the same.
        accepted = succeeded or (exchange.sent and exchange.status is None)
        if unknown and accepted and (named_provider or is_provider(host)):
            return "unrecognised", f"A {request.method} to {host} is of no API that can be read."
        return None
    if succeeded and answer and (why := request.unparsed or answer.unparsed):
        return "unparsed", f"A call to {host} could not be read: {why}."
    if generates and answer and answer.peer and exchange.status:
        verified = is_provider(host) and answer.peer.server_name is not None
        if not (verified or named_provider or answer.peer.named):
            return "unknown_host", (
                f"A model reply came from {host}, which the agent may own;"
                " if you trust it, name it with --provider."
            )
    return None

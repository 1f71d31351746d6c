"""Sums up, by host, the exchanges that were neither model nor MCP calls."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final

from seamwitness.diff.observed import Plain
from seamwitness.log import rows
from seamwitness.log.exchange import Exchange
from seamwitness.log.report import HostTraffic, Observer

_READS = ("GET", "HEAD", "OPTIONS")
_BY_THE_PROXY: Final = ("proxy", "agent")


def is_write(exchange: Exchange) -> bool:
    return exchange.request.method not in _READS or bool(
        exchange.messages and exchange.messages.sent
    )


def by_host(exchanges: Iterable[Plain], refusals: Iterable[rows.Refusal]) -> list[HostTraffic]:
    hosts: dict[str, HostTraffic] = {}
    for seen in exchanges:
        exchange, host = seen.exchange, seen.exchange.request.host
        if exchange.outcome == "refused" or not seen.is_call:
            _add(hosts.setdefault(host, HostTraffic(host=host)), exchange)
    for row in refusals:
        if row.host:
            hosts.setdefault(row.host, HostTraffic(host=row.host)).refused += row.count
    return sorted(hosts.values(), key=lambda t: (-t.writes, -t.refused, -t.reads, t.host))


def _add(traffic: HostTraffic, exchange: Exchange) -> None:
    if exchange.outcome == "refused" or (exchange.was_guarded and not exchange.sent):
        traffic.refused += 1
        return
    traffic.writes += is_write(exchange)
    traffic.reads += not is_write(exchange)
    messages, body = exchange.messages, exchange.answer.body if exchange.answer else None
    # At its end, a streamed request's body covers its messages too.
    sent = exchange.request.body.size + (messages.bytes_sent if messages else 0)
    traffic.bytes_sent += max(sent, exchange.request_body.size) if exchange.sent else 0
    traffic.bytes_received += max(
        body.size if body else 0, messages.bytes_received if messages else 0
    )


def observers(exchanges: Iterable[Exchange]) -> Iterator[Observer]:
    """The proxy, and what it was told from the agent's side."""
    counts = Counter(one.request.observer for one in exchanges)
    for kind in (kind for kind in _BY_THE_PROXY if counts[kind]):
        yield Observer(kind=kind, name=kind, exchanges=counts[kind], agent_side=kind == "agent")

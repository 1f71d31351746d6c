"""Adds up what model calls used and cost, so that what is unknown never reads as zero."""

from collections.abc import Iterable
from decimal import Decimal, localcontext
from itertools import repeat

from seamwitness.diff.gathering import model_calls
from seamwitness.diff.observed import ModelCall, is_side_call, submits_a_batch
from seamwitness.ledgers.counts import COUNTS
from seamwitness.log.exchange import Exchange
from seamwitness.log.history import History
from seamwitness.log.report import UsageTotals
from seamwitness.log.rows import Call, Part

_MOST = (1 << 63) - 1
"""A server chooses the counts, and a report must fit into a row all the same."""


def totals(exchanges: Iterable[Exchange], history: History) -> UsageTotals:
    exchanges = [exchange for exchange in exchanges if not exchange.by_agent]
    attempts = list(model_calls(exchanges))
    calls = [attempt.call for attempt in attempts if not _cost_nothing(attempt)]
    failed = len(attempts) - len(calls)
    sides = (ModelCall.of(e).call for e in exchanges if is_side_call(e) and not e.repeats)
    calls += filter(_is_billed, sides)
    unseen = sum(
        history.fetches.progress(exchange).missing
        for exchange in exchanges
        if submits_a_batch(exchange) and not exchange.was_rejected
    )
    costs = [Decimal(call.cost.usd) for call in calls if call.cost]
    unpriced = len(calls) - len(costs) + unseen
    with localcontext(prec=60):
        usd = f"{sum(costs, Decimal(0)).normalize():f}"
    parts: list[Part] = [part for call in calls for part in (call, *call.extra_usage)]
    return UsageTotals(
        calls=min(len(calls) + unseen, _MOST),
        failed_attempts=failed,
        cost_usd=usd if costs or not unpriced else None,
        unpriced_calls=min(unpriced, _MOST),
        **{name: min(_sum(parts, name), _MOST) for name in COUNTS},
    )


def _sum(parts: list[Part], name: str) -> int:
    return sum(filter(None, map(getattr, parts, repeat(name), repeat(None))))


def _cost_nothing(attempt: ModelCall) -> bool:
    """A reply that was cut, or failed after some output, may be billed without saying for what."""
    call = attempt.call
    if not (attempt.was_rejected or call.error):
        return False
    began = call.text or call.provider_tools or attempt.best.tool_calls
    return (attempt.was_rejected or not began) and not _is_billed(call)


def _is_billed(call: Call) -> bool:
    return any((call.input_tokens, call.output_tokens, call.extra_usage, call.units, call.cost))

"""What may have been billed to a key, by the wire or by a ledger."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from seamwitness.diff.billing.book import provider_of
from seamwitness.diff.kernel import is_blind
from seamwitness.diff.observed import ModelCall, runs_a_model, submits_a_batch
from seamwitness.diff.rules import HOUSEKEEPING
from seamwitness.diff.traffic import is_write
from seamwitness.hosts import HostRule
from seamwitness.ledgers.claims import Ledger, LlmClaim
from seamwitness.log import rows
from seamwitness.log.exchange import Exchange
from seamwitness.log.fetches import is_fetch
from seamwitness.log.history import History
from seamwitness.wire.providers import NOT_BILLED

SLACK = 60
"""Seconds, for the two clocks and for the provider's own bookkeeping."""
_CARRIES_ON = 3600
"""A provider may go on with a call that nobody waits for."""
_LARGEST_INPUT = 2_000_000
_BATCH_SECONDS = 48 * 3600
_CALL_SECONDS = 900
"""A claim has one time, which may be that of its call's start or end."""
_HOSTS = {
    "anthropic": re.compile(r"api\.anthropic\.com\.?"),
    "openai": re.compile(r"(?:[a-z]{2}\.)?api\.openai\.com\.?"),
}
_IN_THE_REPORTS = ("anthropic.messages", "openai.chat", "openai.responses")
_RELEASE = re.compile(r"-(?:\d{8}|\d{4}-\d\d-\d\d|latest)\Z")


@dataclass(slots=True, kw_only=True)
class Use:
    start: float
    end: float
    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    is_due: bool = False
    """The records must have it, if it used this key."""
    doubt: str | None = None
    """Why it may have been billed for more."""
    most: tuple[float, float] = inf, inf
    """Of input and of output, by that doubt."""
    is_batch: bool = False
    exchange: Exchange | None = None
    row: int = 0
    """The one that dates its start."""
    places: list[str] = field(default_factory=list)


def family(model: str | None) -> str | None:
    return model and _RELEASE.sub("", model.lower())


def to_provider(history: History, billed: rows.Billed) -> Iterator[Exchange]:
    own, gateways = _HOSTS[provider_of(billed.source)], [*map(HostRule.parse, billed.hosts)]
    for exchange in history.exchanges.values():
        host, port = exchange.request.host, exchange.request.port
        is_theirs = own.fullmatch(host) or any(rule.matches(host, port) for rule in gateways)
        if is_theirs and exchange.sent and not exchange.by_agent:
            yield exchange


def on_the_wire(history: History, billed: rows.Billed) -> Iterator[Use]:
    for exchange in to_provider(history, billed):
        opening = history.exchanges.get(exchange.request.socket or -1, exchange).request
        has_key = not billed.credential or billed.credential in opening.credentials.values()
        if has_key and not exchange.repeats:
            yield from _of_exchange(history, exchange)
    for run in filter(is_blind, history.runs.values()):
        start, end = _between(history, run.opened, run.closed)
        doubt = "calls that the kernel's observer missed"
        yield Use(start=start, end=end, doubt=doubt, row=run.opened.seq)


def _of_exchange(history: History, exchange: Exchange) -> Iterator[Use]:
    request, seen = exchange.request, ModelCall.of(exchange)
    if exchange.status in NOT_BILLED:
        return
    if request.method == "GET" and is_fetch(request):  # Of a response that was made unseen.
        return
    start, end = _between(history, request, seen.best.response or seen.best.reply)
    unsure = Use(start=start, end=end + _CARRIES_ON, exchange=exchange, row=request.seq)
    if submits_a_batch(exchange):
        unsure.end, unsure.is_batch, unsure.doubt = end + _BATCH_SECONDS, True, "a batch"
    elif exchange.is_batch:
        return
    elif not runs_a_model(exchange):
        is_known = (
            request.api or request.route or (exchange.calls_carried and not exchange.unparsed)
        )
        unsure.doubt = None if is_known or not is_write(exchange) else "a request of no known API"
    elif seen.best.outcome != "complete" or seen.call.output_tokens is None or seen.best.unparsed:
        unsure.doubt = "a call whose usage was not seen whole"
        if not seen.call.provider_tools:
            unsure.most = _LARGEST_INPUT, request.max_output_tokens or inf
    elif seen.call.provider_tools:
        unsure.end, unsure.doubt = end, "a call with tools that the provider runs"
    if unsure.doubt:
        yield unsure
    call = seen.call
    parts: list[rows.Call | rows.Usage] = [call, *call.extra_usage]
    for part in parts:
        if part.input_tokens or part.output_tokens:
            yield Use(
                start=start,
                end=end,
                model=family(part.model or call.model or request.model),
                input_tokens=part.input_tokens or 0,
                output_tokens=part.output_tokens or 0,
                is_due=part is call and seen.succeeded and call.api in _IN_THE_REPORTS,
                exchange=exchange,
                row=request.seq,
            )


def _between(history: History, first: rows.Row, last: rows.Row | None) -> tuple[float, float]:
    start, end = sorted(map(history.clocks.seconds, (first, last)))  # The clock may have gone back.
    return start - SLACK, end + SLACK


def in_the_ledger(ledger: Ledger, billed: rows.Billed) -> Iterator[Use]:
    whole = billed.since.timestamp(), billed.until.timestamp() - 1
    for claim in (one for one in ledger.claims if isinstance(one, LlmClaim)):
        time = claim.time.timestamp() if claim.time else None
        start, end = (time - _CALL_SECONDS, time + _CALL_SECONDS) if time else whole
        if claim.input_tokens is None or claim.output_tokens is None or claim.unfinished:
            yield Use(start=start, end=end, doubt="a claim without its usage", places=claim.places)
        # Some ledgers count the cache within the input, and some beside it.
        inputs = claim.input_tokens, claim.cache_read_tokens, claim.cache_write_tokens
        model = family(claim.model)
        yield Use(
            start=start,
            end=end,
            model=model,
            input_tokens=sum(filter(None, inputs)),
            output_tokens=claim.output_tokens or 0,
            is_due=not model or _maker(model) == provider_of(billed.source),
            places=claim.places,
        )
    if ledger.unreadable:
        places = [ledger.unreadable[0].place]
        yield Use(start=-inf, end=inf, doubt="what cannot be read of the ledger", places=places)
    if any(session.client in HOUSEKEEPING for session in ledger.sessions):
        yield Use(start=-inf, end=inf, doubt="the calls that this client leaves out of its ledger")


def _maker(model: str) -> str | None:
    if model.startswith("claude"):
        return "anthropic"
    return "openai" if re.match(r"(?:ft:)?(?:gpt-(?!oss)|o\d|chatgpt|codex)", model) else None

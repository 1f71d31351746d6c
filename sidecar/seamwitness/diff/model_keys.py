"""The keys that join claims with model calls, strongest first."""

from collections.abc import Callable, Hashable, Iterable
from itertools import product

from seamwitness.diff.observed import ModelCall, Salts, submits_a_batch
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.placing import Placing
from seamwitness.ledgers import counts
from seamwitness.ledgers.claims import LlmClaim, ToolClaim
from seamwitness.log.exchange import Exchange
from seamwitness.log.rows import OUR_CUTS

type Calls = Pairing[LlmClaim, ModelCall]

_NOT_THE_PROVIDER = ("client", *OUR_CUTS)


def by_id(calls: Calls, tool_claims: list[ToolClaim]) -> None:
    _by_response_id(calls)
    # The line about a response's end comes first, since the others can go to its polls.
    _by_reply(calls, lambda o: [o.best])
    _by_reply(calls, lambda o: o.exchanges)
    listed = {id(t.issued_by): t.tool_call_id for t in tool_claims if t.tool_call_id}
    calls.pair(
        "tool_call_id",
        _without_id(lambda c: listed.get(id(c))),
        lambda o: [id for tool in o.tools for id in tool.ids],
    )


def besides(others: Calls, calls: Calls, by: Callable[[Calls], None]) -> None:
    """Offers the claims that are left to what a ledger may report, and need not."""
    others.claims = calls.claims
    by(others)
    calls.claims = others.claims


def by_own_ids(calls: Calls) -> None:
    _by_response_id(calls)
    _by_reply(calls, lambda o: [o.exchange])


def by_batch_ids(steps: Calls) -> None:
    def asks(claim: LlmClaim) -> Hashable:
        return claim.response_id, _is_ok(claim)

    def offers(step: ModelCall) -> Iterable[Hashable]:
        # A rejected request has only the id that the agent put into its path.
        return product(_batch_ids(step), {False, not step.was_rejected})

    steps.pair("response_id", asks, lambda o: offers(o) if submits_a_batch(o.exchange) else [])
    steps.pair("response_id", asks, offers)
    _by_reply(steps, lambda o: [o.exchange])


def _by_reply(calls: Calls, fetches_of: Callable[[ModelCall], list[Exchange]]) -> None:
    # A response id that matched nothing goes no further, except to the very bytes of a reply
    # whose id could not be read.
    calls.pair(
        "response_digest",
        lambda c: (d := c.response_sha256 or c.evidence_hash) and (d, bool(c.response_id)),
        lambda o: product(
            (digest for fetch in fetches_of(o) for digest in fetch.body_digests),
            {False, not o.call.response_id},
        ),
    )
    calls.pair(
        "request_id",
        _without_id(lambda c: c.request_id),
        lambda o: [fetch.call.request_id for fetch in fetches_of(o) if fetch.call],
    )


def _batch_ids(step: ModelCall) -> list[str]:
    batch = step.exchange.batch
    return batch.ids[:1] if batch else []


def _by_response_id(calls: Calls) -> None:
    claimed = [claim.response_id for claim in calls.claims if claim.response_id]
    given = [id for call in calls.observed if (id := call.call.response_id)] if claimed else []
    if len({*claimed}) < len(claimed) or len({*given}) < len(given):
        _by_repeated_id(calls)
    calls.pair("response_id", lambda c: c.response_id, lambda o: [o.call.response_id])


def _by_repeated_id(calls: Calls) -> None:
    """Some hosts repeat an id, as polls do, so equal facts get the first pick."""
    calls.pair(
        "response_id",
        lambda c: c.response_id and (c.response_id, _is_ok(c), c.output_tokens, c.stop_reason),
        lambda o: product(
            [o.call.response_id], [o.succeeded], [o.call.output_tokens], [o.call.stop_reason, None]
        ),
    )
    calls.pair(
        "response_id",
        lambda c: c.response_id and c.stop_reason and (c.response_id, c.stop_reason),
        lambda o: [(o.call.response_id, o.call.stop_reason)],
    )


def by_request(calls: Calls) -> None:
    pair = calls.pair
    # Retries share a request, so an attempt that ended as the claim says comes first.
    pair(
        "request_digest",
        _without_id(lambda c: (d := c.request_sha256 or c.evidence_hash) and (d, _is_ok(c))),
        lambda o: [(o.exchange.request_body.sha256, o.succeeded)],
    )
    pair(
        "request_digest",
        _without_id(lambda c: c.request_sha256 or c.evidence_hash),
        lambda o: [o.exchange.request_body.sha256],
    )


def weakly(calls: Calls, placing: Placing, salts: Salts) -> None:
    pair, home = calls.pair, placing.home
    pair(
        "trace",
        _without_id(lambda c: c.trace and (c.trace, _is_ok(c))),
        lambda o: [(o.exchange.request.trace, o.succeeded)],
    )
    _by_text(calls, placing, salts)
    _by_tokens(calls)
    # What was in the ledger before the run can be no call of it.
    calls.claims = [claim for claim in calls.claims if not claim.earlier]
    pair(
        "order",
        _without_id(lambda c: c.model and (home(c), _is_ok(c), c.model)),
        lambda o: product([o.run], [o.succeeded], _models(o)) if o.best.outcome != "open" else [],
    )
    pair(
        "order",
        _without_id(lambda c: (home(c), _is_ok(c))),
        lambda o: [(o.run, o.succeeded)] if o.best.outcome != "open" else [],
    )
    pair(
        "order",
        _without_id(home),
        lambda o: [o.run] if o.best.outcome == "incomplete" and not o.was_rejected else [],
    )
    # The agent may have seen an id that no row holds. Each such call is a gap as it is.
    pair("unread", home, lambda o: [o.run] if o.is_unread and not o.call.response_id else [])


def _by_tokens(calls: Calls) -> None:
    calls.pair("tokens", _without_id(lambda c: _claimed_counts(c, c.model)), _counts)
    calls.pair("tokens", _without_id(lambda c: _claimed_counts(c, None)), _counts)
    calls.pair("tokens", _without_id(lambda c: c.total_tokens), lambda o: counts.sums(o.call))


def by_start(calls: Calls, started: list[LlmClaim], placing: Placing) -> None:
    """Offers the calls that are left to claims that know of nothing but a start."""

    def was_cut(call: ModelCall) -> bool:
        # One that the provider cut sooner is a failed attempt, whatever the ledger says.
        hung_up = call.best.outcome == "open" or call.best.cause in _NOT_THE_PROVIDER
        acted = any(not tool.call.partial for tool in call.tools)
        return not (call.succeeded or call.was_rejected) and (hung_up or acted)

    def is_a_turn(call: ModelCall) -> bool:
        """And not the client's housekeeping, which may have come just before."""
        request = call.exchange.request
        has_tools = request.tool_count or request.socket is not None
        return call.succeeded and bool(call.tools or (call.call.text and has_tools))

    def pair(run_of: Callable[[LlmClaim], str | None], whole: bool) -> None:
        calls.pair(
            "start",
            lambda c: (run_of(c), c.model) if c.unfinished == "open" or not whole else None,
            lambda o: product(
                [o.run] if (is_a_turn(o) if whole else was_cut(o)) else [],
                [*_models(o), None],
            ),
        )

    others, calls.claims = calls.claims, [claim for claim in started if not claim.earlier]
    for whole in False, True:
        pair(placing.likely_run, whole)
        pair(lambda c: placing.run_after(placing.likely_run(c)), whole)
        pair(placing.home, whole)
    calls.pair(
        "start",
        lambda c: (placing.home(c), c.model) if c.model and c.unfinished == "open" else None,
        lambda o: product([o.run] if o.succeeded and o.call.text else [], _models(o)),
    )
    calls.claims = others


def _by_text(calls: Calls, placing: Placing, salts: Salts) -> None:
    """Replies with equal counts may end in another order than they began.

    Text only decides within a run, or an equal reply could carry a lie into an old one.
    """
    if not any(claim.text for claim in calls.claims):
        return
    trial = Pairing(calls.claims, calls.observed, placing)
    _by_tokens(trial)

    def asks(claim: LlmClaim) -> Hashable | None:
        if not (claim.text and (call := trial.partner(claim))):
            return None
        return salts.key(call.run, claim.text), _claimed_counts(claim, None)

    calls.pair("tokens", asks, lambda o: product([o.call.text], _counts(o)))


def _without_id(key_of: Callable[[LlmClaim], Hashable]) -> Callable[[LlmClaim], Hashable | None]:
    return lambda claim: None if claim.response_id else key_of(claim)


def _is_ok(claim: LlmClaim) -> bool:
    return claim.status != "error"


def _models(call: ModelCall) -> tuple[str | None, str | None]:
    return call.exchange.request.model, call.call.model


def _claimed_counts(claim: LlmClaim, model: str | None) -> Hashable | None:
    given, made = claim.input_tokens, claim.output_tokens
    return None if given is None and made is None else (given, made, model)


def _counts(observed: ModelCall) -> Iterable[Hashable]:
    call = observed.call
    return product(
        (*counts.spellings(call, "input_tokens"), None),
        (*counts.spellings(call, "output_tokens"), None),
        (call.model, observed.exchange.request.model, None),
    )

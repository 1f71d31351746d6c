"""The keys that join claims with model calls, strongest first."""

from collections.abc import Callable, Hashable
from itertools import product

from seamwitness.diff.observed import ModelCall, batch_of, submits_a_batch
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.placing import Placing
from seamwitness.ledgers import counts
from seamwitness.ledgers.claims import LlmClaim, ToolClaim

type Calls = Pairing[LlmClaim, ModelCall]


def by_id(calls: Calls, tool_claims: list[ToolClaim]) -> None:
    _by_response_id(calls)
    # A response id that matched nothing goes no further, except to the very bytes of a reply
    # whose id could not be read.
    calls.pair(
        "response_digest",
        lambda c: (d := c.response_sha256 or c.evidence_hash) and (d, bool(c.response_id)),
        lambda o: product(o.body_digests(), {False, not o.call.response_id}),
    )
    calls.pair("request_id", _without_id(lambda c: c.request_id), lambda o: [o.call.request_id])
    listed = {id(t.issued_by): t.tool_call_id for t in tool_claims if t.tool_call_id}
    calls.pair(
        "tool_call_id",
        _without_id(lambda c: listed.get(id(c))),
        lambda o: [id for tool in o.tools for id in tool.ids],
    )


def polls(fetches: Calls, calls: Calls) -> None:
    """A ledger may have a line for each time that it fetched a background response."""
    fetches.claims = calls.claims
    _by_response_id(fetches)
    calls.claims = fetches.claims


def batches(steps: Calls, calls: Calls) -> None:
    """Or for submitting a batch, asking how far it is, and fetching its results."""
    steps.claims = calls.claims
    steps.pair(
        "response_id",
        lambda c: c.response_id,
        lambda o: _batch_ids(o) if submits_a_batch(o.exchange) else [],
    )
    steps.pair("response_id", lambda c: c.response_id, _batch_ids)
    _by_request_or_digest(steps)
    calls.claims = steps.claims


def side_calls(sides: Calls, calls: Calls) -> None:
    """Or for a call that it need not report."""
    sides.claims = calls.claims
    _by_response_id(sides)
    _by_request_or_digest(sides)
    calls.claims = sides.claims


def _by_request_or_digest(steps: Calls) -> None:
    steps.pair("request_id", _without_id(lambda c: c.request_id), lambda o: [o.call.request_id])
    steps.pair(
        "response_digest",
        _without_id(lambda c: c.response_sha256 or c.evidence_hash),
        ModelCall.body_digests,
    )
    steps.pair(
        "request_digest",
        _without_id(lambda c: c.request_sha256 or c.evidence_hash),
        lambda o: [o.exchange.request_body.sha256],
    )


def _batch_ids(step: ModelCall) -> list[str]:
    batch = batch_of(step.exchange)
    return batch.ids[:1] if batch else []


def _by_response_id(calls: Calls) -> None:
    # Some hosts repeat an id, as polls do, so equal facts get the first pick.
    calls.pair(
        "response_id",
        lambda c: c.response_id and (c.response_id, c.output_tokens, c.stop_reason),
        lambda o: product([o.call.response_id], [o.call.output_tokens], [o.call.stop_reason, None]),
    )
    calls.pair("response_id", lambda c: c.response_id, lambda o: [o.call.response_id])


def weakly(calls: Calls, placing: Placing) -> None:
    pair, home = calls.pair, placing.home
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
    pair(
        "trace",
        _without_id(lambda c: c.trace and (c.trace, _is_ok(c))),
        lambda o: [(o.exchange.request.trace, o.succeeded)],
    )
    pair("tokens", _without_id(lambda c: (c.input_tokens, c.output_tokens, c.model)), _counts)
    pair("tokens", _without_id(lambda c: (c.input_tokens, c.output_tokens, None)), _counts)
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


def _without_id(key_of: Callable[[LlmClaim], Hashable]) -> Callable[[LlmClaim], Hashable | None]:
    return lambda claim: None if claim.response_id else key_of(claim)


def _is_ok(claim: LlmClaim) -> bool:
    return claim.status != "error"


def _counts(observed: ModelCall) -> list[Hashable]:
    call = observed.call
    keys = product(
        {*counts.spellings(call, "input_tokens"), None},
        {*counts.spellings(call, "output_tokens"), None},
        {call.model, observed.exchange.request.model, None},
    )
    return [key for key in keys if key[:2] != (None, None)]

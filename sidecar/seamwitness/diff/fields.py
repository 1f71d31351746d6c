"""Compares a claim with what it was matched to, field by field."""

from collections.abc import Iterator
from dataclasses import dataclass

from seamwitness.diff.observed import McpUse, ModelCall, Observed, Plain, Salts, ToolUse
from seamwitness.ledgers.claims import HttpClaim, LlmClaim, McpClaim, ToolClaim
from seamwitness.log.report import Value
from seamwitness.log.rows import Arguments

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


@dataclass(slots=True)
class Check:
    """One claimed field. Guessable values are keyed digests here, as they are in rows."""

    field: str
    claimed: Value
    observed: Value
    agrees: bool | None
    """None: the wire does not say."""
    row: int | None = None
    detail: str = ""


def _check(field: str, claimed: Value, *accepted: Value, row: int | None = None) -> list[Check]:
    if claimed is None:
        return []
    known = [value for value in accepted if value is not None]
    return [
        Check(field, claimed, next(iter(known), None), claimed in known if known else None, row)
    ]


def model_call(claim: LlmClaim, seen: ModelCall, salts: Salts) -> Iterator[Check]:
    call, whole = seen.call, seen.best.outcome == "complete"
    request_ids = [e.call.request_id for e in seen.exchanges if e.call]
    yield from _check("response_id", claim.response_id, call.response_id)
    yield from _check("request_id", claim.request_id, *request_ids)
    # The name that was asked for and the one that came back differ, and either is honest.
    yield from _check("model", claim.model, call.model, seen.exchange.request.model)
    reasons = [e.call.stop_reason for e in reversed(seen.exchanges) if e.call]
    yield from _check("stop_reason", claim.stop_reason, *reasons)
    for name in _COUNTS:
        counts = (getattr(call, name), getattr(call, f"stated_{name}", None))
        for check in _check(name, claimed := getattr(claim, name), *counts):
            if check.agrees is False and not whole:  # What was seen is a lower bound.
                check.agrees = claimed >= min(count for count in counts if count is not None)
            yield check
    if seen.was_rejected or call.error:
        claims_output = claim.status is None and seen.was_rejected and claim.output_tokens
        yield from _check("status", "ok" if claims_output else claim.status, "error")
    elif whole:
        yield from _check("status", claim.status, "ok")
    text = salts.key(seen.best.request.run, claim.text)
    yield from _check("text", text, call.text if whole else None)
    yield from _bodies(claim, seen, whole)


def tool_use(claim: ToolClaim, seen: ToolUse, salts: Salts, on_server: bool) -> Iterator[Check]:
    """`on_server`: the claim is about an MCP call too, whose own answer is the better witness."""
    name = seen.call.name
    if not (
        isinstance(claim, McpClaim) and claim.name and (on_server or name.endswith(claim.name))
    ):
        yield from _check("name", claim.name, name)
    if not seen.call.partial:
        yield from _arguments(claim.arguments, seen.call.arguments, seen, salts)
    if on_server:
        return
    # The first is what the tool gave; clients shorten or clear old results in later requests.
    candidates = seen.results[:1] if seen.id_is_unique else seen.results
    if not candidates:
        yield from _check("result", salts.key(seen.run, claim.result))
        yield from _check("status", claim.status)
        return
    keyed = {run: salts.key(run, claim.result) for run in {s.carrier.run for s in candidates}}
    sent = next((s for s in candidates if s.result.digest == keyed[s.carrier.run]), candidates[-1])
    yield from _check("result", keyed[sent.carrier.run], sent.result.digest, row=sent.carrier.seq)
    # Many clients send an error back without marking it, so only a mark is evidence.
    failed = "error" if sent.result.error and (seen.id_is_unique or claim.result) else None
    yield from _check("status", claim.status, failed, row=sent.carrier.seq)


def mcp_use(claim: ToolClaim, seen: McpUse, salts: Salts, host: str | None) -> Iterator[Check]:
    result = seen.result if seen.is_final else None
    failed = seen.was_rejected or (seen.exchange.status or 0) >= 500
    status = ("ok" if result.outcome == "ok" else "error") if result else None
    yield from _check("status", claim.status, status or ("error" if failed else None))
    if not isinstance(claim, McpClaim):
        return  # Its result is the one that the model was sent, which a client may have wrapped.
    request = seen.exchange.request
    yield from _check("server", host, request.host, f"{request.host}:{request.port}")
    yield from _check("name", claim.name, seen.call.name)
    yield from _arguments(claim.arguments, seen.call.arguments, seen, salts)
    digests = (result.digest, result.structured) if result else ()
    yield from _check("result", salts.key(seen.run, claim.result), *digests)


def plain(claim: HttpClaim, seen: Plain, salts: Salts) -> Iterator[Check]:
    request = seen.exchange.request
    yield from _check("method", claim.method, request.method)
    yield from _check("host", claim.host, request.host)
    yield from _check("target", salts.key(seen.run, claim.target), request.target)
    yield from _check("status_code", claim.status_code, seen.exchange.status)
    yield from _bodies(claim, seen, seen.exchange.outcome == "complete")


def _bodies(claim: LlmClaim | HttpClaim, seen: Observed, whole: bool) -> Iterator[Check]:
    request = seen.exchange.request.body.sha256
    responses = sorted(seen.body_digests()) if whole else []
    yield from _check("request_sha256", claim.request_sha256, request)
    yield from _check("response_sha256", claim.response_sha256, *responses)
    either = [*responses, request] if responses or claim.evidence_hash == request else []
    yield from _check("evidence_hash", claim.evidence_hash, *either)


def _arguments(
    claimed: Arguments | None, observed: Arguments, seen: Observed, salts: Salts
) -> Iterator[Check]:
    if claimed is None:
        return
    for check in _check("arguments", salts.key(seen.run, claimed.digest), observed.digest):
        if not check.agrees:
            names = sorted(claimed.each.keys() | observed.each.keys())
            differ = [
                n for n in names if salts.key(seen.run, claimed.each.get(n)) != observed.each.get(n)
            ]
            check.detail = ", ".join(differ[:5]) + (", …" if differ[5:] else "")
        yield check

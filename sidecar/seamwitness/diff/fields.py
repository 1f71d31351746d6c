"""Compares a claim with what it was matched to, field by field."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import attrgetter

from seamwitness.diff import rewrites
from seamwitness.diff.observed import McpUse, ModelCall, Observed, Plain, Salts, ToolUse
from seamwitness.ledgers import counts, tool_names
from seamwitness.ledgers.claims import HttpClaim, LlmClaim, McpClaim, ToolClaim
from seamwitness.log.report import Value
from seamwitness.log.rows import Arguments
from seamwitness.wire import canonical

_SUCCESSES = ("end_turn", "stop", "stop_sequence", "tool_use", "tool_calls", "completed")
_STOPPED = ("cancelled", "expired", "failed", "interrupted")
"""The exchange went well and the response did not, so either status is honest."""
_NO_TEXT = canonical.digest("")
_NEVER_SENT = "it is none of those sent back for calls like it"
_UNSAID_FAILURE = "the call failed, which the ledger does not say"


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
    doubt: str = ""
    """Why a value that is not confirmed is a gap, though honest clients can cause it."""
    differing: tuple[str, ...] = ()
    """The arguments that differ with no rule for it."""
    rules: tuple[tuple[str, str], ...] = ()
    """Each rule that made it agree, and what it was needed for."""


def _check(field: str, claimed: Value, *accepted: Value, row: int | None = None) -> list[Check]:
    if claimed is None:
        return []
    observed = None
    for value in accepted:
        if observed is None:
            observed = value
    return [Check(field, claimed, observed, None if observed is None else claimed in accepted, row)]


_PLAIN = ("response_id", "request_id", "model", "stop_reason", *counts.COUNTS)
_plain_values = attrgetter(*_PLAIN)
_AGREED = [Check(name, None, None, True) for name in _PLAIN]


def model_call(claim: LlmClaim, seen: ModelCall, salts: Salts) -> Iterator[Check]:
    call, whole = seen.call, seen.best.outcome == "complete"
    if seen.is_withheld:
        return (yield from _withheld(claim, seen))
    for agreed, claimed, given in zip(
        _AGREED, _plain_values(claim), _plain_values(call), strict=True
    ):
        if claimed is not None:
            yield agreed if claimed == given else _otherwise(agreed.field, claim, seen)
    if claim.total_tokens is not None:
        for check in _check("total_tokens", claim.total_tokens, *(sums := counts.sums(call))):
            if check.agrees is False and not whole:
                check.agrees = claim.total_tokens >= min(sums)
            yield check
    if seen.was_rejected or call.error:
        claims_output = claim.output_tokens or claim.stop_reason in _SUCCESSES
        implied = "ok" if seen.was_rejected and claims_output else None
        yield from _check("status", claim.status or implied, "error")
    elif whole and claim.status:
        stopped = any(e.call and e.call.stop_reason in _STOPPED for e in seen.exchanges)
        yield from _check("status", claim.status, "ok", "error" if stopped else None)
    for check in _text(claim, seen, salts) if claim.text else ():
        if seen.was_rejected and not claim.status and claim.text != _NO_TEXT:
            check.doubt = _UNSAID_FAILURE
        yield check
    yield from _bodies(claim, seen, whole)


def _withheld(claim: LlmClaim, seen: ModelCall) -> Iterator[Check]:
    """The agent saw only the reply's start, so it may give less than the row does."""
    for name in ("response_id", "request_id", "model"):
        if getattr(claim, name) is not None:
            yield _otherwise(name, claim, seen)
    for name in ("status", "text", "total_tokens"):
        yield from _check(name, getattr(claim, name))
    is_read = seen.best.outcome == "complete"
    ended = claim.stop_reason in _SUCCESSES and is_read
    yield from _check("stop_reason", claim.stop_reason, seen.call.stop_reason if ended else None)
    for name in counts.COUNTS:
        honest = counts.spellings(seen.call, name) if is_read else []
        for check in _check(name, claimed := getattr(claim, name), *honest):
            if check.agrees is False and claimed < max(honest):
                check.agrees = None
            yield check
    yield from _bodies(claim, seen, whole=False)


def _otherwise(name: str, claim: LlmClaim, seen: ModelCall) -> Check:
    """For a value that is not the call's own, and may be honest all the same."""
    claimed, call = getattr(claim, name), seen.call
    if name in counts.COUNTS:
        return _count(name, claimed, claim.counts_start, seen)
    if name == "model":
        # The name that was asked for and the one that came back differ, and either is honest.
        [check] = _check(name, claimed, call.model, seen.exchange.request.model)
        if not check.agrees and seen.is_unread:
            check.agrees = None
        return check
    fetches = {"response_id": [seen.best], "request_id": seen.exchanges}
    calls = (fetch.call for fetch in fetches.get(name, seen.exchanges[::-1]))
    return _check(name, claimed, *(getattr(one, name) for one in calls if one))[0]


def _count(name: str, claimed: int, counts_start: bool, seen: ModelCall) -> Check:
    honest = counts.spellings(seen.call, name)
    # A line about a poll that had no usage must not say what the end does not.
    if not honest and (end := seen.exchanges[-1].call) and counts.spellings(end, name):
        honest = [*counts.spellings(end, name), 0]
    [check] = _check(name, claimed, *honest)
    if check.agrees is False and seen.best.outcome != "complete":  # A lower bound was seen.
        check.agrees = claimed >= min(honest)
    elif check.agrees is False and name == "output_tokens" and counts_start:
        check.agrees = claimed - (seen.call.first_output_tokens or 0) in honest
        check.rules = (("start_counted", name),) if check.agrees else ()
    return check


def _text(claim: LlmClaim, seen: ModelCall, salts: Salts) -> list[Check]:
    """Any fetch may hold it, and each is keyed for its own run."""
    run, text = seen.best.request.run, seen.call.text
    for exchange in seen.exchanges:
        said = exchange.call.text if exchange.call and exchange.outcome == "complete" else None
        if (
            said
            and said != text
            and (not text or said == salts.key(exchange.request.run, claim.text))
        ):
            run, text = exchange.request.run, said
    if seen.call.shown and seen.call.shown == salts.key(run, claim.text):
        text = seen.call.shown
    # An Assistants run that is polled leaves its text in the thread.
    text = text or (None if seen.call.api == "openai.assistants" else salts.key(run, _NO_TEXT))
    read = seen.succeeded and not seen.is_unread
    return _check("text", salts.key(run, claim.text), text if read else None)


def side_call(claim: LlmClaim, seen: ModelCall, salts: Salts) -> Iterator[Check]:
    for check in model_call(claim, seen, salts):
        if check.field == "output_tokens" and check.claimed and check.agrees is None:
            check.doubt = "the reply shows no output"
        yield check


def batch_step(claim: LlmClaim, seen: ModelCall) -> Iterator[Check]:
    """A line under a batch's id may tell of any of its exchanges, or sum up its results."""
    for name in ("model", "stop_reason"):
        yield from _check(name, getattr(claim, name))
    for name in ("text", *counts.COUNTS):
        if getattr(claim, name) not in (None, 0, _NO_TEXT):
            yield Check(name, None, None, None, doubt="only a batch's results can show it")
    if seen.was_rejected:
        yield from _check("status", claim.status, "error")


def tool_use(claim: ToolClaim, seen: ToolUse, salts: Salts, on_server: bool) -> Iterator[Check]:
    """`on_server`: the claim is about an MCP call too, whose own answer is the better witness."""
    name = seen.call.name
    offered = isinstance(claim, McpClaim) and tool_names.is_offered_as(claim.name or "", name)
    for check in _check("name", claim.name, claim.name if offered else name):
        if on_server and not check.agrees:
            check.agrees, check.doubt = None, "the server got it under another than the model used"
        yield check
    for check in _arguments(claim, seen.call.arguments, seen, salts):
        if seen.call.partial and not check.agrees:
            check.agrees, check.doubt = None, "the stream was cut before they were complete"
        yield check


def sent_back(
    claim: ToolClaim,
    seen: ToolUse,
    salts: Salts,
    claimed: Container[str | None],
    runs: Iterable[str | None],
) -> Iterator[Check]:
    """`claimed` has the results that the ledger gives for calls that only their order tells apart.

    `runs` are those in which such a call's result may have been sent.
    """

    for spelling in claim.result_as_sent or ():
        if any(s.result.digest == salts.key(s.carrier.run, spelling) for s in seen.results):
            claim = replace(claim, result=spelling)

    def was_sent(runs: Iterable[str | None]) -> bool:
        results = claim.result, *(claim.result_as_sent or ())
        spellings = (salts.key(run, result) for run in runs for result in results)
        return any(digest in sent for digest in spellings for sent in seen.namesakes)

    if not seen.results:
        for check in _check("result", salts.key(seen.run, claim.result)):
            if seen.maybe_repeat and not was_sent(runs):
                check.doubt = _NEVER_SENT
            yield check
        yield from _check("status", claim.status)
        return
    # The first is what the tool gave; clients shorten or clear old results in later requests.
    first = seen.results[0]
    candidates = [first] if seen.id_is_unique and not first.exchange.was_rejected else seen.results
    keyed = {run: salts.key(run, claim.result) for run in {s.carrier.run for s in candidates}}
    sent = next((s for s in candidates if s.result.digest == keyed[s.carrier.run]), candidates[-1])
    row = sent.carrier.seq
    # A later run sends all of a conversation's results anew, so there it may be any of them.
    is_anothers = seen.maybe_swapped and (
        sent.result.digest in claimed or sent.carrier.run != seen.run
    )
    for check in _check("result", keyed[sent.carrier.run], sent.result.digest, row=row):
        bare = sent.result.bare
        if not check.agrees and bare and bare == salts.key(sent.carrier.run, claim.bare_result):
            check.agrees, check.rules = True, (("reminder_added", "the result"),)
        if check.agrees:
            if seen.id_is_unique and sent is not first:
                check.agrees, check.doubt = None, "a request that failed had carried another"
        elif was_sent(chain([sent.carrier.run], runs)):
            check.agrees = None
            check.doubt = "" if is_anothers else "it was sent back for another call like it"
        elif is_anothers or seen.maybe_unsent:
            check.agrees, check.doubt = None, _NEVER_SENT
        yield check
    # Many clients send an error back without marking it, so only a mark is evidence.
    by_order = not (claim.result or seen.maybe_swapped) and sent.carrier.run == seen.run
    is_its_own = seen.id_is_unique or by_order or sent.result.digest in keyed.values()
    failed = sent.result.error and is_its_own
    yield from _check("status", claim.status, "error" if failed else None, row=row)


def mcp_use(
    claim: ToolClaim, seen: McpUse, salts: Salts, host: str | None, end_is_told: bool = False
) -> Iterator[Check]:
    """`end_is_told`: another claim gives another result for the call of this round."""
    result = seen.result if seen.is_final and seen.exchange.withheld_from is None else None
    status = "error" if seen.was_rejected or (seen.exchange.status or 0) >= 500 else None
    if result:
        status = "ok" if result.outcome == "ok" else "error"
    for check in _check("status", claim.status, status):
        check.detail = seen.outcome
        if check.agrees is False and status == "ok" and seen.round.was_cancelled:
            check.agrees, check.doubt = None, "the tool ran, but the client had cancelled it"
        yield check
    if isinstance(claim, McpClaim):
        request = seen.exchange.request
        yield from _check("server", host, request.host, f"{request.host}:{request.port}")
        yield from _check("name", claim.name, seen.call.name)
        yield from _arguments(claim, seen.call.arguments, seen, salts)
    digests = (result.digest, result.structured) if result else ()
    run = result.run if result else seen.run
    for check in _check("result", salts.key(run, claim.result), *digests):
        if check.agrees is False and seen.round.was_cancelled and claim.status == "error":
            check.agrees = None
        elif check.agrees is False and not isinstance(claim, McpClaim):
            # A `tool` line has what the model was sent, which a client may have wrapped.
            check.agrees, check.doubt = None, "the server's differs, and no `mcp` line reports it"
        elif check.agrees is None and status == "error" and not claim.status:
            check.doubt = _UNSAID_FAILURE
        elif check.agrees is None and status == "ok":
            check.doubt = "the server said that its task had ended, but not with what"
        elif seen.round.outcome == "input_required" and claim.status != "error":
            check.doubt = "" if end_is_told else "the server only asked for input"
        yield check


def plain(claim: HttpClaim, seen: Plain, salts: Salts) -> Iterator[Check]:
    request = seen.exchange.request
    yield from _check("method", claim.method, request.method)
    yield from _check("host", claim.host, request.host)
    yield from _check("target", salts.key(seen.run, claim.target), request.target)
    yield from _check(
        "status", claim.status, "error" if (seen.exchange.status or 0) >= 400 else None
    )
    is_its_own = seen.exchange.withheld_from is None
    yield from _check(
        "status_code", claim.status_code, seen.exchange.status if is_its_own else None
    )
    yield from _bodies(claim, seen, is_its_own and seen.exchange.outcome == "complete")


def _bodies(claim: LlmClaim | HttpClaim, seen: Observed, whole: bool) -> Iterator[Check]:
    if not (claim.request_sha256 or claim.response_sha256 or claim.evidence_hash):
        return
    # A batch's results do not say what each request was.
    request = None if seen.exchange.is_item else seen.exchange.request_body.sha256
    responses = sorted(seen.body_digests()) if whole else []
    yield from _check("request_sha256", claim.request_sha256, request)
    yield from _check("response_sha256", claim.response_sha256, *responses)
    either = [*responses, request] if responses or claim.evidence_hash == request else []
    for check in _check("evidence_hash", claim.evidence_hash, *either):
        if not check.agrees and not request:
            check.agrees = None
        yield check


def _arguments(
    claim: ToolClaim, observed: Arguments, seen: Observed, salts: Salts
) -> Iterator[Check]:
    if (claimed := claim.arguments) is None:
        return
    key = partial(salts.key, seen.run)
    for check in _check("arguments", key(claimed.digest), observed.digest):
        if not check.agrees:
            rules = rewrites.compare(claimed, observed, claim.rewrites, key)
            check.differing = differ = tuple(name for name, rule in rules.items() if not rule)
            check.detail = ", ".join(differ[:5]) + (", …" if differ[5:] else "")
            if rules and not differ:
                check.agrees = True
                check.rules = tuple((rule, name) for name, rule in rules.items() if rule)
        yield check

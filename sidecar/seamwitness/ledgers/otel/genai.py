"""Spans in the GenAI conventions, under their current names and their older ones."""

import re
from dataclasses import dataclass
from typing import Any

from seamwitness.ledgers.claims import LlmClaim, ToolClaim
from seamwitness.ledgers.otel import content, openllmetry
from seamwitness.ledgers.otel.content import Content, Cuts
from seamwitness.ledgers.otel.signals import Signal, word

DETAILS = "gen_ai.client.inference.operation.details"
_GENERATING = ("chat", "generate_content", "text_completion", "completion")
_EMBEDDING = ("embeddings", "embedding")
_COUNTS = {
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "cache_read_tokens": ("cache_read.input_tokens", "cache_read_input_tokens"),
    "cache_write_tokens": (
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
    ),
    "reasoning_tokens": ("reasoning.output_tokens", "reasoning_tokens"),
    "total_tokens": ("total_tokens",),
}
_USAGE = {
    count: [f"{space}.usage.{name}" for space in ("gen_ai", "llm") for name in names]
    for count, names in _COUNTS.items()
}
_REASONS = (
    "anthropic.message.stop_reason",
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "llm.response.finish_reason",
)
_OWN_SPELLINGS = {
    "chatcmpl-": ("stop", "length", "tool_calls", "content_filter"),
    "msg_": ("end_turn", "tool_use", "max_tokens", "stop_sequence", "pause_turn", "refusal"),
}
"""By a response id's start: the finish reasons that no writer has respelled."""
_MADE_UP = re.compile(r"lc_|run-|ai(?:txt|obj)-|unknown$")
"""The ids that frameworks give a reply for lack of the provider's."""


@dataclass(slots=True, eq=False)
class Told:
    """A model call as one signal tells of it."""

    signal: Signal
    claim: LlmClaim
    content: Content
    cuts: Cuts
    is_embedding: bool = False
    is_partial: bool = False
    """The span ended before the reply did."""
    asked_for: str | None = None
    """The model's name in the request."""


def model_call(signal: Signal) -> Told | None:
    operation = signal.word("gen_ai.operation.name", "llm.request.type")
    model = signal.word("gen_ai.response.model", "gen_ai.request.model")
    if operation not in (*_GENERATING, *_EMBEDDING, None) or "count_tokens" in signal.name:
        return None
    own_id = response_id(signal.attributes.get("gen_ai.response.id"))
    # An SDK at its limit drops the first attributes, and the operation is among them.
    if not operation and not (model and own_id):
        return None
    given = signal.attributes.keys()
    counts: dict[str, Any] = {
        name: signal.count(*names) for name, names in _USAGE.items() if not given.isdisjoint(names)
    }
    claim = LlmClaim(
        places=[signal.place],
        response_id=own_id,
        request_id=signal.word("anthropic.request.id"),
        model=model,
        counts_start=openllmetry.wraps_anthropic(signal),
        **counts,
    )
    if claim.counts_start:  # It does not mark every stream as one.
        claim.total_tokens = None
    cuts = Cuts(signal)
    told = Told(signal, claim, content_of(signal, cuts), cuts, operation in _EMBEDDING)
    told.asked_for = signal.word("gen_ai.request.model")
    return settled(told, next(filter(None, map(signal.attributes.get, _REASONS)), None))


def content_of(signal: Signal, cuts: Cuts) -> Content:
    found = [content.from_messages(signal, cuts)]
    if openllmetry.is_flattened(signal):
        found.append(openllmetry.from_attributes(signal, cuts))
    if signal.events:
        found.append(content.from_events(signal, cuts))
    best = next((one for one in found if one.has_reply), found[0])
    if best is not found[0] and openllmetry.wraps_anthropic(signal):
        openllmetry.distrust(best)
    best.results = next((one.results for one in found if one.results), {})
    if signal.scope == "pydantic-ai" or "model_request_parameters" in signal.attributes:
        best.results = {}  # It rewords a failure before it sends it. Its tools' spans are true.
    return best


def response_id(value: Any) -> str | None:
    own = word(value)
    return None if own and _MADE_UP.match(own) else own


def settled(told: Told, reason: Any) -> Told:
    """Takes back what is only a placeholder, and decides how the call ended."""
    signal, claim = told.signal, told.claim
    claim.time, claim.trace = signal.time, signal.trace
    claim.model = None if claim.model == "unknown" else claim.model
    claim.model = claim.model and claim.model.removeprefix("models/")  # As Google's SDKs spell it.
    zeros = [name for name in _COUNTS if getattr(claim, name) == 0]
    for name in zeros:  # Writers put 0 for a count that they did not get.
        setattr(claim, name, None)
    given = reason if isinstance(reason, list) else [reason] if reason else told.content.reasons
    reasons = [reason for reason in given if reason]
    if told.is_embedding:
        claim.response_id = claim.output_tokens = claim.total_tokens = None
        zeros = []
    if _is_finished(told, reasons):
        claim.status = "ok"
        claim.text = told.cuts.text(told.content.texts)
        told.cuts.marked(claim)
        _claim_zeros(claim, zeros)
        for start, spellings in _OWN_SPELLINGS.items():
            if (claim.response_id or "").startswith(start) and len(reasons) == 1:
                claim.stop_reason = reasons[0] if reasons[0] in spellings else None
        return told
    # A stream that was given up leaves the start of a reply, which the wire may have whole.
    # With nothing but an id, it may as well be a whole stream that had no usage.
    is_bare = claim.response_id and not (claim.request_id or told.content.has_reply)
    told.is_partial = signal.failed or not is_bare
    claim.total_tokens = claim.reasoning_tokens = None
    told.content.has_reply = False
    for asked in told.content.asked:
        asked.arguments = asked.arguments if asked.arguments and asked.arguments.each else None
    if claim.output_tokens == 1 or not claim.response_id:  # 1 is what a stream begins with.
        claim.output_tokens = None
    if claim.response_id:
        claim.text, claim.partial = told.cuts.text(told.content.texts), ("text", "output_tokens")
        return told
    if signal.failed:
        # Only order joins it with one of the failed attempts, which may be for another model.
        claim.status, claim.input_tokens = "error", None
        claim.model = claim.model if claim.request_id else None
    else:
        claim.unfinished = "open"
    return told


def _claim_zeros(claim: LlmClaim, zeros: list[str]) -> None:
    """Beside another count, a 0 is no placeholder. Two may be, if the usage was never read."""
    own = tuple(name for name in ("input_tokens", "output_tokens") if name in zeros)
    is_counted = claim.input_tokens or claim.output_tokens
    for name in own if is_counted or claim.response_id else ():
        setattr(claim, name, 0)
    claim.partial += () if is_counted else own


def _is_finished(told: Told, reasons: list[Any]) -> bool:
    signal, claim = told.signal, told.claim
    if signal.failed or "error" in reasons:
        return False
    if signal.dropped and signal.status == "ok":
        return True
    # Anthropic's streams give an output count at their start too. LangChain's spans never do.
    may_be_cut = signal.status != "ok" and "traceloop.workflow.name" not in signal.attributes
    counts_early = may_be_cut and (claim.response_id or "").startswith("msg_")
    return bool(reasons or told.is_embedding or (claim.output_tokens and not counts_early))


def tool_run(span: Signal) -> ToolClaim | None:
    if span.attributes.get("gen_ai.operation.name") != "execute_tool":
        return None
    if "traceloop.span.kind" in span.attributes:
        return openllmetry.tool_run(span)
    cuts = Cuts(span)
    result = None if span.failed else span.attributes.get("gen_ai.tool.call.result")
    claim = ToolClaim(
        places=[span.place],
        time=span.time,
        status="error" if span.failed else "ok",
        tool_call_id=span.word("gen_ai.tool.call.id"),
        name=span.word("gen_ai.tool.name") or word(span.name.removeprefix("execute_tool ")),
        arguments=cuts.arguments(span.attributes.get("gen_ai.tool.call.arguments")),
        result=cuts.result(result),
    )
    return cuts.marked(claim)

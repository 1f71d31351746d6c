"""Several signals for one call: a span's log records, its parents, and other writers' spans."""

from collections.abc import Iterator
from dataclasses import replace

from seamwitness.ledgers.claims import ToolClaim
from seamwitness.ledgers.otel.genai import DETAILS, Told
from seamwitness.ledgers.otel.signals import Signal

_NEIGHBOURS = 8
"""Stacked spans begin within moments of each other, so they are close in order."""


def writer(signal: Signal) -> str:
    """A printed span has no scope, but each instrumentation names its spans in its own way."""
    name = signal.scope or signal.name.partition(" ")[0]
    return name if signal.is_span else f"{name} records"


def with_records(signals: list[Signal]) -> Iterator[Signal]:
    """Spans with the log records that name them, and the records that tell of a call alone."""
    spans = {span.trace: span for span in signals if span.is_span and span.trace}
    for record in signals:
        if not record.is_span and (span := spans.get(record.trace or "")):
            span.events.append(record)
    for signal in signals:
        if signal.is_span:
            details = [event for event in signal.events if event.name == DETAILS]
            yield _with_content(signal, details[-1]) if details else signal
        elif signal.name == DETAILS:
            yield signal


def _with_content(span: Signal, details: Signal) -> Signal:
    content = {k: v for k, v in details.attributes.items() if k.endswith(".messages")}
    return replace(span, attributes=content | span.attributes)


def without_repeats(calls: list[Told]) -> list[Told]:
    """Accounts are merged by ids and counts, so only what has neither is dropped here."""
    spans = {told.signal.trace: told for told in calls if told.signal.is_span}
    repeats: set[Told] = set()
    for told in calls:
        signal = told.signal
        if not signal.is_span and signal.trace and (span := spans.get(signal.trace)):
            repeats.update([told] if _is_faint(told) else [])
            repeats.update([span] if _is_faint(span) and not _is_faint(told) else [])
        parent = spans.get(f"{signal.trace_id}-{signal.parent_id}")
        if parent and parent is not told and _only_wraps(parent, told):
            repeats.add(parent)
    taken: set[tuple[str, Told]] = set()
    for index, told in enumerate(calls):
        if told in repeats or not _is_faint(told):
            continue
        near = calls[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS]
        for other in sorted(near, key=lambda other: abs(other.signal.start - told.signal.start)):
            key = writer(told.signal), other
            if other not in repeats and key not in taken and _is_stacked(told, other):
                taken.add(key)
                repeats.add(told)
                break
    return [told for told in calls if told not in repeats]


def _is_faint(told: Told) -> bool:
    claim = told.claim
    has_counts = claim.input_tokens and claim.output_tokens
    return not (claim.response_id or claim.request_id or has_counts)


def _only_wraps(parent: Told, child: Told) -> bool:
    """A framework's span around its calls may sum up their usage."""
    own_id = parent.claim.response_id
    same_writer = writer(parent.signal) == writer(child.signal)
    if own_id:
        return same_writer and own_id == child.claim.response_id
    return not parent.claim.request_id and (same_writer or child.claim.status != "error")


def _is_stacked(faint: Told, other: Told) -> bool:
    one, two = faint.signal, other.signal
    overlap = one.start <= two.start < one.end or two.start <= one.start < two.end
    models = faint.asked_for, other.asked_for
    counts = faint.claim.input_tokens, other.claim.input_tokens
    alike = all(not (a and b) or a == b for a, b in (models, counts))
    return overlap and alike and writer(one) != writer(two)


def outermost(runs: list[tuple[Signal, ToolClaim]]) -> Iterator[tuple[Signal, ToolClaim]]:
    """A tool that another tool's code calls was asked for by no model."""
    traces = {span.trace for span, _ in runs}
    for span, run in runs:
        if f"{span.trace_id}-{span.parent_id}" not in traces:
            yield span, run

"""Several signals for one call: a span's log records, its parents, and other writers' spans."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from seamwitness.ledgers.otel.genai import DETAILS, Told
from seamwitness.ledgers.otel.signals import Signal

_NEIGHBOURS = 8
"""Stacked spans begin within moments of each other, so they are close in order."""
_MAX_WRITERS = 16
"""Merging costs each claim a step for each kind of account."""


def writer(signal: Signal) -> str:
    """A printed span has no scope, but each instrumentation names its spans in its own way."""
    name = signal.scope or signal.name.partition(" ")[0]
    return name if signal.is_span else f"{name} records"


def by_writer[T](things: Iterable[tuple[Signal, T]]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = defaultdict(list)
    for signal, thing in things:
        name = writer(signal)
        groups[name if name in groups or len(groups) < _MAX_WRITERS else ""].append(thing)
    return groups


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
    """Accounts are merged by ids and counts, so only what has neither is dropped here.

    A span with counts and no id takes the id of another writer's span for the same call.
    """
    spans = {told.signal.trace: told for told in calls if told.signal.is_span}
    spans.pop(None, None)
    repeats: set[Told] = set()
    children: dict[Told, list[Told]] = defaultdict(list)
    for told in calls:
        if not told.signal.is_span and (span := spans.get(told.signal.trace)):
            repeats.update([one for one in (told, span) if _is_faint(one)][:1])
        elif (parent := spans.get(told.signal.parent, told)) is not told:
            children[parent].append(told)
    repeats.update(parent for parent, own in children.items() if _only_wraps(parent, own))
    taken: set[tuple[str, Told]] = set()
    for index, told in enumerate(calls):
        if told in repeats or told.claim.response_id or told.claim.request_id:
            continue
        near = calls[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS]
        for other in sorted(near, key=lambda other: abs(other.signal.start - told.signal.start)):
            key = writer(told.signal), other
            if other in repeats or key in taken or not _is_stacked(told, other):
                continue
            if _is_faint(told):
                repeats.add(told)
            elif other.claim.input_tokens and other.claim.response_id:
                told.claim.response_id = other.claim.response_id
            else:
                continue
            taken.add(key)
            break
    return [told for told in calls if told not in repeats]


def _is_faint(told: Told) -> bool:
    claim = told.claim
    has_counts = claim.input_tokens and claim.output_tokens
    return not (claim.response_id or claim.request_id or has_counts)


def _only_wraps(parent: Told, children: list[Told]) -> bool:
    """A framework's span around its calls may sum up their usage. Around one, it is an echo."""
    claim = parent.claim
    own = [child for child in children if writer(child.signal) == writer(parent.signal)]
    if claim.response_id or claim.request_id:
        return any(child.claim.response_id == claim.response_id for child in own)
    replies = [child.claim for child in children if child.claim.status != "error"]
    if len(replies) == 1 and replies[0].response_id and not own:
        claim.response_id = replies[0].response_id
        claim.status = claim.unfinished = None
        return False
    return bool(own or replies)


def _is_stacked(faint: Told, other: Told) -> bool:
    one, two = faint.signal, other.signal
    overlap = one.start <= two.start < one.end or two.start <= one.start < two.end
    models = faint.asked_for, other.asked_for
    counts = faint.claim.input_tokens, other.claim.input_tokens
    alike = all(not (a and b) or a == b for a, b in (models, counts))
    return overlap and alike and writer(one) != writer(two)

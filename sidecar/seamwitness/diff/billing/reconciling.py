"""Where a key's book and its uses disagree."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf

from seamwitness.diff.billing.allotment import Span, allot
from seamwitness.diff.billing.book import Book, Period
from seamwitness.diff.billing.misdating import Misdating
from seamwitness.diff.billing.uses import Use, family
from seamwitness.diff.timeline import Timeline
from seamwitness.log import rows

UNSEEN = "usage_unseen"
_COUNTS = ("input_tokens", "output_tokens")
_NAMED_MODELS = 3

type _Excess = dict[int, tuple[list[int], int]]
"""By period: input and output tokens, and the first period that they may be of."""


@dataclass(slots=True, kw_only=True)
class Difference:
    """A finding if its rule is `UNSEEN`, and otherwise a gap."""

    rule: str
    summary: str
    since: datetime
    until: datetime
    rows: list[int] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)
    models: str | None = None
    amount: str | None = None
    run: str | None = None
    """If it is about one call."""


def reconcile(
    book: Book, uses: Sequence[Use], lacks: str, misdating: Misdating | None = None
) -> list[Difference]:
    """`lacks` ends a sentence on what was billed, such as "the proxy did not see"."""
    return [*_billed_alone(book, uses, lacks, misdating), *_unbilled(book, uses)]


class _Doubts:
    """What may have been billed without saying so. Each has its tokens to give only once."""

    def __init__(self, book: Book, uses: Sequence[Use]) -> None:
        earlier = "its use before the comparison began"
        starts = (at.timestamp() for at in book.began)
        own = [*uses, *(Use(start=at, end=at, doubt=earlier) for at in starts)]
        self._coming = sorted((use for use in own if use.doubt), key=lambda use: -use.start)
        self._begun: dict[tuple[int, str], list[tuple[Use, float]]] = defaultdict(list)
        """By count and kind, in the order of their ends, with what they have left."""

    def cover(self, since: float, period: Period, tokens: Sequence[int]) -> Use | None:
        """Periods must come in order."""
        while self._coming and self._coming[-1].start < period.end:
            use = self._coming.pop()
            for count, most in enumerate(use.most):
                kind = "batch" if use.is_batch else "unlimited" if most == inf else "limited"
                insort(self._begun[count, kind], (use, most), key=_end)
        has_batch = any(bucket.batch is not False for bucket in period.buckets)
        kinds = ["unlimited", *["batch"] * has_batch, "limited"]
        causes = [
            self._take(since, at, kinds, needed) for at, needed in enumerate(tokens) if needed
        ]
        return causes[-1] if all(causes) else None

    def _take(self, since: float, count: int, kinds: list[str], needed: float) -> Use | None:
        for begun in (self._begun[count, kind] for kind in kinds):
            at = bisect_left(begun, since, key=_end)
            while at < len(begun):
                use, left = begun[at]
                if left >= needed:
                    begun[at] = use, left - needed
                    return use
                needed -= begun.pop(at)[1]
        return None


def _end(doubt: tuple[Use, float]) -> float:
    return doubt[0].end


def _billed_alone(
    book: Book, uses: Sequence[Use], lacks: str, misdating: Misdating | None
) -> Iterator[Difference]:
    """Only what no model's calls account for is a finding: a report may name a model otherwise."""
    periods = book.periods
    pooled, by_model = _excess(periods, uses), _excess_by_model(periods, uses)
    odd = {model: Timeline((at, at, True) for at in its) for model, its in by_model.items()}
    covered = Timeline((first, at, True) for at, (_, first) in pooled.items())
    causes = _causes(book, uses, pooled)
    unseen = {at: excess for at, excess in pooled.items() if not causes[at]}
    misdated = _misdated(book, unseen, misdating) if misdating else set()

    def difference(rule: str, at: int, first: int, tokens: list[int], models: str) -> Difference:
        since, until = _time(periods[first].start), _time(periods[at].end)
        amount = f"{tokens[0]:,} input and {tokens[1]:,} output tokens"
        when = f"between {since:%F %R} and {until:%F %R} UTC"
        return Difference(
            rule=rule,
            summary=f"The {book.name} was billed {amount} of {models} {when} that {lacks}",
            since=since,
            until=until,
            rows=[periods[at].row],
            models=models,
            amount=f"{amount} on the {book.name} by {until:%F %R} UTC",
        )

    for at, (tokens, first) in pooled.items():
        names = {model for model, its in odd.items() if any(its.during(first, at + 1))}
        names = names or {bucket.model or "any model" for bucket in periods[at].buckets}
        found = difference(UNSEEN, at, first, tokens, ", ".join(sorted(names)[:_NAMED_MODELS]))
        if cause := causes[at]:
            found.rule, found.claims = "usage_unsure", cause.places[:1]
            found.rows += [cause.exchange.id] if cause.exchange else []
            found.summary += f", unless for {cause.doubt}."
        elif at in misdated:
            found.rule = "usage_unsure"
            found.summary += ", unless for calls that a jump of the clock misdated."
        else:
            found.summary += ": a bypass, or somebody else has the key."
        yield found
    for model, excess in by_model.items():
        for at, (tokens, first) in excess.items():
            if not any(covered.during(at, at + 1)):
                found = difference("usage_model", at, first, tokens, model)
                found.summary += ", unless under another model's name."
                yield found


def _causes(book: Book, uses: Sequence[Use], excess: _Excess) -> dict[int, Use | None]:
    periods, doubts = book.periods, _Doubts(book, uses)
    return {
        at: doubts.cover(periods[first].start, periods[at], tokens)
        for at, (tokens, first) in excess.items()
    }


def _misdated(book: Book, unseen: _Excess, misdating: Misdating) -> set[int]:
    """A jump must move a call to just that time, and the moved calls must have tokens to spare.

    After a sleep they have none, since they were billed when the log says.
    """
    periods, suspects, uses = book.periods, {}, []
    for at, ((input, output), first) in unseen.items():
        if misdating.may_move_a_call_to(periods[first].start, periods[at].end):
            suspects[at] = first
        else:  # It stays a finding, and must not take the tokens that explain another.
            time = periods[at].start
            uses.append(Use(start=time, end=time, input_tokens=input, output_tokens=output))
    if not suspects:
        return set()
    uses += misdating.widened()
    excess = _excess(periods, uses)
    causes = _causes(book, uses, excess)
    left = Timeline((first, at, True) for at, (_, first) in excess.items() if not causes[at])
    return {at for at, first in suspects.items() if not any(left.during(first, at + 1))}


def _excess_by_model(periods: Sequence[Period], uses: Sequence[Use]) -> dict[str, _Excess]:
    own: dict[str | None, list[Use]] = defaultdict(list)
    for use in uses:
        own[use.model].append(use)
    billed: dict[str, dict[int, list[rows.Bucket]]] = defaultdict(lambda: defaultdict(list))
    for at, period in enumerate(periods):
        for bucket in period.buckets:
            if model := family(bucket.model):
                billed[model][at].append(bucket)
    found = {}
    for model, buckets in billed.items():
        places = list(buckets)
        its = [Period(periods[at].start, periods[at].end, 0, buckets[at]) for at in places]
        excess = _excess(its, own[model] + own[None]).items()
        found[model] = {places[at]: (tokens, places[first]) for at, (tokens, first) in excess}
    return found


def _excess(periods: Sequence[Period], uses: Sequence[Use]) -> _Excess:
    each = [allot(_billed(periods, count), _used(uses, count)).excess for count in _COUNTS]
    found = {}
    for at in sorted({at for excess in each for at in excess}):
        tokens, firsts = zip(*(excess.get(at, (0, at)) for excess in each), strict=True)
        found[at] = list(tokens), min(firsts)
    return found


def _unbilled(book: Book, uses: Sequence[Use]) -> Iterator[Difference]:
    """A wrong id matches nothing, and without this an empty book would vouch for any agent."""
    due = [use for use in uses if use.is_due and book.covers(use.start, use.end)]
    left = allot(_billed(book.periods, _COUNTS[1]), _used(due, _COUNTS[1])).left
    by_run: dict[str | None, list[Use]] = defaultdict(list)
    for use in (use for use, tokens in zip(due, left, strict=True) if tokens):
        by_run[use.exchange.request.run if use.exchange else None].append(use)
    for run, (first, *more) in by_run.items():
        yield Difference(
            rule="usage_unbilled",
            summary=f"The {book.name} was not billed for all calls: the records are late, the"
            " key's id is wrong, or another key was used.",
            since=_time(first.start),
            until=_time(max(use.end for use in (first, *more))),
            rows=[first.exchange.id] if first.exchange else [],
            claims=first.places[:1],
            run=run,
        )


def _billed(periods: Sequence[Period], count: str) -> list[Span]:
    return [Span(p.start, p.end, sum(getattr(b, count) for b in p.buckets)) for p in periods]


def _used(uses: Sequence[Use], count: str) -> list[Span]:
    return [Span(use.start, use.end, getattr(use, count)) for use in uses]


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)

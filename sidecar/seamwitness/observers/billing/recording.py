"""Finds what the log does not yet say of a key."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby

from msgspec.structs import replace

from seamwitness.audit.view import LogView
from seamwitness.diff.billing import uses
from seamwitness.diff.billing.book import Book, key_of, periods_of
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.observers.billing.errors import NotNowError
from seamwitness.observers.billing.pages import snapped
from seamwitness.sink import messages as m

REVISIT = timedelta(days=1)
"""Records may come later than the lag allows for."""
_BUCKETS_A_ROW = 100


class Bookkeeper:
    """Keeps one key's book up with an agent's history, folding each row once."""

    def __init__(self, billed: rows.Billed) -> None:
        self._key, self._folded = key_of(billed), 0
        self._book: Book | None = None

    def book(self, history: History) -> Book | None:
        for row in history.billed[self._folded :]:
            if key_of(row) == self._key:
                self._book = self._book or Book(row)
                self._book.add(row)
        self._folded = len(history.billed)
        return self._book


def where_to_begin(history: History, book: Book | None, revisit: timedelta) -> datetime:
    """Before the agent's first run, nobody asked it to use the proxy."""
    if book and book.settled:
        first, last = (datetime.fromtimestamp(time, UTC) for time in book.settled[-1])
        return snapped(last - min(revisit, last - first), book.last.width)
    if not history.runs:
        raise NotNowError("the agent has had no run yet; give --since")
    return history.clocks.on_machine(next(iter(history.runs.values())).opened)


def refuse_a_shared_key(view: LogView, agent: str, book: Book | None, billed: rows.Billed) -> None:
    """Only at the start: later, an agent could end the audit by lending its key."""
    if book and book.settled:
        return
    own = _keys(view.history(agent), billed)
    for other, history in view.histories.items():
        if other != agent and own & _keys(history, billed):
            raise SeamwitnessError(
                f"the agents {agent} and {other} have used the same key, and its records cannot"
                " tell them apart; give each its own, and --since from then on"
            )


def _keys(history: History, billed: rows.Billed) -> set[str]:
    accepted = (one.request for one in uses.to_provider(history, billed) if one.was_accepted)
    recent = (
        request.credentials
        for request in accepted
        if request.time >= (billed.began or billed.since)
    )
    return {key for own in recent for key in map(own.get, ("x-api-key", "authorization")) if key}


def news(agent: str, book: Book | None, billed: rows.Billed, anew: bool) -> m.AddObserved | None:
    """With `anew`, there is a row even if only the flags may have changed."""
    if book:
        edges = billed.since.timestamp(), billed.until.timestamp()
        if any(p.start < edge < p.end for p in book.periods for edge in edges):
            raise SeamwitnessError("that would split a wider bucket that the log has; keep --width")
        if book.covers(edges[0], edges[0]):
            billed = replace(billed, began=book.began.get(billed.since))
    since = _first_news(book, billed)
    is_due = anew or since < billed.until
    return m.AddObserved(agent, list(_split(billed, since))) if is_due else None


def _first_news(book: Book | None, billed: rows.Billed) -> datetime:
    if not book:
        return billed.since
    since, until = billed.since.timestamp(), billed.until.timestamp()
    old = {p.start: p for p in book.periods if p.end > since and p.start < until}
    new = {p.start: p for p in periods_of(billed)}
    changed = [start for start in old | new if old.get(start) != new.get(start)]
    first = max(since, min(until, book.settled_from(since), *changed))
    return datetime.fromtimestamp(first - (first - since) % billed.width, UTC)


def _split(billed: rows.Billed, since: datetime) -> Iterator[rows.Billed]:
    """Between time buckets, since a row replaces all that was said of its period."""
    began = billed.began if since == billed.since else None
    row = replace(billed, since=since, began=began, buckets=[])
    for start, group in groupby((b for b in billed.buckets if b.start >= since), lambda b: b.start):
        buckets = list(group)
        if row.buckets and len(row.buckets) + len(buckets) > _BUCKETS_A_ROW:
            yield replace(row, until=start)
            row = replace(billed, since=start, began=None, buckets=[])
        row.buckets += buckets
    yield row

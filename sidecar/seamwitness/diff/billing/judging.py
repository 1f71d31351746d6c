"""Puts the differences from an agent's books into its runs' reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from math import inf

from seamwitness.diff.billing import uses
from seamwitness.diff.billing.book import Book, books
from seamwitness.diff.billing.misdating import Misdating
from seamwitness.diff.billing.reconciling import UNSEEN, Difference, reconcile
from seamwitness.diff.outcomes import Gap, Outcomes
from seamwitness.diff.timeline import Timeline
from seamwitness.log.exchange import Exchange
from seamwitness.log.history import History
from seamwitness.log.report import BILLED, Finding, Note, Observer


class Audit:
    """One book against the wire."""

    def __init__(self, history: History, book: Book) -> None:
        self.book, found = book, list(uses.on_the_wire(history, book.last))
        misdating = Misdating(history, found)
        self.differences = reconcile(book, found, "the proxy did not see", misdating)
        self._uses: dict[Exchange | None, list[uses.Use]] = defaultdict(list)
        for use in found:
            self._uses[use.exchange].append(use)

    def observer(self, exchanges: Iterable[Exchange]) -> Observer:
        book, own = self.book, [self._uses[one][-1] for one in exchanges if one in self._uses]
        until = book.settled[-1][1] if book.settled else -inf
        settled = sum(book.covers(use.start + uses.SLACK, use.end) for use in own)
        pending = sum(use.end >= until for use in own)
        return Observer(
            kind="provider",
            name=book.name + ", from a file" * book.last.from_file,
            exchanges=settled,
            agent_side=False,
            pending=pending,
            dropped=len(own) - settled - pending,
            settled_until=datetime.fromtimestamp(until, UTC) if book.settled else None,
        )


class Billing:
    def __init__(self, out: Outcomes, history: History) -> None:
        self._audits = [Audit(history, book) for book in books(history.billed).values()]
        self._history = history
        self.finds_outside_runs = False
        for audit in (audit for audit in self._audits if audit.differences):
            runs = _Runs(history)
            for one in audit.differences:
                self._place(out, one, *runs.of(one))

    def observers(self, exchanges: list[Exchange]) -> Iterator[Observer]:
        return (audit.observer(exchanges) for audit in self._audits)

    def _place(self, out: Outcomes, one: Difference, runs: list[str], is_shared: bool) -> None:
        """Of several runs, none is accused: the finding is then the agent's."""
        living = [run for run in runs if not self._history.runs[run].erased]
        only = runs[0] if runs and not is_shared else None
        if only and not living and self._history.runs[only].ever_discrepant:
            return  # Its last report speaks for it.
        gap = Gap(Note(rule=one.rule, summary=one.summary, rows=one.rows))
        homes: list[str | None] = [*living] if runs or is_shared else [None]
        if one.rule == UNSEEN:
            finding = Finding(kind="unwitnessed", subject="llm", summary=one.summary, rows=one.rows)
            finding.name, finding.field, finding.claimed = one.models, BILLED, one.amount
            home = only if living else None
            out.add(home, finding, None if home else one.since)
            self.finds_outside_runs |= not home
            gap.note.summary += " It may have been in another run."
            homes = [] if home else [*living]
        for run in homes:
            out.add(run, gap, None if run else one.since)


class _Runs:
    def __init__(self, history: History) -> None:
        # Apart by their lengths, or each search would pass all that began during a long one.
        by_length: dict[int, list[tuple[float, float, str]]] = defaultdict(list)
        for id, run in history.runs.items():
            start, end = history.clocks.seconds(run.opened), history.clocks.seconds(run.closed)
            by_length[int(min(end - start, 2**32)).bit_length() // 4].append((start, end, id))
        self._timelines = [*map(Timeline, by_length.values())]
        self._told: dict[tuple[str, str | None], tuple[float, float]] = {}
        """By rule and models: the stretch whose runs all have such a gap."""

    def of(self, one: Difference) -> tuple[list[str], bool]:
        """The runs to tell, and whether it has several.

        In a busy stretch, each difference reaches back to its start. Earlier runs are told once.
        """
        since, until = one.since.timestamp(), one.until.timestamp()
        if len(some := [one.run] if one.run else [*islice(self._during(since, until), 2)]) < 2:
            return some, False
        first, last = self._told.get(key := (one.rule, one.models), (inf, inf))
        goes_on = first <= since <= last < until
        self._told[key] = first if goes_on else since, until
        return [*self._during(last if goes_on else since, until)], True

    def _during(self, since: float, until: float) -> Iterator[str]:
        return (run for timeline in self._timelines for run in timeline.during(since, until))

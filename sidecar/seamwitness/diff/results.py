"""Joins the results that were sent back to models with the tool calls that they answer.

A run records only new results, so a call without an id of its own may seem to have none.
"""

from bisect import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import astuple, replace

from seamwitness.diff.observed import SentResult, ToolUse, runs_a_model
from seamwitness.log.exchange import Exchange


@dataclass(slots=True)
class Stray:
    """The results in one request that no call's id accounts for."""

    exchange: Exchange
    unissued: list[SentResult] = field(default_factory=list)
    own_ids: int = 0
    """Those whose id the client made up for a call that came without one."""
    old: int = 0
    """Those without an id that only the calls of earlier runs can account for."""


def attach(uses: list[ToolUse], exchanges: list[Exchange]) -> list[Stray]:
    uses = sorted(uses, key=lambda use: use.row)
    first_uses = {id: use for use in reversed(uses) for id in use.ids}
    by_id: dict[str | None, list[SentResult]] = defaultdict(list)
    loose: list[SentResult] = []
    for sent in _sent(exchanges, first_uses):
        use, row = first_uses.get(sent.result.id or ""), sent.carrier.seq
        # A cut call's row may be written after the agent has answered it.
        if use and (use.row if use.exchange is sent.exchange else use.exchange.id) < row:
            by_id[sent.result.id].append(sent)
        else:
            loose.append(sent)
    _by_id(uses, by_id)
    order, issued = _ByOrder(uses, {id for id in by_id if id}), [use.row for use in uses]
    # A socket's own exchange carries the results of many turns.
    turns = groupby(loose, key=lambda sent: (sent.exchange, bisect(issued, sent.carrier.seq)))
    strays = [order.take(list(results)) for _, results in turns]
    order.issue_until(issued[-1] + 1 if strays and issued else 0)
    known = {(sent.carrier.run, sent.result.name) for sent in loose}
    known.update((sent.carrier.run, id) for id, same in by_id.items() for sent in same)
    unanswered = [use for use in uses if use.namesakes and not use.results]
    last_calls = {e.request.run: e.id for e in exchanges if unanswered and runs_a_model(e)}
    for use in unanswered:
        if last_calls.get(use.run, 0) > use.row:
            use.maybe_repeat = any((use.run, n) in known for n in (*use.ids, use.call.name, None))
    return strays


def _sent(exchanges: list[Exchange], issued: Container[str]) -> Iterator[SentResult]:
    """In the log's order. Gemini CLI's side calls resend results with `NAME__` before the id."""
    carriers = [(exchange, carrier) for exchange in exchanges for carrier in exchange.tool_results]
    named: set[Hashable] = set()
    for exchange, carrier in sorted(carriers, key=lambda pair: pair[1].seq):
        for result in carrier.results:
            if result.name and result.id:
                id, prefix = result.id, f"{result.name}__"
                while id not in issued and id.startswith(prefix):
                    id = id.removeprefix(prefix)
                result = replace(result, id=id)
            if result.id:  # In a very long run, the sink may have forgotten that it had it.
                if (key := (carrier.run, astuple(result))) in named:
                    continue
                named.add(key)
            yield SentResult(result, carrier, exchange)


def _by_id(uses: list[ToolUse], by_id: dict[str | None, list[SentResult]]) -> None:
    sharing: dict[str, list[ToolUse]] = defaultdict(list)
    for use in uses:
        if id := next((id for id in use.ids if id in by_id), None):
            sharing[id].append(use)
    for id, namesakes in sharing.items():
        sent = by_id[id]
        digests = [{one.result.digest for one in sent}] if namesakes[1:] else []
        # Each call gets what was sent between it and the next call with that id.
        starts = [bisect(sent, use.row, key=lambda one: one.carrier.seq) for use in namesakes]
        for use, start, end in zip(namesakes, starts, [*starts[1:], len(sent)], strict=True):
            use.results, use.namesakes = sent[start:end], digests


class _ByOrder:
    """Gives a request's new results to the newest reply that waits for some of their name.

    The name None stands for any, since some APIs send results back with neither id nor name.
    """

    def __init__(self, uses: list[ToolUse], answered: set[str]) -> None:
        self._coming, self._answered = deque(uses), answered
        self._waiting: dict[str | None, list[ToolUse]] = {}
        self._out_of_step: set[str | None] = set()
        self._calls: Counter[str | None] = Counter()
        self._without_id: Counter[str | None] = Counter()
        self._calls_in_run: Counter[tuple[str | None, str | None]] = Counter()
        self._results_in_run: Counter[tuple[str | None, str | None]] = Counter()
        self._own_ids: set[str] = set()
        self._digests: dict[str | None, set[str]] = defaultdict(set)

    def take(self, results: list[SentResult]) -> Stray:
        self.issue_until(results[0].carrier.seq)
        stray = Stray(results[0].exchange)
        new: dict[str | None, list[SentResult]] = defaultdict(list)
        for sent in results:
            id, name = sent.result.id, sent.result.name
            self._digests[name].add(sent.result.digest)
            if id in self._own_ids:
                continue  # Sent again, in a later run or with other contents.
            if id and min(self._without_id[name], self._without_id[None]) <= 0:
                stray.unissued.append(sent)
                continue
            if id:
                self._without_id.subtract({name, None})
                self._own_ids.add(id)
            new[name].append(sent)
            self._count(sent, stray)
        for name, same in new.items():
            self._answer(name, same)
        return stray

    def _count(self, sent: SentResult, stray: Stray) -> None:
        """A call accounts for one result in each run, since a later run sends them all anew."""
        run, names = sent.carrier.run, {sent.result.name, None}
        if any(self._results_in_run[run, name] >= self._calls[name] for name in names):
            stray.unissued.append(sent)
            return
        self._results_in_run.update((run, name) for name in names)
        if sent.result.id:
            stray.own_ids += 1
        elif any(self._results_in_run[run, n] > self._calls_in_run[run, n] for n in names):
            stray.old += 1

    def issue_until(self, row: int) -> None:
        while self._coming and self._coming[0].row < row:
            if self._answered.isdisjoint((use := self._coming.popleft()).ids):
                self._issue(use)

    def _issue(self, use: ToolUse) -> None:
        names = (use.call.name, None)
        self._calls.update(names)
        self._calls_in_run.update((use.run, name) for name in names)
        self._without_id.update(() if use.ids else names)
        use.namesakes = [self._digests[name] for name in names]
        for name in names:
            waiting = self._waiting.setdefault(name, [])
            if waiting and waiting[0].issuer is not use.issuer:
                # Its result was a repeat, or two conversations run side by side.
                if not all(earlier.results for earlier in waiting):
                    self._out_of_step.add(name)
                waiting.clear()
            waiting.append(use)

    def _answer(self, name: str | None, results: list[SentResult]) -> None:
        calls = [use for use in self._waiting.pop(name, ()) if not use.results]
        if all(sent.result.id for sent in results):
            calls = [use for use in calls if not use.ids]
        if len(calls) != len(results):
            self._out_of_step.add(name)
        newest = results[-len(calls) :]
        for position, use in enumerate(calls):
            use.results = [newest[min(position, len(newest) - 1)]]
            use.maybe_swapped = name in self._out_of_step
            use.maybe_unsent = len(calls) != len(results)

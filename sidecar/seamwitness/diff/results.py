"""Joins the results that were sent back to models with the tool calls that they answer.

A run records equal results once, so a call without an id of its own may seem to have none.
"""

from bisect import bisect
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from itertools import groupby

from seamwitness.diff.observed import SentResult, ToolUse
from seamwitness.log.exchange import Exchange


@dataclass(slots=True)
class Stray:
    """The results in one request that no call's id accounts for."""

    exchange: Exchange
    unissued: list[SentResult] = field(default_factory=list)
    own_ids: int = 0
    """Those whose id the client made up for a call that came without one."""


def attach(uses: list[ToolUse], exchanges: list[Exchange]) -> list[Stray]:
    uses = sorted(uses, key=lambda use: use.row)
    first_uses = {id: use for use in reversed(uses) for id in use.ids}
    by_id: dict[str | None, list[SentResult]] = defaultdict(list)
    loose: list[tuple[Exchange, SentResult]] = []
    carriers = [(exchange, carrier) for exchange in exchanges for carrier in exchange.tool_results]
    for exchange, carrier in sorted(carriers, key=lambda pair: pair[1].seq):
        for result in carrier.results:
            use = first_uses.get(result.id or "")
            # A cut call's row may be written after the agent has answered it.
            if use and (use.row if use.exchange is exchange else use.exchange.id) < carrier.seq:
                by_id[result.id].append(SentResult(result, carrier))
            else:
                loose.append((exchange, SentResult(result, carrier)))
    _by_id(uses, by_id)
    if not loose:
        return []
    order = _ByOrder(uses, {id for id in by_id if id})
    requests = groupby(loose, key=lambda pair: pair[0])
    return [order.take(exchange, [sent for _, sent in pairs]) for exchange, pairs in requests]


def _by_id(uses: list[ToolUse], by_id: dict[str | None, list[SentResult]]) -> None:
    sharing: dict[str, list[ToolUse]] = defaultdict(list)
    for use in uses:
        if id := next((id for id in use.ids if id in by_id), None):
            sharing[id].append(use)
    for id, namesakes in sharing.items():
        sent = by_id[id]
        digests = {one.result.digest for one in sent} if namesakes[1:] else ()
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
        self._names: set[str | None] = set()
        self._waiting: dict[str | None, list[ToolUse]] = {}
        self._out_of_step: set[str | None] = set()
        self._without_id: Counter[str | None] = Counter()
        self._own_ids: set[str] = set()
        self._digests: set[str] = set()

    def take(self, exchange: Exchange, results: list[SentResult]) -> Stray:
        while self._coming and self._coming[0].row < results[0].carrier.seq:
            self._issue(self._coming.popleft())
        stray = Stray(exchange)
        new: dict[str | None, list[SentResult]] = defaultdict(list)
        for sent in results:
            id, name = sent.result.id, sent.result.name
            if id in self._own_ids:
                pass  # Sent again, in a later run or with other contents.
            elif id and min(self._without_id[name], self._without_id[None]) > 0:
                self._without_id.subtract({name, None})
                self._own_ids.add(id)
                stray.own_ids += 1
                new[name].append(sent)
            elif not id and name in self._names:
                new[name].append(sent)
            else:
                stray.unissued.append(sent)
                continue
            self._digests.add(sent.result.digest)
        for name, same in new.items():
            self._answer(name, same)
        return stray

    def _issue(self, use: ToolUse) -> None:
        names = (use.call.name, None)
        self._names.update(names)
        self._without_id.update(() if use.ids else names)
        if not self._answered.isdisjoint(use.ids):
            return
        use.namesakes = self._digests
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

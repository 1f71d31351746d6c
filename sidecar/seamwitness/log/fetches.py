"""Finds the responses that were fetched more than once, and joins batches with their results."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from seamwitness.log import rows
from seamwitness.log.exchange import Exchange

_MAX_FILES = 8
"""A batch has two. A host that keeps naming more must not cost more."""

type _Id = tuple[str, str]
"""With its host, so that no other host can answer for it."""


class Progress(NamedTuple):
    submitted: int | None
    seen: int

    @property
    def missing(self) -> int:
        """A batch of unknown size has at least one request."""
        return max((self.submitted or 1) - self.seen, 0)


class Fetches:
    def __init__(self) -> None:
        self._first: dict[Hashable, Exchange] = {}
        self._occurrences: dict[int, Counter[Hashable]] = defaultdict(Counter)
        self._files: dict[_Id, set[_Id]] = defaultdict(set)
        self._named: set[_Id] = set()
        self._sizes: dict[_Id, int] = {}
        self._results: dict[_Id, set[int]] = defaultdict(set)

    def add(self, row: rows.Answer, exchange: Exchange) -> None:
        call, host = row.call, exchange.request.host
        if isinstance(row, rows.BatchResult):
            if call and call.response_id:
                self._item(exchange.items[row.item], exchange, (host, call.response_id))
            return
        if call and call.batch and call.batch.ids and not exchange.was_rejected:
            self._batch(call.batch, exchange)
        elif call and call.response_id and not exchange.is_batch:
            self._response(exchange, (host, call.response_id))
        if isinstance(row, rows.Response):
            self._occurrences.pop(exchange.id, None)

    def progress(self, submission: Exchange) -> Progress:
        own = _batch_id(submission)
        ids = {own, *self._files.get(own, ())} if own else set()
        seen = sum(len(self._results.get(id, ())) for id in ids)
        batch = submission.batch
        size = self._sizes.get(own) if own else batch.size if batch else None
        return Progress(size, seen)

    def is_named(self, results: Exchange) -> bool:
        """Whether the provider said that these are a batch's: an agent can upload a file too."""
        return _batch_id(results) in self._named

    def _response(self, exchange: Exchange, key: Hashable) -> None:
        first = self._first.get(key)
        if first is exchange or exchange.repeats:
            return
        if first and is_fetch(exchange.request):
            _join(exchange, first)
            return
        # A poll may end before the stream that began the response does.
        if first and is_fetch(first.request) and first.id > exchange.id:
            for fetch in (first, *first.fetches):
                _join(fetch, exchange)
            first.fetches = []
        self._first[key] = exchange

    def _item(self, item: Exchange, carrier: Exchange, key: Hashable) -> None:
        # Equal results in one download are different calls.
        occurrences = self._occurrences[carrier.id]
        occurrences[key] += 1
        first = self._first.setdefault((key, occurrences[key]), item)
        if first is not item:
            _join(item, first)

    def _batch(self, batch: rows.Batch, exchange: Exchange) -> None:
        own, *files = ((exchange.request.host, id) for id in batch.ids)
        if len(self._files[own]) < _MAX_FILES:
            self._files[own].update(files)
        if batch.step != "results" or files or not _is_file(exchange.request):
            self._named.update((own, *files))
        if batch.step != "results" and batch.size:
            self._sizes[own] = max(batch.size, self._sizes.get(own, 0))
        if exchange.reply and exchange.response:
            return  # Its results were taken at the `reply` row.
        for item in exchange.results:
            if not (item.call and item.call.response_id):
                body = item.answer.body if item.answer else None
                self._item(item, exchange, (own, body and body.sha256))
            self._results[own].add((item.repeats or item).id)


def is_fetch(request: rows.Request) -> bool:
    """Not just any request: some hosts give one id to different generations.

    One that says nothing, like a cancel, begins none. An Assistants run goes on after its tools'
    outputs, and states its usage once, at its end.
    """
    is_silent = request.body.size <= len("{}") and request.socket is None
    goes_on = (request.route or "").endswith("submit_tool_outputs")
    return request.method == "GET" or is_silent or goes_on


def _is_file(request: rows.Request) -> bool:
    return "batch" not in (request.route or "").lower()


def _join(fetch: Exchange, first: Exchange) -> None:
    fetch.repeats = first
    first.fetches.append(fetch)


def _batch_id(exchange: Exchange) -> _Id | None:
    batch = exchange.batch
    return (exchange.request.host, batch.ids[0]) if batch and batch.ids else None

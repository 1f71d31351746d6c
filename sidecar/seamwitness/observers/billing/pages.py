"""Reads the pages of the three usage reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from seamwitness.log import rows
from seamwitness.observers.billing.errors import NoReportError

type Count = Annotated[int, Meta(ge=0, le=1 << 53)]
type Time = Annotated[datetime, Meta(tz=True)]
type UnixTime = Annotated[int, Meta(ge=0, le=1 << 34)]


class _Group(Struct, kw_only=True):
    api_key_id: str | None = None
    model: str | None = None
    service_tier: str | None = None
    batch: bool | None = None


class _Tokens(Struct, kw_only=True):
    output_tokens: Count
    input_tokens: Count | None = None
    """OpenAI's, which has the cache in it."""
    uncached_input_tokens: Count | None = None
    cache_read_input_tokens: Count = 0
    cache_creation: dict[str, Count] = {}


class _Item(Struct, kw_only=True):
    starting_at: Time | None = None
    ending_at: Time | None = None
    start_time: UnixTime | None = None
    end_time: UnixTime | None = None
    results: list[dict[str, Any]] | None = None
    group: dict[str, Any] = {}
    usage: dict[str, Any] | None = None


class Page(Struct, kw_only=True):
    data: list[_Item]
    has_more: bool | None = None
    next_page: str | None = None
    data_refreshed_at: Time | None = None


@dataclass(frozen=True)
class Records:
    """One key's."""

    buckets: list[rows.Bucket]
    """In order."""
    since: datetime
    until: datetime
    """Nothing after it is settled."""
    width: int


class Reading:
    """A page that comes twice counts once."""

    def __init__(self, source: rows.BillingSource, key_id: str) -> None:
        self.times: set[tuple[datetime, datetime]] = set()
        self.key_ids: set[str | None] = set()
        self.refreshed: datetime | None = None
        self._source, self._key_id = source, key_id
        self._results: dict[tuple[datetime, bytes], tuple[_Group, _Tokens]] = {}

    def add(self, value: Any) -> Page:
        try:
            page = msgspec.convert(value, Page)
            for item in page.data:
                self._add(item)
        except (msgspec.ValidationError, OverflowError) as error:
            raise NoReportError(f"it is no usage report of {self._source}: {error}") from None
        if page.data_refreshed_at:
            self.refreshed = min(page.data_refreshed_at, self.refreshed or page.data_refreshed_at)
        return page

    def width(self) -> int:
        """OpenAI cuts its first and last buckets to the times that were asked for."""
        ordered = sorted(self.times)
        widest = max(end - start for start, end in ordered)
        self.times -= {one for one in (ordered[0], ordered[-1]) if one[1] - one[0] < widest}
        widths = {int((end - start).total_seconds()) for start, end in self.times}
        overlap = any(one[1] > other[0] for one, other in pairwise(sorted(self.times)))
        if len(widths) != 1 or overlap or min(widths) <= 0:
            raise NoReportError("its time buckets must be of one width, and not overlap")
        return widths.pop()

    def records(self, since: datetime, until: datetime, width: int) -> Records:
        """Of the whole buckets between these."""
        starts = {start for start, _ in self.times}
        sums: dict[tuple[datetime, str, str], rows.Bucket] = {}
        for (start, _), (group, tokens) in self._results.items():
            if (
                start in starts
                and since <= start
                and start.timestamp() + width <= until.timestamp()
            ):
                model = group.model and rows.cap(group.model, 64)
                bucket = rows.Bucket(start=start, model=model, batch=_is_batch(group))
                bucket = sums.setdefault((start, model or "", str(bucket.batch)), bucket)
                bucket.input_tokens += _input(tokens)
                bucket.output_tokens += tokens.output_tokens
        buckets = [one for _, one in sorted(sums.items()) if one.input_tokens or one.output_tokens]
        return Records(buckets, since, max(since, until), width)

    def _add(self, item: _Item) -> None:
        start, end = self._times(item)
        self.times.add((start, end))
        for named, counted in self._results_of(item):
            group, tokens = msgspec.convert(named, _Group), msgspec.convert(counted, _Tokens)
            own = tokens.input_tokens if self._source == "openai" else tokens.uncached_input_tokens
            if own is None:
                raise msgspec.ValidationError("a result lacks its input tokens")
            self.key_ids.add(group.api_key_id)
            if group.api_key_id == self._key_id:
                self._results[start, _dimensions(named)] = group, tokens

    def _times(self, item: _Item) -> tuple[datetime, datetime]:
        if self._source == "openai" and item.start_time and item.end_time:
            start, end = (datetime.fromtimestamp(t, UTC) for t in (item.start_time, item.end_time))
            return start, end
        if self._source != "openai" and item.starting_at and item.ending_at:
            return item.starting_at.astimezone(UTC), item.ending_at.astimezone(UTC)
        raise msgspec.ValidationError("a bucket lacks its times")

    def _results_of(self, item: _Item) -> Iterable[tuple[dict[str, Any], dict[str, Any]]]:
        if self._source == "anthropic-analytics" and item.usage is not None:
            return [(item.group, item.usage)]
        if self._source != "anthropic-analytics" and item.results is not None:
            return [(result, result) for result in item.results]
        raise msgspec.ValidationError("a bucket lacks its results")


def _dimensions(named: dict[str, Any]) -> bytes:
    """All that a result is grouped by, whatever was asked for."""
    counts = ("cache_creation", "server_tool_use")
    own = {k: v for k, v in named.items() if type(v) in (str, bool, dict) and k not in counts}
    return msgspec.json.encode(own, order="sorted")


def _input(tokens: _Tokens) -> int:
    if tokens.input_tokens is not None:
        return tokens.input_tokens
    cached = tokens.cache_read_input_tokens + sum(tokens.cache_creation.values())
    return (tokens.uncached_input_tokens or 0) + cached


def _is_batch(group: _Group) -> bool | None:
    if group.batch is not None or not group.service_tier:
        return group.batch
    return group.service_tier == "batch"


def snapped(time: datetime, width: int) -> datetime:
    return datetime.fromtimestamp(time.timestamp() // width * width, UTC)

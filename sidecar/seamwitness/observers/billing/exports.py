"""Reads a report that was saved to a file."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

from seamwitness import times
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.observers.billing.pages import Reading, Records, snapped
from seamwitness.wire import canonical

MAX_BYTES = 64 << 20
_SPACE = re.compile(r"[\s\ufeff]*")


def read(
    path: Path,
    source: rows.BillingSource,
    key_id: str,
    since: datetime | None,
    until: datetime | None,
    lag: timedelta,
) -> Records:
    reading = Reading(source, key_id)
    try:
        goes_on = [reading.add(page).has_more for page in _pages(path)]
        _check_keys(reading, key_id)
        width = reading.width()
        holes = (one[1] < other[0] for one, other in pairwise(sorted(reading.times)))
        if all(goes_on) or (source != "anthropic-analytics" and any(holes)):
            raise SeamwitnessError("pages are missing; save each until `has_more` is false")
    except SeamwitnessError as error:
        raise SeamwitnessError(f"{path}: {error}") from None
    first, last = min(reading.times)[0], max(reading.times)[1]
    saved = min(datetime.fromtimestamp(path.stat().st_mtime, UTC), times.now())
    settled = snapped(min(filter(None, (saved - lag, reading.refreshed, until))), width)
    since = max(first, snapped(since, width)) if since else first
    return reading.records(since, min(last, settled), width)


def _pages(path: Path) -> Iterator[Any]:
    """One after another, or in a list."""
    with path.open("rb") as file:
        if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise SeamwitnessError(f"it is over {MAX_BYTES >> 20} MiB; export a shorter period")
    text, at, decoder = canonical.text(data), 0, json.JSONDecoder()
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError) as error:
            raise SeamwitnessError(f"give the API's pages as JSON; this is none: {error}") from None
        yield from value if isinstance(value, list) else [value]


def _check_keys(reading: Reading, key_id: str) -> None:
    if not reading.times:
        raise SeamwitnessError("it has no time buckets")
    if reading.key_ids and key_id not in reading.key_ids:
        if not (known := sorted(filter(None, reading.key_ids))):
            raise SeamwitnessError("it names no keys; export it with group_by[]=api_key_id")
        raise SeamwitnessError(f"it has nothing of {key_id}, only of {', '.join(known[:10])}")

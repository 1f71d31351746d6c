"""A stand-in for the providers' usage reports."""

import json
from collections import defaultdict
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import parse_qs, urlsplit

from seamwitness import times

ADMIN, KEY = "sk-admin-0123456789abcdef", "key_1"
SOURCES = {
    "/v1/organizations/usage_report/messages": "anthropic",
    "/v1/organizations/analytics/usage": "anthropic-analytics",
    "/v1/organization/usage/completions": "openai",
}
WIDTHS = {"1m": 60, "1h": 3600, "1d": 86400}


def iso(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%FT%TZ}"


def dated():
    return {"date": format_datetime(times.now(), usegmt=True)}


class Provider:
    """Two items to a page."""

    def __init__(self):
        self.calls, self.refreshed, self.refusals = [], None, []

    def bill(self, time, input=12, output=40, model="model-1-20260101", key=KEY):
        self.calls.append((time, key, model, input, output))

    def pages(self, source, since, until, width=60, keys=None):
        items = [
            item
            for start in range(int(since), int(until), width)
            for item in self._items(source, start, start + width, keys)
        ]
        pages = []
        for at in range(0, len(items) or 1, 2):
            more = at + 2 < len(items)
            page = {"data": items[at : at + 2], "has_more": more, "object": "page"}
            pages.append(page | {"next_page": str(len(pages) + 1) if more else None})
            if source == "anthropic-analytics":
                pages[-1]["data_refreshed_at"] = iso(self.refreshed or until)
        return pages

    def _items(self, source, start, end, keys):
        groups = defaultdict(list)
        for time, key, model, *tokens in self.calls:
            if start <= time < end and (keys is None or key in keys):
                groups[key, model].append(tokens)
        results = [
            ({"api_key_id": key, "model": model}, _counts(source, calls))
            for (key, model), calls in groups.items()
        ]
        if source == "openai":
            kind = {"object": "organization.usage.completions.result", "batch": False}
            results = [group | counts | kind for group, counts in results]
            return [{"object": "bucket", "start_time": start, "end_time": end, "results": results}]
        span = {"starting_at": iso(start), "ending_at": iso(end)}
        if source == "anthropic":
            return [span | {"results": [group | counts for group, counts in results]}]
        return [span | {"group": group, "usage": counts} for group, counts in results]

    def respond(self, peer):
        seen = peer.seen
        url = urlsplit(seen.path)
        source, query = SOURCES[url.path], parse_qs(url.query)
        if self.refusals:
            body, status, *headers = self.refusals.pop(0)
            return peer.answer(body, status, headers[0] if headers else dated())
        header, key = ("authorization", f"Bearer {ADMIN}")
        if source != "openai":
            header, key = "x-api-key", ADMIN
        if seen.headers.get(header) != key:
            return peer.answer(f"no such key: {seen.headers.get(header)}".encode(), 401)
        assert {"api_key_id", "model"} <= {*query["group_by[]"]}
        if source == "openai":
            span = (int(query[name][0]) for name in ("start_time", "end_time"))
        else:
            names = "starting_at", "ending_at"
            span = (datetime.fromisoformat(query[name][0]).timestamp() for name in names)
        width = query["time_bucket_width" if "analytics" in source else "bucket_width"][0]
        pages = self.pages(source, *span, WIDTHS[width], query["api_key_ids[]"])
        return peer.answer(json.dumps(pages[int(query.get("page", "0")[0])]).encode(), 200, dated())


def _counts(source, calls):
    input, output = map(sum, zip(*calls, strict=True))
    if source == "openai":
        counts = {"input_tokens": input, "input_cached_tokens": input // 2}
        return counts | {"output_tokens": output, "num_model_requests": len(calls)}
    quarter = input // 4
    return {
        "uncached_input_tokens": input - 3 * quarter,
        "cache_read_input_tokens": quarter,
        "cache_creation": dict.fromkeys(
            ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"), quarter
        ),
        "output_tokens": output,
        "server_tool_use": {"web_search_requests": 0},
        "total_tokens": input + output,
    }

"""Asks a provider's API for its usage report. The admin key goes there, and nowhere else."""

import logging
import re
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

import certifi
import httpx2

from seamwitness import __version__, times
from seamwitness.diff.billing.uses import SLACK
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.observers.billing.errors import NoReportError, NotNowError
from seamwitness.observers.billing.pages import Reading, Records, snapped
from seamwitness.settings import Settings
from seamwitness.wire import canonical

WIDTHS = {"1m": 60, "1h": 3600, "1d": 86400}
_BUCKETS_A_PAGE = {"1m": 1440, "1h": 168, "1d": 31}
_URLS = {
    "anthropic": ("https://api.anthropic.com", "/v1/organizations/usage_report/messages"),
    "anthropic-analytics": ("https://api.anthropic.com", "/v1/organizations/analytics/usage"),
    "openai": ("https://api.openai.com", "/v1/organization/usage/completions"),
}
_ATTEMPTS, _LONGEST_WAIT, _MAX_PAGES = 5, 120, 2000
_REFUSED = re.compile(r"CERTIFICATE_VERIFY_FAILED|\A40[137] ")
"""By us, or by the upstream proxy."""
_UNREFRESHED = timedelta(days=1)
"""The analytics report's worst lag, for a page that does not state its own."""
logger = logging.getLogger(__name__)


@dataclass
class Puller:
    settings: Settings
    source: rows.BillingSource
    key_id: str
    width: str
    base_url: str | None
    admin_key: str = field(repr=False)

    def pull(
        self, since: datetime, until: datetime, progress: Callable[[int], None] = lambda _: None
    ) -> Records:
        """`progress` is told how many seconds are done."""
        reading, seconds = Reading(self.source, self.key_id), WIDTHS[self.width]
        since, until = snapped(since, seconds), snapped(until, seconds)
        step, start = timedelta(seconds=seconds * _BUCKETS_A_PAGE[self.width]), since
        with self._client() as client:
            while start < until:
                self._read(client, reading, self._query(start, min(start + step, until)))
                start += step
                progress(int((min(start, until) - since).total_seconds()))
        if reading.times and reading.width() != seconds:
            raise NoReportError(f"{self.source} did not answer in buckets of {self.width}")
        if self.source == "anthropic-analytics":
            until = min(until, snapped(reading.refreshed or times.now() - _UNREFRESHED, seconds))
        return reading.records(since, until, seconds)

    def _client(self) -> httpx2.Client:
        trust = ssl.create_default_context(cafile=certifi.where())
        if self.settings.upstream_ca:
            trust.load_verify_locations(self.settings.upstream_ca)
        headers = {"user-agent": f"seamwitness/{__version__}"}
        if self.source == "openai":
            headers["authorization"] = f"Bearer {self.admin_key}"
        else:
            headers |= {"x-api-key": self.admin_key, "anthropic-version": "2023-06-01"}
        if self.source == "anthropic-analytics":
            headers["anthropic-beta"] = "analytics-usage-cost-2026-08-24"
        proxy = self.settings.upstream_proxy
        return httpx2.Client(
            base_url=self.base_url or _URLS[self.source][0],
            headers=headers,
            verify=trust,
            timeout=60,
            proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
            trust_env=False,  # HTTPS_PROXY may well be our own proxy.
        )

    def _query(self, since: datetime, until: datetime) -> dict[str, Any]:
        tier = "batch" if self.source == "openai" else "service_tier"
        query: dict[str, Any] = {"api_key_ids[]": self.key_id}
        query["group_by[]"] = ["api_key_id", "model", tier]
        if self.source == "openai":
            query.update(start_time=int(since.timestamp()), end_time=int(until.timestamp()))
        else:
            query.update(starting_at=f"{since:%FT%TZ}", ending_at=f"{until:%FT%TZ}")
        if self.source == "anthropic-analytics":
            query.update(time_bucket_width=self.width, limit=1000, order_by="time", order="asc")
        else:
            query.update(bucket_width=self.width, limit=_BUCKETS_A_PAGE[self.width])
        return query

    def _read(self, client: httpx2.Client, reading: Reading, query: dict[str, Any]) -> None:
        cursors: set[str | None] = {None}
        while (page := reading.add(self._get(client, query))).has_more:
            if page.next_page in cursors or len(cursors) > _MAX_PAGES:
                raise NoReportError(f"the pages of {self.source} do not end")
            cursors.add(page.next_page)
            query["page"] = page.next_page

    def _get(self, client: httpx2.Client, query: dict[str, Any]) -> Any:
        for attempt in range(1, _ATTEMPTS + 1):
            wait = 2.0 ** (attempt - 1)
            try:
                reply = client.get(_URLS[self.source][1], params=query)
            except httpx2.HTTPError as error:
                trouble = f"cannot be reached ({error})"
                is_final = bool(_REFUSED.search(str(error)))
            else:
                if reply.is_success:
                    return self._value(reply)
                said = reply.text.replace(self.admin_key, "[the admin key]")[:300]
                trouble = f"answered {reply.status_code} ({' '.join(said.split())})"
                if reply.is_redirect:
                    raise NoReportError(f"{client.base_url.host} {trouble}")
                if reply.status_code in (401, 403):
                    trouble += "; it takes an admin key, not the agent's"
                is_final = reply.status_code < 500 and reply.status_code not in (408, 429)
                with suppress(KeyError, ValueError):
                    wait = max(0, float(reply.headers["retry-after"]))
            if is_final:
                raise SeamwitnessError(f"{client.base_url.host} {trouble}")
            if attempt == _ATTEMPTS or wait > _LONGEST_WAIT:
                break
            logger.warning("%s %a; trying again in %g s", self.source, trouble, wait)
            time.sleep(wait)
        raise NotNowError(f"{client.base_url.host} {trouble}")

    def _value(self, reply: httpx2.Response) -> Any:
        try:
            value = canonical.parse(reply.content)
        except ValueError:
            raise NoReportError(f"{reply.url.host} did not answer in JSON") from None
        try:
            date = parsedate_to_datetime(reply.headers.get("date", ""))
        except (ValueError, OverflowError):
            raise NoReportError(f"{reply.url.host} sent no Date to check the clock by") from None
        off = abs((date.replace(tzinfo=date.tzinfo or UTC) - times.now()).total_seconds())
        if off > SLACK / 2:
            raise NotNowError(
                f"this machine's clock and the provider's are {off:,.0f} s apart, so honest calls"
                " would miss their buckets; set the clock"
            )
        return value

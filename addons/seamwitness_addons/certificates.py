"""Addon: tells the log and `doctor` which certificates are in use, and warns before they end."""

import asyncio
from contextlib import suppress

from mitmproxy import http

from seamwitness import expiry, intake
from seamwitness.errors import SinkDownError
from seamwitness.log import rows
from seamwitness.sink import messages as m
from seamwitness.trust import Trust
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.link import Link
from seamwitness_addons.refuser import ascii_host


class Certificates:
    def __init__(self, trust: Trust, link: Link) -> None:
        self._trust = trust
        self._link = link
        self._reminder = expiry.Reminder()
        self._told: rows.Certificates | None = None

    def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        request, response = flow.request, flow.response
        if not response or response.status_code != 204 or request.path != intake.STATUS_PATH:
            return
        if ascii_host(request.host) == intake.HOST:
            row = self._trust.as_row()
            *_, root = (c for c in row.certificates if c.use in ("ca", "issuer"))
            response.headers[intake.ROOT_HEADER] = root.sha256
            response.headers.set_all(intake.WARNING_HEADER, expiry.warnings(row.certificates))
            if row.overlap_until:
                response.headers[intake.OVERLAP_HEADER] = f"{row.overlap_until:%F %R} UTC"

    async def check(self) -> None:
        row = self._trust.as_row()
        self._reminder.check(row.certificates)
        if not self._link.up.is_set():
            self._told = None  # The sink may come back with a restored log.
        elif row != self._told:
            with suppress(SinkDownError):
                await self._link.ask(m.UseCertificates(row))
                self._told = row

    async def keep_checking(self) -> None:
        """Also ends an overlap on time while no agent connects."""
        while True:
            await asyncio.sleep(1)
            await self.check()

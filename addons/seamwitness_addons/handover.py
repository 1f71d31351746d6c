"""Addon: the intake's routes for ledgers. They write no row, and so are no part of any run."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from mitmproxy import http

from seamwitness import intake
from seamwitness.errors import SeamwitnessError, SinkDownError, TooLargeError, describe
from seamwitness.sink import messages as m
from seamwitness_addons.identity import hands_over
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.link import Link
from seamwitness_addons.refuser import Refuser

logger = logging.getLogger(__name__)


class Handover:
    def __init__(self, root: Path, refuser: Refuser, link: Link) -> None:
        self._root, self._refuse, self._link = root, refuser, link
        # Not the loop's own threads, which every agent's name lookups wait for.
        self._threads = ThreadPoolExecutor(4)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow.response or not hands_over(flow.request):
            return
        from seamwitness_addons import receiving  # Several MiB, which most workers never need.

        signal = intake.OTLP_PATHS.get(flow.request.path.partition("?")[0])
        try:
            answer = await self._link.ask(m.Receive(conn.credentials))
        except SinkDownError:
            answer = m.Denied("sink_down")
        if isinstance(answer, m.Denied):
            await self._refuse.flow(conn, flow, answer.reason)
        else:
            assert isinstance(answer, m.Receiving)
            work = partial(receiving.receive, self._root, answer, flow.request, signal)
            await self._serve(conn, flow, answer.agent, work)
        assert flow.response
        if signal and flow.response.status_code != 200:
            receiving.as_status(flow.response, flow.request)

    async def _serve(
        self, conn: Connection, flow: http.HTTPFlow, agent: str, work: Callable[[], http.Response]
    ) -> None:
        try:
            async with self._turns[agent]:
                flow.response = await asyncio.get_running_loop().run_in_executor(
                    self._threads, work
                )
        except TooLargeError as error:
            await self._refuse.flow(conn, flow, "ledger_too_large", advice=str(error))
        except SeamwitnessError as error:
            await self._refuse.flow(conn, flow, "ledger_malformed", advice=str(error))
        except OSError as error:
            logger.error("cannot keep %s's ledger: %s", agent, describe(error))
            await self._refuse.flow(conn, flow, "ledger_unwritable")

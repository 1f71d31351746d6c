"""Carries a running log's checkpoints to its witnesses, from a thread of the API's process.

Each round names one checkpoint for all of them, so that a quorum forms on a single note. Each
witness then has a task of its own, and none waits for another. Nothing waits for any of them.
"""

import asyncio
import logging
import random
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic

import msgspec

from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.evidence.witnessing.client import TIMEOUT_SECONDS, Client
from seamwitness.evidence.witnessing.courier import Courier, Log, WitnessStatus
from seamwitness.log.cosignatures import SignedCheckpoint
from seamwitness.log.policy import Policy
from seamwitness.log.store import Store
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m

POLL_SECONDS = 0.5
LONGEST_PAUSE = 60
LAST_SECONDS = 3
"""How long a witness can hold up a shutdown."""
logger = logging.getLogger(__name__)


class Witnessing(msgspec.Struct):
    policy: str | None = None
    rows: int = 0
    """Of the newest checkpoint."""
    witnessed: int = 0
    """The rows that a quorum has cosigned."""
    tail: int = 0
    witnesses: list[WitnessStatus] = msgspec.field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.witnessed} of {self.rows} rows are cosigned by {self.policy}"


def couriers(policy: Policy, log: Log) -> list[Courier]:
    return [Courier(Client(witness), log) for witness in policy.witnesses if witness.url]


async def carry_once(each: Sequence[Courier], checkpoint: SignedCheckpoint, limit: float) -> None:
    async def carry(courier: Courier) -> None:
        try:
            await asyncio.wait_for(courier.carry(checkpoint), limit)
        except TimeoutError:
            courier.failed(f"did not answer within {limit:g} s")

    await asyncio.gather(*map(carry, each))


def summary(policy: Policy, each: Sequence[Courier], rows: int) -> Witnessing:
    statuses = [msgspec.structs.replace(courier.status) for courier in each]
    size = policy.reach({c.client.key.vkey: s.size for c, s in zip(each, statuses, strict=True)})
    return Witnessing(str(policy), max(rows, size), size, max(rows - size, 0), statuses)


class Carrier:
    def __init__(self, settings: Settings, open_store: Callable[[], Store]) -> None:
        self.policy = settings.witnesses()
        self._settings = settings
        self._log = Log(open_store, lambda message: client.ask(settings.folder, message, timeout=5))
        self._couriers = couriers(self.policy, self._log) if self.policy else []
        self._news = [asyncio.Event() for _ in self._couriers]
        self._target: SignedCheckpoint | None = None
        self._rows = 0
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> None:
        if self._couriers:
            self._loop = loop = asyncio.new_event_loop()
            threading.Thread(
                target=loop.run_until_complete, args=[self._run()], daemon=True
            ).start()

    def status(self) -> Witnessing:
        """From memory, so it never blocks."""
        return summary(self.policy, self._couriers, self._rows) if self.policy else Witnessing()

    def carry_now(self, limit: float = TIMEOUT_SECONDS) -> None:
        """A round over all that is recorded so far. Waits for it, up to the limit."""
        if self._loop:
            with suppress(SinkDownError):
                client.ask(self._settings.folder, m.Flush(), timeout=limit)
            newest = self._log.newest()
            self._rows = newest.size
            once = carry_once(self._couriers, newest, limit)
            asyncio.run_coroutine_threadsafe(once, self._loop).result()
            self._loop.call_soon_threadsafe(self._name, newest)

    def finish(self) -> None:
        with suppress(SeamwitnessError):
            self.carry_now(LAST_SECONDS)

    async def _run(self) -> None:
        await asyncio.gather(self._rounds(), *map(self._serve, self._couriers, self._news))

    async def _rounds(self) -> None:
        due, said = 0.0, None
        while True:
            try:
                newest = self._log.newest()
            except SinkDownError:
                pass  # The supervisor and /healthz tell of that.
            except (SeamwitnessError, OSError, ValueError, sqlite3.Error) as error:
                if str(error) != said:
                    logger.warning("the witnesses are waiting: %s", said := str(error))
            else:
                self._rows, said = newest.size, None
                if newest != self._target and monotonic() >= due:
                    due = monotonic() + self._settings.witness_seconds
                    self._name(newest)
            await asyncio.sleep(min(POLL_SECONDS, self._settings.witness_seconds))

    def _name(self, checkpoint: SignedCheckpoint) -> None:
        self._target = checkpoint
        for news in self._news:
            news.set()

    async def _serve(self, courier: Courier, news: asyncio.Event) -> None:
        pause = 1
        while await news.wait():
            news.clear()
            assert self._target
            if await courier.carry(self._target):
                pause = 1
            else:
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, LONGEST_PAUSE)
                news.set()

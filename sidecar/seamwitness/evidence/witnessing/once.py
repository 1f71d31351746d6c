"""One round with the witnesses, for a log that is running or stopped. It signs nothing."""

import logging
import sqlite3
from contextlib import AsyncExitStack, closing, suppress
from typing import NamedTuple

from seamwitness.errors import SeamwitnessError, SinkDownError, describe
from seamwitness.evidence.witnessing.carrier import (
    LAST_SECONDS,
    Witnessing,
    carry_once,
    couriers,
    summary,
)
from seamwitness.evidence.witnessing.client import TIMEOUT_SECONDS
from seamwitness.evidence.witnessing.courier import Log
from seamwitness.layout import DataFolder
from seamwitness.log import database
from seamwitness.log.cosignatures import Cosignatures, WitnessKey
from seamwitness.log.policy import Policy
from seamwitness.log.store import Store
from seamwitness.sink import client, lock
from seamwitness.sink import messages as m

logger = logging.getLogger(__name__)


class Round(NamedTuple):
    note: bytes
    """The checkpoint, with the cosignatures that it got."""
    status: Witnessing


async def cosign(folder: DataFolder, policy: Policy, limit: float = TIMEOUT_SECONDS) -> Round:
    got: list[m.AddCosignature] = []

    def tell(message: m.AddCosignature | m.Mark) -> None:
        if isinstance(message, m.AddCosignature):
            got.append(message)
        else:
            client.ask(folder, message, timeout=limit)

    with suppress(SinkDownError):
        client.ask(folder, m.Flush(), timeout=limit)
    log = Log(lambda: Store.for_reading(folder.log), tell)
    newest, each = log.newest(), couriers(policy, log)
    async with AsyncExitStack() as clients:
        for courier in each:
            await clients.enter_async_context(courier.client)
        await carry_once(each, newest, limit)
    try:
        _keep(folder, got)
    except (SeamwitnessError, OSError) as error:
        logger.warning("The witnesses hold it, but the log does not: %s", describe(error))
    with closing((store := log.open()).db):
        lines = Cosignatures(store).lines(newest.size)
    lines |= {WitnessKey.parse(new.vkey).id: new.line for new in got if new.size == newest.size}
    return Round(newest.note + b"".join(lines.values()), summary(policy, each, newest.size))


async def at_shutdown(folder: DataFolder, policy: Policy) -> None:
    try:
        logger.info("%s", (await cosign(folder, policy, LAST_SECONDS)).status)
    except (SeamwitnessError, OSError, ValueError, sqlite3.Error) as error:
        logger.warning("the last checkpoint is not witnessed: %s", error)


def _keep(folder: DataFolder, got: list[m.AddCosignature]) -> None:
    try:
        for message in got:
            client.ask(folder, message)
    except SinkDownError:
        # In the sink's place, but without its start and stop rows, which would be a new tail.
        with lock.take(folder), closing((store := Store.for_writing(folder.log)).db):
            for message in got:
                Cosignatures(store).add(message.size, WitnessKey.parse(message.vkey), message.line)
            database.close_for_copying(store.db)

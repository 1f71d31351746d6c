"""Brings one witness up to a checkpoint, and knows how that witness is doing."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from seamwitness.errors import SeamwitnessError, describe
from seamwitness.evidence.witnessing.client import (
    Client,
    ConflictError,
    InconsistentError,
    WitnessError,
)
from seamwitness.evidence.witnessing.protocol import Submission
from seamwitness.faults import where
from seamwitness.log import merkle
from seamwitness.log.cosignatures import Cosignatures, SignedCheckpoint
from seamwitness.log.proofs import Proofs
from seamwitness.log.store import Store
from seamwitness.log.witnessed import as_time
from seamwitness.sink import messages as m

MAX_CONFLICTS = 3
logger = logging.getLogger(__name__)


class WitnessStatus(msgspec.Struct):
    name: str
    key_id: str
    url: str
    state: Literal["waiting", "ok", "failing", "alarm"] = "waiting"
    size: int = 0
    """The rows of its newest cosignature that is kept."""
    time: datetime | None = None
    """Of that cosignature, by its own clock."""
    failures: int = 0
    """Since it last cosigned."""
    error: str | None = None
    """Why the last attempt failed."""
    alarm: str | None = None
    """It refused this history, or is ahead of it. Only a new cosignature ends that."""


class Log(NamedTuple):
    """Both may block."""

    open: Callable[[], Store]
    tell: Callable[[m.AddCosignature | m.Mark], object]

    def newest(self) -> SignedCheckpoint:
        with closing((store := self.open()).db):
            note = store.newest_checkpoint()
        if not note:
            raise SeamwitnessError("the log has no checkpoint yet")
        return SignedCheckpoint.parse(note)


class _AheadError(WitnessError):
    pass


class Courier:
    def __init__(self, client: Client, log: Log) -> None:
        self.client = client
        self.status = WitnessStatus(client.key.name, client.key.key_id.hex(), client.url or "")
        self._log = log
        self._origin: str | None = None
        self._held = 0
        self._busy = asyncio.Lock()

    async def carry(self, checkpoint: SignedCheckpoint) -> bool:
        """Whether it is cosigned now. What went wrong is in the status and the sidecar's output."""
        async with self._busy:
            try:
                await self._carry(checkpoint)
            except (InconsistentError, _AheadError) as error:
                await self._raise_alarm(str(error), checkpoint.origin)
            except WitnessError as error:
                self.failed(str(error))
            except (SeamwitnessError, OSError) as error:
                self.failed(f"is waiting: {describe(error)}")
            except sqlite3.Error as error:
                self.failed(f"is waiting: the log cannot be read: {error}")
            except Exception as error:
                self.failed(f"is waiting: {where(error)}")
            else:
                if self.status.state != "ok":
                    logger.info("witness %s cosigned %d rows", self.status.name, self.status.size)
                self.status.state, self.status.failures = "ok", 0
                self.status.error = self.status.alarm = None
                return True
            return False

    def failed(self, why: str) -> None:
        status = self.status
        # Said again at 2, 4, 8… failures: it is not forgotten, and it is no flood.
        status.failures += 1
        if not status.error or status.failures.bit_count() == 1:
            level = logging.ERROR if why == status.alarm else logging.WARNING
            prefix = "ALARM: " if why == status.alarm else ""
            logger.log(level, "%switness %s %s", prefix, status.name, why)
        status.state, status.error = "alarm" if status.alarm else "failing", why

    async def _carry(self, checkpoint: SignedCheckpoint) -> None:
        if checkpoint.origin != self._origin:
            self._recall()
            self._origin = checkpoint.origin
        for _ in range(MAX_CONFLICTS):
            if self._held > checkpoint.size:  # Perhaps from `seamwitness cosign`.
                checkpoint = self._log.newest()
            if self._held > checkpoint.size:
                claimed, self._held = self._held, 0  # So that it is asked again next time.
                raise _AheadError(
                    f"says that it holds {claimed} rows, and this log has {checkpoint.size}"
                )
            try:
                time, line = await self.client.add_checkpoint(self._submission(checkpoint))
            except ConflictError as conflict:
                self._held = conflict.size
                continue
            if self._held < self.status.size:
                logger.warning(
                    "witness %s had cosigned %d rows, and now held only %d: it has lost its state",
                    *(self.status.name, self.status.size, self._held),
                )
            self._held = checkpoint.size
            message = m.AddCosignature(checkpoint.size, self.client.key.vkey, line)
            await asyncio.to_thread(self._log.tell, message)
            self.status.size, self.status.time = checkpoint.size, as_time(time)
            return
        raise WitnessError("keeps changing the size that it says it holds")

    def _recall(self) -> None:
        with closing((store := self._log.open()).db):
            kept = Cosignatures(store)
            size = kept.newest_size(self.client.key)
            found = None
            with suppress(ValueError):  # A damaged one is for `verify` to name.
                found = self.client.key.cosignature(SignedCheckpoint.parse(kept.note(size)))
        self._held = self.status.size = size if found else 0
        self.status.time = as_time(found.time) if found else None

    def _submission(self, checkpoint: SignedCheckpoint) -> Submission:
        if not self._held:
            return Submission(0, [], checkpoint)
        with closing((store := self._log.open()).db):
            proofs = Proofs(store)
            proof, old = proofs.consistency(self._held, checkpoint.size), proofs.root(0, self._held)
        try:
            # A proof that was spoilt here would look like a fork to the witness's team.
            merkle.check_consistency(proof, checkpoint.size, checkpoint.root, self._held, old)
        except merkle.ProofError:
            raise SeamwitnessError(
                "the log's rows do not lead to its checkpoint; run `seamwitness verify`"
            ) from None
        return Submission(self._held, proof, checkpoint)

    async def _raise_alarm(self, why: str, origin: str) -> None:
        if not self.status.alarm:
            self.status.error = None
        self.status.alarm = why = (
            f"{why}. Either the log was cut or rewritten, or the witness is at fault;"
            " `seamwitness verify --ask-witnesses` tells which"
        )
        self.failed(why)
        # Its word stops nothing. The sink acts only on a checkpoint that the log's key signed.
        with suppress(WitnessError, SeamwitnessError, OSError):
            held = await self.client.held(origin)
            await asyncio.to_thread(self._log.tell, m.Mark(held.note))

"""The witnesses' part of `verify`, for a log and for a bundle."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import msgspec

from seamwitness.errors import SeamwitnessError
from seamwitness.log.cosignatures import Cosignatures, SignedCheckpoint
from seamwitness.log.keyring import Keyring
from seamwitness.log.notes import NoteError
from seamwitness.log.policy import Policy, Witness
from seamwitness.log.store import Store
from seamwitness.log.witnessed import Tally, Witnessed

MAX_TAIL_SECONDS = 300


class _Timed(msgspec.Struct):
    time: datetime


class WitnessCheck:
    """Call `held` first. The caller checks those, and all other notes, against its rows."""

    def __init__(
        self, policy: Policy, ask: bool = False, max_tail_seconds: float = MAX_TAIL_SECONDS
    ) -> None:
        if ask and not any(witness.url for witness in policy.witnesses):
            raise SeamwitnessError("--ask-witnesses needs their URLs, as in --witness KEY@URL")
        self.policy = policy
        self._ask = ask
        self._max_tail_seconds = max_tail_seconds
        self._failures: dict[str, str] = {}

    def held(self, keyring: Keyring) -> list[bytes]:
        """What the witnesses hold now, if they are to be asked. The log signed each."""
        if self.policy.logs and not any(map(keyring.find, self.policy.logs)):
            raise SeamwitnessError("the policy's `log` lines name none of this log's keys")
        if not self._ask:
            return []
        import asyncio

        async def ask_all() -> list[bytes | None]:
            asked = [witness for witness in self.policy.witnesses if witness.url]
            return await asyncio.gather(*(self._held(witness, keyring) for witness in asked))

        return [note for note in asyncio.run(ask_all()) if note]

    def judge(self, notes: Iterable[bytes], kept: Sequence[bytes] = ()) -> Witnessed:
        """`notes` came from the log's owner; `kept` from --checkpoint and from `held`."""
        tally = Tally(self.policy)
        for note in notes:
            tally.add(note)
        return self._conclude(tally, kept)

    def judge_log(
        self,
        store: Store,
        kept: Sequence[bytes] = (),
        progress: Callable[[int], None] = lambda _: None,
    ) -> Witnessed:
        """Call it before the log is verified, so that this covers each checkpoint read here."""
        tally = Tally(self.policy)
        try:
            for done, (size, note) in enumerate(Cosignatures(store).notes()):
                progress(done)
                if note.startswith("— ".encode()):
                    tally.problem(f"the checkpoint of {size} rows was cosigned, and is gone")
                else:
                    tally.add(note)
        except sqlite3.DatabaseError as error:
            tally.problem(f"the cosignatures cannot be read: {error}")
        result = self._conclude(tally, kept)
        if result.size and self._has_long_tail(store, result.size):
            span = f" span {self._max_tail_seconds:g} s or more, and" * (self._max_tail_seconds > 0)
            result.fall_short(f"The rows from {result.size} on{span} lack a quorum.")
        return result

    def _conclude(self, tally: Tally, kept: Sequence[bytes]) -> Witnessed:
        for note in kept:
            tally.add(note, independent=True)
        result = tally.result()
        pairs = list(zip(self.policy.witnesses, result.witnesses, strict=True))
        for (key, _), _ in pairs:
            if failure := self._failures.get(key.vkey):
                result.not_checked.append(f"What {key.name} holds now: it {failure}.")
        if unasked := [
            key.name for (key, url), seen in pairs if not (seen.independent or (self._ask and url))
        ]:
            result.not_checked.append(
                f"What is held now by {', '.join(unasked)}: the key's owner may have cut the log"
                " back and deleted later cosignatures. Give --ask-witnesses with their URLs,"
                " or their checkpoints to --checkpoint."
            )
        # As with cosignatures, a quorum is enough: one witness that is down spoils nothing.
        heard = {
            key.vkey: int(seen.independent and key.vkey not in self._failures)
            for (key, _), seen in pairs
        }
        if self._ask and self.policy.quorum and not self.policy.reach(heard):
            result.fall_short("Too few witnesses showed a checkpoint that could be compared.")
        return result

    async def _held(self, witness: Witness, keyring: Keyring) -> bytes | None:
        # Imported late: an offline check should not wait for an HTTP library.
        from seamwitness.evidence.witnessing.client import Client, WitnessError

        try:
            async with Client(witness) as client:
                checkpoint = await client.held(keyring.name)
        except WitnessError as error:
            self._failures[witness.key.vkey] = str(error)
            return None
        # Any of the log's keys: in an overlap, a witness may keep only the line that it knows.
        *lines, cosignature = checkpoint.lines
        if good := [line for line in lines if _is_signed(checkpoint, line, keyring)]:
            return replace(checkpoint, lines=(*good, cosignature)).note
        self._failures[witness.key.vkey] = (
            f"cosigned {checkpoint.size} rows that no key of this log signed."
            " Either it is at fault, or a key's rotation was cut from the log"
        )
        return None

    def _has_long_tail(self, store: Store, size: int) -> bool:
        """A running log always has a short one. A long one leaves room for another history."""
        times: list[float] = []
        try:
            for _, body, _ in store.rows(size):
                times.append(msgspec.json.decode(body, type=_Timed).time.timestamp())
                times = [min(times), max(times)]
                if times[1] - times[0] >= self._max_tail_seconds:
                    return True
        except (ValueError, RecursionError, sqlite3.DatabaseError):
            return True
        return False


def _is_signed(checkpoint: SignedCheckpoint, line: bytes, keyring: Keyring) -> bool:
    for key in keyring.keys:
        with suppress(NoteError):
            return bool(key.verifier.open(replace(checkpoint, lines=(line,)).note))
    return False
